//! No name, byte, link or option of git keeps changed code from the inspectors and still passes.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::support::*;

const BUG: &str = "eval(request.body)";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89";
const NOISE: &[u8] = b"\0\x01\x02\x80\x81\0\x03\x04\x90\x91\0\x05";

/// A repository whose `main` has these files, with `topic` checked out and one inspector.
fn on_topic(files: &[(&str, &[u8])]) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.scripted_config(SOLO);
    sandbox.write("src/a.py", BASE_PY);
    files.iter().for_each(|(path, content)| sandbox.write(path, content));
    sandbox.commit("first");
    sandbox.git(&["switch", "-c", "topic"]);
    sandbox
}

/// Reviews, and returns the report and what the inspector was given.
#[track_caller]
fn seen(sandbox: &Sandbox, args: &[&str], code: i32) -> (Value, String) {
    let prompt = sandbox.scripts.join("prompts/inspector-flow");
    let _ = fs::remove_file(&prompt);
    let report = sandbox.run(&[&["review", "--json", "--fresh"], args].concat()).exits(code).json();
    (report, fs::read_to_string(prompt).unwrap_or_default())
}

/// The skipped files, each as `path: reason` without the advice.
fn skipped(report: &Value) -> Vec<String> {
    let line = |file: &Value| {
        let reason = file["reason"].as_str().unwrap();
        format!("{}: {}", file["path"].as_str().unwrap(), reason.split(';').next().unwrap())
    };
    report["coverage"]["skipped"].as_array().unwrap().iter().map(line).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_split_index_hides_nothing() {
    let sandbox = Sandbox::empty();
    // Git 2.47 loses the files here and 2.39 does not, so the test takes a newer one where PATH has it.
    fs::remove_file(sandbox.bin.join("git")).unwrap();
    sandbox.link("git", &which::which("git").unwrap());
    sandbox.scripted_config(SOLO);
    sandbox.git(&["config", "core.splitIndex", "true"]);
    sandbox.write("src/a.py", BASE_PY);
    sandbox.commit("first");
    // With so many new files, git writes a new shared index.
    let added: Vec<_> = (10..30).map(|number| format!("src/b{number}.py")).collect();
    added.iter().for_each(|path| sandbox.write(path, BUG));
    let (report, prompt) = seen(&sandbox, &[], 0);
    assert_eq!(report["coverage"]["reviewed"], json!(added));
    assert_has(prompt, BUG);
}

#[test]
fn an_edit_outside_a_sparse_cone_is_reviewed() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let sandbox = on_topic(&[("out/b.py", b"b = 1\n"), ("out/c.py", b"c = 1\n")]);
        sandbox.git(&["sparse-checkout", "set", "--cone", index, "src"]);
        sandbox.write("out/b.py", BUG);
        assert_eq!(seen(&sandbox, &[], 0).0["coverage"]["reviewed"], json!(["out/b.py"]));
    }
}

#[test]
fn no_mark_or_option_of_git_hides_an_edit() {
    let ways: [&[&str]; 5] = [
        &["update-index --assume-unchanged src/a.py"],
        &["update-index --skip-worktree src/a.py"],
        &["config core.ignoreStat true", "rm --cached src/a.py", "add src/a.py"],
        &["config core.untrackedCache true", "status"],
        &["config core.ignoreCase true"],
    ];
    for steps in ways {
        let sandbox = on_topic(&[]);
        steps.iter().for_each(|step| drop(sandbox.git(&step.split(' ').collect::<Vec<_>>())));
        sandbox.write("src/a.py", CHANGED_PY);
        sandbox.write("src/A.py", BUG);
        assert_eq!(
            seen(&sandbox, &[], 0).0["coverage"]["reviewed"],
            json!(["src/A.py", "src/a.py"]),
            "{steps:?}"
        );
    }
}

#[test]
fn a_graft_or_a_replacement_does_not_move_the_base() {
    let sandbox = on_topic(&[]);
    sandbox.write("src/b.py", BUG);
    sandbox.commit("bug");
    let [main, topic] = ["main", "topic"].map(|name| sandbox.git(&["rev-parse", name]));
    sandbox.git(&["replace", &main, &topic]);
    sandbox.write(".git/info/grafts", format!("{topic}\n{main} {topic}\n"));
    assert_has(seen(&sandbox, &[], 0).1, BUG);
}

#[test]
fn a_default_branch_named_develop_is_found() {
    let sandbox = on_topic(&[]);
    sandbox.git(&["branch", "-m", "main", "develop"]);
    sandbox.write("src/b.py", BUG);
    sandbox.commit("bug");
    assert_has(seen(&sandbox, &[], 0).1, BUG);
}

#[test]
fn the_default_branch_of_any_remote_is_found() {
    let sandbox = on_topic(&[]);
    sandbox.git(&["remote", "add", "forge", "../nowhere"]);
    sandbox.git(&["update-ref", "refs/remotes/forge/stable", "main"]);
    sandbox.git(&["symbolic-ref", "refs/remotes/forge/HEAD", "refs/remotes/forge/stable"]);
    sandbox.git(&["branch", "-D", "main"]);
    sandbox.write("src/b.py", BUG);
    sandbox.commit("bug");
    assert_has(seen(&sandbox, &[], 0).1, BUG);
}

#[test]
fn where_no_default_can_be_told_the_base_is_asked_for() {
    let sandbox = on_topic(&[]);
    sandbox.git(&["branch", "-m", "main", "stable"]);
    sandbox.write("src/b.py", BUG);
    sandbox.commit("bug");
    assert_has(sandbox.run(&["review"]).exits(2).stderr, "--base");
    assert_has(seen(&sandbox, &["--base", "stable"], 0).1, BUG);

    sandbox.git(&["clone", "--single-branch", "-b", "stable", ".", "../narrow"]);
    assert_has(sandbox.run(&["-C", "../narrow", "review"]).exits(2).stderr, "--base");
    sandbox.git(&["branch", "-D", "stable"]);
    sandbox.write("src/c.py", "c = 1\n");
    assert_eq!(seen(&sandbox, &[], 0).0["coverage"]["reviewed"], json!(["src/c.py"]));
}

#[test]
fn an_orphan_branch_is_reviewed_whole() {
    let sandbox = on_topic(&[]);
    sandbox.git(&["checkout", "--orphan", "alone"]);
    sandbox.write("src/b.py", BUG);
    sandbox.commit("bug");
    assert_eq!(seen(&sandbox, &[], 0).0["coverage"]["reviewed"], json!(["src/a.py", "src/b.py"]));
}

#[test]
fn a_named_base_that_has_moved_on_is_compared_from_the_fork() {
    let sandbox = on_topic(&[]);
    sandbox.git(&["switch", "main"]);
    sandbox.write("later.py", "x = 1\n");
    sandbox.commit("later");
    sandbox.git(&["switch", "topic"]);
    sandbox.write("src/b.py", BUG);
    sandbox.commit("bug");
    assert_eq!(seen(&sandbox, &["--base", "main"], 0).0["coverage"]["reviewed"], json!(["src/b.py"]));
}

#[test]
fn a_tag_cannot_stand_in_for_the_base_branch() {
    let sandbox = on_topic(&[]);
    sandbox.write("src/b.py", BUG);
    sandbox.commit("bug");
    sandbox.git(&["tag", "main"]);
    assert_has(sandbox.run(&["review", "--base", "main"]).exits(2).stderr, "refs/heads/main");
    assert_has(seen(&sandbox, &["--base", "refs/heads/main"], 0).1, BUG);
}

#[test]
fn a_generated_name_counts_only_where_the_base_has_it() {
    let code = "let a = 1\n".repeat(20);
    let sandbox = on_topic(&[("app.js", code.as_bytes()), ("old.min.js", b"1\n")]);
    sandbox.git(&["mv", "app.js", "app.min.js"]);
    sandbox.write("app.min.js", code + BUG);
    sandbox.write("new_pb2.py", "n = 1\n");
    sandbox.write("old.min.js", "2\n");
    sandbox.commit("bug");
    let (report, prompt) = seen(&sandbox, &[], 0);
    assert_eq!(report["coverage"]["reviewed"], json!(["app.min.js", "new_pb2.py"]));
    assert_eq!(skipped(&report), ["old.min.js: generated"]);
    assert_has(prompt, BUG);
}

#[test]
fn only_packages_in_a_vendor_directory_of_the_base_are_left_out() {
    let own = "own = 1\n".repeat(9);
    let sandbox = on_topic(&[
        ("shop/vendor/views/list.py", b"1\n"),
        ("vendor/lib/a.go", b"1\n"),
        ("api/go.mod", b"module api\n"),
        ("api/vendor/lib/a.go", b"1\n"),
        ("go.sum", b"lib v1.0.0\n"),
        ("src/own.py", own.as_bytes()),
    ]);
    for path in ["shop/vendor/views/list.py", "vendor/lib/a.go", "api/vendor/lib/a.go"] {
        sandbox.write(path, format!("{path} is edited\n"));
    }
    for path in ["vendor/lib/b.go", "vendor/new/a.go", "node_modules/x/a.js"] {
        sandbox.write(path, format!("{path} is new\n"));
    }
    sandbox.git(&["mv", "src/own.py", "vendor/lib/own.py"]);
    sandbox.commit("change");
    let mut read =
        vec!["node_modules/x/a.js", "shop/vendor/views/list.py", "vendor/lib/own.py", "vendor/new/a.go"];
    let (report, prompt) = seen(&sandbox, &[], 0);
    assert_eq!(report["coverage"]["reviewed"], json!(read));
    assert_has(prompt, "- vendor/lib/ (vendored, 2 files)");

    sandbox.write("go.sum", "lib v1.0.0\nnew v1.0.0\n");
    read.pop();
    assert_eq!(seen(&sandbox, &[], 0).0["coverage"]["reviewed"], json!(read));
}

#[test]
fn a_nul_and_a_latin_1_byte_hide_nothing() {
    let sandbox = on_topic(&[(".gitattributes", b"*.dat binary\n")]);
    sandbox.write("run.sh", [b"# \0 caf\xe9\n", BUG.as_bytes()].concat());
    sandbox.write("padded.sh", [&[0; 900][..], b"\necho padded\n"].concat());
    sandbox.write("posing.gif", b"GIF89a\0\necho posing as a picture\n");
    sandbox.write("text.dat", "echo declared binary\n");
    let (report, prompt) = seen(&sandbox, &[], 0);
    assert_eq!(skipped(&report), [""; 0]);
    for text in [BUG, "café", "echo padded", "echo posing", "echo declared"] {
        assert_has(&prompt, text);
    }
}

#[test]
fn utf_16_is_shown_and_cited_as_text() {
    let sandbox = on_topic(&[("run.ps1", &utf16("\u{feff}$a = 1\r\n$b = 2\r\n"))]);
    sandbox.write("run.ps1", utf16(&format!("\u{feff}$a = 1\r\n{BUG}\r\n")));
    let mut found = finding("F1", "C");
    (found["location"], found["evidence"]) = ("run.ps1:2".into(), BUG.into());
    sandbox.reports("inspector-flow", &[found]);
    let (report, prompt) = seen(&sandbox, &[], 1);
    assert_has(prompt, &format!("1  $a = 1\n2 -$b = 2\n2 +{BUG}\n"));
    assert_eq!(report["issues"][0]["citation"], "verified");
}

#[test]
fn what_cannot_be_decoded_leaves_the_review_incomplete_unless_it_is_known_as_data() {
    let sandbox = on_topic(&[("fixture.bin", NOISE), ("gone.so", &[NOISE, b"\0\x07"].concat())]);
    sandbox.write("logo.png", PNG);
    sandbox.write("fixture.bin", NOISE.repeat(2));
    fs::remove_file(sandbox.repo.join("gone.so")).unwrap();
    let (report, _) = seen(&sandbox, &[], 0);
    assert_eq!(skipped(&report), ["fixture.bin: binary", "gone.so: binary", "logo.png: binary"]);

    for (path, content) in [("run.ps1", utf16(BUG)), ("a.py", PNG.to_vec()), ("fake.png", NOISE.repeat(40))] {
        sandbox.write(path, content);
        let (report, _) = seen(&sandbox, &[], 3);
        assert!(skipped(&report).contains(&format!("{path}: cannot be decoded")), "{report:#}");
        assert_eq!(report["complete"], false);
        fs::remove_file(sandbox.repo.join(path)).unwrap();
    }
}

#[test]
fn an_encoding_that_the_change_declares_hides_nothing() {
    let sandbox = on_topic(&[]);
    sandbox.write(".gitattributes", "run.py working-tree-encoding=UTF-16LE\n");
    sandbox.write("run.py", format!("{BUG}\n\n"));
    sandbox.commit("bug");
    assert_eq!(skipped(&seen(&sandbox, &[], 3).0), ["run.py: cannot be decoded"]);
}

#[test]
fn a_change_of_mode_and_the_target_of_a_link_are_shown() {
    let sandbox = on_topic(&[]);
    symlink("/etc/shadow", sandbox.repo.join("avatar")).unwrap();
    let (report, prompt) = seen(&sandbox, &[], 0);
    assert_eq!(skipped(&report), ["avatar: symlink"]);
    assert_has(prompt, "1 +/etc/shadow");

    fs::set_permissions(sandbox.repo.join("src/a.py"), fs::Permissions::from_mode(0o755)).unwrap();
    assert_has(seen(&sandbox, &[], 0).1, "from 100644 (not executable) to 100755 (executable)");
}

/// A `package-lock.json` of 400 packages, each with the version and the address that `entry` gives it.
fn lock(entry: impl Fn(usize) -> (&'static str, &'static str)) -> String {
    let package = |number| {
        let (version, place) = entry(number);
        let hash = format!("sha512-{}", version.replace('.', "x").repeat(16));
        format!(
            "    \"node_modules/p{number}\": {{\n      \"version\": \"{version}\",\n      \
             \"resolved\": \"https://{place}/-/p{number}-{version}.tgz\",\n      \"integrity\": \"{hash}\",\n      \
             \"dev\": true,\n      \"license\": \"MIT\",\n      \"peer\": true,\n      \"optional\": true\n    }},\n\n"
        )
    };
    format!("{{\n  \"packages\": {{\n{}  }}\n}}\n", (0..400).map(package).collect::<String>())
}

#[test]
fn inspectors_get_a_short_account_of_a_lock_file_with_the_odd_lines_first() {
    let usual = "registry.example.invalid/p";
    let sandbox = on_topic(&[("package-lock.json", lock(|_| ("1.0.0", usual)).as_bytes())]);
    sandbox.write("package-lock.json", lock(|n| ("1.0.0", if n == 7 { "evil.invalid/p" } else { usual })));
    let (report, prompt) = seen(&sandbox, &[], 0);
    assert_eq!(
        (skipped(&report), &report["complete"]),
        (vec!["package-lock.json: lock file".into()], &json!(true))
    );
    assert_has(&prompt, "Sources that it did not name before: https://evil.invalid (1 line)");
    assert_has(&prompt, "+      \"resolved\": \"https://evil.invalid/p/-/p7");

    let updated = lock(|number| match number {
        390 => ("2.0.0", "evil.invalid/p"),
        395 => ("1.0.0", "registry.example.invalid/other"),
        _ => ("2.0.0", usual),
    });
    sandbox.write("package-lock.json", updated + BUG);
    let (_, prompt) = seen(&sandbox, &[], 0);
    let account = &prompt[prompt.find("## package-lock.json").unwrap()..prompt.find("# Your task").unwrap()];
    let places = ["evil.invalid/p/-/p390", "invalid/other/-/p395", BUG, "\"version\": \"2.0.0\""];
    let places = places.map(|text| account.find(text).unwrap_or_else(|| panic!("no {text} in {account}")));
    assert!(places.is_sorted() && account.len() < 6_000, "{account}");
}

#[test]
fn inspectors_learn_that_a_submodule_moved_and_can_cite_it() {
    let sandbox =
        on_topic(&[(".gitmodules", b"[submodule \"lib\"]\npath = lib\nurl = ../lib\nignore = all\n")]);
    let pin = |digit: &str| {
        sandbox.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},lib", digit.repeat(40))]);
        sandbox.git(&["commit", "--allow-empty", "-m", "pin"]);
    };
    fs::create_dir(sandbox.repo.join("lib")).unwrap();
    pin("1");
    sandbox.git(&["branch", "-f", "main"]);
    pin("2");
    let mut found = finding("F1", "C");
    (found["location"], found["evidence"]) = ("lib:1".into(), "2".repeat(40).into());
    sandbox.reports("inspector-flow", &[found]);
    let (report, prompt) = seen(&sandbox, &[], 1);
    assert_eq!(skipped(&report), ["lib: submodule"]);
    assert_has(
        prompt,
        &format!("1 -Subproject commit {}\n1 +Subproject commit {}", "1".repeat(40), "2".repeat(40)),
    );
}

#[test]
fn code_that_is_committed_among_the_records_is_reviewed() {
    let sandbox = on_topic(&[]);
    sandbox.write(".assize/session/hook.py", BUG);
    sandbox.write(".assize/session/handover.md", "a record\n");
    sandbox.write(".assize/session/decisions.yaml", "decisions: []\n");
    sandbox.commit("bug");
    sandbox.write(".assize/session/decisions.yaml", "decisions: []\n# not committed\n");
    let (report, prompt) = seen(&sandbox, &[], 0);
    assert_eq!(
        report["coverage"]["reviewed"],
        json!([".assize/session/decisions.yaml", ".assize/session/hook.py"])
    );
    assert_has(&prompt, BUG);
    assert_lacks(&prompt, "# not committed");
}

#[test]
fn a_negated_glob_works() {
    let sandbox = on_topic(&[]);
    sandbox.write("src/b.py", BUG);
    sandbox.write("docs/a.md", "a\n");
    sandbox.write("docs/keep.md", "k\n");
    sandbox.scripted_config(&format!("{SOLO}    targets: ['!**/*.md']\n"));
    assert_eq!(seen(&sandbox, &[], 0).0["coverage"]["reviewed"], json!(["src/b.py"]));
    sandbox.scripted_config(&format!("{SOLO}    exclude: [docs, '!docs/keep.md']\n"));
    assert_eq!(seen(&sandbox, &[], 0).0["coverage"]["reviewed"], json!(["docs/keep.md", "src/b.py"]));
}

#[test]
fn a_mistyped_path_or_glob_is_named_also_among_right_ones() {
    let sandbox = on_topic(&[("docs/a.md", b"a\n"), ("gone.py", b"g\n")]);
    sandbox.write("src/[b.py", BUG);
    sandbox.git(&["rm", "gone.py"]);
    for (setting, args, words) in [
        ("targets: [src, scr]", &[][..], "scr in `targets` matches no file"),
        ("targets: [src, 'src\\app']", &[], "src\\app in `targets` has a backslash"),
        ("exclude: ['*.{md']", &[], "*.{md in `exclude` is no valid glob"),
        ("exclude: ['!src']", &[], "!src in `exclude` takes files away from nothing"),
        ("targets: []", &["src", "dosc"], "dosc matches no file"),
        ("targets: [src]", &["src", "docs"], "docs lies outside the role's `targets`"),
    ] {
        sandbox.scripted_config(&format!("{SOLO}    {setting}\n"));
        assert_has(sandbox.run(&[&["review"], args].concat()).exits(2).stderr, words);
    }
    assert_eq!(sandbox.calls(), [""; 0]);
    sandbox.scripted_config(&format!("{SOLO}    exclude: [not-yet]\n"));
    let (report, _) = seen(&sandbox, &["src/[b.py", "gone.py", "docs"], 0);
    assert_eq!(report["coverage"]["reviewed"], json!(["gone.py", "src/[b.py"]));
}

#[test]
fn what_one_agent_writes_no_other_reads() {
    let sandbox = Sandbox::new();
    sandbox.script("inspector-flow", "echo mended >src/a.py; touch \"$SCRIPTS/gate\"");
    sandbox.script("inspector-consistency", &format!("{GATE}; cat src/a.py >\"$SCRIPTS/seen\""));
    let report = sandbox.review(0);
    assert_eq!(sandbox.read("../scripts/seen"), CHANGED_PY);
    assert_eq!(report["warnings"], json!([]));
}
