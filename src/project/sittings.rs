//! The directories in which critiques and gate reviews keep their records.

use anyhow::Result;

use super::Home;
use super::home::REVIEWS;
use crate::base::disk::Lock;
use crate::base::{refuse, user_files};

impl Home {
    /// Takes a directory of the records for one run, or refuses if another run has it.
    pub fn hold(&self, dir: &str) -> Result<Lock> {
        self.ensure()?;
        let dir = format!("{REVIEWS}/{dir}");
        match Lock::try_dir(&self.path(&dir)?)? {
            Some(lock) => Ok(lock),
            None => refuse!(
                "another run holds {}; wait for it (`assize status`) or stop it (`assize cancel`)",
                self.shown(&dir)
            ),
        }
    }

    /// Writes what a run came to below the directory that it holds. Returns where, relative to the repository.
    pub fn keep_result(&self, held: &str, run: &str, result: &serde_json::Value) -> Result<String> {
        let dir = format!("{REVIEWS}/{held}/runs/{run}");
        user_files::record(&self.path(format!("{dir}/result.json"))?, format!("{result:#}\n"))?;
        Ok(self.shown(&dir))
    }
}
