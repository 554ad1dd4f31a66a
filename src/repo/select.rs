//! Which changed files belong to a review, and which of those are skipped.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use anyhow::Result;
use globset::{Glob, GlobSet, GlobSetBuilder};

use super::store::Scratch;
use super::{Snapshot, git};

/// Each entry is a path, a directory or a glob, relative to the root. `*` also matches `/`.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// A file has to match both `targets` and `paths`. An empty list matches all.
    pub targets: Vec<String>,
    pub paths: Vec<String>,
    /// Listed as skipped.
    pub exclude: Vec<String>,
    /// Reviewed even if excluded, generated, vendored or a lock file.
    pub include: Vec<String>,
}

const LOCK_FILES: &str = "**/{Cargo.lock,package-lock.json,npm-shrinkwrap.json,yarn.lock,pnpm-lock.yaml,bun.lock,\
    deno.lock,poetry.lock,uv.lock,pdm.lock,pixi.lock,Pipfile.lock,Gemfile.lock,composer.lock,go.sum,go.work.sum,\
    flake.lock,mix.lock,pubspec.lock,Podfile.lock,Package.resolved,packages.lock.json,gradle.lockfile,\
    .terraform.lock.hcl}";
const VENDORED: &str = "**/{vendor,node_modules,third_party,bower_components,.yarn/releases}/**";
const GENERATED: &str = "*{.min.js,.min.css,.js.map,.css.map,.pb.go,.pb.cc,.pb.h,_pb2.py,_pb2.pyi,_pb2_grpc.py,\
    .g.dart,.freezed.dart,.Designer.cs}";

/// A pattern without a leading `./` or a trailing `/`.
pub fn normal(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_matches('/')
}

pub fn is_within(path: &[u8], dir: &str) -> bool {
    path.strip_prefix(dir.as_bytes()).is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/"))
}

pub struct Patterns {
    /// A name such as `[id].tsx` means itself before it means a glob.
    literal: BTreeSet<String>,
    globs: GlobSet,
}

impl Patterns {
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Self> {
        let literal: BTreeSet<_> =
            patterns.iter().map(|pattern| normal(pattern.as_ref()).to_owned()).collect();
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

    /// As a filter, which lets all through when it is empty.
    pub fn admit(&self, path: &str) -> bool {
        self.literal.is_empty() || self.matches(path)
    }
}

/// A [`Selection`], the built-in globs and the base's attributes, ready to judge paths.
pub struct Rules {
    targets: Patterns,
    paths: Patterns,
    exclude: Patterns,
    include: Patterns,
    built_in: GlobSet,
    attributes: HashMap<(String, String), String>,
}

impl Rules {
    pub fn new(selection: &Selection, snapshot: &Snapshot, changed: &[&str]) -> Result<Self> {
        Ok(Self {
            targets: Patterns::new(&selection.targets)?,
            paths: Patterns::new(&selection.paths)?,
            exclude: Patterns::new(&selection.exclude)?,
            include: Patterns::new(&selection.include)?,
            built_in: GlobSet::new([Glob::new(LOCK_FILES)?, Glob::new(VENDORED)?, Glob::new(GENERATED)?])?,
            attributes: base_attributes(snapshot, changed)?,
        })
    }

    pub fn selects(&self, path: &str) -> bool {
        self.targets.admit(path) && self.paths.admit(path)
    }

    /// Why a file is not to be reviewed, as far as its path tells.
    pub fn skips(&self, path: &str) -> Option<&'static str> {
        if self.include.matches(path) {
            return None;
        }
        let attribute =
            |name: &str| self.attributes.get(&(path.to_owned(), name.to_owned())).map(String::as_str);
        let flag = |name: &str| attribute(name).map(|value| !matches!(value, "unset" | "false"));
        let matched = self.built_in.matches(path);
        let [lock_file, vendored, generated] = [0, 1, 2].map(|glob| matched.contains(&glob));
        // Such a filter stores a pointer or a cipher, which is no use to a reviewer.
        let opaque = attribute("filter").is_some_and(|name| name == "lfs" || name.starts_with("git-crypt"));
        [
            (self.exclude.matches(path), "excluded"),
            (lock_file && flag("linguist-generated") != Some(false), "lock file"),
            (flag("linguist-vendored").unwrap_or(vendored), "vendored"),
            (flag("linguist-generated").unwrap_or(generated), "generated"),
            (opaque || flag("diff") == Some(false), "binary"),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason))
    }
}

/// The attributes of `paths` by path and name. They are the base commit's, so a change cannot hide itself.
fn base_attributes(snapshot: &Snapshot, paths: &[&str]) -> Result<HashMap<(String, String), String>> {
    let Some(base) = &snapshot.base else { return Ok(HashMap::new()) };
    let tree = format!("{base}^{{tree}}");
    let dirs: BTreeSet<_> = paths.iter().flat_map(|path| Path::new(path).ancestors().skip(1)).collect();
    let mut files = Vec::new();
    // Git never checks out an entry named `..`, but a crafted commit can hold one.
    for dir in dirs.into_iter().filter(|dir| dir.iter().all(|name| name != "..")) {
        let name = dir.join(".gitattributes");
        let content = snapshot.with_objects(|objects| objects.file(&tree, &name.to_string_lossy()))?;
        files.extend(content.map(|content| (dir, name, content)));
    }
    if files.is_empty() {
        return Ok(HashMap::new());
    }
    let scratch = Scratch::new(&snapshot.store)?;
    fs::remove_file(scratch.dir.join("info/attributes"))?;
    let (work, git) = scratch.work_tree()?;
    for (dir, name, content) in files {
        fs::create_dir_all(work.join(dir))?;
        fs::write(work.join(name), content)?;
    }
    let check = ["check-attr", "-z", "--stdin", "linguist-generated", "linguist-vendored", "diff", "filter"];
    let output = git::lossy(&git.args(check).input(git::joined(paths)).run()?);
    let fields: Vec<_> = output.split('\0').collect();
    let specified = fields.chunks_exact(3).filter(|row| row[2] != "unspecified");
    Ok(specified.map(|row| ((row[0].to_owned(), row[1].to_owned()), row[2].to_owned())).collect())
}
