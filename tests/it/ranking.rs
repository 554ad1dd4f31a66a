//! Scores, minor issues, fingerprints, and one mistake in several places.

use serde_json::{Value, json};

use crate::support::*;

fn scored(id: &str, severity: &str, score: impl Into<Value>) -> Value {
    let mut found = finding(id, severity);
    (found["score"], found["summary"]) = (score.into(), format!("Finding {id}").into());
    found["detail"] = format!("All about {id}").into();
    found
}

fn at(line: usize, category: &str, summary: &str) -> Value {
    json!({"severity": "M", "category": category, "location": format!("src/a.py:{line}"), "summary": summary})
}

fn each(report: &Value, key: &str) -> Value {
    report["issues"].as_array().unwrap().iter().map(|issue| issue[key].clone()).collect()
}

fn solo() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.scripted_config(SOLO);
    sandbox
}

#[test]
fn issues_stand_in_order_of_score_and_a_grave_one_is_folded_only_with_a_reason() {
    let sandbox = solo();
    let scores = [
        ("M", json!(20)),
        ("L", json!(90)),
        ("M", json!(null)),
        ("H", json!(5)),
        ("C", json!(5)),
        ("H", json!(95)),
        ("M", json!(95)),
    ];
    let found: Vec<_> = scores
        .into_iter()
        .zip(1..)
        .map(|((severity, score), n)| scored(&format!("F{n}"), severity, score))
        .collect();
    sandbox.reports("inspector-flow", &found);
    let issues = json!([{"from": "inspector-flow/F5", "score": 1, "reason": "Nobody calls it."},
                        {"from": "inspector-flow/F6", "score": 10, "reason": "It was so before."},
                        {"from": "inspector-flow/F7", "score": 60}]);
    sandbox.answer("auditor", json!({"issues": issues}));
    let report = sandbox.review(1);
    assert_eq!(each(&report, "score"), json!([1, null, 90, 60, 5, 20, 10]));
    assert_eq!(each(&report, "minor"), json!([false, false, false, false, false, true, true]));
    assert_eq!(report["issues"][6]["score_reason"], "It was so before.");
}

#[test]
fn a_minor_issue_is_folded_and_moves_nothing_until_it_is_approved() {
    let sandbox = solo();
    sandbox.reports("inspector-flow", &[scored("F1", "M", 10)]);
    sandbox.script("fixer", "echo mended >src/a.py");
    let shown = sandbox.run(&["review", "--fail-on", "conditional"]).exits(0).stdout;
    assert_has(&shown, "GO  1 minor issue in 1 reviewed file");
    assert_has(&shown, "A1 Finding F1 (medium, src/a.py:3)");
    for format in ["markdown", "html", "github"] {
        let folded = sandbox.run(&["report", "--format", format]).exits(0).stdout;
        assert!(folded.contains("Finding F1") && !folded.contains("All about"), "{folded}");
        assert_has(sandbox.run(&["report", "--format", format, "--minor"]).stdout, "All about F1");
    }
    assert_has(sandbox.run(&["show", "--minor"]).stdout, "All about F1");
    let report = |format| sandbox.run(&["report", "--format", format, "--minor"]).json();
    let annotations = json!([
        report("github")["comments"],
        report("rdjson")["diagnostics"],
        report("sarif")["runs"][0]["results"]
    ]);
    assert_eq!(annotations, json!([[], [], []]));

    assert_has(sandbox.run(&["fix"]).exits(0).stdout, "Fixed 0/0");
    sandbox.run(&["decide", "A1=approve"]).exits(0);
    assert_has(sandbox.run(&["fix"]).exits(0).stdout, "Fixed 1/1");
}

#[test]
fn a_role_sets_what_is_minor_and_what_blocks_never_is() {
    let sandbox = solo();
    sandbox.reports("inspector-flow", &[scored("F1", "M", 60)]);
    for (keys, code, minor) in [
        ("minor_below: 61", 0, true),
        ("minor_below: 60", 0, false),
        ("minor_below: 61\n    thresholds: {no_go: M}", 1, false),
    ] {
        sandbox.scripted_config(&format!("{SOLO}    {keys}\n"));
        assert_eq!(sandbox.review(code)["issues"][0]["minor"], minor, "{keys}");
    }
    sandbox.scripted_config(&format!("{SOLO}    minor_below: 101\n"));
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "expected a score from 0 to 100");
}

#[test]
fn one_mistake_in_several_places_is_one_issue_and_a_decision_reaches_no_further_place() {
    let sandbox = solo();
    sandbox.write("src/a.py", String::from_iter((1..=6).map(|n| format!("def f{n}(q):\n    run(q, {n})\n"))));
    let mut first = at(2, "security", "Unchecked query");
    first["locations"] = json!(["src/a.py:2", "src/a.py:4", "nowhere.py:1"]);
    sandbox.reports("inspector-flow", &[first.clone(), at(6, "security", "Unchecked query")]);
    sandbox.answer("auditor", json!({"issues": [{"from": ["inspector-flow/F1", "inspector-flow/F2"]}]}));
    assert_eq!(each(&sandbox.review(0), "locations"), json!([["src/a.py:2", "src/a.py:4", "src/a.py:6"]]));
    assert_has(sandbox.run(&["show"]).stdout, "Also at     src/a.py:4, src/a.py:6");

    sandbox.run(&["decide", "A1=reject"]).exits(0);
    assert_eq!(sandbox.review(0)["issues"], json!([]));
    first["locations"] = json!(["src/a.py:4", "src/a.py:12"]);
    sandbox.reports("inspector-flow", &[first]);
    assert_has(sandbox.run(&["review", "--fresh"]).exits(0).stdout, "src/a.py:12");
}

#[test]
fn a_fingerprint_outlasts_other_words_another_category_and_moved_lines_on_any_machine() {
    let (sandbox, elsewhere) = (solo(), solo());
    sandbox.reports(
        "inspector-flow",
        &[at(3, "logic", "Divides by one less"), at(2, "logic", "Sums lose precision")],
    );
    let prints = each(&sandbox.review(0), "fingerprint");
    assert_ne!(prints[0], prints[1]);
    let sarif = sandbox.run(&["report", "--format", "sarif"]).json();
    assert_eq!(sarif["runs"][0]["results"][0]["partialFingerprints"]["assize/v1"], prints[0]);
    for sandbox in [&sandbox, &elsewhere] {
        sandbox.write("src/a.py", format!("import math\n\n{CHANGED_PY}"));
        sandbox.reports(
            "inspector-flow",
            &[at(5, "error-handling", "A single value raises"), at(4, "docs", "Inexact")],
        );
        assert_eq!(each(&sandbox.review_with("--fresh", 0), "fingerprint"), prints);
    }
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    assert_eq!(sandbox.yaml(".assize/session/dismissed.yaml")["entries"][0]["fingerprint"], prints[0]);

    sandbox.reports("inspector-flow", &[at(5, "logic", "One single value raises")]);
    let again = sandbox.run(&["review", "--fresh", "--json"]).exits(0).json();
    assert_eq!((&again["issues"], &again["suppressed"][0]["decision"]), (&json!([]), &json!("rejected")));
}

#[test]
fn the_auditor_may_lower_what_several_found_with_a_reason() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspectors", &[finding("F1", "H")]);
    let from = ["flow", "consistency", "compliance"].map(|name| format!("inspector-{name}/F1"));
    for (reason, severity) in [("", "H"), ("Its one caller passes two values.", "L")] {
        sandbox.answer("auditor", json!({"issues": [{"from": from, "severity": "L", "reason": reason}]}));
        assert_eq!(
            each(&sandbox.run(&["review", "--fresh", "--json"]).exits(0).json(), "severity"),
            json!([severity])
        );
    }
}

#[test]
fn an_elimination_of_the_auditors_can_be_taken_back() {
    let sandbox = solo();
    sandbox.reports("inspector-flow", &[finding("F1", "C")]);
    sandbox.answer(
        "auditor",
        json!({"issues": [], "fp_eliminated": [{"from": "inspector-flow/F1", "reason": "It is meant."}]}),
    );
    assert_has(sandbox.run(&["review", "--hold"]).exits(0).stdout, "E1 The mean divides");
    assert_has(
        sandbox.run(&["decide", "e1=withdraw"]).exits(0).stdout,
        "B1 is NO-GO, with 1 issue (1 critical) in 1 reviewed file.\nStill open: A1.",
    );
    sandbox.run(&["finish"]).exits(1);
}

#[test]
fn what_an_inspector_could_not_confirm_is_minor() {
    let sandbox = Sandbox::new();
    sandbox.answer(
        "inspector-compliance",
        json!({"issues": [], "compliance": [{"target": "sum", "status": "UNCERTAIN"}]}),
    );
    let report = sandbox.review(0);
    assert_eq!((&report["verdict"], each(&report, "minor")), (&json!("GO"), json!([true])));
    assert_has(sandbox.prompt("inspector-compliance"), r#""compliance": [{"target""#);
    assert_lacks(sandbox.prompt("auditor").to_lowercase(), "reference");
}
