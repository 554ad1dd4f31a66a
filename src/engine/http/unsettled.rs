//! The requests of an attempt that were sent and gave no reply. They may have been billed.
//!
//! The most that they can cost is kept in a file while the attempt lasts, so that a crash forgets none.

use std::fs;
use std::path::PathBuf;

use crate::levels::Usage;

pub struct Unsettled {
    path: PathBuf,
    bounds: Vec<Usage>,
}

impl Unsettled {
    /// With the requests that an earlier process left open.
    pub fn open(path: PathBuf) -> Self {
        let bounds = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { path, bounds: bounds.unwrap_or_default() }
    }

    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    pub fn bound(&self) -> Usage {
        self.bounds.iter().copied().sum()
    }

    pub fn sending(&mut self, bound: Usage) {
        self.bounds.push(bound);
        self.keep();
    }

    /// The last request has its reply, or was turned away.
    pub fn settled(&mut self) {
        self.bounds.pop();
        self.keep();
    }

    /// The attempt has ended, and its process has charged them all.
    pub fn close(mut self) {
        self.bounds.clear();
        self.keep();
    }

    /// No request waits for the disk, and none fails for it.
    fn keep(&self) {
        let _ = match self.is_empty() {
            true => fs::remove_file(&self.path),
            false => fs::write(&self.path, serde_json::json!(self.bounds).to_string()),
        };
    }
}
