//! Holds the source to the order of its modules, and to the other rules of `docs/architecture.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use syn::{Item, UseTree, Visibility};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

static NO_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\s*//.*|^(pub\S* )?(use|mod) [^;{]*(\{[^;]*)?;").unwrap());
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)\b\w+(::\w+)+").unwrap());

/// Names from the crate's root on, as in `["repo", "git"]`.
type Names = Vec<String>;

/// A file of the product, without its tests.
#[derive(Default)]
struct Module {
    /// The path behind each name that it imports.
    imports: BTreeMap<String, Names>,
    /// The paths that its own code needs. What it only exports again is not among them.
    needs: Vec<Names>,
}

struct Crate(BTreeMap<Names, Module>);

/// The Rust files of a directory, by their paths in it.
fn sources(dir: &str) -> BTreeMap<String, String> {
    let dir = Path::new(ROOT).join(dir);
    let read = |file: std::path::PathBuf| {
        let name = file.strip_prefix(&dir).unwrap().to_str().unwrap().to_owned();
        name.ends_with(".rs").then(|| (name, std::fs::read_to_string(&file).unwrap()))
    };
    files_below(&dir).into_iter().filter_map(read).collect()
}

fn flatten(tree: &UseTree, before: &[String], into: &mut Vec<(String, Names)>) {
    let with = |name: &syn::Ident| {
        Vec::from_iter(before.iter().cloned().chain(Some(name.to_string()).filter(|name| name != "self")))
    };
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &[before, &[path.ident.to_string()]].concat(), into),
        UseTree::Group(group) => group.items.iter().for_each(|tree| flatten(tree, before, into)),
        UseTree::Name(name) => into.push((with(&name.ident).pop().unwrap(), with(&name.ident))),
        UseTree::Rename(rename) => into.push((rename.rename.to_string(), with(&rename.ident))),
        UseTree::Glob(_) => into.push(("*".into(), before.to_vec())),
    }
}

impl Crate {
    fn of(files: &BTreeMap<String, String>) -> Self {
        let mut all = Self(BTreeMap::new());
        all.add(files, Vec::new());
        all
    }

    fn add(&mut self, files: &BTreeMap<String, String>, at: Names) {
        let stem = if at.is_empty() { "main".into() } else { at.join("/") };
        let text = files.get(&format!("{stem}.rs")).unwrap_or_else(|| &files[&format!("{stem}/mod.rs")]);
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let (code, mut module) = (NO_CODE.replace_all(text, ""), Module::default());
        let words: BTreeSet<_> = code.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let is_for_tests = |attributes: &[syn::Attribute]| {
            attributes
                .iter()
                .any(|it| it.meta.require_list().is_ok_and(|list| list.tokens.to_string() == "test"))
        };
        for item in syn::parse_file(text).unwrap().items {
            match item {
                Item::Mod(child) if child.content.is_none() && !is_for_tests(&child.attrs) => {
                    self.add(files, [&at[..], &[child.ident.to_string()]].concat())
                }
                Item::Use(line) if !is_for_tests(&line.attrs) => {
                    let mut imports = Vec::new();
                    flatten(&line.tree, &[], &mut imports);
                    for (name, path) in imports {
                        let is_private = matches!(line.vis, Visibility::Inherited);
                        assert!(
                            is_private || name != "*",
                            "{stem} exports by glob, which hides what others import"
                        );
                        if is_private || words.contains(&*name) {
                            module.needs.push(path.clone());
                        }
                        module.imports.insert(name, path);
                    }
                }
                _ => {}
            }
        }
        module
            .needs
            .extend(PATH.find_iter(&code).map(|path| path.as_str().split("::").map(String::from).collect()));
        self.0.insert(at, module);
    }

    /// The file that defines what `path` names in the file `at`. A library's names stay in `at`.
    fn home(&self, at: &[String], path: &[String]) -> Names {
        let Some((first, rest)) = path.split_first() else { return at.to_vec() };
        let child = [at, std::slice::from_ref(first)].concat();
        let imported = self.0[at]
            .imports
            .get(first)
            .filter(|known| known[0] != *first || rest.is_empty() && known.len() > 1);
        match (first.as_str(), imported) {
            ("crate", _) => self.home(&[], rest),
            ("super", _) => self.home(&at[..at.len() - 1], rest),
            ("self", _) => self.home(at, rest),
            _ if self.0.contains_key(&child) && (imported.is_none() || !rest.is_empty()) => {
                self.home(&child, rest)
            }
            (_, Some(known)) => self.home(at, &[known, rest].concat()),
            _ => at.to_vec(),
        }
    }

    /// For each file, the others that it needs.
    fn imports(&self) -> BTreeMap<Names, BTreeSet<Names>> {
        let of = |(at, module): (&Names, &Module)| {
            (
                at.clone(),
                module.needs.iter().map(|path| self.home(at, path)).filter(|home| home != at).collect(),
            )
        };
        self.0.iter().map(of).collect()
    }

    /// The files that lie on a circle of imports, or between two.
    fn circles(&self) -> Vec<String> {
        let (mut left, mut count) = (self.imports(), usize::MAX);
        while left.len() < count {
            let before = left.clone();
            count = before.len();
            left.retain(|file, needs| {
                needs.iter().any(|it| before.contains_key(it)) && before.values().any(|it| it.contains(file))
            });
        }
        left.into_keys().map(|file| file.join("/")).collect()
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_eq!(Crate::of(&sources("src")).circles(), [""; 0]);
}

#[test]
fn a_circle_is_seen_through_groups_exports_and_paths_in_code() {
    let circles = |last: &str| {
        let files = [
            ("main.rs", "mod a;\nmod z;"),
            ("a/mod.rs", "mod b;\nmod c;\npub use b::B;\npub use c::c;"),
            ("a/b.rs", "use crate::{a::{self, c}, z::Z};\npub struct B;"),
            ("a/c.rs", last),
            ("z.rs", "use std::fs;\npub struct Z;"),
        ];
        Crate::of(&files.map(|(name, text)| (name.into(), text.into())).into()).circles()
    };
    assert_eq!(circles("pub fn c() {}"), [""; 0]);
    assert_eq!(circles("pub fn c(_: super::B) {}"), ["a/b", "a/c"]);
}

#[test]
fn a_module_imports_only_those_above_it() {
    let files = sources("src");
    let order: Vec<_> =
        files["main.rs"].lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let rank =
        |file: &Names| file.first().map_or(order.len(), |top| order.iter().position(|it| it == top).unwrap());
    for (file, needs) in Crate::of(&files).imports() {
        assert_eq!(needs.iter().find(|other| rank(other) > rank(&file)), None, "{file:?}");
    }
    let map = std::fs::read_to_string(Path::new(ROOT).join("docs/architecture.md")).unwrap();
    order.iter().for_each(|module| assert_has(&map, &format!("`{module}`")));
}

#[test]
fn each_file_says_its_job_and_keeps_to_what_its_layer_may_do() {
    let rules = [
        (r"^(findings|levels|core)/", r"std::fs|tokio::|std::process|disk::|base::now"),
        (r"^(cli|mcp)/", r"\bstore\s*\.\w"),
    ]
    .map(|(files, barred)| (Regex::new(files).unwrap(), Regex::new(barred).unwrap()));
    for (name, text) in sources("src") {
        assert!(text.starts_with("//! "), "{name} does not open with its purpose");
        for (_, barred) in rules.iter().filter(|(files, _)| files.is_match(&name)) {
            assert_eq!(barred.find(&text).map(|found| found.as_str()), None, "{name}");
        }
    }
}

#[test]
fn no_test_waits_for_a_childs_output_without_a_deadline() {
    let endless = Regex::new(r"\.(output|status|wait_with_output)\(\)\s*\.unwrap").unwrap();
    for (name, text) in sources("tests/it") {
        assert!(name == "support/children.rs" || !endless.is_match(&text), "{name} needs `output_in_time`");
    }
}
