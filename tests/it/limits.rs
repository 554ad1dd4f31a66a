//! Input that is large, repetitive or mistyped: it is read in proportion to its size, or refused with the cause.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

/// The exit code of a review, and the most bytes that it or any of its programs held.
fn review_with_peak(sandbox: &Sandbox) -> (i32, usize) {
    #[expect(clippy::zombie_processes, reason = "wait4 reaps it")]
    let review = sandbox.assize(&["review"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    // SAFETY: zeros are a valid `rusage`, and the process is this one's child.
    let (mut status, mut used) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    assert!(unsafe { libc::wait4(review.id() as i32, &mut status, 0, &mut used) } > 0);
    let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
    (libc::WEXITSTATUS(status), used.ru_maxrss as usize * unit)
}

#[test]
fn aliases_in_a_projects_file_are_bounded_as_in_the_settings() {
    let sandbox = Sandbox::new();
    sandbox.scripted_config(SOLO);
    let file = |aliases: usize, bytes: usize| {
        let entries = (0..aliases).map(|id| format!("  - {{id: D{id}, status: active, summary: *long}}\n"));
        format!("note: &long {}\nentries:\n{}", "x".repeat(bytes), String::from_iter(entries))
    };
    sandbox.write(".assize/session/decisions.yaml", file(200, 50));
    assert_lacks(&sandbox.review(0)["warnings"], "decisions.yaml");

    sandbox.write(".assize/session/decisions.yaml", file(9_000, 130_000));
    assert!(review_with_peak(&sandbox).1 < 200 << 20);
    let ran = sandbox.run(&["review"]);
    for part in ["decisions.yaml", "too large"] {
        assert_has(format!("{}{}", ran.stdout, ran.stderr), part);
    }
}

#[test]
fn a_location_of_fifty_thousand_directories_gets_a_verdict() {
    let sandbox = Sandbox::new();
    sandbox.scripted_config(SOLO);
    let found = json!({"severity": "C", "location": "a/".repeat(50_000), "summary": "Deep"});
    sandbox.reports("inspector-flow", &[found]);
    let (code, peak) = review_with_peak(&sandbox);
    assert!(code <= 1 && peak < 200 << 20, "exit {code} with {peak} bytes");
    assert_eq!(sandbox.run(&["show", "--json"]).json()["issues"][0]["summary"], "Deep");
}

#[test]
fn a_diff_of_short_lines_takes_at_most_ten_times_its_size() {
    let peak = |lines: usize| {
        let sandbox = Sandbox::new();
        sandbox.scripted_config(SOLO);
        (0..8).for_each(|file| sandbox.write(&format!("src/{file}.py"), "x = 1\n".repeat(lines / 8)));
        let (code, peak) = review_with_peak(&sandbox);
        assert_eq!(code, 0);
        peak
    };
    let (lines, bytes_of_each) = (1_000_000, "+x = 1\n".len());
    let added = peak(lines) - peak(8);
    assert!(added <= 10 * lines * bytes_of_each, "{added} bytes");
}

#[test]
fn a_hundred_schedules_share_an_anchor() {
    let sandbox = Sandbox::new();
    let first = format!("  - {{name: s0, repo: {:?}, cron: &nightly '0 3 * * *'}}\n", sandbox.repo);
    let others = (1..=200).map(|n| format!("  - {{name: s{n}, repo: {:?}, cron: *nightly}}\n", sandbox.repo));
    sandbox.scripted_config(&format!("schedules:\n{first}{}", String::from_iter(others)));
    sandbox.run(&["doctor"]).exits(0);
}

#[test]
fn a_list_of_globs_works_up_to_its_limit_and_is_then_refused_by_its_key() {
    let sandbox = Sandbox::new();
    sandbox.write("made/9999/deep/a.py", "a = 1\n");
    let review = |globs: usize| {
        let globs = json!(Vec::from_iter((0..globs).map(|n| format!("made/{n}/**/*.p?"))));
        sandbox.scripted_config(&format!("roles: {{review: {{exclude: {globs}}}}}"));
        sandbox.run(&["review", "--dry-run", "--json"])
    };
    assert_eq!(review(10_000).exits(0).json()["coverage"]["reviewed"], json!(["src/a.py"]));
    assert_has(
        review(30_000).exits(2).stderr,
        "roles.review.exclude: this list is over the limit of 10000 items",
    );
}

#[test]
fn a_value_that_needs_quotes_is_told_so_with_its_line() {
    let sandbox = Sandbox::new();
    for (typed, hint) in [
        ("exclude: [*.md]", "starts with `*` in quotes"),
        ("targets: [src, !src/gen ]", "starts with `!` in quotes"),
        ("exclude: [docs: old]", "has a colon in quotes"),
    ] {
        sandbox.exact_config(&format!("roles:\n  review:\n    {typed}\n"));
        let refusal = sandbox.run(&["review"]).exits(2).stderr;
        assert_has(&refusal, hint);
        assert!(refusal.contains("line 3") || refusal.contains(".yaml:3"), "{refusal}");
    }
    sandbox.scripted_config("");
    sandbox.write(
        "pipeline.yaml",
        "stages:\n  - name: plan\n    checklist:\n      - Dates: each step has one\n",
    );
    let refusal = sandbox.run(&["gate", "status", "--pipeline", "pipeline.yaml"]).exits(2).stderr;
    assert_has(&refusal, "pipeline.yaml:4");
    assert_has(refusal, "has a colon in quotes");
}

#[test]
fn an_mcp_message_that_is_cut_off_or_no_text_gets_a_parse_error() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.assize(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut requests, mut replies) =
        (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()).lines());
    let mut reply = || serde_json::from_str::<Value>(&replies.next().unwrap().unwrap()).unwrap();
    let mut send = |bytes: &[u8]| requests.as_mut().unwrap().write_all(bytes).unwrap();
    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});

    for broken in [&b"{\"jsonrpc\": \"2.0\", \"id\": 1, \"meth\n"[..], b"\n{\"jsonrpc\": \"\xff\"}\n"] {
        send(broken);
        let reply = reply();
        assert_eq!((reply.get("id"), &reply["error"]["code"]), (Some(&Value::Null), &json!(-32700)));
    }
    send(
        format!("{}\r\n", json!({"jsonrpc": "2.0", "id": 2, "method": "initialize", "params": client}))
            .as_bytes(),
    );
    assert_eq!(reply()["result"]["serverInfo"]["name"], "assize");
    send(b"{\"jsonrpc\": \"2.0\", \"id\": 3");
    drop(requests);
    assert_eq!(reply()["error"]["code"], -32700);
    Ran::wait(child);
}

#[test]
fn a_decision_that_cannot_be_entered_in_a_file_says_why() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspector-flow", &[finding("F1", "M")]);
    sandbox.review(0);
    let (file, typed) = (".assize/session/issues.yaml", "entries:\r  - id: I1\r    status: open\r");
    sandbox.write(file, typed);
    for _ in 0..2 {
        let said = sandbox.run(&["decide", "A1=defer"]).exits(0).stderr;
        assert_has(said, "issues.yaml: line 1: lines end with CR alone");
    }
    assert_eq!(sandbox.read(file), typed);
}
