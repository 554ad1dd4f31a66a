//! An answer whose form is wrong is put right on its own level, without a second reading of the change.

use serde_json::json;

use crate::support::*;

const SLIP: &str =
    r#"{"issues": [{"severity": "H", "location": "src/a.py:3", "summary": "It says "less" {"}]}"#;

/// A sandbox whose inspector on L1 answers `first`, and then `second`.
fn answering(first: &str, second: impl ToString) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.scripted_config(SOLO);
    put(&sandbox.scripts.join("next"), first);
    put(&sandbox.scripts.join("second"), second.to_string());
    sandbox
        .script("inspector-flow@L1", "cd \"$SCRIPTS\"; cat next; cp second next; cp \"$PROMPT\" on-l1; exit");
    sandbox
}

#[test]
fn a_slip_is_put_right_without_the_change_and_the_answer_is_kept() {
    let prose = format!("I found one bug, in src/a.py:3. {}", "The mean divides by one less. ".repeat(8));
    for slip in [SLIP, &prose] {
        let sandbox = answering(slip, json!({"issues": [finding("F1", "H")]}));
        let report = sandbox.review(0);
        assert_eq!(attempts(&report, "inspector-flow"), ["L1 LEVEL_FAILURE", "L1 ok"]);
        assert_eq!((&report["counts"]["H"], &report["escalations"]), (&json!(1), &json!([])));
        assert_has(sandbox.noted("on-l1"), slip.trim());
        assert_lacks(sandbox.noted("on-l1"), "sum(values)");
        assert_eq!(attempts(&sandbox.review(0), "inspector-flow"), ["L1 cached"]);
    }
}

#[test]
fn a_repair_that_loses_the_finding_escalates_and_no_unreadable_answer_sticks() {
    let sandbox = answering(SLIP, "issues: []");
    assert_eq!(
        attempts(&sandbox.review(0), "inspector-flow"),
        ["L1 LEVEL_FAILURE", "L1 LEVEL_FAILURE", "L2 ok"]
    );
    assert_has(sandbox.prompt("inspector-flow"), "sum(values)");
    let again = sandbox.run(&["review", "--fresh", "--json"]).exits(0).json();
    assert_eq!(attempts(&again, "inspector-flow"), ["L1 ok"]);
}

#[test]
fn what_was_cut_or_holds_no_finding_is_not_repaired() {
    for broken in [&SLIP[..50], "Looks fine to me."] {
        let sandbox = answering(broken, json!({"issues": [finding("F1", "L")]}));
        assert_eq!(attempts(&sandbox.review(0), "inspector-flow"), ["L1 LEVEL_FAILURE", "L2 ok"]);
    }
}
