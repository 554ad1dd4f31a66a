//! Scripted agents that wait for a test, and the processes that they leave.

use std::fs;

use rustix::process::{Pid, Signal};

use super::{Sandbox, put, wait_until};

/// Config for a panel of `inspector-flow` alone, without a briefer.
pub const SOLO: &str = "roles:\n  review:\n    dynamic: {max: 0}\n    \
                        inspectors: {consistency: {enabled: false}, compliance: {enabled: false}}\n";

/// Shell code that waits for [`Sandbox::open_gate`], or until the sandbox is gone.
pub const GATE: &str = "until [ -e \"$SCRIPTS/gate\" ]; do [ -d \"$SCRIPTS\" ] || exit 1; sleep 0.05; done";

impl Sandbox {
    /// Has an agent wait for [`Sandbox::open_gate`] before it answers.
    pub fn stall(&self, who: &str) {
        self.script(who, GATE);
    }

    pub fn open_gate(&self) {
        put(&self.scripts.join("gate"), "");
    }

    /// Waits for a line that an agent writes to `$SCRIPTS/{name}`.
    #[track_caller]
    pub fn noted(&self, name: &str) -> String {
        let read = || fs::read_to_string(self.scripts.join(name)).unwrap_or_default();
        wait_until(&format!("an agent has noted {name}"), || read().ends_with('\n'));
        read().trim_end().to_owned()
    }

    /// How often an agent has been called.
    pub fn calls_of(&self, agent: &str) -> usize {
        self.calls().iter().filter(|call| call.split(' ').next() == Some(agent)).count()
    }
}

/// Signals a process that the test started, itself or through assize.
#[track_caller]
pub fn send(signal: Signal, pid: impl ToString) {
    let pid = Pid::from_raw(pid.to_string().trim().parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, signal).unwrap();
}
