//! What can be reviewed: commits, ranges, the index and whole files, from each front end and in each kind of clone.

use serde_json::{Value, json};

use crate::mcp::Lead;
use crate::support::*;

/// `topic` has two commits on `main`. A third file is staged, and a fourth is only in the work tree.
fn with_every_subject(sandbox: Sandbox) -> Sandbox {
    sandbox.git(&["switch", "-qc", "topic"]);
    sandbox.commit_file("one.py", "BUG = 1\n");
    sandbox.commit_file("two.py", "fine = 2\n");
    sandbox.write("staged.py", "BUG = 3\n");
    sandbox.git(&["add", "staged.py"]);
    sandbox.write("loose.py", "fine = 4\n");
    sandbox
}

/// Each subject's options as the API names them, its kind, the files that it has, and its verdict.
fn subjects() -> [(Value, &'static str, &'static str, &'static str); 6] {
    [
        (json!({"commit": "HEAD"}), "commit", "two.py", "GO"),
        (json!({"commit": "topic~1"}), "commit", "one.py", "NO-GO"),
        (json!({"range": "..topic"}), "range", "one.py two.py", "NO-GO"),
        (json!({"staged": true}), "staged", "staged.py", "NO-GO"),
        (json!({"whole": true, "paths": ["first.py", "loose.py"]}), "files", "first.py loose.py", "GO"),
        (json!({"base": "HEAD"}), "worktree", "loose.py staged.py", "NO-GO"),
    ]
}

fn flags(options: &Value) -> String {
    let flag = |(name, value): (&String, &Value)| match value {
        Value::String(text) => format!("--{name} {text}"),
        Value::Array(paths) => Vec::from_iter(paths.iter().filter_map(Value::as_str)).join(" "),
        _ => format!("--{name}"),
    };
    Vec::from_iter(options.as_object().unwrap().iter().map(flag)).join(" ")
}

/// Has `review` take each subject, and checks what the inspector on `agents` read.
fn check_each(sandbox: &Sandbox, agents: &Sandbox, mut review: impl FnMut(Value) -> Value) {
    let state =
        || (sandbox.git(&["status", "--porcelain=v2", "--branch"]), sandbox.git(&["ls-files", "--stage"]));
    let before = state();
    for (options, kind, files, verdict) in subjects() {
        let report = review(options.clone());
        assert_eq!(
            (&report["subject"]["kind"], &report["verdict"]),
            (&json!(kind), &json!(verdict)),
            "{options}"
        );
        assert_eq!(agents.files_read().pop().unwrap(), files, "{options}");
    }
    assert_eq!(state(), before);
}

fn through_the_cli(sandbox: &Sandbox, options: &Value) -> Value {
    let flags = flags(options);
    sandbox.run(&Vec::from_iter(["review", "--json"].into_iter().chain(flags.split(' ')))).json()
}

#[test]
fn each_subject_is_reviewed_from_the_command_line() {
    let sandbox = with_every_subject(Sandbox::with_bug_finder());
    check_each(&sandbox, &sandbox, |options| through_the_cli(&sandbox, &options));
    let commits = ["topic~2", "topic~1"].map(|rev| sandbox.git(&["rev-parse", rev]));
    let subject = sandbox.review_with("--commit topic~1", 1)["subject"].take();
    assert_eq!(subject, json!({"kind": "commit", "base": commits[0], "head": commits[1]}));
    assert_eq!(sandbox.review_with("--whole first.py", 0)["subject"]["base"], json!(null));
}

#[test]
fn each_subject_is_reviewed_through_the_api_and_when_detached() {
    for is_detached in [false, true] {
        let sandbox = with_every_subject(Sandbox::with_bug_finder());
        let daemon = sandbox.daemon(&[]);
        check_each(&sandbox, &sandbox, |mut options| {
            if is_detached {
                return daemon.outcome(
                    sandbox.review_with(&format!("--detach {}", flags(&options)), 0)["run"].as_str().unwrap(),
                );
            }
            options["repo"] = json!(sandbox.repo);
            daemon.outcome(&daemon.post("/v1/runs", options).run())
        });
        let refusal = |body: Value| daemon.post("/v1/runs", body).problem(422);
        assert_has(refusal(json!({"repo": sandbox.repo, "commit": "nowhere"})), "nowhere");
        assert_has(refusal(json!({"repo": sandbox.repo, "commit": "HEAD", "staged": true})), "give one");
    }
}

#[test]
fn each_subject_is_reviewed_through_mcp() {
    let sandbox = with_every_subject(Sandbox::with_bug_finder());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let lead = runtime.block_on(Lead::of(&sandbox));
    check_each(&sandbox, &sandbox, |mut options| {
        (options["hold"], options["wait_seconds"]) = (json!(false), json!(600));
        runtime.block_on(lead.call("review", options))
    });
    assert_has(
        runtime.block_on(lead.try_call("review", json!({"paths": ["../x"]}))).unwrap_err(),
        "must be relative",
    );
    runtime.block_on(async { drop(lead) });
}

#[test]
fn each_subject_is_reviewed_on_a_worker() {
    let nats = Nats::start();
    let (here, there) = (Sandbox::for_dispatcher(&nats.fleet(30)), Sandbox::for_worker(&nats.fleet(30), 8));
    let settings = there.root.join("home/.config/assize/engines.yaml");
    put(&settings, std::fs::read_to_string(&settings).unwrap().replace("scripted.sh", "bug_finder.sh"));
    here.commit("second");
    here.commit_file("first.py", "pass\n");
    let (here, _worker) = (with_every_subject(here), there.worker("ada"));
    check_each(&here, &there, |options| through_the_cli(&here, &options));
}

#[test]
fn each_subject_is_reviewed_by_a_schedule_once() {
    for (options, kind, files, verdict) in subjects() {
        let sandbox = with_every_subject(Sandbox::with_bug_finder());
        let mut schedule = options.clone();
        (schedule["name"], schedule["repo"], schedule["cron"]) =
            (json!("s"), json!(sandbox.repo), json!("* * * * * *"));
        sandbox.bug_finder_config(&format!("schedules: [{schedule}]"));
        let runs = crate::daemon_schedules::settled(&sandbox.daemon(&[]));
        assert_eq!(
            (&runs[0]["subject"]["kind"], &runs[0]["verdict"]),
            (&json!(kind), &json!(verdict)),
            "{options}"
        );
        assert_eq!((runs.len(), sandbox.files_read()), (1, vec![files.to_owned()]));
    }
}

#[test]
fn each_subject_is_reviewed_in_a_linked_work_tree() {
    let mut sandbox = Sandbox::with_bug_finder();
    sandbox.git(&["worktree", "add", "-q", "--detach", "../linked"]);
    sandbox.repo = sandbox.root.join("linked");
    let sandbox = with_every_subject(sandbox);
    check_each(&sandbox, &sandbox, |options| through_the_cli(&sandbox, &options));
}

#[test]
fn a_bare_clone_has_commits_and_ranges_and_gets_no_records() {
    let mut sandbox = Sandbox::with_bug_finder();
    sandbox.commit_file(".assize/settings/engines.yaml", "roles: {review: {exclude: [two.py]}}");
    sandbox = with_every_subject(sandbox);
    sandbox.enter_clone("--bare");
    let report = sandbox.review_with("--range main..topic", 1);
    assert_eq!((&report["batch"], &report["coverage"]["reviewed"]), (&json!(null), &json!(["one.py"])));
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    assert_eq!(sandbox.review_with("--commit topic~1", 0)["suppressed"].as_array().unwrap().len(), 1);
    for flags in [&["review"][..], &["review", "--staged"], &["review", "--whole"], &["init"]] {
        assert_has(sandbox.run(flags).exits(2).stderr, "bare repository");
    }
    assert!(!sandbox.exists(".assize"));
}

#[test]
fn the_boundary_of_a_shallow_clone_is_no_first_commit() {
    let mut sandbox = with_every_subject(Sandbox::with_bug_finder());
    let first = sandbox.review_with("--commit main", 0);
    assert_eq!(
        (&first["subject"]["base"], sandbox.files_read()),
        (&json!(null), vec!["first.py".to_owned()])
    );
    sandbox.enter_clone("--depth 2");
    assert_eq!(sandbox.review_with("--commit HEAD", 0)["coverage"]["reviewed"], json!(["two.py"]));
    for flags in [["--commit", "HEAD~1"], ["--range", "HEAD~2..HEAD"]] {
        assert_has(sandbox.run(&[&["review"], &flags[..]].concat()).exits(2).stderr, "shallow clone");
    }
}

#[test]
fn a_merge_is_compared_with_its_first_parent_and_a_wrong_name_is_named() {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.git(&["switch", "-qc", "topic"]);
    sandbox.commit_file("theirs.py", "BUG = 1\n");
    sandbox.git(&["switch", "-q", "main"]);
    sandbox.commit_file("ours.py", "fine = 1\n");
    assert_eq!(sandbox.review_with("--range main..topic", 1)["coverage"]["reviewed"], json!(["theirs.py"]));
    sandbox.git(&["merge", "-q", "--no-edit", "topic"]);
    assert_eq!(sandbox.review_with("--commit HEAD", 1)["coverage"]["reviewed"], json!(["theirs.py"]));

    sandbox.git(&["switch", "-q", "--orphan", "apart"]);
    sandbox.commit_file("apart.py", "pass\n");
    for (flag, value, cause) in [
        ("--commit", "nowhere", "nowhere"),
        ("--range", "nowhere..main", "nowhere"),
        ("--range", "main", "A..B"),
        ("--range", "main..apart", "shares no history"),
    ] {
        assert_has(sandbox.run(&["review", flag, value]).exits(2).stderr, cause);
    }
}

#[test]
fn a_revision_can_be_named_by_its_message() {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.commit_file("fine.py", "fine = 1\n");
    sandbox.commit_file("bug.py", "BUG = 1\n");
    assert_eq!(sandbox.review_with("--base :/fine", 1)["coverage"]["reviewed"], json!(["bug.py"]));
    assert_eq!(sandbox.review_with("--commit :/fine", 0)["coverage"]["reviewed"], json!(["fine.py"]));
}

#[test]
fn a_staged_bug_is_read_also_when_the_work_tree_no_longer_has_it() {
    for written in ["pass\n", "pass\nfine = 1\n"] {
        let sandbox = Sandbox::with_bug_finder();
        sandbox.write("first.py", "pass\nBUG = 1\n");
        sandbox.git(&["add", "first.py"]);
        sandbox.write("first.py", written);
        assert_eq!(sandbox.review_with("--base HEAD", 1)["issues"][0]["location"], "first.py:2");
        assert_eq!(sandbox.review_with("--staged", 1)["issues"][0]["citation"], "verified");
        sandbox.git(&["add", "first.py"]);
        sandbox.review_with("--base HEAD", 0);
    }
}

#[test]
fn a_staged_key_stays_on_this_machine() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "DATABASE_PASSWORD=c0rrect-h0rse-battery\n");
    sandbox.git(&["add", "-A"]);
    sandbox.script("inspector-flow", "git grep --cached h0rse >>\"$SCRIPTS/seen\" || true");
    for flags in ["--staged", "--base HEAD"] {
        assert_eq!(sandbox.review_with(flags, 0)["coverage"]["reviewed"], json!(["src/a.py"]));
        assert_lacks(sandbox.prompt("inspector-flow"), "h0rse");
        let _ = std::fs::remove_file(sandbox.repo.join(".env"));
    }
    assert_eq!(std::fs::read_to_string(sandbox.scripts.join("seen")).unwrap(), "");
}

fn shipped_hooks() -> Value {
    serde_saphyr::from_str(include_str!("../../.pre-commit-hooks.yaml")).unwrap()
}

#[test]
fn the_hook_before_a_commit_reviews_the_index() {
    let (sandbox, hooks) = (Sandbox::with_bug_finder(), shipped_hooks());
    sandbox.link("assize", env!("CARGO_BIN_EXE_assize").as_ref());
    sandbox.write(
        ".git/hooks/pre-commit",
        format!("#!/bin/sh\nPRE_COMMIT=1 {}\n", hooks[0]["entry"].as_str().unwrap()),
    );
    Ran::from(sandbox.command("chmod").args(["+x", ".git/hooks/pre-commit"]).output_in_time()).exits(0);
    sandbox.write("loose.py", "BUG = 0\n");
    sandbox.commit_file("fine.py", "pass\n");
    // With -a, git shows the hook an index of its own.
    sandbox.write("first.py", "BUG = 1\n");
    let commit = ["-c", "user.name=a", "-c", "user.email=a@example.invalid", "commit", "-qam", "bug"];
    assert_has(Ran::from(sandbox.command("git").args(commit).output_in_time()).exits(1).stderr, "NO-GO");
    assert_eq!(sandbox.files_read(), ["fine.py", "first.py"]);
    assert_has(sandbox.run(&["decide", "A1=reject"]).exits(2).stderr, "--batch B2");
}

#[test]
fn the_hook_before_a_push_reviews_what_is_pushed() {
    let (mut sandbox, hooks) = (Sandbox::with_bug_finder(), shipped_hooks());
    sandbox.git(&["switch", "-qc", "pushed"]);
    sandbox.commit_file("first.py", "BUG = 1\n");
    sandbox.git(&["switch", "-q", "main"]);
    for (name, rev) in [("PRE_COMMIT_FROM_REF", "main"), ("PRE_COMMIT_TO_REF", "pushed")] {
        sandbox.set_env(name, sandbox.git(&["rev-parse", rev]));
    }
    assert_eq!(hooks[1]["entry"], "assize review");
    assert_eq!(sandbox.review(1)["coverage"]["reviewed"], json!(["first.py"]));
}

#[test]
fn git_dir_and_git_work_tree_say_where_the_repository_is() {
    let mut sandbox = Sandbox::with_bug_finder();
    std::fs::rename(sandbox.repo.join(".git"), sandbox.root.join("apart.git")).unwrap();
    sandbox.set_env("GIT_DIR", "../apart.git");
    sandbox.set_env("GIT_WORK_TREE", ".");
    sandbox.write("first.py", "BUG = 1\n");
    sandbox.review(1);
    sandbox.script("fixer", "echo fixed >first.py");
    sandbox.run(&["fix"]).exits(0);
    assert_eq!(sandbox.read("first.py"), "fixed\n");
}

#[test]
fn a_review_without_records_writes_nothing_and_goes_by_its_id() {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.write("first.py", "BUG = 1\n");
    let report = sandbox.review_with("--no-records", 1);
    assert_eq!(
        (&report["batch"], &report["dir"], sandbox.exists(".assize")),
        (&json!(null), &json!(null), false)
    );
    let run = report["run"].as_str().unwrap();
    for shown in [&["show", run, "--json"][..], &["show", "--json"]] {
        assert_eq!(sandbox.run(shown).exits(0).json()["issues"], report["issues"]);
    }
    sandbox.run(&["verify", run]).exits(0);
    assert_has(
        sandbox.run(&["decide", "A1=reject", "--batch", run]).exits(0).stdout,
        &format!("{run} is GO"),
    );
    sandbox.review_with("--no-records", 0);
}

#[test]
fn a_read_only_checkout_is_reviewed_without_records() {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.commit_file("bug.py", "BUG = 1\n");
    for flags in ["--base HEAD~1", "--commit HEAD"] {
        let script = format!(
            "{0} --bind . . && {0} -o remount,bind,ro \"$PWD\" && cd \"$PWD\" && exec \"$0\" review --json {flags}",
            program("mount").display()
        );
        let mut unshared = sandbox.command(program("unshare"));
        unshared.args(["--map-root-user", "--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_assize")]);
        let report = Ran::from(unshared.output_in_time()).exits(1).json();
        assert_eq!((&report["batch"], &report["status"]), (&json!(null), &json!("completed")));
    }
    assert!(!sandbox.exists(".assize"));
}

#[test]
fn a_role_can_review_whole_files_and_a_review_prints_any_format_quietly() {
    let sandbox = Sandbox::with_bug_finder();
    sandbox.commit_file("src/old.py", "BUG = 1\n");
    sandbox.bug_finder_config("  audit: {subject: files, targets: [src], depth: quick}\n");
    let ran = sandbox.run(&["review", "--role", "audit", "--format", "sarif", "--quiet"]).exits(1);
    assert_eq!((ran.json()["runs"][0]["results"].as_array().unwrap().len(), &*ran.stderr), (1, ""));
    assert_eq!(sandbox.files_read(), ["src/old.py"]);
}
