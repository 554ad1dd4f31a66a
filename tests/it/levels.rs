//! Escalation, sticky levels and engine health through the real binary.

use serde_json::json;

use crate::support::*;

#[test]
fn each_class_of_failure_takes_its_own_path() {
    let sandbox = Sandbox::new();
    sandbox.answer("inspector-flow@L1", "prose");
    sandbox.script("auditor@L1", "echo '401 Unauthorized: invalid API key' >&2; exit 1");
    sandbox.reports("inspector-flow", &[finding("F1", "C")]);
    let report = sandbox.review(1);
    assert_eq!(attempts(&report, "inspector-flow"), ["L1 LEVEL_FAILURE", "L2 ok"]);
    assert_eq!(attempts(&report, "auditor"), ["L1 ENGINE_FAILURE", "L3 ok"]);
    assert_eq!(report["escalations"].as_array().unwrap().len(), 2);

    sandbox.run(&["reset"]).exits(0);
    sandbox.run(&["review", "--fresh"]).exits(1);
    let issues = sandbox.yaml(".assize/session/issues.yaml");
    let summaries: Vec<_> =
        issues["entries"].as_array().unwrap().iter().map(|issue| &issue["summary"]).collect();
    assert_eq!(
        summaries,
        [
            "Runtime escalation: inspector-flow LEVEL_FAILURE at L1",
            "Runtime escalation: auditor ENGINE_FAILURE at L1"
        ]
    );
}

#[test]
fn an_agent_escalates_without_waiting_for_its_siblings() {
    let sandbox = Sandbox::new();
    sandbox.answer("inspector-flow@L1", "prose");
    sandbox
        .script("inspector-consistency", r#"until grep -q 'flow L2' "$SCRIPTS/calls"; do sleep 0.02; done"#);
    assert_eq!(attempts(&sandbox.review(0), "inspector-consistency"), ["L1 ok"]);
}

#[test]
fn a_sticky_level_lasts_until_flags_a_reset_or_its_time() {
    let sandbox = Sandbox::new();
    let start = |args: &[&str]| {
        let report = sandbox.run(&[&["review", "--json", "--fresh"], args].concat()).exits(0).json();
        attempts(&report, "inspector-consistency").remove(0)
    };
    sandbox.script("inspector-flow@L1", "exit 0");
    assert_eq!([start(&[]), start(&[]), start(&["--inspector-effort", "high"])], ["L1 ok", "L2 ok", "L1 ok"]);
    assert_eq!(sandbox.yaml(".assize/session/state.yaml")["escalation"]["review"]["inspectors"], "L2");
    assert_has(sandbox.run(&["reset"]).exits(0).stdout, "1 sticky level");
    assert_eq!([start(&[]), start(&[])], ["L1 ok", "L2 ok"]);
    sandbox.scripted_config("escalation: {sticky_ttl: 0s}");
    assert_eq!(start(&[]), "L1 ok");
}

#[test]
fn flags_reach_the_agent() {
    let sandbox = Sandbox::new();
    sandbox.script("inspector-flow", r#"echo "$ASSIZE_LEVEL $ASSIZE_MODEL $ASSIZE_EFFORT" >"$SCRIPTS/seen""#);
    sandbox.run(&["review", "--inspectors-engine", "other", "--inspector-effort", "HIGH"]).exits(0);
    assert_eq!(std::fs::read_to_string(sandbox.scripts.join("seen")).unwrap(), "L3 spare high\n");
    assert_has(sandbox.run(&["review", "--auditor-engine", "mien"]).exits(2).stderr, "the nearest is mine");
}

fn chain(sandbox: &Sandbox, levels: &str, start: &str) {
    let command = sandbox.scripted_command();
    sandbox.config(&format!(
        "engines:\n  mine: {{command: {command}}}\n  spare: {{command: {command}}}\n  \
         broken: {{command: {command}, install_check: 'false'}}\nlevels: {levels}\n\
         roles: {{review: {{stages: {{inspectors: {{start_level: {start}}}}}}}}}"
    ));
}

#[test]
fn unavailable_levels_lead_on_to_l0_and_then_to_a_weaker_one() {
    let sandbox = Sandbox::new();
    chain(
        &sandbox,
        "{L1: {engine: codex}, L2: {engine: broken}, L10: {engine: mine}, L0: {engine: spare}}",
        "L1",
    );
    sandbox.script("inspector-flow@L10", "exit 1");
    assert_eq!(attempts(&sandbox.review(0), "inspector-flow"), ["L10 ENGINE_FAILURE", "L0 ok"]);

    let sandbox = Sandbox::new();
    chain(&sandbox, "{L1: {engine: mine}, L2: {engine: claude}, L0: {engine: subagents}}", "L2");
    let report = sandbox.review(0);
    assert_eq!(attempts(&report, "inspector-flow"), ["L1 ok"]);
    assert_has(&report["warnings"], "L1, which is weaker");
}

#[test]
fn an_engine_that_always_fails_is_tried_a_few_times_in_fifteen_runs() {
    let sandbox = Sandbox::new();
    chain(&sandbox, "{L1: {engine: mine}}", "L1");
    sandbox.script("any", "echo 'the flux capacitor is odd' >&2; exit 1");
    for _ in 0..15 {
        let ran = sandbox.run(&["review"]);
        assert!(matches!(ran.code, Some(2 | 3)), "{ran:?}");
        assert_has(ran.stderr, "the flux capacitor is odd");
    }
    assert_eq!(sandbox.calls().len(), 8);
    assert_has(sandbox.run(&["doctor"]).exits(2).stdout, "cooling down until");
    sandbox.script("any", "");
    sandbox.run(&["reset"]).exits(0);
    assert_eq!(sandbox.review(0)["verdict"], "GO");
}

#[test]
fn a_usage_limit_ends_the_run_and_its_answers_are_kept() {
    let sandbox = Sandbox::new();
    chain(&sandbox, "{L1: {engine: mine}}", "L1");
    sandbox.script("inspector-flow", "echo \"You've hit your usage limit. It resets at 1pm\"; exit");
    let report = sandbox.review(3);
    assert_eq!(
        (attempts(&report, "inspector-flow"), &report["complete"]),
        (vec!["L1 ENGINE_FAILURE".into()], &json!(false))
    );
    assert_has(&report["warnings"], "T13:00:00+0000");
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "T13:00:00+0000");
    sandbox.script("inspector-flow", "");
    sandbox.run(&["reset"]).exits(0);
    sandbox.review(0);
    assert_eq!(sandbox.calls()[4..], ["inspector-flow L1"]);
}

#[test]
fn timeouts_never_cool_an_engine() {
    let sandbox = Sandbox::new();
    chain(&sandbox, "{L1: {engine: mine}}", "L1");
    sandbox.script("any", "sleep 600");
    for _ in 0..2 {
        sandbox.run(&["review", "--timeout", "1"]).exits(3);
    }
    sandbox.run(&["doctor"]).exits(0);
}

#[test]
fn max_parallel_bounds_the_attempts_on_an_engine() {
    let sandbox = Sandbox::new();
    let command = sandbox.scripted_command();
    sandbox.config(&format!(
        "engines: {{mine: {{command: {command}, max_parallel: 1}}}}\nlevels: {{L1: {{engine: mine}}}}"
    ));
    sandbox.script("any", r#"mkdir "$SCRIPTS/only-one"; sleep 0.05; rm -r "$SCRIPTS/only-one""#);
    assert_eq!(sandbox.review(0)["status"], "completed");
}

#[test]
fn a_missing_file_is_not_taken_for_a_network_error_and_retried() {
    let sandbox = Sandbox::new();
    sandbox.script("inspector-flow@L1", "echo 'FileNotFoundError: a.txt' >&2; exit 1");
    sandbox.script("inspector-compliance@L1", "echo 'getaddrinfo ENOTFOUND api' >&2; exit 1");
    let report = sandbox.review(0);
    assert_eq!(attempts(&report, "inspector-flow"), ["L1 ENGINE_FAILURE", "L3 ok"]);
    assert_eq!(
        attempts(&report, "inspector-compliance"),
        ["L1 ENGINE_FAILURE", "L1 ENGINE_FAILURE", "L3 ok"]
    );
}
