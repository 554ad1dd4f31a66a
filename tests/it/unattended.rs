//! What schedules remember, how they keep out of the user's way, and what unattended runs may spend.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::daemon_schedules::{every_second, next_firing, settled};
use crate::support::*;

const SCOPE: &str = ".assize/project/reviews/code";

fn commit_file(sandbox: &Sandbox, path: &str) {
    sandbox.write(path, "pass\n");
    sandbox.commit(path);
}

#[test]
fn a_commit_before_a_schedules_first_firing_is_reviewed() {
    for is_reloaded in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.reports("inspector-flow", &[finding("F1", "C")]);
        let schedule = json!({"name": "often", "repo": sandbox.repo, "cron": "0 3 29 2 *", "branch": "main"});
        let load = || sandbox.scripted_config(&format!("schedules: [{schedule}]"));
        if !is_reloaded {
            load();
        }
        let mut daemon = sandbox.daemon(&[]);
        if is_reloaded {
            load();
            daemon.signal(Signal::HUP);
            daemon.wait_for_log("reloaded the settings");
        }
        sandbox.commit("a bug");
        drop(daemon);
        every_second(&sandbox, "branch: main");
        let runs = settled(&sandbox.daemon(&[]));
        assert_eq!(runs.iter().map(|run| &run["verdict"]).collect::<Vec<_>>(), ["NO-GO"]);
    }
}

/// A schedule on `main` that has found a critical, which its inspectors do not report again.
fn with_a_critical() -> (Sandbox, Daemon) {
    let sandbox = Sandbox::new();
    every_second(&sandbox, "branch: main");
    sandbox.reports("inspector-flow", &[finding("F1", "C")]);
    let daemon = sandbox.daemon(&[]);
    settled(&daemon);
    sandbox.commit("a bug");
    assert_eq!(settled(&daemon)[0]["verdict"], "NO-GO");
    sandbox.reports("inspector-flow", &[]);
    (sandbox, daemon)
}

#[test]
fn a_schedules_critical_stands_until_it_is_decided() {
    let (sandbox, daemon) = with_a_critical();
    commit_file(&sandbox, "b.py");
    let run = settled(&daemon).remove(0);
    assert_eq!((&run["verdict"], &run["coverage"]["reviewed"]), (&json!("NO-GO"), &json!(["b.py"])));
    assert_has(sandbox.run(&["show"]).stdout, "--batch B2");
    assert_has(sandbox.run(&["decide", "A1=reject"]).exits(2).stderr, "--batch B2");
    sandbox.run(&["decide", "A1=reject", "--batch", "B2"]).exits(0);
    commit_file(&sandbox, "c.py");
    assert_eq!(settled(&daemon)[0]["verdict"], "GO");
    let sarif = sandbox.run(&["report", "--format", "sarif"]).json();
    assert_ne!(sarif["runs"][0]["automationDetails"]["id"], "assize/review/");
}

#[test]
fn a_schedules_critical_stands_until_it_is_mended() {
    let (sandbox, daemon) = with_a_critical();
    sandbox.git(&["mv", "src/a.py", "src/mean.py"]);
    sandbox.commit("a rename");
    assert_eq!(settled(&daemon)[0]["issues"][0]["location"], "src/mean.py:3");
    sandbox
        .answer("auditor", json!({"issues": [], "fp_eliminated": [{"from": "B2/A1", "reason": "mended"}]}));
    sandbox.write("src/mean.py", BASE_PY);
    sandbox.commit("a fix");
    assert_eq!(settled(&daemon)[0]["verdict"], "GO");
    assert_has(sandbox.prompt("auditor"), "An earlier review confirmed");
}

#[test]
fn a_critical_on_deleted_code_stands_and_can_be_rejected() {
    let sandbox = Sandbox::new();
    every_second(&sandbox, "branch: main");
    let mut removed = finding("F1", "C");
    removed["evidence"] = "return total / len(values)".into();
    sandbox.reports("inspector-flow", &[removed]);
    let daemon = sandbox.daemon(&[]);
    settled(&daemon);
    sandbox.commit("a bug");
    assert_eq!(settled(&daemon)[0]["issues"][0]["code"]["deleted"], true);
    sandbox.reports("inspector-flow", &[]);
    commit_file(&sandbox, "b.py");
    let run = settled(&daemon).remove(0);
    assert_eq!(run["verdict"], "NO-GO");
    let decisions = format!("/v1/runs/{}/decisions", run["run"].as_str().unwrap());
    daemon.post(&decisions, json!({"decisions": {"A1": "reject"}})).is(200);
    commit_file(&sandbox, "c.py");
    assert_eq!(settled(&daemon)[0]["verdict"], "GO");
}

#[test]
fn a_schedule_reviews_the_work_tree_again_for_a_new_inspector() {
    let sandbox = Sandbox::new();
    every_second(&sandbox, "");
    assert_eq!(settled(&sandbox.daemon(&[])).len(), 1);
    let schedule = json!({"name": "often", "repo": sandbox.repo, "cron": "* * * * * *"});
    sandbox.scripted_config(&format!(
        "schedules: [{schedule}]\nroles: {{review: {{inspectors: {{sums: {{prompt: Look at sums.}}}}}}}}"
    ));
    sandbox.reports("inspector-sums", &[finding("F1", "C")]);
    assert_eq!(settled(&sandbox.daemon(&[]))[0]["verdict"], "NO-GO");
}

#[test]
fn a_schedule_whose_last_commits_are_gone_does_not_say_that_nothing_is_new() {
    let sandbox = Sandbox::new();
    every_second(&sandbox, "branch: main");
    settled(&sandbox.daemon(&[]));
    sandbox.git(&["commit", "-qa", "--amend", "-m", "rewritten"]);
    sandbox.git(&["reflog", "expire", "--expire=now", "--all"]);
    sandbox.git(&["gc", "-q", "--prune=now"]);
    let daemon = sandbox.daemon(&[]);
    let firing = || daemon.get("/v1/schedules")["schedules"][0]["last"].take();
    let before = firing();
    wait_until("it fires", || firing() != before);
    assert_has(&firing()["message"], "set the schedule's `base`");
    assert_has(&next_firing(&daemon, "failed")["message"], "set the schedule's `base`");
}

#[test]
fn a_schedule_leaves_the_held_batch_to_the_user() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    let held = sandbox.run(&["review", "--hold", "--json"]).exits(0).json()["run"].take();
    let files = || files_below(&sandbox.repo.join(SCOPE).join("active"));
    let before = files();
    every_second(&sandbox, "");
    let daemon = sandbox.daemon(&[]);
    for number in 0..6 {
        settled(&daemon);
        put(&sandbox.root.join("b.py"), format!("b = {number}\n"));
        std::fs::rename(sandbox.root.join("b.py"), sandbox.repo.join("b.py")).unwrap();
    }
    let last = settled(&daemon).remove(0);
    drop(daemon);

    let decided = sandbox.run(&["decide", "A1=reject", "--json"]).exits(0).json();
    assert_eq!((&decided["run"], &decided["status"]), (&held, &json!("awaiting_decisions")));
    assert_eq!(
        (files().len(), sandbox.run(&["show", "--json"]).json()["run"].take()),
        (before.len(), held.clone())
    );
    assert_eq!((&last["batch"], &last["counts"]["H"]), (&json!(8), &json!(1)));
    assert_eq!(sandbox.run(&["finish", "--json"]).exits(0).json()["dir"], format!("{SCOPE}/B1"));
    let index = sandbox.yaml(&format!("{SCOPE}/verdicts.yaml"));
    let seqs: Vec<_> = index.as_array().unwrap().iter().map(|entry| &entry["seq"]).collect();
    assert_eq!(seqs, [8, 7, 6, 5, 4, 3, 2, 1]);
    assert_eq!(sandbox.run(&["decide", "A1=withdraw", "--json"]).exits(0).json()["run"], held);
}

#[test]
fn a_schedule_leaves_the_users_interrupted_run_to_be_resumed() {
    let sandbox = Sandbox::new();
    sandbox.script("inspector-flow", &format!("if mkdir \"$SCRIPTS/first\" 2>/dev/null; then {GATE}; fi"));
    let mut review = sandbox.spawn(&["review"]);
    wait_until("the inspector works", || sandbox.scripts.join("first").exists());
    review.kill().and_then(|()| review.wait()).unwrap();
    sandbox.write("b.py", "pass\n");
    every_second(&sandbox, "");
    let runs = settled(&sandbox.daemon(&[]));
    assert_eq!((&runs[0]["status"], &runs[1]["status"]), (&json!("completed"), &json!("running")));
    sandbox.open_gate();
    let resumed = sandbox.run(&["resume", "--json"]).exits(0).json();
    assert_eq!((&resumed["run"], &resumed["batch"]), (&runs[1]["run"], &json!(1)));
}

/// A panel of one inspector, which may search the web, on an endpoint that bills `tokens` for each request.
fn spending(tokens: u64, more: &str) -> (Sandbox, Mock) {
    let (mut sandbox, mock) = (Sandbox::new(), Mock::start(move |it| it.plain_answer().billed(tokens, 0)));
    sandbox.set_env("MOCK_KEY", MOCK_KEY);
    let role = SOLO.replace("inspectors: {", "inspectors: {flow: {web: true}, ");
    let engine = mock.engine(Api::Anthropic, "");
    sandbox.config(&format!(
        "engines: {{api: {engine}}}\nlevels: {{L1: {{engine: api, model: m}}}}\n{role}{more}"
    ));
    (sandbox, mock)
}

fn submitted(sandbox: &Sandbox, daemon: &Daemon) -> Value {
    daemon.outcome(&daemon.post("/v1/runs", json!({"repo": sandbox.repo, "fresh": true})).run())
}

#[test]
fn unattended_runs_stop_at_a_default_limit_that_says_how_to_raise_it() {
    let (sandbox, mock) = spending(19_999_999, "");
    sandbox.review(0);
    let daemon = sandbox.daemon(&[]);
    for _ in 0..2 {
        assert_eq!(submitted(&sandbox, &daemon)["verdict"], "GO");
    }
    let requests = mock.requests();
    assert_has(json!(requests[0].tools()), "web_search");
    assert!(requests.iter().all(|it| it.tools() == requests[0].tools()));
    assert!(requests.iter().all(|it| it.body["max_tokens"] == requests[0].body["max_tokens"]));

    let stopped = submitted(&sandbox, &daemon);
    assert_eq!(stopped["verdict"], Value::Null);
    assert_has(&stopped["message"], "raise daemon.daily_tokens");
    drop(daemon);
    assert_eq!(submitted(&sandbox, &sandbox.daemon(&[]))["verdict"], Value::Null);
    assert_eq!(mock.requests().len(), 3);
    sandbox.run(&["review", "--fresh"]).exits(0);
}

#[test]
fn a_higher_limit_or_a_budget_replaces_the_default() {
    for more in ["daemon: {daily_tokens: 90000000}", "daemon: {daily_budget: {max_tokens: 90000000}}"] {
        let (sandbox, _mock) = spending(30_000_000, more);
        let daemon = sandbox.daemon(&[]);
        let verdicts = [(); 4].map(|()| submitted(&sandbox, &daemon)["verdict"].take());
        assert_eq!(json!(verdicts), json!(["GO", "GO", "GO", null]), "{more}");
    }
}
