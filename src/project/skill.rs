//! The skill that stands in for sync-sdd's `sdd-review-self`.

use anyhow::Result;

use super::Home;
use super::home::template;
use crate::base::text;
use crate::base::user_files::{Content, UserFile};

const SKILL: &str = ".claude/skills/sdd-review-self/SKILL.md";

impl Home {
    /// Installs the skill, and returns the files that it wrote. The one that it replaces is kept beside it.
    pub fn install_skill(&self) -> Result<Vec<String>> {
        let (file, skill) = (UserFile::at(&self.root, SKILL)?, template!("skill.md"));
        let Some(old) = file.read()? else {
            return file.edit(None, skill).map(|()| vec![SKILL.into()]);
        };
        if text::clean(&String::from_utf8_lossy(&old.bytes)) == skill {
            return Ok(Vec::new());
        }
        let kept = file.back_up(|n| format!("{SKILL}.replaced-{n}"))?;
        let new = Content { bytes: skill.into(), mode: old.mode };
        file.exchange(&Some(old), &Some(new))?;
        Ok(kept.into_iter().chain([SKILL.into()]).collect())
    }
}
