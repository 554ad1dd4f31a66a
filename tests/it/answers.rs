//! What agents really send, and what has to come of it.

use serde_json::json;

use crate::support::*;

#[test]
fn no_reply_without_an_answer_reads_as_go() {
    for script in [
        r#"exec cat "$PROMPT""#,
        "echo 'I cannot read the diff. No issues found.'; exit",
        "exit",
        "echo 'notes: all fine'; exit",
        r#"sed -n '/^{"issues"/,/}]}$/p' "$PROMPT"; exit"#,
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("src/fixture.yaml", "issues: []\n");
        sandbox.script("inspectors", script);
        let report = sandbox.review(3);
        assert_eq!((&report["status"], &report["verdict"]), (&json!("failed"), &json!(null)), "{script}");
        assert_eq!(
            attempts(&report, "inspector-flow"),
            ["L1 LEVEL_FAILURE", "L2 LEVEL_FAILURE", "L3 LEVEL_FAILURE"]
        );
        assert_eq!(report["coverage"]["reviewed"], json!([]));
        assert!(sandbox.exists(".assize/project/reviews/code/B1/inspector-flow-attempt-3.log"));
    }
}

#[test]
fn one_broken_finding_of_three_drops_none() {
    let sandbox = Sandbox::new();
    let command = sandbox.scripted_command();
    sandbox.config(&format!("engines: {{mine: {{command: {command}}}}}\nlevels: {{L1: {{engine: mine}}}}"));
    let answer = |code| {
        format!(
            "issues:\n- {{severity: L, summary: one}}\n- severity: L\n  summary: {code}\n- {{severity: L, summary: three}}"
        )
    };
    put(&sandbox.scripts.join("broken"), answer("if x: y: z"));
    put(&sandbox.scripts.join("sound"), answer("\"if x: y: z\""));
    sandbox.script(
        "inspector-flow",
        r#"grep -q 'could not be used' "$PROMPT" && exec cat "$SCRIPTS/sound"; exec cat "$SCRIPTS/broken""#,
    );
    let report = sandbox.review(0);
    assert_eq!(attempts(&report, "inspector-flow"), ["L1 LEVEL_FAILURE", "L1 ok"]);
    assert_eq!(report["counts"]["L"], 3);
}

#[test]
fn a_fenced_answer_with_loose_fields_is_read_whole() {
    let sandbox = Sandbox::new();
    sandbox.answer("inspector-flow", "I looked.\n```yaml\nissues:\n  - id: F1\n    severity: high\n    summary: one\n    detail: |\n      ```py\n      x\n      ```\n  \
        - {id: F1, severity: Critical, summary: two}\n  - {severity: h, description: three}\n```\nThat is all.");
    let report = sandbox.review(1);
    assert_eq!(report["counts"], json!({"C": 1, "H": 2, "M": 0, "L": 0, "FP": 0}));
    assert_eq!(report["issues"][1]["detail"], "```py\nx\n```");
}

#[test]
fn what_the_auditor_leaves_out_is_restored_and_a_name_that_it_invents_is_dropped() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "C")]);
    sandbox.answer("auditor", json!({"issues": [{"from": ["inspector-flow/F9"], "severity": "H"}]}));
    let report = sandbox.review(1);
    assert_eq!((&report["counts"]["C"], &report["counts"]["H"]), (&json!(1), &json!(0)));
    assert_has(&report["warnings"], "left out inspector-flow/F1");
    assert_has(&report["warnings"], "named inspector-flow/F9");
    assert_eq!(report["status"], "completed_with_warnings");
}

#[test]
fn a_missing_inspector_auditor_or_file_makes_the_review_incomplete() {
    for (who, answer) in [
        ("inspector-consistency", "prose"),
        ("auditor", "prose"),
        ("inspector-consistency", "{issues: [], unreviewed: [./src/a.py]}"),
        ("inspector-consistency", "{issues: [], unreviewed: [everything]}"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.reports("inspector-flow", &[finding("F1", "L")]);
        sandbox.answer(who, answer);
        let report = sandbox.review(3);
        assert_eq!(
            (&report["verdict"], &report["complete"]),
            (&json!("CONDITIONAL"), &json!(false)),
            "{answer}"
        );
        assert_eq!(report["counts"]["L"], 1);
    }
}

#[test]
fn a_briefer_gets_safe_names_and_the_roles_bound() {
    let sandbox = Sandbox::new();
    sandbox.answer("briefer", json!({"dynamic": vec![json!({"slug": "../../x", "prompt": "look"}); 40]}));
    let report = sandbox.review(0);
    assert_eq!(report["agents"].as_array().unwrap().len(), 8);
    assert_eq!(attempts(&report, "inspector-dynamic-4-x"), ["L1 ok"]);
    assert_has(&report["warnings"], "asked for 40");
}

#[test]
fn a_failed_briefer_costs_only_the_dynamic_inspectors() {
    let sandbox = Sandbox::new();
    sandbox.answer("briefer", "prose");
    let report = sandbox.review(0);
    assert_eq!((&report["verdict"], &report["complete"]), (&json!("GO"), &json!(true)));
    assert_has(&report["warnings"], "no dynamic inspector ran");
}

#[test]
fn an_uncertain_compliance_row_is_a_finding() {
    let sandbox = Sandbox::new();
    let rows = json!([{"target": "flag.name", "status": "UNCERTAIN", "citation": ""}, {"target": "b", "status": "OK"}]);
    sandbox.answer("inspector-compliance", json!({"issues": [], "compliance": rows}));
    let issue = &sandbox.review(0)["issues"][0];
    assert_eq!(
        (&issue["from"][0], &issue["severity"], &issue["citation"]),
        (&json!("inspector-compliance/U1"), &json!("L"), &json!("unchecked"))
    );
    assert_eq!(
        sandbox.yaml(".assize/project/reviews/code/B1/findings-inspector-compliance.yaml")["compliance"],
        rows
    );
}
