//! Schedules: what they review, what they skip, and what they leave alone.

use serde_json::{Value, json};

use crate::support::*;

/// Gives the sandbox's repository a schedule that is due every second.
pub fn every_second(sandbox: &Sandbox, more: &str) {
    let repo = json!(sandbox.repo);
    sandbox
        .scripted_config(&format!("schedules: [{{name: often, repo: {repo}, cron: '* * * * * *', {more}}}]"));
}

/// Waits until the schedule has had this outcome, later than now.
#[track_caller]
pub fn next_firing(daemon: &Daemon, outcome: &str) -> Value {
    let last = || daemon.get("/v1/schedules")["schedules"][0]["last"].take();
    let since = jiff::Timestamp::now().as_millisecond();
    let mut firing = Value::Null;
    wait_until(&format!("the schedule is {outcome}"), || {
        firing = last();
        firing["outcome"] == outcome && firing["at_ms"].as_i64() > Some(since)
    });
    firing
}

/// All runs, newest first, once the schedule has nothing left to do.
#[track_caller]
pub fn settled(daemon: &Daemon) -> Vec<Value> {
    next_firing(daemon, "unchanged");
    serde_json::from_value(daemon.get("/v1/runs")["runs"].take()).unwrap()
}

#[test]
fn runs_never_overlap_and_undecided_findings_block_nothing() {
    let sandbox = Sandbox::new();
    every_second(&sandbox, "");
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.stall("auditor");
    let daemon = sandbox.daemon(&[]);
    let first = next_firing(&daemon, "overlapping")["run"].take();
    assert_eq!(next_firing(&daemon, "overlapping")["run"], first);
    sandbox.open_gate();
    assert_eq!(settled(&daemon).len(), 1);
    put(&sandbox.root.join("b.py"), "pass\n");
    std::fs::rename(sandbox.root.join("b.py"), sandbox.repo.join("src/b.py")).unwrap();
    let runs = settled(&daemon);
    assert_eq!((runs.len(), &runs[0]["batch"], &runs[0]["counts"]["H"]), (2, &json!(2), &json!(1)));
    assert_eq!((sandbox.read("src/a.py"), sandbox.calls_of("fixer-A1")), (CHANGED_PY.into(), 0));
}

#[test]
fn an_incomplete_batch_does_not_count_as_reviewed() {
    let sandbox = Sandbox::new();
    every_second(&sandbox, "");
    sandbox.answer("inspector-flow", "no answer");
    let daemon = sandbox.daemon(&[]);
    daemon.events("?after=0").until(is_end);
    sandbox.script("inspector-flow", "");
    let runs = settled(&daemon);
    assert_eq!((&runs[0]["complete"], &runs.last().unwrap()["complete"]), (&json!(true), &json!(false)));
}

#[test]
fn after_downtime_one_run_catches_up_and_status_shows_the_next_time() {
    let sandbox = Sandbox::new();
    let repo = json!(sandbox.repo);
    sandbox.scripted_config(&format!(
        "schedules: [{{name: yearly, repo: {repo}, cron: '0 9 1 7 *', timezone: Asia/Tokyo}}]"
    ));
    let journal = || rusqlite::Connection::open(sandbox.state.join("journal.db")).unwrap();
    let daemon = sandbox.daemon(&[]);
    wait_until("it is noted", || journal().query_row("SELECT 1 FROM schedules", [], |_| Ok(())).is_ok());
    assert_has(sandbox.run(&["status"]).exits(0).stdout, "-07-01T00:00:00+0000");
    assert_eq!(daemon.get("/v1/runs")["runs"], json!([]));
    drop(daemon);

    journal().execute("UPDATE schedules SET state = json_set(state, '$.settled_at', 0)", []).unwrap();
    let daemon = sandbox.daemon(&[]);
    daemon.events("?after=0").until(is_end);
    let last = daemon.get("/v1/schedules")["schedules"][0]["last"].take();
    assert_eq!(last["outcome"], "queued");
    drop(daemon);
    let daemon = sandbox.daemon(&[]);
    assert_eq!(sandbox.run(&["status", "--json"]).json()["daemon"]["schedules"][0]["last"], last);
    assert_eq!(daemon.get("/v1/runs")["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_fetched_branch_is_reviewed_since_the_last_batch_and_the_clone_stays_as_it_was() {
    let sandbox = Sandbox::new();
    let theirs = sandbox.another_repo("theirs");
    let there = |args: &[&str]| sandbox.git(&[&["-C", theirs.to_str().unwrap()], args].concat());
    let commit = |file: &str, more: &[&str]| {
        put(&theirs.join(file), "pass\n");
        there(&["add", file]);
        there(&[&["commit", "-q", "-m", file], more].concat());
        there(&["rev-parse", "HEAD"])
    };
    there(&["tag", "v1"]);
    sandbox.git(&["remote", "add", "origin", theirs.to_str().unwrap()]);
    let own = || {
        let refs = sandbox.git(&["for-each-ref", "refs/heads", "refs/remotes", "refs/tags"]);
        (refs, std::fs::read(sandbox.repo.join(".git/index")).unwrap(), sandbox.read("src/a.py"))
    };
    let before = own();
    every_second(&sandbox, "fetch: true");
    let daemon = sandbox.daemon(&[]);
    assert_eq!(settled(&daemon).len(), 0);

    for file in ["b.py", "c.py"] {
        let head = commit(file, &[]);
        let run = settled(&daemon).remove(0);
        assert_eq!((&run["coverage"]["reviewed"], &run["commit"]), (&json!([file]), &json!(head)));
    }
    commit("d.py", &["--amend"]);
    let runs = settled(&daemon);
    assert_eq!((runs.len(), &runs[0]["coverage"]["reviewed"]), (3, &json!(["c.py", "d.py"])));
    assert_eq!(own(), before);
    assert!(!sandbox.exists("b.py") && !sandbox.exists(".git/FETCH_HEAD"));

    std::fs::remove_dir_all(&theirs).unwrap();
    assert_has(&next_firing(&daemon, "failed")["message"], "cannot fetch main from origin");
}

#[test]
fn a_local_branch_is_reviewed_without_being_checked_out() {
    let sandbox = Sandbox::new();
    sandbox.git(&["switch", "-qc", "topic"]);
    sandbox.commit("second");
    sandbox.git(&["switch", "-q", "main"]);
    sandbox.write("untracked.py", "pass\n");
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    every_second(&sandbox, "branch: topic");
    let runs = settled(&sandbox.daemon(&[]));
    assert_eq!(
        (&runs[0]["branch"], &runs[0]["coverage"]["reviewed"]),
        (&json!("topic"), &json!(["src/a.py"]))
    );
    assert_eq!((runs.len(), &runs[0]["issues"][0]["citation"]), (1, &json!("verified")));

    every_second(&sandbox, "branch: '--upload-pack=touch x', fetch: true");
    assert_has(&next_firing(&sandbox.daemon(&[]), "failed")["message"], "not the name of a branch");
}

#[test]
fn a_schedule_that_is_told_to_fix_does_so_also_across_a_kill() {
    let sandbox = Sandbox::new();
    every_second(&sandbox, "fix: true");
    sandbox.reports("inspector-flow", &[finding("F1", "H")]);
    sandbox.script("fixer", &format!("{GATE}; sed -i 's/(len(values) - 1)/len(values)/' src/a.py"));
    let daemon = sandbox.daemon(&[]);
    wait_until("the fixer works", || sandbox.calls_of("fixer-A1") == 1);
    drop(daemon);
    sandbox.open_gate();
    let runs = settled(&sandbox.daemon(&[]));
    assert_eq!((runs.len(), &runs[0]["status"]), (1, &json!("completed")));
    assert_eq!((sandbox.read("src/a.py"), sandbox.calls_of("fixer-A1")), (BASE_PY.into(), 1));
}

#[test]
fn a_schedule_that_cannot_start_is_one_failed_run_that_people_hear_of() {
    let (mut sandbox, hooks) = (Sandbox::new(), Inbox::start(|_, _| Some(200)));
    sandbox.set_env("GIT_TOKEN", "Sesame123");
    let schedule =
        json!({"name": "often", "repo": sandbox.repo, "cron": "* * * * * *", "branch": "Sesame123"});
    sandbox.scripted_config(&format!("schedules: [{schedule}]\nnotify: [{{url: '{}/hook'}}]", hooks.url));
    let daemon = sandbox.daemon(&[]);
    let run = next_firing(&daemon, "failed")["run"].take();
    assert_eq!(next_firing(&daemon, "failed")["run"], run);
    wait_until("the webhook is told", || !hooks.letters().is_empty());
    let told = hooks.json("/hook");
    assert_eq!((told.len(), &told[0]["type"], &told[0]["run"]), (1, &json!("workflow.failed"), &run));
    assert_has(&told[0]["summary"]["message"], "the schedule often did not start");
    assert_has(&next_firing(&daemon, "failed")["message"], "[redacted]");
    assert_lacks(format!("{} {}", told[0], daemon.log()), "Sesame123");
}
