//! Runs the git program in an environment that the caller's cannot steer.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::online::{self, Watched};
use crate::base::{refuse, system, text};
use crate::outbound::environment::Environment;

/// The most that is read of one diff or one file.
pub const LIMIT_BYTES: usize = 64 << 20;

const REMOTE_PATIENCE: Duration = Duration::from_secs(600);

/// A git command that has not started yet.
pub struct Git {
    command: Command,
    input: Vec<u8>,
    /// For how long it may wait for a remote.
    patience: Duration,
}

/// What git needs to reach remotes in the user's ways. To find that out takes a run of git.
#[derive(Clone)]
pub struct Online(Environment);

impl Online {
    pub fn of(dir: &Path) -> Self {
        let commands =
            ["config", "--get-regexp", r"^(credential\.(.*\.)?helper|core\.(askpass|sshcommand|gitproxy))$"];
        Self(Environment::of_fetch(
            &Git::user(dir).args(commands).optional().ok().flatten().unwrap_or_default(),
        ))
    }

    pub(super) fn git(&self, dir: &Path) -> Git {
        Git::new(dir, &self.0)
            .env("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh")
            .env("GIT_TERMINAL_PROMPT", "0")
            .config("core.fsmonitor", "")
            .config("core.hooksPath", "/dev/null")
    }
}

impl Git {
    fn new(dir: &Path, env: &Environment) -> Self {
        // Given only a name, the standard library forks, and so copies the page tables of a large daemon for each git.
        let mut command = env.command(which::which("git").unwrap_or("git".into()));
        command.current_dir(dir).envs([
            ("LC_ALL", "C"),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            // A partial clone would fetch what it lacks, by whatever program its config names.
            ("GIT_ALLOW_PROTOCOL", "none"),
        ]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, input: Vec::new(), patience: REMOTE_PATIENCE }
    }

    /// In the user's repository, under the user's config. Only for commands that leave the index alone.
    pub fn user(dir: &Path) -> Self {
        Self::new(dir, &Environment::of_users_git()).config("core.fsmonitor", "")
    }

    /// Like [`Self::user`], but it may reach a remote, in the user's ways. It asks nothing and runs no hook.
    pub fn online(dir: &Path) -> Self {
        Online::of(dir).git(dir)
    }

    pub fn within(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// In a git directory of our own, under no config but its own.
    pub fn private(git_dir: &Path) -> Self {
        Self::new(git_dir, &Environment::of_private_git())
            .env("GIT_DIR", git_dir)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
            .config("core.excludesFile", "/dev/null")
            .config("core.attributesFile", "/dev/null")
    }

    pub fn work_tree(mut self, dir: &Path) -> Self {
        self.command.current_dir(dir);
        self.env("GIT_WORK_TREE", dir)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Must come before the subcommand.
    pub fn config(self, key: &str, value: &str) -> Self {
        self.args(["-c", &format!("{key}={value}")])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Gives git a locked file for its stdin, so that the lock lasts while git does, even if we are killed.
    pub fn holding(mut self, locked: File) -> Self {
        self.command.stdin(locked);
        self
    }

    /// Has git print into a file.
    pub fn writing(mut self, file: File) -> Self {
        self.command.stdout(file);
        self
    }

    fn spawn(&mut self) -> Result<Child> {
        let _turn = system::turn_to_spawn();
        match self.command.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound && which::which("git").is_err() => {
                refuse!("git is not on PATH; install it")
            }
            started => started.with_context(|| {
                format!(
                    "cannot run git in {}",
                    self.command.get_current_dir().unwrap_or(Path::new(".")).display()
                )
            }),
        }
    }

    /// Runs it to its end, whatever its exit code.
    pub fn output(mut self) -> Result<Output> {
        let mut child = self.spawn()?;
        let stdin = child.stdin.take().filter(|_| !self.input.is_empty());
        thread::scope(|scope| {
            if let Some(mut stdin) = stdin {
                // If git stops reading, its exit code says why.
                scope.spawn(move || stdin.write_all(&self.input));
            }
            Ok(child.wait_with_output()?)
        })
    }

    /// What it printed. A failure is an error that quotes git.
    pub fn run(self) -> Result<Vec<u8>> {
        printed(self.output()?)
    }

    pub fn text(self) -> Result<String> {
        Ok(lossy(self.run()?.trim_ascii_end()))
    }

    /// What it printed, or `None` where git's answer is no.
    pub fn optional(self) -> Result<Option<String>> {
        let output = self.output()?;
        Ok(output.status.success().then(|| lossy(output.stdout.trim_ascii_end())))
    }

    /// Fetches just what `refspecs` name, and moves no other ref.
    pub fn fetch(self, remote: &str, refspecs: &[impl AsRef<OsStr>]) -> Result<()> {
        self.fetch_with(&["--refmap=", "--no-prune"], remote).args(refspecs).run_online().map(drop)
    }

    /// A fetch that leaves tags and submodules alone, and starts no `gc`. Its refspecs may follow.
    pub fn fetch_with(self, options: &[&str], remote: &str) -> Self {
        self.args([
            "fetch",
            "-q",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--no-auto-gc",
        ])
        .args(options)
        .args(["--", remote])
    }

    /// What a command printed that waits for a remote. It is ended if that takes too long.
    pub fn run_online(mut self) -> Result<Vec<u8>> {
        online::set_apart(&mut self.command);
        let mut child = self.spawn()?;
        let (watched, stdin, input) =
            (Watched::new(&child), child.stdin.take(), std::mem::take(&mut self.input));
        let (done, ended) = mpsc::channel();
        if input.is_empty() {
            drop(stdin);
        } else {
            thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)));
        }
        thread::spawn(move || done.send(child.wait_with_output()));
        let Ok(output) = ended.recv_timeout(self.patience) else {
            watched.kill();
            bail!("the remote was not done within {} s", self.patience.as_secs());
        };
        printed(output?)
    }

    /// Starts it, for output that is read as it comes.
    pub fn stream(mut self) -> Result<Stream> {
        let mut child = self.spawn()?;
        let stdout = child.stdout.take().context("git has no stdout")?;
        let mut stderr = child.stderr.take().context("git has no stderr")?;
        let complaints = thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = stderr.read_to_end(&mut bytes);
            bytes
        });
        Ok(Stream { child, out: BufReader::with_capacity(64 << 10, stdout), complaints: Some(complaints) })
    }
}

/// A running git, which ends when this is dropped.
#[derive(Debug)]
pub struct Stream {
    pub child: Child,
    pub out: BufReader<ChildStdout>,
    complaints: Option<JoinHandle<Vec<u8>>>,
}

impl Stream {
    /// Waits for the end, once the output is read. Any exit code outside `fine` is an error.
    pub fn finish(&mut self, fine: &[i32]) -> Result<()> {
        let status = self.child.wait()?;
        if !status.code().is_some_and(|code| fine.contains(&code)) {
            let stderr = self.complaints.take().and_then(|reader| reader.join().ok()).unwrap_or_default();
            bail!("git failed ({status}): {}", complaint(&stderr));
        }
        Ok(())
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn printed(output: Output) -> Result<Vec<u8>> {
    if !output.status.success() {
        bail!("git failed ({}): {}", output.status, complaint(&output.stderr));
    }
    Ok(output.stdout)
}

/// Git's error output as one line of bounded length.
pub fn complaint(stderr: &[u8]) -> String {
    text::tail(&text::one_line(&lossy(stderr).replace("fatal: ", "").replace("error: ", "")), 600)
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// The fields of output that `-z` ended with NUL.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

/// Input for a command that takes `-z`.
pub fn joined(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut input = Vec::new();
    for field in fields {
        input.extend_from_slice(field.as_ref());
        input.push(0);
    }
    input
}

/// Runs two jobs at the same time.
pub fn both<A: Send, B>(
    a: impl FnOnce() -> Result<A> + Send,
    b: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    thread::scope(|scope| {
        let a = scope.spawn(a);
        let b = b();
        Ok((a.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, b?))
    })
}
