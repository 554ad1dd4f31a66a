//! `assize eval`: its arithmetic against cases worked out by hand, and what its agents can see.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// A repository whose second commit brings the bug and whose third mends it. Returns the first two.
fn history(sandbox: &Sandbox) -> (String, String) {
    sandbox.scripted_config("roles: {review: {depth: quick}}");
    let base = sandbox.git(&["rev-parse", "HEAD"]);
    sandbox.commit("Correct the mean for bias");
    let head = sandbox.git(&["rev-parse", "HEAD"]);
    sandbox.write("src/a.py", format!("{BASE_PY}# the later remedy\n"));
    sandbox.commit("Fix the mean, as the later remedy");
    (base, head)
}

/// Writes a set whose cases are all that change, each with so many known defects.
fn set(sandbox: &Sandbox, cases: &[(&str, usize)]) -> String {
    let (base, head) = history(sandbox);
    let case = |(name, defects): &(&str, usize)| {
        let expected: Vec<_> =
            (1..=*defects).map(|n| json!({"summary": format!("labelled defect {n}")})).collect();
        json!({"name": name, "repo": "repo", "base": base, "head": head, "expected": expected})
    };
    let path = sandbox.root.join("set.yaml");
    put(&path, json!({"cases": Vec::from_iter(cases.iter().map(case))}).to_string());
    path.to_str().unwrap().to_owned()
}

/// Has an agent give each case its own answer. In any other case it fails.
fn answers(sandbox: &Sandbox, who: &str, by_case: &[(&str, Value)]) {
    by_case
        .iter()
        .for_each(|(case, answer)| put(&sandbox.scripts.join(format!("{who}.{case}")), answer.to_string()));
    sandbox.script(who, &format!("exec cat \"$SCRIPTS/{who}.$ASSIZE_CASE\""));
}

fn scored(scores: &[u8]) -> Value {
    let issue = |(score, n): (&u8, usize)| json!({"severity": "M", "location": "src/a.py:3", "summary": format!("report {n}"), "score": score});
    json!({"issues": Vec::from_iter(scores.iter().zip(1..).map(issue))})
}

fn matches(rows: &[(&str, &[&str])]) -> Value {
    json!({"matches": Vec::from_iter(rows.iter().map(|(expected, issues)| json!({"expected": expected, "issues": issues})))})
}

fn figures(measured: &Value) -> Value {
    json!([measured["precision"], measured["recall"], measured["f1"], measured["recall_all"]])
}

#[test]
fn the_figures_are_those_worked_out_by_hand() {
    let sandbox = Sandbox::new();
    let set = set(&sandbox, &[("twice", 1), ("failed", 2), ("sound", 0), ("ghost", 1), ("folded", 1)]);
    let reports = [
        ("twice", scored(&[90, 80])),
        ("sound", scored(&[90, 10])),
        ("ghost", scored(&[90])),
        ("folded", scored(&[10])),
    ];
    answers(&sandbox, "inspector-general", &reports);
    let judged = [
        ("twice", matches(&[("E1", &["A1", "A2"])])),
        ("ghost", matches(&[("E1", &["A9"]), ("E7", &["A1"])])),
        ("folded", matches(&[("E1", &["A1"])])),
    ];
    answers(&sandbox, "judge", &judged);
    let outcome = conforming("eval", sandbox.run(&["eval", &set, "--json"]).exits(3).json());
    // Four issues are shown, of which one is paired. Five defects are known, and a minor issue finds a second.
    assert_eq!(figures(&outcome), json!([1.0 / 4.0, 1.0 / 5.0, 2.0 / 9.0, 2.0 / 5.0]));
    assert_has(&outcome["cases"][3]["warnings"], "the judge named A9, which is not there");
    assert_eq!(sandbox.calls_of("judge"), 3);

    let shown = sandbox.run(&["eval", &set]).exits(3);
    assert_has(&shown.stderr, "[5/5] ");
    for line in [
        "twice: found 1 of 1, with 2 issues\n  noise     src/a.py:3 report 2",
        "failed failed: ",
        "missed    labelled defect 2",
        "too low   src/a.py:3",
    ] {
        assert_has(&shown.stdout, line);
    }
}

#[test]
fn nothing_to_divide_by_gives_null() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.run(&["eval", &set(&sandbox, &[("sound", 0)]), "--json"]).exits(0).json();
    assert_eq!(figures(&outcome), json!([null, null, null, null]));
}

#[test]
fn the_plain_prompt_is_measured_with_and_without_scores() {
    let sandbox = Sandbox::new();
    let set = set(&sandbox, &[("one", 1)]);
    sandbox.answer("baseline", scored(&[0, 0]));
    sandbox.answer(
        "baseline-scoring",
        json!({"issues": [{"from": "A1", "score": 10}, {"from": "A2", "score": 90}]}),
    );
    sandbox.answer("judge", matches(&[("E1", &["A2"])]));
    let outcome = sandbox.run(&["eval", &set, "--baseline", "--json"]).exits(0).json();
    assert_eq!(figures(&outcome), json!([null, 0.0, 0.0, 0.0]));
    assert_eq!(figures(&outcome["baseline"]), json!([0.5, 1.0, 2.0 / 3.0, 1.0]));
    assert_eq!(figures(&outcome["baseline_scored"]), json!([1.0, 1.0, 1.0, 1.0]));
    for part in ["Correct the mean for bias", "+    return total / (len(values) - 1)"] {
        assert_has(sandbox.prompt("baseline"), part);
    }
}

#[test]
fn a_reviewer_sees_no_label_and_nothing_after_the_head_and_todays_decisions_suppress_nothing() {
    let sandbox = Sandbox::new();
    sandbox.reports("inspectors", &[finding("F1", "H")]);
    sandbox.run(&["init"]).exits(0);
    sandbox.run(&["review", "--depth", "quick"]).exits(0);
    sandbox.run(&["decide", "A1=reject"]).exits(0);
    sandbox.git(&["add", ".assize"]);
    sandbox.git(&["commit", "-m", "decide"]);
    let set = set(&sandbox, &[("one", 1)]);
    let look = "{ cat \"$PROMPT\"; env; git log --all; git cat-file --batch-all-objects --batch; } >\"$SCRIPTS/seen\"";
    sandbox.script("inspectors", &format!("{look}; exec cat \"$SCRIPTS/inspectors.answer\""));
    sandbox.answer("judge", matches(&[("E1", &["A1"])]));
    let files = files_below(&sandbox.repo);

    assert_eq!(sandbox.run(&["eval", &set, "--json"]).exits(0).json()["recall"], 1.0);
    let seen = String::from_utf8_lossy(&fs::read(sandbox.scripts.join("seen")).unwrap()).into_owned();
    for part in ["Correct the mean for bias", "ASSIZE_CASE=one", " blob "] {
        assert_has(&seen, part);
    }
    for part in ["later remedy", "labelled defect", sandbox.repo.to_str().unwrap()] {
        assert_lacks(&seen, part);
    }
    assert_has(sandbox.prompt("judge"), r#""expected":"E1""#);
    assert_eq!(files_below(&sandbox.repo), files);
}

#[test]
fn a_title_is_all_the_intent_and_a_url_is_fetched() {
    let sandbox = Sandbox::new();
    let (base, head) = history(&sandbox);
    let url = format!("file://{}", sandbox.repo.display());
    let case = format!(
        "\u{feff}Cases:\r\n- {{name: a, repo: '{url}', base: '{base}', head: '{head}', Title: Use n - 1, expected: []}}\r\n"
    );
    put(&sandbox.root.join("set.yaml"), case);
    sandbox.run(&["eval", "../set.yaml"]).exits(0);
    assert_has(sandbox.prompt("inspector-general"), "Use n - 1");
    assert_lacks(sandbox.prompt("inspector-general"), "for bias");

    sandbox.run(&["gc", "--older-than", "0"]).exits(0);
    assert_eq!(files_below(&sandbox.state.join("eval")).len(), 0);
}

#[test]
fn an_interrupted_eval_goes_on_without_paying_twice() {
    for signal in [Signal::INT, Signal::KILL] {
        let sandbox = Sandbox::new();
        let set = set(&sandbox, &[("one", 1), ("two", 1)]);
        sandbox.answer("inspectors", scored(&[90]));
        sandbox.script("judge", &format!("{GATE}; echo '{}'; exit", matches(&[("E1", &["A1"])])));
        let child = sandbox.spawn(&["eval", &set]);
        wait_until("both judges are asked", || sandbox.calls_of("judge") == 2);
        send(signal, child.id());
        assert_ne!(Ran::wait(child).code, Some(0));
        sandbox.open_gate();
        for _ in 0..2 {
            assert_eq!(sandbox.run(&["eval", &set, "--json"]).exits(0).json()["f1"], 1.0);
        }
        // Ctrl-C stops the judges, and those of a killed eval work on.
        let judges = if signal == Signal::INT { 4 } else { 2 };
        assert_eq!((sandbox.calls_of("inspector-general"), sandbox.calls_of("judge")), (2, judges));
    }
}

#[test]
fn an_answer_from_the_cache_keeps_its_cost() {
    let mock = Mock::start(|request| request.plain_answer().billed(4_000, 100));
    let mut sandbox = Sandbox::new();
    let set = set(&sandbox, &[("one", 0)]);
    sandbox.set_env("MOCK_KEY", MOCK_KEY);
    let level = "{engine: api, model: m, price: {input: 1000, output: 10000}}";
    sandbox.config(&format!("engines: {{api: {}}}\nlevels: {{L1: {level}}}\n", mock.engine(Api::Chat, "")));
    for _ in 0..2 {
        assert_eq!(
            sandbox.run(&["eval", &set, "--depth", "quick", "--json"]).exits(0).json()["usage"]["cost_usd"],
            5.0
        );
    }
    assert_eq!(mock.requests().len(), 1);
}

#[test]
fn a_malformed_set_is_refused_by_its_line_before_any_model_is_called() {
    let sandbox = Sandbox::new();
    let (base, head) = history(&sandbox);
    let good = format!("name: a, repo: repo, base: '{base}', head: '{head}', expected: []");
    let other = good.replace("name: a", "name: b");
    for (bad, problem) in [
        (good.clone(), "a is there twice"),
        (good.replace("name: a", "name: ../b"), "expected a name"),
        (other.replace("repo: repo", "repo: nowhere"), "is not a git repository"),
        (other.replace(&head, "0123abc"), "0123abc"),
        (other.replace(&head, &base), "swapped"),
        (other.replace("[]", "[{location: x}]"), "summary"),
        (other.replace("[]", "[], titel: x"), "title"),
        (other.replace(", expected: []", ""), "expected"),
    ] {
        put(&sandbox.root.join("set.yaml"), format!("cases:\n- {{{good}}}\n- {{{bad}}}\n"));
        let refusal = sandbox.run(&["eval", "../set.yaml"]).exits(2).stderr;
        assert_has(&refusal, "set.yaml:3");
        assert_has(&refusal, problem);
    }
    assert_eq!(sandbox.calls(), [""; 0]);
}

#[test]
fn a_set_from_history_has_the_planted_bugs_and_no_chore() {
    let sandbox = Sandbox::new();
    let commit = |path: &str, content: &str, message: &str| {
        sandbox.write(path, content);
        sandbox.commit(message);
        sandbox.git(&["rev-parse", "HEAD"])
    };
    let biased = commit("src/a.py", CHANGED_PY, "Correct the mean for bias");
    let last = commit(
        "src/b.py",
        "def last(items):\n    # Takes the end.\n    return items[len(items)]\n",
        "Add last",
    );
    commit("src/a.py", &format!("import math\n\n{CHANGED_PY}"), "Import math");
    commit(
        "src/b.py",
        "def last(items):\n    # Takes its end.\n    return items[len(items)]\n",
        "Fix a typo",
    );
    commit("src/a.py", &format!("import math\n\n{BASE_PY}"), "Fix the mean of one value");
    commit(
        "src/b.py",
        "def last(items):\n    # Takes its end.\n    return items[-1]\n",
        "fix: last reads past the end",
    );

    let printed = sandbox.run(&["eval", "--from-history", "5"]).exits(0).stdout;
    let set = conforming("set", serde_saphyr::from_str(&printed).unwrap());
    let found = |case: &Value| json!([case["head"], case["expected"][0]["location"]]);
    let found: Vec<_> = set["cases"].as_array().unwrap().iter().map(found).collect();
    assert_eq!(found, [json!([last, "src/b.py:3"]), json!([biased, "src/a.py:3"])]);
    assert_eq!(
        sandbox.run(&["eval", "--from-history", "1", "--json"]).json()["cases"].as_array().unwrap().len(),
        1
    );

    put(&sandbox.root.join("set.yaml"), printed);
    sandbox.answer("inspectors", scored(&[90]));
    sandbox.answer("judge", matches(&[("E1", &["A1"])]));
    let outcome = sandbox.run(&["eval", "../set.yaml", "--depth", "quick", "--json"]).exits(0).json();
    assert_eq!((figures(&outcome), &outcome["partial"]), (json!([null, 1.0, null, 1.0]), &json!(true)));
}
