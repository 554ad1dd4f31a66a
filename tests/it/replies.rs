//! From a model's reply to the verdict: what was not read, or was found and not refuted, never passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::http::{FLOW, first_attempt, flow};
use crate::reply_mutations::{good_reason, streamed, unstreamed};
use crate::support::*;

const VERDICT: &str = ".assize/project/reviews/code/B1/verdict.yaml";

/// One level on the mock for every stage, and one inspector.
fn solo(mock: &Mock, api: Api, engine: &str, level: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("MOCK_KEY", MOCK_KEY);
    let engine = mock.engine(api, engine);
    sandbox.config(&format!(
        "engines: {{api: {engine}}}\nlevels: {{L1: {{engine: api, model: m, {level}}}}}\n{SOLO}"
    ));
    sandbox
}

fn critical() -> Value {
    json!({"issues": [finding("F1", "C")]})
}

fn invented() -> Value {
    json!({"id": "F2", "severity": "C", "summary": "It evaluates input", "location": "no.py:1", "evidence": "eval(x)"})
}

fn approval() -> Value {
    json!({"verdict": "approve", "checklist": [{"item": "Has a date", "satisfied": true, "evidence": "plan.md:1"}]})
}

fn pass() -> Value {
    json!({"findings": [], "criteria": [{"item": "Has a date", "met": "yes"}]})
}

fn with_plan(sandbox: Sandbox, plan: &str) -> Sandbox {
    sandbox.write(PIPELINE, "stages: [{name: plan, artifacts: [plan.md], success_criteria: [Has a date]}]");
    sandbox.write("plan.md", plan);
    sandbox
}

#[test]
fn a_guideline_that_a_model_can_neither_see_nor_read_makes_the_review_incomplete() {
    for (engine, code) in [("tools: false", 3), ("max_turns: 1", 3), ("without: [tools]", 3), ("", 0)] {
        let mock = Mock::start(Request::plain_answer);
        let sandbox = solo(&mock, Api::Chat, engine, "context_tokens: 8000");
        sandbox.write("AGENTS.md", "Never divide without a check.\n".repeat(400));
        sandbox.git(&["add", "AGENTS.md"]);
        sandbox.git(&["commit", "-qm", "rules"]);
        let ran = sandbox.run(&["review"]).exits(code);
        assert_eq!(ran.stdout.contains("AGENTS.md: it does not fit the prompt"), code == 3, "{}", ran.stdout);
    }
}

#[test]
fn an_artifact_that_a_model_can_neither_see_nor_read_gets_no_pass_and_no_approval() {
    for (engine, lines, code) in [("tools: false", 2000, 3), ("tools: false", 2, 0), ("", 2000, 0)] {
        let mock =
            Mock::start(|request| Step::text(if request.agent() == "gate" { approval() } else { pass() }));
        let sandbox = solo(&mock, Api::Chat, engine, "context_tokens: 8000");
        let sandbox = with_plan(sandbox, &"We ship in May.\n".repeat(lines));
        for command in [&["critique", "plan", "--json"][..], &["gate", "review", "plan", "--json"]] {
            let message = sandbox.run(command).exits(code).json()["message"].to_string();
            assert_eq!(message.contains("until the prompt holds plan.md"), code == 3, "{message}");
        }
        assert_eq!(mock.requests().is_empty(), code == 3, "nothing is paid for an answer that cannot count");
    }
}

#[test]
fn a_critic_or_a_gate_reviewer_that_did_not_read_the_work_has_not_judged_it() {
    let sandbox = with_plan(Sandbox::new(), "We ship in May.\n");
    for (agent, mut answer, command) in
        [("critic", pass(), &["critique", "plan"][..]), ("gate", approval(), &["gate", "review", "plan"])]
    {
        answer["unreviewed"] = json!(["plan.md"]);
        sandbox.answer(agent, answer);
        sandbox.run(command).exits(3);
    }
}

#[test]
fn a_finding_that_copies_the_example_is_no_review_whatever_its_severity() {
    let copied = [("location", "<path:line that has to change>"), ("summary", "<under 15")];
    for ((field, text), severity) in copied.into_iter().zip(["L", "C"]) {
        let mut copy = finding("F1", severity);
        copy[field] = text.into();
        let mock = Mock::start(move |_| Step::text(json!({"issues": [copy]})));
        let report = solo(&mock, Api::Chat, "tools: false", "").review(3);
        assert_eq!(report["verdict"], json!(null));
        assert_has(&first_attempt(&report)["reason"], &format!("it repeats the example's `{field}`"));
    }
}

#[test]
fn a_finding_about_text_in_angle_brackets_is_no_copy_of_the_example() {
    let mut found = finding("F1", "C");
    (found["summary"], found["evidence"]) = ("<script> is not escaped".into(), "<one line>".into());
    let mock = Mock::start(move |_| Step::text(json!({"issues": [found]})));
    assert_eq!(solo(&mock, Api::Chat, "", "").review(1)["issues"][0]["summary"], "<script> is not escaped");
}

#[test]
fn evidence_that_copies_the_example_approves_no_stage() {
    let (sandbox, mut answer) = (with_plan(Sandbox::new(), "We ship in May.\n"), approval());
    answer["checklist"][0]["evidence"] = "<the file and line, or commit, that shows it>".into();
    sandbox.answer("gate", answer);
    assert_has(sandbox.run(&["gate", "review", "plan"]).exits(1).stdout, "The reviewer gave no evidence.");
}

#[test]
fn a_server_that_drops_the_front_of_the_prompt_gives_no_verdict_and_nothing_to_the_cache() {
    for (api, lines) in [(Api::Chat, 3000), (Api::Responses, 3000), (Api::Anthropic, 3000), (Api::Chat, 550)]
    {
        let is_small = Arc::new(AtomicBool::new(true));
        let cuts = is_small.clone();
        let mock = Mock::start(move |request| match cuts.load(Ordering::SeqCst) {
            true => request.plain_answer().billed(request.tokens().min(4096), 20),
            false => Step::text(critical()),
        });
        let sandbox = solo(&mock, api, "", "");
        sandbox.write("src/b.py", "value = compute(first, second)\n".repeat(lines));
        let report = sandbox.review(3);
        assert_eq!(
            (&report["verdict"], &first_attempt(&report)["cause"]),
            (&json!(null), &json!("context_too_long"))
        );
        assert_has(&first_attempt(&report)["reason"], "counted 4096 of about");
        is_small.store(false, Ordering::SeqCst);
        sandbox.review(1);
    }
}

#[test]
fn a_server_that_drops_the_prompt_to_make_room_for_a_tools_result_gives_no_verdict() {
    let mock = flow(|request| match request.turn() {
        0 => Step::tool("read", json!({"path": "src/b.py"})),
        _ => request.plain_answer().billed(request.last().len() as u64 / 3, 20),
    });
    let sandbox = solo(&mock, Api::Chat, "", "");
    sandbox.write("src/b.py", "value = compute(first, second)\n".repeat(300));
    assert_eq!(first_attempt(&sandbox.review(3))["cause"], "context_too_long");
}

#[test]
fn a_reply_that_the_server_does_not_call_whole_is_a_failed_request() {
    let spare =
        Mock::start(
            |request| if request.agent() == FLOW { Step::text(critical()) } else { request.plain_answer() },
        );
    for api in HTTP_APIS {
        for (reason, spell) in [Some("error"), Some("abort"), None].into_iter().flat_map(|r| [(r, 0), (r, 1)])
        {
            let body = [streamed, unstreamed][spell](api, "{\"issues\": []}", reason);
            let mock = flow(move |_| Step::raw(200, &body));
            let sandbox = Sandbox::on_engines(&[mock.engine(api, ""), spare.engine(api, "")], "");
            let attempts = attempts(&sandbox.review(1), FLOW);
            assert!(
                attempts[0].ends_with("_FAILURE") && attempts[1] == "L2 ok",
                "{api:?} {reason:?} {attempts:?}"
            );
        }
    }
}

#[test]
fn a_draft_in_reasoning_is_no_answer() {
    for (text, code) in [
        ("<think>\nSo far:\n{\"issues\": []}\nBut wait, the divisor", 3),
        ("<think>\nSo far:\n{\"issues\": []}\n</think>\n", 3),
        (
            "<think>\n{\"issues\": [{\"severity\": \"C\", \"summary\": \"s\"}]}\nNo.</think>\n{\"issues\": []}",
            0,
        ),
    ] {
        let mock = flow(move |_| Step::raw(200, streamed(Api::Chat, text, good_reason(Api::Chat))));
        solo(&mock, Api::Chat, "", "").review(code);
        let sandbox = Sandbox::new();
        sandbox.answer(FLOW, text);
        sandbox.review(code);
    }
}

#[test]
fn a_block_for_each_file_loses_no_finding_and_no_unread_file() {
    for (first, code) in [(critical(), 1), (json!({"issues": [], "unreviewed": ["src/a.py"]}), 3)] {
        let sandbox = Sandbox::new();
        sandbox.answer(
            FLOW,
            format!("src/a.py:\n```json\n{first}\n```\nsrc/b.py:\n```json\n{{\"issues\": []}}\n```"),
        );
        assert_eq!(attempts(&sandbox.review(code), FLOW), ["L1 ok"]);
    }
}

#[test]
fn a_later_block_takes_back_no_objection_of_a_critic_or_a_gate_reviewer() {
    let sandbox = with_plan(Sandbox::new(), "We ship soon.\n");
    let found =
        json!({"severity": "critical", "title": "Vague", "location": "plan.md:1", "proposed_fix": "Say May"});
    sandbox.answer("critic", format!("{}\n{}", json!({"findings": [found]}), pass()));
    sandbox.run(&["critique", "plan"]).exits(1);
    let missing =
        json!([{"checklist-item": "Owner", "what-missing": "no owner", "fix-instruction": "Name one"}]);
    for verdict in ["reject", "approve"] {
        let sandbox = with_plan(Sandbox::new(), "We ship soon.\n");
        sandbox
            .answer("gate", format!("{}\n{}", json!({"verdict": verdict, "findings": missing}), approval()));
        assert_has(sandbox.run(&["gate", "review", "plan"]).exits(1).stdout, "no owner");
    }
}

#[test]
fn a_repair_cannot_turn_a_rejection_into_an_approval() {
    let mock = Mock::start(|request| match request.turn() {
        0 => Step::text(json!({"verdict": "reject", "findings": [{"fix-instruction": "Redo it"}]})),
        _ => Step::text(approval()),
    });
    with_plan(solo(&mock, Api::Chat, "", ""), "We ship soon.\n").run(&["gate", "review", "plan"]).exits(3);
}

#[test]
fn a_finding_beside_a_call_of_a_tool_is_kept() {
    let call = json!([{"id": "c", "function": {"name": "list", "arguments": "{}"}}]);
    let first = json!({"choices": [{"message": {"content": critical().to_string(), "tool_calls": call},
                                    "finish_reason": "tool_calls"}]});
    let mock = flow(
        move |request| if request.turn() == 0 { Step::raw(200, &first) } else { request.plain_answer() },
    );
    solo(&mock, Api::Chat, "", "").review(1);
}

#[test]
fn a_schema_lets_an_inspector_say_what_it_could_not_read() {
    for api in HTTP_APIS {
        // As a server does that enforces the schema, it drops what the schema forbids.
        let mock = flow(|request| {
            let places = [
                "/response_format/json_schema/schema",
                "/text/format/schema",
                "/output_config/format/schema",
            ];
            let schema = places.iter().find_map(|place| request.body.pointer(place)).unwrap();
            let answer = json!({"issues": [], "unreviewed": ["src/a.py"]});
            if jsonschema::is_valid(schema, &answer) { Step::text(answer) } else { request.plain_answer() }
        });
        let report = solo(&mock, api, "tools: false", "").review(3);
        assert_eq!(column(&report["gaps"], "subject"), ["src/a.py"]);
    }
}

#[test]
fn a_critical_stands_beside_a_finding_of_another_scale() {
    for (severity, counts) in [("info", [1, 1]), ("showstopper", [2, 0])] {
        let sandbox = Sandbox::new();
        sandbox.reports(FLOW, &[finding("F1", severity), finding("F2", "C")]);
        let report = sandbox.review(1);
        assert_eq!([&report["counts"]["C"], &report["counts"]["L"]], counts);
        assert_eq!(report["complete"], true);
    }
}

#[test]
fn a_critical_stands_before_a_closing_remark() {
    for (remark, complete) in [
        ("To catch this in CI:\n```yaml\nsteps: [pytest]\n```", true),
        ("{\"status\": \"done\"}", true),
        ("{\"issues\": [{\"severity\": \"H\"}]}", false),
        ("One more:\n```json\n{\"issues\": [{\"severity\": \"H\", \"summ", false),
    ] {
        let sandbox = Sandbox::new();
        sandbox.answer(FLOW, format!("{}\n{remark}", critical()));
        assert_eq!(sandbox.review(1)["complete"], complete, "{remark}");
    }
}

#[test]
fn an_answer_that_left_a_file_unread_is_asked_for_again() {
    let sandbox = Sandbox::new();
    sandbox.answer(FLOW, "{issues: [], unreviewed: [src/a.py]}");
    sandbox.review(3);
    sandbox.answer(FLOW, "{issues: [], unreviewed: none}");
    let report = sandbox.review(0);
    assert_eq!(
        [attempts(&report, FLOW), attempts(&report, "inspector-consistency")],
        [["L1 ok"], ["L1 cached"]]
    );
    assert_eq!(attempts(&sandbox.review(0), FLOW), ["L1 cached"]);
}

#[test]
fn the_auditor_lowers_a_severity_only_with_a_reason_which_is_recorded_and_shown() {
    let audited = |reason: Value| {
        let sandbox = Sandbox::new();
        sandbox.answer(FLOW, critical());
        sandbox.answer(
            "auditor",
            json!({"issues": [{"from": ["inspector-flow/F1"], "severity": "L", "reason": reason}]}),
        );
        sandbox
    };
    for filler in [json!(null), json!("N/A"), json!("low"), json!("<why, if that is lower than reported>")] {
        assert_has(&audited(filler).review(1)["warnings"], "no reason to lower inspector-flow/F1");
    }
    let reason = "Its only caller passes two values or more.";
    let sandbox = audited(json!(reason));
    assert_has(sandbox.run(&["review"]).exits(0).stdout, "from critical by the auditor: Its only caller");
    assert_eq!(
        sandbox.yaml(VERDICT)["issues"][0]["lowered"],
        json!({"original_severity": "C", "reason": reason})
    );
}

#[test]
fn the_auditor_eliminates_nothing_with_a_filler() {
    let sandbox = Sandbox::new();
    sandbox.answer(FLOW, critical());
    sandbox.answer(
        "auditor",
        json!({"issues": [], "fp_eliminated": [{"from": "inspector-flow/F1", "reason": "n/a"}]}),
    );
    sandbox.review(1);
}

#[test]
fn an_issue_of_the_auditors_own_is_kept_and_can_be_rejected_for_good() {
    let sandbox = Sandbox::new();
    sandbox.reports(
        FLOW,
        &[json!({"id": "F1", "severity": "L", "summary": "A vague name", "location": "src/a.py:1"})],
    );
    sandbox.answer("auditor", json!({"issues": [{"from": ["inspector-flow/F1"]}, finding("A2", "C")]}));
    let issue = &sandbox.review(1)["issues"][0];
    assert_eq!((&issue["from"], &issue["citation"]), (&json!(["auditor/N1"]), &json!("verified")));
    sandbox.run(&["decide", "A1=reject", "--reason", "It is the sample mean."]).exits(0);
    assert_eq!(sandbox.review(0)["suppressed"][0]["from"], "auditor/N1");
}

#[test]
fn a_confirmed_critical_on_code_that_was_not_found_is_incomplete_until_it_is_rejected() {
    for (other, is_mended) in [("issues: []", true), ("{issues: [], unreviewed: [src/a.py]}", false)] {
        let sandbox = Sandbox::new();
        sandbox.reports(FLOW, &[invented()]);
        sandbox.answer("inspector-consistency", other);
        assert_has(&sandbox.review(3)["gaps"], "assize decide A1=reject");
        for (choice, complete) in [("A1=defer", false), ("A1=reject", is_mended), ("A1=withdraw", false)] {
            let report =
                sandbox.run(&["decide", choice, "--reason", "No such code.", "--json"]).exits(0).json();
            assert_eq!(
                (&report["complete"], report["verdict"] == "GO"),
                (&json!(complete), complete),
                "{choice}"
            );
        }
        sandbox.answer(FLOW, "issues: []");
        sandbox.answer("inspector-consistency", "issues: []");
        assert_eq!(attempts(&sandbox.review(0), FLOW), ["L1 ok"]);
    }
}

#[test]
fn a_merge_buries_a_critical_on_code_that_was_not_found_only_with_a_reason() {
    for (reason, code, severities) in [("", 3, &["C", "L"][..]), ("Nothing evaluates input.", 0, &["L"])] {
        let sandbox = Sandbox::new();
        sandbox.reports(FLOW, &[finding("F1", "L"), invented()]);
        let merge = json!({"from": ["inspector-flow/F1", "inspector-flow/F2"], "reason": reason});
        sandbox.answer("auditor", json!({"issues": [merge]}));
        let report = sandbox.review(code);
        assert_eq!(column(&report["issues"], "severity"), severities);
        assert_eq!(report["issues"][0]["lowered"].is_object(), code == 0);
    }
}
