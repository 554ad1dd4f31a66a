//! The forms in which a secret can turn up, and the places that it must not reach.

use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

/// The prompts, records and state in which `text` stands.
fn leaks(sandbox: &Sandbox, text: &str) -> Vec<PathBuf> {
    let places = [sandbox.scripts.join("prompts"), sandbox.repo.join(".assize"), sandbox.state.clone()];
    let mut files: Vec<_> = places.iter().flat_map(|dir| files_below(dir)).collect();
    // Snapshots and checkouts are the user's own code.
    files.retain(|file| !file.starts_with(sandbox.state.join("repos")));
    files.retain(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).contains(text));
    files
}

#[test]
fn a_key_of_several_lines_is_hidden_line_by_line() {
    let pem = "-----BEGIN TEST KEY-----\nFirstLineOfTheKey0\nSecondLineOfTheKey\n-----END TEST KEY-----\n";
    for value in [pem.to_owned(), pem.replace('\n', "\\n")] {
        let mut sandbox = Sandbox::new();
        sandbox.set_env("DEPLOY_PRIVATE_KEY", value);
        sandbox.write("deploy.pem", pem);
        sandbox.review(0);
        assert_eq!(leaks(&sandbox, "LineOfTheKey"), Vec::<PathBuf>::new());
        assert_has(sandbox.prompt("inspector-flow"), "+-----BEGIN TEST KEY-----\n2 +[redacted]");
    }
}

#[test]
fn a_password_is_hidden_however_it_is_quoted_and_also_in_a_suppressed_finding() {
    const PASSWORD: &str = r#"it's"a\Sesame123"#;
    let mut sandbox = Sandbox::new();
    sandbox.set_env("DB_PASSWORD", PASSWORD);
    sandbox.write("src/a.py", format!("{CHANGED_PY}# {PASSWORD}\n"));
    let mut found = finding("F1", "H");
    found["detail"] = json!(PASSWORD);
    sandbox.reports("inspector-flow", &[found]);
    let in_yaml = format!("issues:\n- {{severity: L, summary: '{}'}}", PASSWORD.replace('\'', "''"));
    sandbox.answer("inspector-consistency", in_yaml);
    assert_has(&sandbox.review(0)["issues"][0]["code"]["text"], "# [redacted]");
    sandbox.run(&["decide", "A1=reject", "--reason", &format!("We no longer use {PASSWORD}")]).exits(0);
    sandbox.run(&["override", "A2", "--eliminate", "--reason", PASSWORD]).exits(0);
    assert_has(&sandbox.review(0)["suppressed"][0], "# [redacted]");
    assert_eq!(leaks(&sandbox, "Sesame123"), Vec::<PathBuf>::new());
}

#[test]
fn the_log_of_a_running_agent_can_be_read_and_holds_no_secret() {
    const HOOK: &str = "http://127.0.0.1:1/hooks/T0ken";
    let sandbox = Sandbox::new();
    sandbox.scripted_config(&format!("notify: [{{url: '{HOOK}', on: failed}}]"));
    sandbox.script("inspector-flow", &format!("echo 'reading {HOOK}' >&2; {GATE}"));
    let review = sandbox.spawn(&["review"]);
    let mut shown = String::new();
    wait_until("the log shows", || {
        shown = sandbox.run(&["logs", "flow"]).stdout;
        shown.contains("reading")
    });
    assert_has(shown, "on L1: running\nreading [redacted]");
    sandbox.open_gate();
    Ran::wait(review).exits(0);
}

#[test]
fn a_word_among_the_lines_of_a_secret_stays_in_the_code() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("DB_SECRET", "postgres\nSesame123Open");
    sandbox.write("db.py", "import postgres  # Sesame123Open\n");
    sandbox.review(0);
    assert_has(sandbox.prompt("inspector-flow"), "import postgres  # [redacted]");
}
