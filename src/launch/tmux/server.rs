//! Calls to a tmux server. Every argument stays text, and no call waits long for an answer.

use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use rustix::event::PollFlags;
use serde::{Deserialize, Serialize};
use tmux_interface::{DisplayMessage, ListPanes, SelectPane, SetOption, Tmux, TmuxCommand, WaitFor};

use crate::base::{system, text};
use crate::engine::process;
use crate::launch::platform;
use crate::outbound::environment::Environment;

const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
#[error("tmux did not answer within {} s", TIMEOUT.as_secs())]
pub struct Unresponsive;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Server {
    program: String,
    /// `None` is the user's default server.
    socket: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Pane {
    pub id: String,
    pub window: String,
    pub session: String,
    pub width: u32,
    pub height: u32,
    /// Its first process.
    pub pid: u32,
    pub tty: String,
    pub started_with: String,
}

impl Server {
    /// The server that this process runs in, else the user's default one.
    pub fn of_caller() -> Result<Self> {
        // `$TMUX` is the socket, a process id and a session, with commas between them.
        let inside = std::env::var("TMUX").ok();
        let socket = inside.and_then(|tmux| tmux.rsplitn(3, ',').last().map(String::from));
        let program = process::resolve("tmux", None).map_err(|why| anyhow!(why))?;
        Ok(Self { program, socket: socket.filter(|socket| !socket.is_empty()) })
    }

    pub fn command<'a>(&self, command: impl Into<TmuxCommand<'a>>) -> Command {
        let mut tmux = Tmux::with_command(command).force_utf8();
        if let Some(socket) = &self.socket {
            tmux = tmux.socket_path(socket.clone());
        }
        let mut process = Environment::of_tmux().command(&self.program);
        process.args(tmux.build().to_vec().iter().skip(1).map(|word| argument(word)));
        process.current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        process
    }

    /// Runs a command and returns what it printed.
    pub fn run<'a>(&self, command: impl Into<TmuxCommand<'a>>) -> Result<String> {
        let turn = system::turn_to_spawn();
        let (mut output, writer) = std::io::pipe()?;
        let child = self.command(command).stdout(writer.try_clone()?).stderr(writer).spawn();
        drop(turn);
        let mut child = child.context("cannot run tmux")?;
        platform::set_nonblocking(&output)?;
        let (mut bytes, deadline) = (Vec::new(), Instant::now() + TIMEOUT);
        while output.read_to_end(&mut bytes).is_err() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                child.kill().and_then(|()| child.wait())?;
                bail!(Unresponsive);
            };
            platform::wait_for(&[output.as_fd()], PollFlags::IN, Some(left));
        }
        let printed = String::from_utf8_lossy(&bytes);
        if !child.wait()?.success() {
            bail!("tmux: {}", text::one_line(&printed));
        }
        Ok(printed.trim_end_matches('\n').to_owned())
    }

    pub fn panes(&self) -> Result<Vec<Pane>> {
        let format = "#{pane_id}\t#{window_id}\t#{session_id}\t#{pane_width}\t#{pane_height}\t\
                      #{pane_pid}\t#{pane_tty}\t#{pane_start_command}";
        let pane = |line: &str| {
            let mut fields = line.splitn(8, '\t').map(String::from);
            Some(Pane {
                id: fields.next()?,
                window: fields.next()?,
                session: fields.next()?,
                width: fields.next()?.parse().ok()?,
                height: fields.next()?.parse().ok()?,
                pid: fields.next()?.parse().ok()?,
                tty: fields.next()?,
                started_with: fields.next()?,
            })
        };
        Ok(self.run(ListPanes::new().all().format(format))?.lines().filter_map(pane).collect())
    }

    /// The value of a format variable or an option for a pane.
    pub fn ask(&self, pane: &str, name: &str) -> Result<String> {
        self.run(DisplayMessage::new().print().target_pane(pane).message(format!("#{{{name}}}")))
    }

    pub fn set_title(&self, pane: &str, title: &str) -> Result<()> {
        let title = literal(&text::plain_line(title));
        self.run(SelectPane::new().target_pane(pane).title(title)).map(drop)
    }

    /// Says whether a pane stays when its program ends. `None` leaves that to the user's settings again.
    pub fn keep_on_exit(&self, pane: &str, keep: Option<&str>) -> Result<()> {
        let option = SetOption::new().pane().target_pane(pane).option("remain-on-exit");
        self.run(match keep {
            Some(value) => option.value(value),
            None => option.unset(),
        })
        .map(drop)
    }

    pub fn signal(&self, channel: &str) -> Result<()> {
        self.run(WaitFor::new().woken().channel(channel)).map(drop)
    }
}

/// Has a command that makes a pane run `argv` there. With two words or more, no shell sees them.
pub fn running<'a>(command: impl Into<TmuxCommand<'a>>, argv: &[String]) -> TmuxCommand<'a> {
    let mut command = command.into();
    command.push_param("--");
    for word in argv {
        command.push_param(word.clone());
    }
    command
}

/// Text for an argument in which tmux expands `#{…}` and runs `#(…)`.
pub fn literal(text: &str) -> String {
    text.replace('#', "##")
}

/// A semicolon at the end of an argument would end the command and start another.
fn argument(word: &str) -> String {
    word.strip_suffix(';').map_or_else(|| word.to_owned(), |start| format!("{start}\\;"))
}
