//! Lists of paths, directories and globs, as settings and the command line give them.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use globset::{Glob, GlobSet, GlobSetBuilder};

use super::select::normal;
use super::{Selection, Snapshot, git, objects};
use crate::base::refuse;

/// Patterns that are not negated.
struct Names {
    /// A name such as `[id].tsx` means itself before it means a glob.
    literal: BTreeSet<String>,
    globs: GlobSet,
}

impl Names {
    fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let literal: BTreeSet<_> = patterns.into_iter().map(|pattern| normal(pattern).to_owned()).collect();
        let mut globs = GlobSetBuilder::new();
        for glob in literal.iter().filter_map(|pattern| Glob::new(pattern).ok()) {
            globs.add(glob);
        }
        Ok(Self { literal, globs: globs.build()? })
    }

    /// Whether a pattern matches the path or a directory above it.
    fn matches(&self, path: &str) -> bool {
        let named = |name: &str| self.literal.contains(name) || self.globs.is_match(name);
        self.literal.contains(".") || Path::new(path).ancestors().filter_map(Path::to_str).any(named)
    }
}

/// A pattern that starts with `!` takes away what it matches, but for what a later pattern names within that.
pub struct Patterns {
    wanted: Names,
    /// Each negated pattern, with its exceptions.
    unwanted: Vec<(Names, Names)>,
}

impl Patterns {
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self> {
        let from = |first: usize| patterns[first..].iter().map(AsRef::as_ref).filter(|p| !p.starts_with('!'));
        let mut unwanted = Vec::new();
        for (index, pattern) in patterns.iter().enumerate() {
            if let Some(negated) = pattern.as_ref().strip_prefix('!') {
                let negated = Names::new([negated])?;
                let exceptions = Names::new(from(index).filter(|later| negated.matches(normal(later))))?;
                unwanted.push((negated, exceptions));
            }
        }
        Ok(Self { wanted: Names::new(from(0))?, unwanted })
    }

    pub fn matches(&self, path: &str) -> bool {
        self.wanted.matches(path) && !self.negates(path)
    }

    /// As a filter, which starts from every file unless it names some.
    pub fn admit(&self, path: &str) -> bool {
        (self.wanted.literal.is_empty() || self.wanted.matches(path)) && !self.negates(path)
    }

    fn negates(&self, path: &str) -> bool {
        self.unwanted.iter().any(|(negated, exceptions)| negated.matches(path) && !exceptions.matches(path))
    }
}

impl Snapshot {
    /// Refuses a selection with a mistyped entry, which would leave files out in silence.
    ///
    /// The targets in `optional` need not match a file.
    pub fn require(&self, selection: &Selection, optional: &[&str]) -> Result<()> {
        let Selection { targets, paths, exclude, include } = selection;
        for (key, list) in [("exclude", exclude), ("include", include)] {
            if let Some(first) = list.first().filter(|_| list.iter().all(|entry| entry.starts_with('!'))) {
                refuse!("{first} in `{key}` takes files away from nothing; put a path or glob before it");
            }
        }
        let lists = [
            (" in `targets`", targets, true),
            ("", paths, true),
            (" in `exclude`", exclude, false),
            (" in `include`", include, false),
        ];
        let mut files = None;
        let in_targets = Patterns::new(targets)?;
        for (place, list, must_match) in lists {
            for entry in list {
                let pattern = entry.strip_prefix('!').unwrap_or(entry);
                let must_match = must_match && pattern == entry && !optional.contains(&pattern);
                let flaw = match Glob::new(pattern) {
                    _ if pattern.contains('\\') => {
                        Some("has a backslash; part directories with /".to_owned())
                    }
                    Err(error) => Some(format!("is no valid glob ({}); correct it", error.kind())),
                    Ok(_) => None,
                };
                if flaw.is_none() && !must_match {
                    continue;
                }
                let files = match &mut files {
                    Some(files) => files,
                    none => none.insert(self.paths_on_either_side()?),
                };
                let names = Names::new([pattern])?;
                let mut matching = files.iter().filter(|path| names.matches(path)).peekable();
                let is_path = place.is_empty();
                match (matching.peek(), flaw) {
                    (None, Some(flaw)) => refuse!("{entry}{place} {flaw}"),
                    (None, None) if is_path => refuse!(
                        "{entry} matches no file of the repository; to compare with a revision, use --base"
                    ),
                    (None, None) => {
                        refuse!(
                            "{entry}{place} matches no file of the repository; correct it, or take it out"
                        )
                    }
                    _ => {}
                }
                if is_path && must_match && !matching.any(|path| in_targets.admit(path)) {
                    refuse!("{entry} lies outside the role's `targets`; name a path within them");
                }
            }
        }
        Ok(())
    }

    fn paths_on_either_side(&self) -> Result<BTreeSet<String>> {
        let list = |tree| objects::all_files(&self.store, tree);
        let (old, new) = git::both(|| list(&self.base_tree), || list(&self.tree))?;
        let paths = old.iter().chain(&new).map(|(_, path)| git::lossy(path));
        Ok(paths.chain(self.withheld.keys().cloned()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negation_holds_in_any_place_but_for_what_is_named_within_it_later() {
        let admitted = |patterns: &[&str]| {
            let patterns = Patterns::new(patterns).unwrap();
            let files = ["!a", "a.md", "src/a.md", "src/a.py", "src/gen/a.py", "src/gen/b.py"];
            files.into_iter().filter(|path| patterns.admit(path)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(admitted(&["!**/*.md", "!src/gen/"]), "!a src/a.py");
        assert_eq!(admitted(&["!*.md", "src"]), "src/a.py src/gen/a.py src/gen/b.py");
        assert_eq!(admitted(&["src", "!src/gen", "src/gen/b.py"]), "src/a.md src/a.py src/gen/b.py");
        assert_eq!(admitted(&["./!a"]), "!a");
    }
}
