//! The files of a repository that its user has pinned with `assize trust`.

use std::path::Path;

use anyhow::Result;
use rusqlite::params;

use super::{Store, key};
use crate::base::sha256;

impl Store {
    pub fn is_trusted(&self, repo: &Path, path: &str, content: &[u8]) -> Result<bool> {
        let sql = "SELECT count(*) FROM trust WHERE repo = ? AND path = ? AND sha256 = ?";
        Ok(self.connection().query_row(sql, params![key(repo), path, sha256(content)], |row| row.get(0))?)
    }

    /// Makes `files` all that is trusted in a repository.
    pub fn set_trusted(&self, repo: &Path, files: &[(String, Vec<u8>)]) -> Result<()> {
        self.write(|transaction| {
            transaction.execute("DELETE FROM trust WHERE repo = ?", [key(repo)])?;
            for (path, content) in files {
                let row = params![key(repo), path, sha256(content)];
                transaction.execute("INSERT OR REPLACE INTO trust VALUES (?, ?, ?)", row)?;
            }
            Ok(())
        })
    }
}
