//! A review by a real language model.

use serde_json::json;

use crate::support::*;

#[test]
fn a_tiny_review_completes_on_the_smallest_model() {
    let (sandbox, model) = (Sandbox::new(), LocalModel::start());
    sandbox.config(&format!(
        "{}roles:\n  review:\n    dynamic: {{max: 0}}\n    \
         inspectors: {{consistency: {{enabled: false}}, compliance: {{enabled: false}}}}\n",
        model.config()
    ));
    let ran = sandbox.run(&["review", "--json"]);
    let report = ran.json();
    ran.exits((report["verdict"] == "NO-GO").into());
    assert_eq!((&report["complete"], &report["coverage"]["reviewed"]), (&json!(true), &json!(["src/a.py"])));
    assert_eq!(attempts(&report, "inspector-flow"), ["L1 ok"]);
    assert!(report["usage"]["output_tokens"].as_u64().unwrap() > 0);
    assert_eq!(sandbox.yaml(".assize/project/reviews/code/B1/verdict.yaml")["verdict"], report["verdict"]);
}

#[test]
fn a_critique_and_a_gate_review_complete_on_the_smallest_model() {
    let (sandbox, model) = (Sandbox::new(), LocalModel::start());
    sandbox.config(&model.config());
    sandbox.write("plan.md", "We ship in May.\n");
    sandbox
        .write(PIPELINE, "stages: [{name: plan, artifacts: [plan.md], success_criteria: [It has a date]}]");
    for (command, schema, count, rows) in [
        (&["critique"][..], "critique", "round", "criteria"),
        (&["gate", "review"], "gate", "reviewerCycle", "checklist"),
    ] {
        let ran = sandbox.run(&[command, &["plan", "--json"]].concat());
        assert!(matches!(ran.code, Some(0 | 1 | 4)), "{ran:#?}");
        let result = conforming(schema, ran.json());
        assert_eq!((&result[count], &result[rows][0]["item"]), (&json!(1), &json!("It has a date")));
        assert!(result["usage"]["output_tokens"].as_u64().unwrap() > 0);
    }
}
