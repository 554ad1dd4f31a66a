//! Commits and pushes that real git sends through the hooks.

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

fn hooked(hook: &str) -> Sandbox {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.run(&["init", "--hook", hook]).exits(0);
    sandbox
}

fn try_git(sandbox: &Sandbox, args: &[&str]) -> Ran {
    let mut git = sandbox.command("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.invalid"])
        .args(args)
        .output_in_time()
        .into()
}

fn sorted(mut all: Vec<String>) -> Vec<String> {
    all.sort();
    all
}

#[test]
fn after_a_day_of_commits_the_inbox_holds_exactly_the_open_issues() {
    let sandbox = hooked("post-commit");
    let mut daemon = sandbox.daemon(&[]);
    let commit = |path, content| {
        sandbox.commit_file(path, content);
        sandbox.wait_for_the_queue();
    };
    sandbox.git(&["switch", "-qc", "topic"]);
    commit("a.py", "a = BUG\n");
    commit("b.py", "b = 1\n");
    commit("c.py", "c = BUG\n");
    sandbox.git(&["commit", "-q", "--amend", "-m", "better words"]);
    commit("d.py", "d = BUG\n");
    sandbox.run(&["decide", &format!("{}=reject", sandbox.listed("issues", "name")[0])]).exits(0);
    assert_eq!(sandbox.listed("issues", "location"), ["c.py:1", "a.py:1"]);

    daemon.signal(Signal::TERM);
    assert_eq!(daemon.ended(), Some(0));
    sandbox.commit_file("e.py", "e = BUG\n");
    sandbox.commit_file("f.py", "f = BUG + 1\n");
    sandbox.write("f.py", "f = BUG + 2\n");
    assert_has(
        try_git(&sandbox, &["commit", "-qa", "--amend", "-m", "f"]).exits(0).stderr,
        "once `assize daemon` is running",
    );
    assert_eq!(sandbox.listed("reviews", "state"), ["waiting", "waiting"]);
    assert_has(sandbox.run(&["inbox"]).stdout, "To go on: assize daemon");

    let _daemon = sandbox.daemon(&[]);
    commit("a.py", "a = 1\n");
    commit("c.py", "import os\n\nc = BUG\n");
    sandbox.git(&["switch", "-q", "main"]);
    commit("main.py", "m = BUG\n");
    let paid = sandbox.calls().len();
    sandbox.git(&["rebase", "-q", "main", "topic"]);
    commit("g.py", "g = 1\n");

    assert_eq!(sorted(sandbox.listed("issues", "location")), ["c.py:3", "e.py:1", "f.py:1", "main.py:1"]);
    assert_eq!(sandbox.inbox()["reviews"], json!([]));
    assert!(sandbox.listed("issues", "batch").iter().all(|batch| batch.parse::<u32>().is_ok()));
    assert_eq!(sandbox.files_read().join(" "), "a.py b.py c.py d.py e.py f.py a.py c.py main.py g.py");
    assert_eq!((sandbox.calls().len(), sandbox.git(&["status", "-s"])), (paid, String::new()));
    // A rebased commit's review knows its branch, although HEAD was detached when the hook ran.
    sandbox.script("fixer", "echo 'e = 1' >e.py");
    let name = sandbox.inbox()["issues"].as_array().unwrap().iter().find(|it| it["path"] == "e.py").unwrap()
        ["name"]
        .clone();
    sandbox.run(&["fix", name.as_str().unwrap()]).exits(0);
    assert_eq!(sorted(sandbox.listed("issues", "path")), ["c.py", "f.py", "main.py"]);
}

#[test]
fn a_rebase_pays_for_a_commit_whose_file_it_changed_and_for_no_fix_that_followed() {
    let (sandbox, long) = (hooked("post-commit"), "pass\n".repeat(20));
    let _daemon = sandbox.daemon(&[]);
    sandbox.commit_file("both.py", &long);
    sandbox.git(&["switch", "-qc", "topic"]);
    sandbox.commit_file("both.py", &format!("{long}last = 1\n"));
    sandbox.commit_file("a.py", "def f(x):\n    return BUG / x\n");
    sandbox.wait_for_the_queue();
    sandbox.script("fixer", "sed -i '1a\\    assert x' a.py");
    sandbox.run(&["fix", "B3/A1"]).exits(0);
    sandbox.git(&["commit", "-qam", "the fix"]);
    sandbox.git(&["switch", "-q", "main"]);
    sandbox.commit_file("both.py", &format!("first = 1\n{long}"));
    sandbox.wait_for_the_queue();
    let (read, calls) = (sandbox.files_read().len(), sandbox.calls());
    sandbox.git(&["rebase", "-q", "main", "topic"]);
    sandbox.wait_for_the_queue();
    assert_eq!((&sandbox.files_read()[read..], sandbox.calls()), (&["both.py".to_owned()][..], calls));
    assert_eq!(sandbox.inbox(), json!({"issues": [], "reviews": []}));
}

#[test]
fn the_auditor_judges_an_issue_again_once_a_commit_changes_the_code_around_it() {
    let sandbox = hooked("post-commit");
    let _daemon = sandbox.daemon(&[]);
    sandbox.commit_file("a.py", "def f(x):\n    return BUG / x\n");
    sandbox.wait_for_the_queue();
    sandbox.write("a.py", "def f(x):\n    log(x)\n    return BUG / x\n");
    assert_eq!(sandbox.listed("issues", "changed"), ["true"]);
    sandbox.git(&["commit", "-qam", "log"]);
    sandbox.wait_for_the_queue();
    assert_eq!(
        [sandbox.listed("issues", "name"), sandbox.listed("issues", "changed")],
        [["B2/A1"], ["false"]]
    );

    sandbox.answer(
        "auditor",
        json!({"issues": [], "fp_eliminated": [{"from": "B2/A1", "reason": "line 2 rules out a zero"}]}),
    );
    sandbox.commit_file("a.py", "def f(x):\n    assert x\n    return BUG / x\n");
    sandbox.wait_for_the_queue();
    assert_eq!(sandbox.inbox(), json!({"issues": [], "reviews": []}));
    let calls = sandbox.calls();
    sandbox.git(&["rebase", "-q", "--force-rebase", "HEAD~3"]);
    sandbox.wait_for_the_queue();
    assert_eq!((sandbox.inbox(), sandbox.calls()), (json!({"issues": [], "reviews": []}), calls));
}

#[test]
fn where_git_tracks_the_records_they_stay_in_the_journal_until_finish() {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.commit_file(".sdd/session/handover.md", "# Handover\n");
    sandbox.run(&["init", "--hook", "post-commit"]).exits(0);
    let _daemon = sandbox.daemon(&[]);
    // An escalation would write a sticky level and an issue.
    sandbox.script("auditor@L1", "exit 1");
    sandbox.commit_file("a.py", "a = BUG\n");
    sandbox.commit_file("b.py", "b = 1\n");
    sandbox.wait_for_the_queue();
    assert_eq!(
        (sandbox.git(&["status", "-s"]), sandbox.listed("issues", "name")),
        (String::new(), vec!["B1/A1".into()])
    );
    assert_has(sandbox.run(&["decide", "A1=reject"]).exits(2).stderr, "--batch B2");
    assert_has(sandbox.run(&["resume"]).exits(2).stderr, "no interrupted run");

    let finished = sandbox.run(&["finish"]).exits(0).stdout;
    let verdicts = finished.lines().step_by(2).map(|line| line.split(',').next().unwrap());
    assert_eq!(Vec::from_iter(verdicts), ["B1 is NO-GO", "B2 is GO"]);
    assert_eq!(sandbox.yaml(".sdd/project/reviews/code/verdicts.yaml").as_array().unwrap().len(), 2);
    assert_eq!(sandbox.listed("issues", "name"), ["B1/A1"]);
}

#[test]
fn a_review_that_fails_shows_until_the_commit_is_reviewed_and_dirties_nothing() {
    let sandbox = Sandbox::new();
    sandbox.commit_file(".sdd/session/handover.md", "# Handover\n");
    sandbox.run(&["init", "--hook", "post-commit"]).exits(0);
    let _daemon = sandbox.daemon(&[]);
    sandbox.script("inspectors", "echo no; exit 0");
    sandbox.commit("a change");
    sandbox.wait_for_the_queue();
    assert_eq!(
        (sandbox.listed("reviews", "state"), sandbox.git(&["status", "-s"])),
        (vec!["failed".into()], String::new())
    );
    sandbox.script("inspectors", "");
    let next = sandbox.listed("reviews", "next").remove(0);
    sandbox.run(&Vec::from_iter(next.split(' ').skip(1))).exits(0);
    assert_eq!(sandbox.inbox()["reviews"], json!([]));
}

#[test]
fn commits_wait_once_the_days_budget_is_spent() {
    // A budget refuses even the first request, where the limit on tokens lets it pass.
    for (limit, waiting) in [("daily_tokens: N", 1), ("daily_budget: {max_tokens: N}", 2)] {
        let mock = Mock::start(|request| request.plain_answer().billed(5_000, 100));
        let sandbox = Sandbox::on(&mock, Api::Chat);
        let settings = sandbox.root.join("daemon.yaml");
        let allow =
            |tokens: &str| put(&settings, format!("daemon: {{{}}}\n{SOLO}", limit.replace('N', tokens)));
        sandbox.run(&["init", "--hook", "post-commit"]).exits(0);
        allow("1");
        let daemon = sandbox.daemon(&["--config", settings.to_str().unwrap()]);
        sandbox.commit_file("a.py", "a = 1\n");
        sandbox.commit_file("b.py", "b = 1\n");
        wait_until("it says why it waits", || {
            sandbox.listed("reviews", "reason").iter().any(|reason| reason.contains("waits for tomorrow"))
        });
        assert_eq!(sandbox.listed("reviews", "state"), vec!["waiting"; waiting]);
        assert_eq!(mock.requests().len(), 2 - waiting);
        allow("9000000");
        daemon.signal(Signal::HUP);
        sandbox.wait_for_the_queue();
        assert_eq!(sandbox.run(&["show", "--json"]).json()["coverage"]["reviewed"], json!(["b.py"]));
    }
}

#[test]
fn of_a_merge_only_what_differs_from_both_parents_is_reviewed() {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.git(&["switch", "-qc", "topic"]);
    sandbox.commit_file("first.py", "topic\n");
    sandbox.git(&["switch", "-q", "main"]);
    sandbox.commit_file("first.py", "main\n");
    sandbox.commit_file("theirs.py", "t = BUG\n");
    sandbox.git(&["switch", "-q", "topic"]);
    sandbox.run(&["init", "--hook", "post-commit"]).exits(0);
    try_git(&sandbox, &["merge", "main"]).exits(1);
    sandbox.write("first.py", "both = BUG\n");
    sandbox.commit("merged");
    let _daemon = sandbox.daemon(&[]);
    sandbox.wait_for_the_queue();
    assert_eq!([sandbox.files_read(), sandbox.listed("issues", "path")], [["first.py"]; 2]);
}

#[test]
fn the_post_commit_hook_never_fails_a_commit() {
    let mut sandbox = hooked("post-commit");
    sandbox.exact_config("engines: [");
    sandbox.commit_file("a.py", "a = 1\n");
    assert_eq!(sandbox.listed("reviews", "state"), ["waiting"]);
    sandbox.state = sandbox.repo.join("a.py/state");
    sandbox.commit_file("b.py", "b = 1\n");
    sandbox.git(&["config", "assize.post-commit", "/nowhere"]);
    sandbox.commit_file("c.py", "c = 1\n");
    assert_eq!(sandbox.git(&["rev-list", "--count", "HEAD"]), "4");
}

#[test]
fn a_linked_work_tree_installs_the_hook_and_has_an_inbox_of_its_own() {
    let mut sandbox = Sandbox::with_bug_finder();
    let (main, linked) = (sandbox.repo.clone(), sandbox.root.join("linked"));
    sandbox.git(&["worktree", "add", "-q", linked.to_str().unwrap()]);
    sandbox.repo = linked;
    sandbox.run(&["init", "--hook", "post-commit"]).exits(0);
    let _daemon = sandbox.daemon(&[]);
    for (name, next) in [("linked.py", main.clone()), ("main.py", main)] {
        sandbox.commit_file(name, "x = BUG\n");
        sandbox.wait_for_the_queue();
        assert_eq!(sandbox.listed("issues", "path"), [name]);
        sandbox.repo = next;
    }
}

#[test]
fn the_pre_commit_hook_reviews_what_the_commit_would_take() {
    let sandbox = hooked("pre-commit");
    sandbox.write("first.py", "x = BUG\n");
    let stopped = try_git(&sandbox, &["commit", "-am", "a bug"]).exits(1).stderr;
    assert_has(&stopped, "NO-GO");
    assert_has(stopped, "git commit --no-verify");
    sandbox.commit_file("other.py", "fine = 1\n");
    assert_eq!(sandbox.files_read(), ["first.py", "other.py"]);
}

#[test]
fn the_pre_push_hook_reviews_the_commits_that_no_remote_has() {
    let sandbox = hooked("pre-push");
    let remote = sandbox.root.join("remote.git");
    sandbox.git(&["init", "-q", "--bare", remote.to_str().unwrap()]);
    sandbox.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
    sandbox.git(&["push", "-q", "origin", "main"]);
    sandbox.git(&["switch", "-qc", "topic"]);
    sandbox.commit_file("a.py", "a = 1\n");
    sandbox.git(&["tag", "-am", "a tag", "v1"]);
    sandbox.git(&["switch", "-q", "main"]);
    sandbox.git(&["push", "-q", "origin", "topic", "v1"]);
    sandbox.git(&["push", "-q", "origin", ":topic"]);
    sandbox.commit_file("b.py", "b = BUG\n");
    assert_has(try_git(&sandbox, &["push", "origin", "main"]).exits(1).stderr, "git push --no-verify");
    assert_eq!(sandbox.files_read(), ["first.py", "a.py", "b.py"]);
    assert_ne!(sandbox.git(&["rev-parse", "origin/main"]), sandbox.git(&["rev-parse", "main"]));
}
