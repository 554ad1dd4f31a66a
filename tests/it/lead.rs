//! Overrides, decisions, what later reviews remember of them, and fixes.

use serde_json::{Value, json};

use crate::support::*;

const SCOPE: &str = ".assize/project/reviews/code";
const FIXES_THE_MEAN: &str = "sed -i 's/(len(values) - 1)/len(values)/' src/a.py";

fn with(mut finding: Value, changes: Value) -> Value {
    finding.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    finding
}

fn on_line_two(id: &str, severity: &str) -> Value {
    with(
        finding(id, severity),
        json!({"location": "src/a.py:2", "evidence": "total = sum(values)", "summary": "Sums lose precision"}),
    )
}

fn reviewed(findings: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", findings);
    assert_eq!(sandbox.run(&["review", "--json"]).json()["complete"], true);
    sandbox
}

#[test]
fn overrides_need_a_reason_and_the_verdict_follows_them() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "C"), on_line_two("F2", "M")]);
    assert_eq!(sandbox.run(&["review", "--hold", "--json"]).exits(1).json()["status"], "awaiting_decisions");
    for bad in [
        "A2 --severity H --reason r",
        "A9 --eliminate --reason r",
        "A1 --eliminate",
        "A1 --eliminate --reason=",
        "A1 --reason r",
    ] {
        sandbox.run(&[vec!["override"], bad.split(' ').collect()].concat()).exits(2);
    }
    assert_has(
        sandbox
            .run(&["override", "a1", "--severity", "low", "--class", "b", "--reason", "a script"])
            .exits(0)
            .stdout,
        "CONDITIONAL",
    );
    sandbox.run(&["override", "A2", "--eliminate", "--reason", "floats are fine"]).exits(0);
    assert_eq!(sandbox.yaml(&format!("{SCOPE}/active/verdict.yaml"))["verdict"], "GO");

    let report = sandbox.run(&["finish", "--json"]).exits(0).json();
    assert_eq!(
        (&report["counts"], &report["disposition"]),
        (&json!({"C": 0, "H": 0, "M": 0, "L": 1, "FP": 1}), &json!("GO-ACCEPTED"))
    );
    let overrides = &sandbox.yaml(&format!("{SCOPE}/B1/verdict.yaml"))["lead_overrides"];
    assert_eq!(
        (&overrides[0]["original_severity"], &overrides[0]["new_severity"], &overrides[1]["action"]),
        (&json!("C"), &json!("L"), &json!("eliminate"))
    );
    assert_eq!(sandbox.yaml(&format!("{SCOPE}/B1/verdict-auditor.yaml"))["verdict"], "NO-GO");
    assert_eq!(sandbox.review(1)["suppressed"][0]["summary"], "Sums lose precision");
}

#[test]
fn decisions_are_all_or_none_and_a_deferral_is_recorded_once() {
    let sandbox = reviewed(&[finding("F1", "H"), on_line_two("F2", "M")]);
    sandbox.run(&["decide", "A1=reject", "A7=defer"]).exits(2);
    sandbox.run(&["decide"]).exits(2);
    assert!(!sandbox.exists(".assize/session/dismissed.yaml"));
    for _ in 0..2 {
        sandbox.run(&["decide", "A1=reject", "a2=Defer", "--reason", "as designed"]).exits(0);
    }
    let entry = &sandbox.yaml(&format!("{SCOPE}/verdicts.yaml"))[0];
    assert_eq!(
        (&entry["counts"]["FP"], &entry["tracked"][0]["id"], &entry["open"]),
        (&json!(1), &json!("A2"), &json!(null))
    );
    assert_eq!(
        sandbox.yaml(&format!("{SCOPE}/B1/verdict.yaml"))["fp_eliminated"][0]["reason"],
        "as designed"
    );
    assert_eq!(sandbox.yaml(".assize/session/issues.yaml")["entries"].as_array().unwrap().len(), 1);
    assert_eq!(sandbox.yaml(".assize/session/dismissed.yaml")["entries"].as_array().unwrap().len(), 2);
}

#[test]
fn a_rejected_finding_stays_away_until_its_code_changes() {
    let sandbox = reviewed(&[finding("F1", "H")]);
    sandbox.run(&["decide", "A1=reject", "--reason", "it is the sample mean"]).exits(0);
    let paid = sandbox.calls().len();
    assert_eq!((&sandbox.review(0)["verdict"], sandbox.calls().len()), (&json!("GO"), paid));

    sandbox.write("src/a.py", format!("{}{CHANGED_PY}", "# moved\n".repeat(10)));
    let reworded = with(
        finding("F4", "M"),
        json!({"location": "src/a.py:13", "summary": "Off by one", "category": "Logic"}),
    );
    let other_bug = with(
        reworded.clone(),
        json!({"id": "F5", "category": "error-handling", "summary": "Crashes on one value"}),
    );
    sandbox.reports(
        "inspector-flow",
        &[reworded.clone(), other_bug, with(reworded.clone(), json!({"id": "F6", "severity": "C"}))],
    );
    let report = sandbox.review(1);
    assert_eq!(
        (&report["suppressed"][0]["from"], &report["counts"]["C"], &report["counts"]["M"]),
        (&json!("inspector-flow/F4"), &json!(1), &json!(1))
    );
    assert_has(sandbox.prompt("auditor"), "it is the sample mean");

    sandbox.write("src/a.py", CHANGED_PY.replace("- 1", "- 2"));
    sandbox.reports("inspector-flow", &[with(finding("F1", "H"), json!({"evidence": "(len(values) - 2)"}))]);
    assert_eq!(sandbox.review(0)["counts"]["H"], 1);
    assert_lacks(sandbox.prompt("auditor"), "it is the sample mean");
}

#[test]
fn a_rejection_covers_every_finding_that_was_merged() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "H"), on_line_two("F2", "M")]);
    sandbox.answer(
        "auditor",
        json!({"issues": [{"from": ["inspector-flow/F1", "inspector-flow/F2"], "category": "numerics"}]}),
    );
    sandbox.review(0);
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    assert_eq!(sandbox.review(0)["suppressed"].as_array().unwrap().len(), 2);
}

#[test]
fn a_withdrawn_decision_an_undecided_finding_and_a_deferred_critical_count_again() {
    let sandbox = reviewed(&[finding("F1", "C"), on_line_two("F2", "M")]);
    assert_eq!(sandbox.review(1)["issues"].as_array().unwrap().len(), 2);
    sandbox.run(&["decide", "A1=defer", "A2=reject"]).exits(0);
    assert_eq!(sandbox.run(&["decide", "A2=withdraw", "--json"]).exits(0).json()["counts"]["M"], 1);
    sandbox.run(&["decide", "A2=defer"]).exits(0);
    let report = sandbox.review(1);
    assert_eq!((&report["counts"]["C"], &report["counts"]["M"]), (&json!(1), &json!(0)));
    sandbox
        .run(&["decide", &format!("{}=withdraw", report["suppressed"][0]["dismissal"].as_str().unwrap())])
        .exits(0);
    assert_eq!(sandbox.review(1)["counts"]["M"], 1);
}

#[test]
fn a_tracked_item_is_resolved_on_evidence_and_not_by_silence() {
    let sandbox = reviewed(&[finding("F1", "H")]);
    sandbox.run(&["decide", "A1=defer"]).exits(0);
    sandbox.write("src/a.py", format!("{BASE_PY}# mended\n"));
    sandbox.reports("inspector-flow", &[]);
    assert_eq!(sandbox.review(0)["resolved"], json!([]));

    sandbox.reports("inspector-flow", &[on_line_two("F1", "L")]);
    let claim = |evidence| {
        let resolved = json!([{"item": "B1/A1", "location": "src/a.py:3", "evidence": evidence, "resolution": "divides by n"}]);
        sandbox.answer("auditor", json!({"issues": [{"from": "inspector-flow/F1"}], "resolved": resolved}));
        sandbox.run(&["review", "--json", "--fresh"]).exits(0).json()
    };
    assert_has(&claim("return safe_divide(total)")["warnings"], "its evidence is not in the code");
    assert_has(sandbox.prompt("auditor"), r#"{"item":"B1/A1""#);
    assert_eq!(claim("return total / len(values)")["resolved"][0]["from_batch"], 1);
    assert_eq!(sandbox.yaml(".assize/session/issues.yaml")["entries"][0]["status"], "resolved");
    assert_has(&claim("return total / len(values)")["warnings"], "no such item is tracked");
}

#[test]
fn fixers_work_in_turn_and_nothing_is_staged() {
    let sandbox = reviewed(&[finding("F1", "C"), on_line_two("F2", "M"), on_line_two("F3", "L")]);
    assert_eq!(sandbox.read("src/a.py"), CHANGED_PY);
    sandbox.script("fixer-A1", FIXES_THE_MEAN);
    sandbox.script("fixer-A2", "grep -q 'total / len' src/a.py; echo 'test' >new.txt");
    sandbox.answer("fixer-A3", "This needs a decision about the API.");
    let said = sandbox.run(&["fix"]).exits(3).stdout;
    assert_has(&said, "Fixed 2/3 items. Files modified: new.txt, src/a.py");
    assert_has(said, "needs a decision about the API");
    assert_eq!(
        (sandbox.read("src/a.py"), sandbox.git(&["status", "--porcelain"])),
        (BASE_PY.into(), "?? new.txt".into())
    );
    let verdict = sandbox.yaml(&format!("{SCOPE}/B1/verdict.yaml"));
    assert_eq!(
        (&verdict["disposition"], &verdict["issues"][2]["resolution"]),
        (&json!("NO-GO-FIXED"), &json!("deferred"))
    );
    let entry = &sandbox.yaml(&format!("{SCOPE}/verdicts.yaml"))[0];
    assert_eq!((&entry["open"][0]["id"], &entry["tracked"]), (&json!("A3"), &json!(null)));
    sandbox.run(&["decide", "A1=reject"]).exits(2);
}

#[test]
fn a_fix_must_pass_verify() {
    let sandbox = Sandbox::new();
    sandbox.write(".gitignore", "vendor-cache\n");
    sandbox.write("vendor-cache/needed", "");
    sandbox.scripted_config("roles: {review: {carry: [vendor-cache], verify: 'ls vendor-cache/needed && grep \"/ len\" src/a.py'}}");
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.review(0);
    sandbox.script("fixer", "echo broken >src/a.py");
    assert_has(sandbox.run(&["fix"]).exits(3).stdout, "verify failed");
    assert_eq!(sandbox.read("src/a.py"), CHANGED_PY);
    sandbox.script("fixer", FIXES_THE_MEAN);
    sandbox.run(&["fix"]).exits(0);
    assert_has(sandbox.prompt("fixer-A1"), "verify failed");
    assert_eq!(sandbox.read("src/a.py"), BASE_PY);
}

#[test]
fn edits_during_a_review_are_never_overwritten() {
    let sandbox = Sandbox::new();
    let edited = CHANGED_PY.replace("- 1", "- offset");
    put(&sandbox.scripts.join("edited"), &edited);
    let meddle = format!(
        "cd {}; cp \"$SCRIPTS/edited\" src/a.py; git -c user.name=u -c user.email=u@example.invalid commit -qam edit",
        sandbox.repo.display()
    );
    sandbox.script("briefer", &meddle);
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    assert_eq!(sandbox.review(0)["issues"][0]["citation"], "verified");

    sandbox.script("fixer", &format!("{FIXES_THE_MEAN}; echo half >other.txt"));
    assert_has(sandbox.run(&["fix"]).exits(3).stdout, "A1 stays open: the fix no longer applies");
    assert!(sandbox.read("src/a.py") == edited && !sandbox.exists("other.txt"));
    sandbox.write("src/a.py", CHANGED_PY);
    sandbox.run(&["fix"]).exits(0);
    assert_eq!(sandbox.calls().iter().filter(|call| call.starts_with("fixer")).count(), 1);
}

#[test]
fn a_held_batch_never_blocks_the_next_review() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.run(&["review", "--hold"]).exits(0);
    assert_has(sandbox.run(&["status"]).stdout, "held");
    assert_has(sandbox.run(&["review"]).exits(0).stderr, "B1 was still held");
    let index = sandbox.yaml(&format!("{SCOPE}/verdicts.yaml"));
    assert_eq!((&index[0]["seq"], &index[1]["open"][0]["id"]), (&json!(2), &json!("A1")));
}

#[test]
fn on_a_terminal_a_review_goes_through_decisions_fixes_and_the_archive() {
    let sandbox = Sandbox::new();
    sandbox.link("tmux", &program("tmux"));
    sandbox.reports("inspector-flow", &[finding("F1", "C"), on_line_two("F2", "M"), on_line_two("F3", "L")]);
    sandbox.answer(
        "auditor",
        json!({"issues": [{"from": "inspector-flow/F1", "classification": "A"},
        {"from": "inspector-flow/F2", "options": ["use fsum"]}, {"from": "inspector-flow/F3"}]}),
    );
    sandbox.script("fixer", FIXES_THE_MEAN);
    let answers = [
        ("A2: [a]pprove", "d"),
        ("Why", "next sprint"),
        ("A3: [a]pprove", "reject"),
        ("Why", "no"),
        ("Fix 1 issue", "y"),
        ("Apply the patch for A1?", "y"),
    ];
    let shown = sandbox.on_a_terminal("review --mode background", &answers);
    for part in [
        "exit 1",
        "Decision 1 of 2",
        "total = sum(values)",
        "use fsum",
        "Fixed 1/1 items. Files modified: src/a.py",
        "Fixed: A1",
    ] {
        assert_has(&shown, part);
    }
    assert_eq!(sandbox.read("src/a.py"), BASE_PY);
    let verdict = sandbox.yaml(&format!("{SCOPE}/B1/verdict.yaml"));
    assert_eq!(
        (&verdict["issues"][1]["resolution_note"], &verdict["counts"]["FP"]),
        (&json!("next sprint"), &json!(1))
    );
}

#[test]
fn a_decision_after_an_override_covers_the_finding_as_it_was_reported() {
    let sandbox = reviewed(&[finding("F1", "C")]);
    sandbox.run(&["override", "A1", "--severity", "M", "--reason", "a script"]).exits(0);
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    assert_eq!(sandbox.review(0)["verdict"], "GO");
}

#[test]
fn a_work_tree_that_never_had_the_fault_is_not_called_fixed() {
    let sandbox = reviewed(&[finding("F1", "C")]);
    sandbox.script("fixer", FIXES_THE_MEAN);
    sandbox.git(&["stash"]);
    assert_has(sandbox.run(&["fix"]).exits(3).stdout, "Fixed 0/1");
    sandbox.git(&["stash", "pop"]);
    assert_has(sandbox.run(&["fix"]).exits(0).stdout, "Fixed 1/1");
}

#[test]
fn a_held_batch_outlives_git_clean() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.run(&["review", "--hold"]).exits(0);
    sandbox.git(&["clean", "-fdx"]);
    assert_eq!(sandbox.review(0)["batch"], 2);
    assert_eq!(sandbox.yaml(&format!("{SCOPE}/B1/verdict.yaml"))["counts"]["H"], 1);
}

#[test]
fn since_last_sees_a_fix_undone_and_a_decision_withdrawn() {
    let sandbox = reviewed(&[finding("F1", "C")]);
    let since_last = |code| sandbox.run(&["review", "--since-last", "--json"]).exits(code).json();
    sandbox.script("fixer", FIXES_THE_MEAN);
    sandbox.run(&["fix"]).exits(0);
    sandbox.write("src/a.py", CHANGED_PY);
    since_last(1);
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    since_last(0);
    let entry = since_last(0)["suppressed"][0]["dismissal"].as_str().unwrap().to_owned();
    sandbox.run(&["decide", &format!("{entry}=withdraw")]).exits(0);
    assert_eq!(since_last(1)["counts"]["C"], 1);
}

#[test]
fn the_newest_decision_on_a_finding_counts() {
    for decision in ["A1=approve", "A1=defer"] {
        let sandbox = Sandbox::new();
        sandbox.reports("inspector-flow", &[finding("F1", "C")]);
        sandbox.review(1);
        sandbox.run(&["decide", "A1=reject"]).exits(0);
        sandbox.run(&["review", "--policy-from", "main"]).exits(1);
        sandbox.run(&["decide", decision]).exits(0);
        assert_eq!(sandbox.review(1)["suppressed"], json!([]), "{decision}");
    }
}
