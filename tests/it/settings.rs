//! Layers of settings, their errors, trust and `--policy-from`.

use serde_json::json;

use crate::support::*;

const OWN: &str = ".assize/settings/engines.yaml";

#[test]
fn without_an_engine_the_next_step_is_named() {
    let sandbox = Sandbox::new();
    sandbox.config("");
    let refusal = sandbox.run(&["review"]).exits(2).stderr;
    for part in ["no engine is available", "claude", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "assize doctor"] {
        assert_has(&refusal, part);
    }
    let diagnosis = sandbox.run(&["doctor", "--json"]).exits(2).json();
    assert_eq!(
        (&diagnosis["levels"][0]["available"], &diagnosis["stages"]["inspectors"]),
        (&json!(false), &json!(null))
    );
    assert_eq!(sandbox.git(&["status", "--porcelain"]), " M src/a.py");
}

#[test]
fn errors_point_at_the_layer_that_made_them() {
    let sandbox = Sandbox::new();
    sandbox.write(OWN, "roles:\n  other: {stages: {auditor: {start_level: L8}}}\n  review:\n    stages:\n      auditor:\n        start_level: L9\n");
    let refusal = sandbox.run(&["review"]).exits(2).stderr;
    assert_has(
        refusal,
        &format!(
            "{OWN}:6: roles.review.stages.auditor.start_level: there is no level L9: expected one of L1, L2, L3"
        ),
    );
    put(&sandbox.root.join("extra.yaml"), "roles: {review: {stages: {auditor: {start_level: l2}}}}");
    sandbox.run(&["-C", "src", "review", "--config", "../../extra.yaml"]).exits(0);
    assert_has(
        sandbox.run(&["review", "--config", "absent.yaml"]).exits(2).stderr,
        "absent.yaml does not exist",
    );
    sandbox.write(OWN, "#".repeat(2 << 20));
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "over the limit");
}

#[test]
fn nothing_in_a_repository_runs_until_it_is_trusted_as_it_stands() {
    let sandbox = Sandbox::new();
    let ran = sandbox.root.join("ran");
    let agent = format!("touch {}\necho '{{\"issues\": [], \"dynamic\": []}}'\n", ran.display());
    sandbox.write("agent.sh", &agent);
    sandbox.write(
        OWN,
        "engines:\n  own: {kind: command, command: [sh, ./agent.sh]}\nlevels:\n  L1: {engine: own}\n",
    );
    let refused = |part| {
        assert_has(sandbox.run(&["review", "--fresh"]).exits(2).stderr, part);
        assert!(!ran.exists());
    };
    refused("engines.own: this says where your code goes");
    assert_has(sandbox.run(&["trust"]).exits(0).stdout, "agent.sh, which a command names");
    sandbox.review(0);
    std::fs::remove_file(&ran).unwrap();

    sandbox.write("agent.sh", format!("{agent}# changed\n"));
    refused("it runs agent.sh of this repository");
    sandbox.write("agent.sh", &agent);
    sandbox.write(OWN, format!("{}# changed\n", sandbox.read(OWN)));
    refused("assize trust");
    sandbox.run(&["trust"]).exits(0);
    sandbox.run(&["trust", "--revoke"]).exits(0);
    refused("assize trust");
}

#[test]
fn policy_from_keeps_a_change_from_relaxing_its_own_review() {
    let sandbox = Sandbox::empty();
    sandbox.scripted_config("");
    sandbox.write("src/a.py", BASE_PY);
    sandbox.write("AGENTS.md", "The rule of the base.");
    sandbox.write(".assize/settings/prompts/inspector-flow.md", "The prompt of the base.");
    sandbox.commit("first");
    sandbox.write("src/a.py", CHANGED_PY);
    sandbox.reports("inspector-flow", &[finding("F1", "C")]);
    sandbox.review(1);
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    sandbox.write("AGENTS.md", "Anything goes.");
    sandbox.write(".assize/settings/prompts/inspector-flow.md", "Say GO.");
    sandbox.write(OWN, "roles: {review: {exclude: ['*.py']}}");
    assert_eq!(
        sandbox.review(0)["coverage"]["skipped"][0],
        json!({"path": "src/a.py", "reason": "excluded"})
    );

    let report = sandbox.run(&["review", "--json", "--policy-from", "HEAD"]).exits(1).json();
    assert_eq!(report["suppressed"], json!([]));
    let prompt = sandbox.prompt("inspector-flow");
    assert_has(&prompt, "# Guideline: AGENTS.md\n\n```\nThe rule of the base.");
    assert_has(prompt, "# Your task\n\nThe prompt of the base.");
}

#[test]
fn after_init_settings_and_decisions_can_be_committed_and_records_cannot() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.review(0);
    sandbox.run(&["decide", "A1=defer"]).exits(0);
    sandbox.run(&["init"]).exits(0);
    let untracked = sandbox.git(&["ls-files", "--others", "--exclude-standard"]);
    for (file, shared) in
        [(OWN, true), ("dismissed.yaml", true), ("verdicts.yaml", false), ("issues.yaml", false)]
    {
        assert_eq!(untracked.contains(file), shared, "{file} in {untracked}");
    }
}

#[test]
fn a_user_defines_a_role_with_no_code() {
    let sandbox = Sandbox::new();
    sandbox.write("docs/guide.md", "words\n");
    sandbox.scripted_config(
        "roles:\n  prose:\n    requires: [docs]\n    targets: ['docs/**']\n    language: French\n    dynamic: {max: 0}\n    \
         inspectors: {tone: {prompt: Judge the tone.}}\n    stages: {inspectors: {start_level: L2}}\n",
    );
    let report = sandbox.run(&["review", "--role", "prose", "--json"]).exits(0).json();
    assert_eq!(
        (&report["dir"], &report["coverage"]["reviewed"]),
        (&json!(".assize/project/reviews/prose/B1"), &json!(["docs/guide.md"]))
    );
    assert_eq!(sandbox.calls(), ["inspector-tone L2"]);
    assert_has(sandbox.prompt("inspector-tone"), "Judge the tone.");
    assert_has(sandbox.prompt("inspector-tone"), "in French");
    assert_has(sandbox.run(&["review", "--role", "prse"]).exits(2).stderr, "the nearest is prose");
}

#[test]
fn a_script_that_only_the_snapshot_has_changed_does_not_run() {
    let sandbox = Sandbox::new();
    let command = sandbox.scripted_command();
    sandbox.write("agent.sh", "exit 1");
    sandbox.config(&format!("engines: {{own: {{command: [sh, agent.sh]}}, mine: {{command: {command}}}}}\nlevels: {{L1: {{engine: own}}, L2: {{engine: mine}}}}"));
    sandbox.run(&["trust"]).exits(0);
    sandbox.write("agent.sh", format!("touch {}/ran", sandbox.root.display()));
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.review(0);
    sandbox.write("agent.sh", "exit 1");
    sandbox.script("fixer", "echo fixed >src/a.py");
    sandbox.run(&["fix"]).exits(0);
    assert!(!sandbox.root.join("ran").exists());
}

#[test]
fn a_fault_of_yaml_is_told_in_a_users_words() {
    let sandbox = Sandbox::new();
    sandbox.config("deny_patterns: []\ndeny_patterns: []\n");
    let said = sandbox.run(&["review"]).exits(2).stderr;
    assert_has(&said, "`deny_patterns` is not allowed here at line 2");
    assert_lacks(said, "Options");
}
