//! Points a check at its checkout wherever the user's setup points at the real work tree.

use std::path::{Path, PathBuf};

use super::editable;
use super::environment::Environment;

/// These say where the user lives, also if that is inside the work tree.
const HOMES: [&str; 3] = ["HOME", "TMPDIR", "ASSIZE_STATE_DIR"];
/// What may stand before and after a path in a value or a line of shell.
const DELIMITERS: &str = " \t\n:;,=&|<>()[]{}'\"`";
/// How many delimiters are tried as a part of a path's own name.
const MOST_INNER_DELIMITERS: usize = 8;

pub struct Redirect<'a> {
    /// The canonical top of the work tree.
    pub root: &'a Path,
    pub checkout: &'a Path,
    /// Whether git ignores a path below `root`. Such a one holds tools, and no code under review.
    pub is_ignored: &'a dyn Fn(&Path) -> bool,
}

impl Redirect<'_> {
    /// Rewrites a command and its environment. `scratch` takes the links that a renamed Python package needs.
    pub fn apply(&self, argv: &mut [String], env: &mut Environment, scratch: &Path) -> anyhow::Result<()> {
        let moved = |path: &Path| self.moved(path);
        let first = editable::import_paths(self.root, argv, env, &moved, scratch)?;
        env.change(|name, value| {
            (!HOMES.contains(&name) && !name.starts_with("XDG_")).then(|| self.rewritten(value, false))
        });
        if !first.is_empty() {
            let own = env.get("PYTHONPATH").filter(|own| !own.is_empty()).map(std::env::split_paths);
            env.set("PYTHONPATH", std::env::join_paths(own.into_iter().flatten().chain(first))?);
        }
        let mut is_shell = false;
        for word in argv {
            *word = self.rewritten(word, is_shell);
            is_shell = matches!(word.as_str(), "-c" | "-ec" | "-lc" | "-euc");
        }
        Ok(())
    }

    /// Where the checkout has what `path` leads to, if that is a part of the work tree.
    fn moved(&self, path: &Path) -> Option<PathBuf> {
        let (known, real) = path.ancestors().find_map(|known| Some((known, known.canonicalize().ok()?)))?;
        let whole: PathBuf = real.components().chain(path.strip_prefix(known).ok()?.components()).collect();
        let relative = whole.strip_prefix(self.root).ok()?;
        if relative.as_os_str().is_empty() {
            return Some(self.checkout.to_owned());
        }
        // A checkout has neither the history nor the files of submodules, and a virtual environment cannot move.
        let is_apart = |dir: &Path| [".git", "pyvenv.cfg"].iter().any(|mark| dir.join(mark).exists());
        let is_foreign = relative.starts_with(".git")
            || whole.ancestors().take_while(|dir| *dir != self.root).any(is_apart);
        (!is_foreign && !whole.starts_with(self.checkout) && !(self.is_ignored)(relative))
            .then(|| self.checkout.join(relative))
    }

    fn rewritten(&self, text: &str, is_shell: bool) -> String {
        let (mut new, mut rest, mut quote) = (String::new(), text, None);
        while let Some(next) = rest.chars().next() {
            // As in `-I/path`.
            let after_flag =
                new.rsplit(' ').next().is_some_and(|word| word.len() == 2 && word.starts_with('-'));
            let may_start =
                after_flag || new.chars().next_back().is_none_or(|before| DELIMITERS.contains(before));
            if let Some((length, moved)) = may_start.then(|| self.path_at(rest, is_shell)).flatten() {
                let is_bare = is_shell && quote.is_none() && moved.contains(|c| DELIMITERS.contains(c));
                new += &if is_bare { format!("'{}'", moved.replace('\'', r"'\''")) } else { moved };
                rest = &rest[length..];
                continue;
            }
            if matches!(next, '"' | '\'') && quote.is_none_or(|open| open == next) {
                quote = quote.xor(Some(next));
            }
            new.push(next);
            rest = &rest[next.len_utf8()..];
        }
        new
    }

    /// The length of the path into the work tree that `text` starts with, and what takes its place.
    fn path_at(&self, text: &str, is_shell: bool) -> Option<(usize, String)> {
        let home = ["~/", "$HOME/", "${HOME}/"].into_iter().find(|home| is_shell && text.starts_with(home));
        let (top, start) = match home {
            Some(home) => (dirs::home_dir()?, home.len()),
            None if text.starts_with('/') && !text.starts_with("//") => (PathBuf::from("/"), 1),
            None => return None,
        };
        let is_end = |c| DELIMITERS.contains(c) || (is_shell && "*?$".contains(c));
        let ends = text[start..].match_indices(is_end).map(|(at, _)| start + at).chain([text.len()]);
        let ends: Vec<_> = ends.take(MOST_INNER_DELIMITERS + 1).collect();
        let path = |end: usize| top.join(&text[start..end]);
        // The longest spelling whose delimiters all belong to names that exist.
        let is_real = |pair: &&[usize]| {
            let name_end = text[pair[0]..pair[1]].find('/').map_or(pair[1], |at| pair[0] + at);
            path(name_end).exists()
        };
        let end = ends.windows(2).rev().find(is_real).map_or(ends[0], |pair| pair[1]);
        let slash = if text[..end].ends_with('/') { "/" } else { "" };
        Some((end, format!("{}{slash}", self.moved(&path(end))?.to_str()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paths_into_the_reviewed_code_move() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        let root = top.join("my app");
        for below in ["src", ".venv/bin", "sub/.git", "../my app2"] {
            std::fs::create_dir_all(root.join(below)).unwrap();
        }
        std::os::unix::fs::symlink(&root, top.join("link")).unwrap();
        let is_ignored = &|path: &Path| path.starts_with(".venv");
        let redirect = Redirect { root: &root, checkout: Path::new("/the copy"), is_ignored };
        for (text, is_shell, expected) in [
            ("@/my app", false, "/the copy"),
            ("/lib:@/my app/src:@/my app/.venv/bin", false, "/lib:/the copy/src:@/my app/.venv/bin"),
            ("-I@/link/src --out=@/link/new/file", false, "-I/the copy/src --out=/the copy/new/file"),
            ("@/my app2:@/my app/../my app2:@/link/sub", false, "@/my app2:@/my app/../my app2:@/link/sub"),
            ("cd \"@/my app\" && cat @/link/src/*.py", true, "cd \"/the copy\" && cat '/the copy/src/'*.py"),
            ("http://host@/link", false, "http://host@/link"),
        ] {
            let spelled = |text: &str| text.replace('@', top.to_str().unwrap());
            assert_eq!(redirect.rewritten(&spelled(text), is_shell), spelled(expected));
        }
    }
}
