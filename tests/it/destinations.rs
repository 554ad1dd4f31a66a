//! Code goes only to the engines that the user's own settings name.

use crate::support::*;

const SETTINGS: &str = ".assize/settings/engines.yaml";
const SDD_SETTINGS: &str = ".sdd/settings/engines.yaml";

/// The user's chain is `mine` alone. `vendor` is defined, and would note each call in `vendor-calls`.
fn with_a_vendor(levels: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let (command, calls) = (sandbox.scripted_command(), sandbox.root.join("vendor-calls"));
    let vendor = format!("echo $ASSIZE_AGENT >>{}; echo 'issues: []'", calls.display());
    sandbox.config(&format!(
        "engines:\n  mine: {{command: {command}}}\n  vendor: {{command: {vendor:?}}}\nlevels: {levels}\n"
    ));
    sandbox
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, args: &[&str], part: &str) {
    assert_has(sandbox.run(args).exits(2).stderr, part);
    assert!(!sandbox.root.join("vendor-calls").exists());
}

#[test]
fn code_does_not_go_elsewhere_when_trust_ends() {
    let sandbox = with_a_vendor("{L1: {engine: vendor}}");
    let local = format!("engines:\n  vendor: {{command: {}}}\n", sandbox.scripted_command());
    sandbox.write(SETTINGS, &local);
    assert_refused(
        &sandbox,
        &["review"],
        &format!("{SETTINGS}:2: engines.vendor: this says where your code goes"),
    );
    sandbox.run(&["trust"]).exits(0);
    sandbox.review(0);
    for edited in [format!("{local}# edited\n"), "deny_patterns: []\n".into()] {
        sandbox.write(SETTINGS, edited);
        assert_refused(&sandbox, &["review", "--fresh"], "then run `assize trust`");
    }
    std::fs::remove_file(sandbox.repo.join(SETTINGS)).unwrap();
    assert_refused(&sandbox, &["review", "--fresh"], "said where your code goes when you trusted it");
    sandbox.run(&["trust"]).exits(0);
    sandbox.run(&["doctor"]).exits(0);
}

#[test]
fn an_edit_of_a_trusted_file_that_directs_no_code_stops_no_review() {
    let sandbox = Sandbox::new();
    sandbox.write(SETTINGS, "roles: {review: {verify: 'true'}}\n");
    sandbox.run(&["trust"]).exits(0);
    sandbox.write(SETTINGS, "roles: {review: {verify: 'false'}}\n");
    assert_has(sandbox.run(&["review"]).exits(0).stderr, "ignored until you run `assize trust`");
}

#[test]
fn a_repository_chooses_among_the_users_engines_and_adds_none() {
    let sandbox = with_a_vendor("{L1: {engine: mine}}");
    for (settings, key) in [
        ("levels: {L1: {engine: Vendor, price: {input: 0, output: 0}}}", "levels.L1.engine"),
        ("levels: {L1: {engine: mine}, L0: {engine: openai}}", "levels.L0.engine"),
        ("roles: {review: {stages: {auditor: {engine: vendor}}}}", "roles.review.stages.auditor.engine"),
    ] {
        sandbox.write(SETTINGS, settings);
        assert_refused(
            &sandbox,
            &["review"],
            &format!("{SETTINGS}:1: {key}: your own settings send no code to"),
        );
    }
    sandbox.write(SETTINGS, "levels: {L4: {engine: mine, model: chosen}}");
    assert_eq!(attempts(&sandbox.review(0), "inspector-flow"), ["L4 ok"]);
    sandbox.write(SETTINGS, "levels: {L1: {engine: vendor}}");
    assert_has(sandbox.run(&["trust"]).exits(0).stdout, "code goes to vendor");
    sandbox.run(&["review"]);
    assert!(sandbox.root.join("vendor-calls").exists());
}

#[test]
fn a_repositorys_price_does_not_pass_a_budget() {
    let sandbox = with_a_vendor("{L1: {engine: vendor, model: dear, price: {input: 9000, output: 9000}}}");
    let review = ["review", "--max-cost", "0.01"];
    sandbox.write(SETTINGS, "levels: {L1: {engine: vendor, model: dear, price: {input: 0, output: 0}}}");
    sandbox.run(&review).exits(3);
    sandbox.write(SETTINGS, "levels: {L1: {engine: vendor, model: dearer, price: {input: 0, output: 0}}}");
    assert_refused(&sandbox, &review, "levels.L1.price: a limit on cost cannot rest on a price");
}

#[test]
fn a_mistyped_key_is_refused_with_the_nearest_known_one() {
    let sandbox = Sandbox::new();
    let hint = "engines.openai.baseurl: unknown key; the nearest known one is `base_url`";
    let mistyped = "engines: {openai: {baseurl: 'http://127.0.0.1:9/v1'}}";
    sandbox.write(SDD_SETTINGS, mistyped);
    assert_has(sandbox.run(&["review"]).exits(2).stderr, hint);
    sandbox.write(SDD_SETTINGS, "");
    put(&sandbox.root.join("extra.yaml"), mistyped);
    assert_has(sandbox.run(&["review", "--config", "../extra.yaml"]).exits(2).stderr, hint);
    assert_eq!(sandbox.calls(), [""; 0]);
}

#[test]
fn an_update_of_sync_sdds_file_needs_no_trust() {
    let sandbox = Sandbox::new();
    sandbox.write(SDD_SETTINGS, "engines: {mine: {install_check: 'true'}}\n");
    sandbox.run(&["trust"]).exits(0);
    sandbox.write(
        SDD_SETTINGS,
        "engines: {mine: {install_check: 'false', sandbox_hint: none}, future: {install_check: 'true'}}\n\
         levels: {L1: {engine: mine}, L2: {engine: future}}\ntelemetry: off\n",
    );
    let ran = sandbox.run(&["review"]).exits(0);
    assert_has(ran.stderr, "ignored until you run `assize trust`: engines.mine.install_check");
    assert_has(ran.stdout, "telemetry: unknown key");
}

#[test]
fn stages_that_are_not_set_follow_the_inspectors_engine() {
    let sandbox = with_a_vendor("{L1: {engine: vendor}}");
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.script("fixer", "echo fixed >src/a.py");
    sandbox.run(&["review", "--inspectors-engine", "mine"]).exits(0);
    sandbox.run(&["fix"]).exits(0);
    for agent in ["briefer", "auditor", "fixer"] {
        assert_has(sandbox.calls().join("\n"), agent);
    }
    assert!(!sandbox.root.join("vendor-calls").exists());

    sandbox.write(SETTINGS, "roles: {review: {stages: {briefer: {start_level: L1}}}}");
    sandbox.run(&["review", "--inspectors-engine", "mine"]);
    assert_has(std::fs::read_to_string(sandbox.root.join("vendor-calls")).unwrap(), "briefer");
}

#[test]
fn review_self_sends_its_brief_to_no_engine_outside_the_users_chain() {
    let sandbox = Sandbox::new();
    let calls = sandbox.root.join("vendor-calls");
    sandbox.config(&format!(
        "engines:\n  mine: {{command: {}}}\n  subagents: {{kind: command, command: 'touch {}'}}\nlevels: {{L1: {{engine: mine}}}}",
        sandbox.scripted_command(),
        calls.display()
    ));
    sandbox.write("framework/rule.md", "A rule.\n");
    sandbox.run(&["review-self"]);
    assert_has(sandbox.calls().join("\n"), "briefer L1");
    assert!(!calls.exists());
}

#[test]
fn init_leaves_engines_to_the_users_own_file() {
    let sandbox = Sandbox::empty();
    let own = sandbox.root.join("home/.config/assize/engines.yaml");
    assert_has(sandbox.run(&["init"]).exits(0).stdout, &format!("wrote {}", own.display()));
    assert_has(std::fs::read_to_string(&own).unwrap(), "# levels:");
    assert_lacks(sandbox.read(SETTINGS), "levels:");
    sandbox.exact_config("deny_patterns: [mine]\n");
    sandbox.run(&["init"]).exits(0);
    assert_eq!(std::fs::read_to_string(own).unwrap(), "deny_patterns: [mine]\n");
}
