//! What the tests share.

mod acp;
mod agents;
mod browser;
mod children;
mod daemon;
mod forge;
mod front;
mod git_server;
mod gitea;
mod hub;
mod inbox;
mod local_model;
mod mock;
mod mock_config;
mod mock_github;
mod mock_gitlab;
mod mock_rules;
mod mock_wire;
mod nats;
mod netns;
mod ollama;
mod open;
mod pipeline;
mod s3;
mod sandbox;
mod services;
mod terminal;
mod tls;

pub use acp::*;
pub use agents::*;
pub use browser::*;
pub use children::*;
pub use daemon::*;
pub use forge::*;
pub use front::*;
pub use git_server::*;
pub use gitea::*;
pub use hub::Note;
pub use inbox::*;
pub use local_model::*;
pub use mock::*;
pub use mock_config::*;
pub use nats::*;
pub use netns::*;
pub use ollama::*;
pub use pipeline::*;
pub use s3::*;
pub use sandbox::*;
pub use services::*;
pub use tls::*;

use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Waits until `condition` holds. The deadline only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A program of the system.
#[track_caller]
pub fn program(name: &str) -> PathBuf {
    which::which_in(name, Some("/usr/bin:/bin:/usr/sbin:/sbin"), "/")
        .or_else(|_| which::which(name))
        .unwrap_or_else(|_| panic!("{name} is not installed; scripts/test installs it"))
}

/// A file that `scripts/setup` installed, by its path below the tools directory.
#[track_caller]
pub fn tool(path: &str) -> PathBuf {
    let tools = std::env::var_os("ASSIZE_TOOLS")
        .map_or_else(|| dirs::cache_dir().expect("a cache directory").join("assize-tools"), PathBuf::from);
    let path = tools.join(path);
    assert!(path.exists(), "{} is missing; scripts/test installs it", path.display());
    path
}

/// A YAML file as PyYAML reads it. A date or a time in it fails the test, as JSON has neither.
#[track_caller]
pub fn pyyaml(path: &std::path::Path) -> serde_json::Value {
    let code = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1], 'rb'))))";
    let mut python = std::process::Command::new(tool("venv/bin/python"));
    Ran::from(python.args(["-c", code]).arg(path).output_in_time()).exits(0).json()
}

/// Whether the process exists and is no zombie.
pub fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.rsplit(") ").next().unwrap_or("Z").starts_with('Z'))
}

/// Every file in a directory and below it.
pub fn files_below(dir: &std::path::Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// The content of each block of a Markdown page that is fenced as `language`.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let opening = format!("{language}\n");
    page.split("\n```").filter_map(|block| block.strip_prefix(&opening)).map(String::from).collect()
}
