//! Keeps the manual true.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = files_below(&Path::new(ROOT).join("docs"))
        .into_iter()
        .filter(|path| path.extension().is_some_and(|e| e == "md"));
    docs.chain([Path::new(ROOT).join("README.md")]).collect()
}

/// Runs each `$ assize` line of a page's first console block, and looks for the lines shown below it.
fn replay(sandbox: &Sandbox, page: &str) {
    let transcript = format!("\n{}", blocks(&read(page), "console").remove(0));
    let seconds = Regex::new(r"[\d.]+ s\b").unwrap();
    for step in transcript.split("\n$ assize ").skip(1) {
        let (command, shown) = step.split_once('\n').unwrap();
        let args = shlex::split(command).unwrap();
        let printed = sandbox.run(&args.iter().map(String::as_str).collect::<Vec<_>>());
        let printed = seconds.replace_all(&format!("{}{}", printed.stderr, printed.stdout), "").into_owned();
        shown.lines().for_each(|line| assert_has(&printed, &seconds.replace_all(line, "")));
    }
}

#[test]
fn the_walk_through_of_decisions_runs_as_shown() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "C"), finding("F2", "M"), finding("F3", "L")]);
    sandbox.script("fixer", "echo fixed >src/a.py");
    replay(&sandbox, "docs/deciding.md");
}

#[test]
fn every_sample_of_settings_is_accepted() {
    let sandbox = Sandbox::new();
    let schema = sandbox.run(&["schema", "engines"]).exits(0).json();
    let mut checked = 0;
    for page in pages() {
        for sample in blocks(&read(&page), "yaml").iter().flat_map(|block| block.split("\n---\n")) {
            let parsed: Value =
                serde_saphyr::from_str(sample).unwrap_or_else(|error| panic!("{}: {error}", page.display()));
            if parsed
                .as_object()
                .is_some_and(|keys| keys.keys().any(|key| schema["properties"][key] != json!(null)))
            {
                // `trust` reads the settings and contacts none of the addresses in them.
                sandbox.write(".assize/settings/engines.yaml", sample);
                sandbox.run(&["trust"]).exits(0);
                assert!(jsonschema::is_valid(&schema, &parsed), "{}: {sample}", page.display());
                sandbox.run(&["trust", "--revoke"]).exits(0);
                assert_lacks(format!("{:?}", sandbox.run(&["review", "--dry-run"])), "unknown key");
                checked += 1;
            }
        }
    }
    assert!(checked > 5);
}

#[test]
fn every_link_leads_somewhere_and_every_page_is_listed() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([\w-]+))?\)").unwrap();
    for page in pages() {
        for found in link.captures_iter(&read(&page)) {
            let target =
                if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            assert!(target.exists(), "{}: {}", page.display(), &found[0]);
            if let Some(anchor) = found.get(2) {
                let slug = |line: &str| {
                    line.trim_start_matches(['#', ' '])
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace(['`', '.', ',', '\''], "")
                };
                assert!(
                    read(&target).lines().any(|line| line.starts_with('#') && slug(line) == anchor.as_str()),
                    "{}: {}",
                    page.display(),
                    &found[0]
                );
            }
        }
        if let Ok(name) = page.strip_prefix(Path::new(ROOT).join("docs")) {
            assert_has(read("README.md"), &format!("(docs/{})", name.display()));
        }
    }
}

#[test]
fn completions_and_the_man_page_know_the_flags() {
    let sandbox = Sandbox::empty();
    for shell in ["bash", "zsh", "fish"] {
        assert_has(sandbox.run(&["completions", shell]).exits(0).stdout, "no-records");
    }
    let page = sandbox.run(&["man"]).exits(0).stdout;
    assert_has(&page, ".SH \"ASSIZE REVIEW\"");
    assert_has(page, r"no\-records");
}
