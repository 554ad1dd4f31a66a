//! Follows each guide from its first command to its last, as a reader with an empty home would.

use std::collections::VecDeque;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::*;

/// The shell blocks of a page that are still to run.
struct Guide<'a> {
    sandbox: &'a Sandbox,
    page: String,
    blocks: VecDeque<String>,
    /// What the reader puts in place of the page's examples.
    own: Vec<(&'static str, String)>,
    /// The lines so far that last in a shell.
    lasting: String,
}

impl<'a> Guide<'a> {
    fn open(name: &str, sandbox: &'a Sandbox, model: &Mock) -> Self {
        let page =
            std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)).unwrap();
        let blocks = blocks(&page, "sh").into();
        sandbox.link("assize", env!("CARGO_BIN_EXE_assize").as_ref());
        put(&sandbox.root.join("home/.gitconfig"), "[user]\nname = test\nemail = test@example.invalid\n");
        let key = format!("{MOCK_KEY} ANTHROPIC_BASE_URL={}", model.url);
        Self {
            sandbox,
            page,
            blocks,
            own: vec![("YOUR_KEY", key), ("--listen 127.0.0.1:7777", "--listen 127.0.0.1:0".into())],
            lasting: String::new(),
        }
    }

    fn next_block(&mut self) -> String {
        let block = self.blocks.pop_front().expect("the guide has a further block");
        self.own.iter().fold(block, |block, (example, own)| block.replace(example, own))
    }

    fn shell(&self, script: &str) -> Command {
        let mut shell = self.sandbox.command("sh");
        shell.current_dir(self.sandbox.root.join("home")).arg("-ec").arg(format!("{}{script}", self.lasting));
        shell
    }

    fn run(&mut self) -> Ran {
        let block = self.next_block();
        let ran = self.shell(&block).output_in_time().into();
        let lasting = block.lines().filter(|line| line.starts_with("export ") || line.starts_with("cd "));
        self.lasting.extend(lasting.flat_map(|line| [line, "\n"]));
        ran
    }

    /// The next block, which has a terminal of its own.
    fn serve(&mut self) -> Command {
        let block = self.next_block();
        self.shell(&format!("exec {block}"))
    }

    fn daemon(&mut self) -> Daemon {
        self.sandbox.start_daemon(&mut self.serve())
    }

    fn text_block(&self) -> &str {
        self.page.split("\n```").find_map(|block| block.strip_prefix("text\n")).unwrap()
    }

    fn end(self) {
        assert_eq!(self.blocks, [""; 0]);
    }
}

fn stop(mut daemon: Daemon) {
    daemon.signal(rustix::process::Signal::INT);
    assert_eq!(daemon.ended(), Some(0));
}

fn bare_machine() -> Sandbox {
    Sandbox::within(tempfile::tempdir().unwrap())
}

/// Finds a bug in the file that the change shows, and mends the one in the mean.
fn model() -> Mock {
    Mock::start(|request| {
        let mut found = finding("F1", "H");
        let (location, evidence) = match request.prompt().contains("## largest.py") {
            true => ("largest.py:2", "return sorted(values)[0]"),
            false => ("stats.py:3", "return total / (len(values) - 1)"),
        };
        (found["location"], found["evidence"]) = (json!(location), json!(evidence));
        (found["score"], found["classification"]) = (json!(90), json!("A"));
        let edit = json!({"path": "stats.py", "old": "(len(values) - 1)", "new": "len(values)"});
        match (request.agent(), request.turn()) {
            ("fixer-A1", 0) => Step::tool("edit", edit),
            ("fixer-A1", _) => Step::text("Done."),
            _ => Step::text(json!({"issues": [found]})),
        }
    })
}

#[test]
fn on_your_own_machine() {
    let (sandbox, model) = (bare_machine(), model());
    let mut guide = Guide::open("guide-own-machine.md", &sandbox, &model);
    guide.run().exits(0);
    assert_has(guide.run().exits(0).stdout, "These engines work");
    assert_has(guide.run().exits(0).stdout, guide.text_block());
    assert_has(guide.run().exits(0).stdout, "+    return total / len(values)");
    assert_eq!(sandbox.git(&["-C", "../home/practice", "diff", "stats.py"]), "");

    guide.run().exits(0);
    let daemon = guide.daemon();
    guide.run().exits(0);
    daemon.review_of(&sandbox.git(&["-C", "../home/practice", "rev-parse", "HEAD"]));
    // A reader takes longer to type than the daemon does to let go of the batch.
    stop(daemon);
    assert_has(guide.run().exits(0).stdout, "B2/A1");
    assert_has(guide.run().exits(0).stdout, "Nothing is open");
    guide.end();
}

#[test]
fn on_a_teams_pull_requests() {
    let (sandbox, forge) = (bare_machine(), Forge::start(ForgeKind::Gitea));
    forge.author.commit_file("a.py", "a = BUG\n");
    forge.open("Add a", "");
    let mut guide = Guide::open("guide-pull-requests.md", &sandbox, &forge.model);
    guide.own.extend([
        ("YOUR_TOKEN", forge.token("bot")),
        ("https://git.example.com", forge.front.url.clone()),
        ("poll: 60", "poll: 1".into()),
    ]);
    guide.run().exits(0);
    assert_has(guide.run().exits(0).stdout, "works");
    assert_has(guide.run().exits(1).stdout, "NO-GO");
    assert_eq!(forge.notes().len(), 0);
    guide.run().exits(1);
    assert_eq!((forge.threads(), forge.status()), (vec!["A1 a.py:1 open".into()], "failure".into()));

    guide.run().exits(0);
    let _daemon = guide.daemon();
    forge.say("maintainer", forge.posted("issue").first(), guide.text_block());
    wait_until("the status follows the reply", || forge.status() == "success");
    guide.end();
}

#[test]
fn unattended_with_schedules_and_a_fleet() {
    let (sandbox, model) = (bare_machine(), model());
    sandbox.link("nats-server", &program("nats-server"));
    let shop = GitServer::start(&sandbox).host("web/shop");
    let mut guide = Guide::open("guide-unattended.md", &sandbox, &model);
    guide.own.extend([
        ("ssh://git@git.example.com/web/shop.git", shop.url.clone()),
        ("YOUR_FLEET_TOKEN", "a-long-token-of-the-fleet".into()),
        // With its quote, so that it is not found in a port that only starts so.
        (":4222\"", ":-1\"".into()),
    ]);
    assert_has(guide.run().exits(0).stdout, "works");
    let daemon = guide.daemon();
    guide.run().exits(0);
    let commit = shop.push("stats.py", CHANGED_PY);
    guide.run().exits(0);
    assert_eq!(daemon.review_of(&commit)["verdict"], "CONDITIONAL");
    let inbox = guide.run().exits(0).stdout;
    assert_has(&inbox, "stats.py:3");
    assert_lacks(&inbox, " fix ");
    let hint = inbox.lines().find_map(|line| line.split_once("  prints its batch")).unwrap().0;
    assert_has(hint, "assize -C ");
    assert_has(Ran::from(guide.shell(hint).output_in_time()).exits(0).stdout, "stats.py:3");

    guide.run().exits(0);
    guide.run().exits(0);
    let mut nats = Service::start(guide.serve(), &sandbox.root.join("nats.log"));
    nats.wait_for("Server is ready");
    let port = nats
        .log()
        .split_once("client connections on 127.0.0.1")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .to_owned();
    let settings = sandbox.root.join("home/worker.yaml");
    put(&settings, std::fs::read_to_string(&settings).unwrap().replace(":-1", &port));
    guide.own.last_mut().unwrap().1 = port + "\"";
    let mut worker = Service::start(guide.serve(), &sandbox.root.join("worker.log"));
    worker.wait_for("is ready");

    stop(daemon);
    assert_has(guide.run().exits(0).stdout, "on the fleet");
    let daemon = guide.daemon();
    let commit = shop.push("largest.py", "def largest(values):\n    return sorted(values)[0]\n");
    guide.run().exits(0);
    let report = daemon.review_of(&commit);
    assert_eq!(
        (&report["complete"], &report["agents"][0]["attempts"][0]["mode"]),
        (&json!(true), &json!("fleet"))
    );
    worker.wait_for("inspector-general");
    guide.end();
}
