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
