//! `assize stats`.

use serde_json::{Value, json};

use crate::support::*;

/// The values of `keys` in the row of `list` whose first field is `name`.
#[track_caller]
fn row(stats: &Value, list: &str, name: &str, keys: &str) -> Value {
    let is_it = |row: &&Value| row[list.trim_end_matches('s')] == name;
    let row = stats[list].as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("{stats:#}"));
    keys.split(' ').map(|key| row.get(key).unwrap().clone()).collect()
}

#[test]
fn failures_and_what_people_kept_go_to_the_inspector_and_its_level() {
    let sandbox = Sandbox::new();
    assert_has(sandbox.run(&["stats"]).exits(0).stdout, "No runs yet");
    sandbox.answer(
        "briefer",
        json!({"dynamic": [{"slug": "a", "prompt": "look"}, {"slug": "b", "prompt": "see"}]}),
    );
    sandbox.answer("inspector-flow@L1", "prose");
    sandbox.reports("inspector-flow", &["F1", "F2", "F3", "F4", "F5", "F6"].map(|id| finding(id, "H")));
    sandbox.reports("inspector-consistency", &[finding("F1", "H")]);
    let issue = |from: &[&str]| json!({"from": from, "classification": "B"});
    let mut issues = vec![issue(&["inspector-flow/F1", "inspector-consistency/F1"])];
    issues.extend((2..=5).map(|number| issue(&[&format!("inspector-flow/F{number}")])));
    let eliminated = [json!({"from": "inspector-flow/F6", "reason": "intended"})];
    sandbox.answer("auditor", json!({"issues": issues, "fp_eliminated": eliminated}));
    sandbox.review(0);
    sandbox.run(&["decide", "A1=approve", "A2=defer", "A3=reject"]).exits(0);
    sandbox.run(&["override", "A4", "--eliminate", "--reason", "wrong"]).exits(0);

    let stats = sandbox.run(&["stats", "--json"]).exits(0).json();
    let keys = "findings eliminated kept rejected kept_share cost_usd";
    assert_eq!(row(&stats, "inspectors", "inspector-flow", keys), json!([6, 1, 2, 2, 0.5, null]));
    assert_eq!(row(&stats, "levels", "L2", keys), json!([6, 1, 2, 2, 0.5, null]));
    assert_eq!(row(&stats, "inspectors", "inspector-consistency", keys), json!([1, 0, 1, 0, 1.0, null]));
    assert_eq!(row(&stats, "inspectors", "inspector-dynamic", "attempts kept_share"), json!([2, null]));
    let failures = attempts(&sandbox.run(&["show", "--json"]).json(), "inspector-flow").len() - 1;
    assert_eq!(row(&stats, "levels", "L1", "failures model"), json!([failures, "small"]));
    let table = sandbox.run(&["stats"]).exits(0).stdout;
    assert!(table.contains("50% of 4") && table.contains("unknown") && !table.contains('$'), "{table}");
    assert_eq!(sandbox.run(&["stats", "--role", "review-self", "--json"]).json()["runs"], 0);
}

#[test]
fn cost_and_time_are_sums_and_a_cached_or_refused_attempt_adds_none() {
    let mock = Mock::start(|request| request.plain_answer().billed(1_000, 100));
    let sandbox = Sandbox::on_engines(&[mock.engine(Api::Chat, "")], "price: {input: 1000, output: 10000}");
    sandbox.run(&["review", "--max-tokens", "1"]).exits(3);
    let report = sandbox.review(0);
    sandbox.review(0);
    let stats = sandbox.run(&["stats", "--json"]).exits(0).json();
    let agents = report["agents"].as_array().unwrap();
    let time: u64 = agents.iter().map(|agent| agent["attempts"][0]["duration_ms"].as_u64().unwrap()).sum();
    let keys = "attempts cached input_tokens cost_usd duration_ms";
    assert_eq!(row(&stats, "levels", "L1", keys), json!([4, 4, 4_000, 8.0, time]));
    assert_eq!(row(&stats, "inspectors", "inspector-flow", "cost_usd"), json!([2.0]));
    assert_eq!(stats["runs"], 3);
}
