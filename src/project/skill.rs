//! The skill that stands in for sync-sdd's `sdd-review-self`.

use anyhow::Result;

use super::Home;
use super::home::template;
use crate::base::{disk, refuse};

const SKILL: &str = ".claude/skills/sdd-review-self/SKILL.md";
const MOST_SKILL_BYTES: u64 = 16 << 20;

impl Home {
    /// Installs the skill, and returns the files that it wrote. The one that it replaces is kept beside it.
    pub fn install_skill(&self) -> Result<Vec<String>> {
        let path = self.root.join(SKILL);
        // A link would have us overwrite the skill's source, or a file outside the repository.
        if let Some(link) = path.ancestors().take_while(|dir| *dir != self.root).find(|dir| dir.is_symlink())
        {
            refuse!("{} is a symbolic link; replace it with a copy first", link.display());
        }
        let mut written = Vec::new();
        match disk::read(&path, MOST_SKILL_BYTES)? {
            Some(old) if old == template!("skill.md").as_bytes() => return Ok(written),
            Some(old) => {
                let mut names = (1..).map(|n| format!("{SKILL}.replaced-{n}"));
                written.extend(names.find(|name| !self.root.join(name).exists()));
                disk::write(&self.root.join(&written[0]), old)?;
            }
            None => {}
        }
        disk::write(&path, template!("skill.md"))?;
        written.push(SKILL.into());
        Ok(written)
    }
}
