//! Other systems have no subreaper, so an agent's process group is all that can be stopped.

use std::io;
use std::path::PathBuf;
use std::process::Command;

pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

pub fn kill_descendants() {}

pub struct Lifeline;

pub fn tie(_command: &mut Command) -> io::Result<Lifeline> {
    Ok(Lifeline)
}

pub fn own_program() -> io::Result<PathBuf> {
    std::env::current_exe()
}
