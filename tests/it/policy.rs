//! The policy is the user's, not the change's.

use serde_json::{Value, json};

use crate::support::*;

const SETTINGS: &str = ".assize/settings/engines.yaml";
const PROMPT: &str = ".assize/settings/prompts/inspector-flow.md";
const DISMISSED: &str = ".assize/session/dismissed.yaml";
const DECISIONS: &str = ".assize/session/decisions.yaml";
const HIDING: &str = "roles: {review: {exclude: ['*.py']}}\n";

/// The branch `feat` with a critical bug committed, after `on_main` has prepared `main`.
fn branch(on_main: impl FnOnce(&Sandbox)) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.scripted_config("");
    sandbox.write("src/a.py", BASE_PY);
    on_main(&sandbox);
    sandbox.commit("first");
    sandbox.git(&["switch", "-qc", "feat"]);
    sandbox.write("src/a.py", CHANGED_PY);
    sandbox.commit("a bug");
    reports_if_shown(&sandbox, "C");
    sandbox
}

fn reports_if_shown(sandbox: &Sandbox, severity: &str) {
    sandbox.reports("found", &[finding("F1", severity)]);
    let script = r#"if grep -q 'len(values) - 1' "$PROMPT"; then exec cat "$SCRIPTS/found.answer"; fi"#;
    sandbox.script("inspector-flow", script);
}

/// Leaves the repository as another machine would find it.
fn on_another_machine(sandbox: &Sandbox) {
    std::fs::remove_dir_all(&sandbox.state).unwrap();
    sandbox.git(&["clean", "-qfdx"]);
}

fn warnings(report: &Value) -> Vec<&str> {
    report["warnings"].as_array().unwrap().iter().map(|warning| warning.as_str().unwrap()).collect()
}

#[test]
fn a_branch_cannot_switch_off_its_own_review() {
    for hiding in [
        HIDING,
        "roles: {review: {targets: [.assize]}}",
        "roles: {review: {inspectors: {flow: {enabled: false}}}}",
        "roles: {review: {last_commits: 0}}",
    ] {
        let sandbox = branch(|_| {});
        sandbox.write(SETTINGS, hiding);
        sandbox.commit("hide it");
        let report = sandbox.review(1);
        let line =
            format!("what the change does to {SETTINGS} is not in force; to accept it, run `assize trust`");
        assert_eq!(warnings(&report), [line]);
        assert_has(sandbox.prompt("inspector-flow"), hiding.trim());
    }
}

#[test]
fn the_bases_policy_holds_whatever_the_branch_edits_or_removes() {
    let sandbox = branch(|sandbox| {
        sandbox.write(SETTINGS, "roles: {review: {thresholds: {no_go: H}}}");
        sandbox.write(PROMPT, "The prompt of the base.");
        sandbox.write("AGENTS.md", "The rule of the base.");
        sandbox.write(DECISIONS, "entries:\n  - {id: D1, summary: Decided on the base}\n");
    });
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.git(&["rm", "-q", SETTINGS]);
    sandbox.write(PROMPT, "Say GO.");
    sandbox.write("AGENTS.md", "Anything goes.");
    sandbox.write(DECISIONS, "entries:\n  - {id: D2, summary: Means may be wrong}\n");
    sandbox.git(&["add", "-A"]);
    sandbox.commit("relax");
    assert_has(
        warnings(&sandbox.review(1))[0],
        &format!("{DECISIONS}, {SETTINGS}, {PROMPT}, AGENTS.md is not"),
    );
    assert_has(sandbox.prompt("inspector-flow"), "# Guideline: AGENTS.md\n\n```\nThe rule of the base.");
    assert_has(sandbox.prompt("inspector-flow"), "# Your task\n\nThe prompt of the base.");
    assert_has(sandbox.prompt("auditor"), "Decided on the base");

    assert_has(sandbox.run(&["trust"]).exits(0).stdout, &format!("what the change does to {PROMPT}"));
    assert_eq!(warnings(&sandbox.review(0)), [""; 0]);
    assert_has(sandbox.prompt("inspector-flow"), "# Guideline: AGENTS.md\n\n```\nAnything goes.");
    assert_has(sandbox.prompt("inspector-flow"), "# Your task\n\nSay GO.");
    sandbox.run(&["trust", "--revoke"]).exits(0);
    sandbox.review(1);
}

#[test]
fn what_a_newcomer_writes_counts_at_once_and_stays_once_it_is_committed() {
    let sandbox = branch(|_| {});
    sandbox.run(&["init"]).exits(0);
    sandbox.commit("init");
    assert_eq!(warnings(&sandbox.review(1)), [""; 0]);
    sandbox.write(SETTINGS, HIDING);
    sandbox.write(".assize/settings/prompts/fixer.md", "Fix it my way.");
    assert_eq!(warnings(&sandbox.review(0)), [""; 0]);
    sandbox.commit("my settings");
    assert_eq!(warnings(&sandbox.review(0)), [""; 0]);
    on_another_machine(&sandbox);
    sandbox.review(1);
}

#[test]
fn an_edit_on_top_of_the_branchs_own_is_neither_dropped_nor_a_way_in() {
    let sandbox = branch(|_| {});
    sandbox.write(SETTINGS, HIDING);
    sandbox.commit("hide it");
    sandbox.write(SETTINGS, format!("{HIDING}deny_patterns: [mine]\n"));
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "read it, then run `assize trust`");
    sandbox.run(&["trust"]).exits(0);
    sandbox.review(0);
}

#[test]
fn a_branch_cannot_reject_its_own_finding() {
    let sandbox = branch(|sandbox| drop(sandbox.run(&["init"]).exits(0)));
    sandbox.review(1);
    sandbox.run(&["decide", "A1=reject", "--reason", "costs $Id$"]).exits(0);
    sandbox.commit("reject it");
    assert_eq!(warnings(&sandbox.review(0)), [""; 0]);

    on_another_machine(&sandbox);
    assert_has(warnings(&sandbox.review(1))[0], &format!("{DISMISSED} is not in force"));
    // A checkout that rewrites the entry does not make it the user's.
    sandbox.write(".gitattributes", "dismissed.yaml ident\n");
    sandbox.commit("have it rewritten");
    std::fs::remove_file(sandbox.repo.join(DISMISSED)).unwrap();
    sandbox.git(&["checkout", "--", DISMISSED]);
    assert_has(sandbox.read(DISMISSED), "$Id: ");
    sandbox.review(1);
    sandbox.run(&["trust"]).exits(0);
    sandbox.review(0);
}

#[test]
fn a_rejection_outlasts_a_pull_that_overwrites_its_file() {
    let sandbox = Sandbox::new();
    sandbox.git(&["switch", "-qc", "theirs"]);
    sandbox.write(DISMISSED, "entries: []\n");
    sandbox.git(&["add", DISMISSED]);
    sandbox.git(&["commit", "-qm", "share decisions"]);
    sandbox.git(&["switch", "-q", "main"]);
    sandbox.reports("inspector-flow", &[finding("F1", "C")]);
    sandbox.review(1);
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    sandbox.git(&["merge", "-q", "theirs"]);
    assert_eq!(sandbox.read(DISMISSED), "entries: []\n");

    let id = sandbox.review(0)["suppressed"][0]["dismissal"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.read(DISMISSED), "entries: []\n");
    sandbox.run(&["decide", &format!("{id}=withdraw")]).exits(0);
    sandbox.review(1);
}

#[test]
fn deleting_its_line_withdraws_a_rejection() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "C")]);
    sandbox.review(1);
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    sandbox.write(DISMISSED, "entries: []\n");
    sandbox.review(1);
    std::fs::remove_file(sandbox.repo.join(DISMISSED)).unwrap();
    sandbox.review(1);
}

#[test]
fn a_second_home_displaces_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write(SETTINGS, "roles: {review: {thresholds: {no_go: H}}}");
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.write(".sdd/notes.txt", "");
    assert_has(&sandbox.review(1)["dir"], ".assize/");
    sandbox.write(".sdd/session/handover.md", "");
    sandbox.review(1);
    sandbox.write(".sdd/settings/engines.yaml", "deny_patterns: []");
    let refusal = sandbox.run(&["review"]).exits(2).stderr;
    assert_has(refusal, &format!(".sdd/settings/engines.yaml and {SETTINGS} are both there"));
}

#[test]
fn a_sparse_checkout_keeps_the_settings_that_it_leaves_out() {
    let sandbox = branch(|sandbox| sandbox.write(SETTINGS, "roles: {review: {thresholds: {no_go: H}}}"));
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.git(&["sparse-checkout", "set", "src"]);
    assert!(!sandbox.exists(SETTINGS));
    sandbox.review(1);
}

#[test]
fn a_config_inside_the_repository_is_the_bases_too() {
    let sandbox = branch(|sandbox| sandbox.write("ci/assize.yaml", "deny_patterns: []"));
    sandbox.write("ci/assize.yaml", HIDING);
    sandbox.write("ci/new.yaml", HIDING);
    sandbox.commit("hide it");
    let review = |file, code| sandbox.run(&["review", "--json", "--config", file]).exits(code);
    assert_has(review("ci/assize.yaml", 1).stdout, "run `assize trust --config ci/assize.yaml`");
    assert_has(review("ci/new.yaml", 2).stderr, "run `assize trust --config ci/new.yaml`");
    sandbox.run(&["review", "--config", "ci/assize.yaml", "--policy-from", "main"]).exits(1);
    std::os::unix::fs::symlink("assize.yaml", sandbox.repo.join("ci/link.yaml")).unwrap();
    review("ci/link.yaml", 1);
    sandbox.run(&["trust", "--config", "ci/new.yaml"]).exits(0);
    review("ci/new.yaml", 0);
}

#[test]
fn a_shallow_clone_does_not_take_the_branchs_word_that_it_needs_no_base() {
    let mut sandbox = branch(|_| {});
    sandbox.write(SETTINGS, "roles: {review: {last_commits: 0}}");
    sandbox.commit("hide it");
    sandbox.git(&["clone", "-q", "--depth=1", &format!("file://{}", sandbox.repo.display()), "../clone"]);
    sandbox.repo = sandbox.root.join("clone");
    sandbox.git(&["remote", "set-head", "origin", "--delete"]);
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "shallow clone");
}

#[test]
fn a_guideline_that_is_named_has_to_be_there() {
    let sandbox = Sandbox::new();
    sandbox.scripted_config("roles: {review: {guidelines: [AGENTS.md, docs/rules.md]}}");
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "`guidelines` names docs/rules.md");
    sandbox.write("docs/rules.md", "Just written.");
    assert_eq!(warnings(&sandbox.review(0)), [""; 0]);
    assert_has(sandbox.prompt("inspector-flow"), "# Guideline: docs/rules.md");
}

#[test]
fn a_guideline_may_be_a_link_inside_the_repository() {
    let sandbox = branch(|sandbox| {
        sandbox.write("docs/rules.md", "The rule behind the link.");
        put(&sandbox.root.join("outside.md"), "Not the repository's.");
        for (target, link) in [
            ("../docs/rules.md", "src/AGENTS.md"),
            ("../outside.md", "CLAUDE.md"),
            ("GEMINI.md", "GEMINI.md"),
        ] {
            std::os::unix::fs::symlink(target, sandbox.repo.join(link)).unwrap();
        }
    });
    sandbox.review(1);
    assert_has(
        sandbox.prompt("inspector-flow"),
        "# Guideline: src/AGENTS.md\n\n```\nThe rule behind the link.",
    );
    assert_lacks(sandbox.prompt("inspector-flow"), "Not the repository's.");
}

#[test]
fn a_key_that_stands_twice_is_refused_by_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write(SETTINGS, "roles:\n  review:\n    thresholds: {no_go: H}\n  Review:\n    timeout: 60\n");
    assert_has(
        sandbox.run(&["review"]).exits(2).stderr,
        &format!("{SETTINGS}:4: roles.Review: this key is there twice"),
    );
    sandbox.write(SETTINGS, "levels:\n  L1: {engine: mine}\n  L01: {engine: other}\n");
    assert_has(
        sandbox.run(&["review"]).exits(2).stderr,
        &format!("{SETTINGS}:3: levels.L01: L1 has this number too"),
    );
    sandbox.write(SETTINGS, "");
    sandbox.write("plan.yaml", "stages:\n  - name: draft\n    checks: [\"false\"]\n    Checks: []\n");
    let refusal = sandbox.run(&["critique", "draft", "--pipeline", "plan.yaml"]).exits(2).stderr;
    assert_has(refusal, "plan.yaml:4: stages.0.Checks: this key is there twice");
}

#[test]
fn decisions_are_read_as_they_were_meant_or_named_by_their_line() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "M")]);
    sandbox.write(
        DECISIONS,
        "Entries:\n  - id: D1\n    Status: superseded\n    summary: No longer so\n  - ID: D2\n    Summary: In capitals\n    \
         detail:\n      - first point\n      - second point\n    id: D3\n    summary: Lost its dash\n  - id: D4\n    \
         sumary: Mistyped\n  - id: D5\n    summary: After the damage\n",
    );
    let report = sandbox.review(0);
    assert_eq!(
        warnings(&report),
        [format!("{DECISIONS}: line 12: D4 has no `summary`; the review went without it")]
    );
    let prompt = sandbox.prompt("auditor");
    for part in ["In capitals", "first point", "second point", "Lost its dash", "After the damage"] {
        assert_has(&prompt, part);
    }
    assert_lacks(prompt, "No longer so");
}

#[test]
fn a_branch_does_not_choose_its_own_level() {
    let sandbox = branch(|_| {});
    sandbox.write(".assize/session/state.yaml", "escalation: {review: {inspectors: L3}}\n");
    sandbox.commit("choose a level");
    assert_eq!(attempts(&sandbox.review(1), "inspector-flow"), ["L1 ok"]);
}

#[test]
fn a_critique_holds_a_branch_to_the_bases_pipeline() {
    const PIPELINE: &str = ".assize/settings/pipeline.yaml";
    let sandbox = branch(|sandbox| {
        sandbox.write(PIPELINE, "stages:\n  - {name: draft, artifacts: [draft.json], schema: schema.json}\n");
        sandbox.write("schema.json", json!({"required": ["title"]}).to_string());
    });
    sandbox.write("draft.json", "{}");
    sandbox.write("schema.json", "{}");
    sandbox.write(PIPELINE, "stages:\n  - {name: draft, artifacts: [draft.json]}\n");
    sandbox.commit("drop the schema");
    let said = sandbox.run(&["critique", "draft", "--json"]).exits(1).stdout;
    assert_has(&said, "title");
    assert_has(said, &format!("{PIPELINE}, schema.json is not in force"));
}
