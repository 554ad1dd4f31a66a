//! The files that a review leaves, as another program reads them.

use serde_json::{Value, json};

use crate::support::*;

/// Text that some YAML reader takes for something else, or refuses, unless it is written with care.
const TRAPS: [&str; 16] = [
    "no",
    "On",
    "1.10",
    "1:30",
    "012",
    "0x1F",
    "1e3",
    "1_000",
    "2026-03-09",
    "2026-03-09T22:36:57+0900",
    "~",
    "=",
    "<<",
    "a: b # c",
    "- [x]",
    "del \u{7f} and \u{fffe}",
];

#[test]
fn pyyaml_reads_text_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write(".sdd/.version", "1.10\n");
    sandbox.write(".sdd/session/state.yaml", "sid: \"012345\"\n");
    sandbox.commit("home");
    sandbox.write("src/a.py", format!("{CHANGED_PY}# more\n"));
    let trapped = |(n, trap)| {
        let mut finding = finding(&format!("F{n}"), "L");
        finding["summary"] = json!(trap);
        finding["detail"] = json!(format!("{trap}\n  \u{2028}\u{85}\t{trap}"));
        finding
    };
    let findings: Vec<_> = TRAPS.into_iter().enumerate().map(trapped).collect();
    sandbox.reports("inspector-flow", &findings);
    sandbox.script("inspector-compliance@L1", "exit 0");
    sandbox.review(0);

    let read = |path: &str| pyyaml(&sandbox.repo.join(".sdd").join(path));
    let sorted = |list: &Value, key: &str| {
        let mut texts: Vec<_> = list.as_array().unwrap().iter().map(|item| item[key].to_string()).collect();
        texts.sort();
        texts
    };
    for file in ["findings-inspector-flow.yaml", "verdict-auditor.yaml", "verdict.yaml"] {
        let issues = &read(&format!("project/reviews/code/B1/{file}"))["issues"];
        for key in ["summary", "detail"] {
            assert_eq!(sorted(issues, key), sorted(&json!(findings), key), "{file}");
        }
    }
    let entry = &read("project/reviews/code/verdicts.yaml")[0];
    assert_eq!(sorted(&entry["open"], "summary"), sorted(&json!(findings), "summary"));
    assert_eq!(entry["version"], "1.10");
    assert!(entry["date"].as_str().unwrap().ends_with("+0000"));
    assert!(read("session/issues.yaml")["entries"][0]["created_at"].is_string());
    assert_eq!(read("session/state.yaml")["sid"], "012345");
}

#[test]
fn files_that_do_not_parse_are_reported_and_cost_no_review() {
    let sandbox = Sandbox::new();
    let broken = "# mine\nentries: a: b\n";
    let names = ["state", "issues", "decisions", "dismissed"].map(|name| format!("session/{name}.yaml"));
    let names = [&names[..], &["project/reviews/code/verdicts.yaml".into()]];
    for name in names.concat() {
        sandbox.write(&format!(".sdd/{name}"), broken);
    }
    sandbox.script("inspector-flow@L1", "exit 0");
    let report = sandbox.review(0);
    assert_eq!((&report["verdict"], &report["complete"]), (&json!("GO"), &json!(true)));
    assert!(sandbox.exists(".sdd/project/reviews/code/B1/verdict.yaml"));
    for name in names.concat() {
        assert_has(&report["warnings"], &format!("{name}: line 2"));
        assert_eq!(sandbox.read(&format!(".sdd/{name}")), broken);
    }
}

#[test]
fn an_index_of_references_that_does_not_parse_is_refused_by_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write(".assize/lib/references/index.yaml", "# mine\nentries: a: b\n");
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "lib/references/index.yaml: line 2");
    assert_eq!(sandbox.calls(), [""; 0]);
}

#[test]
fn the_settings_that_init_writes_are_valid() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init"]).exits(0);
    sandbox.commit("init");
    sandbox.write("src/a.py", BASE_PY);
    assert_eq!(sandbox.review(0)["warnings"], json!([]));
    assert_eq!(sandbox.git(&["status", "--porcelain"]), " M src/a.py");
}
