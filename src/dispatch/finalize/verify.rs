//! Checks a run's directory and its stored copy against the hashes in the journal.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::{artifacts, reason};
use crate::base::{blocking, refuse};
use crate::dispatch::Dispatcher;
use crate::store::{Digest, RunRecord};

#[derive(Debug, Serialize)]
pub struct Verification {
    pub run: String,
    pub batch: Option<u32>,
    pub dir: Option<PathBuf>,
    pub uri: String,
    /// How many files the journal has hashes of.
    pub files: usize,
    pub problems: Vec<Problem>,
    /// Why the stored copy could not be checked.
    pub unchecked: Option<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Problem {
    pub copy: Place,
    pub file: String,
    pub problem: Fault,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Directory,
    Storage,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Differs,
    Missing,
    Added,
}

impl Dispatcher {
    pub async fn verify(&self, record: &RunRecord) -> Result<Verification> {
        let report = &record.report;
        let Some(seal) = self.store.seal(&report.run)? else {
            refuse!(
                "the run {} has no hashes until it has ended; `assize finish` archives a held batch",
                report.run
            );
        };
        let mut problems = Vec::new();
        if let Some(dir) = &seal.dir {
            let digest = |(name, path): (String, PathBuf)| Ok((name, artifacts::digest(&path)?));
            let found = blocking(|| artifacts::list(dir)?.into_iter().map(digest).collect::<Result<_>>())?;
            problems.extend(compare(Place::Directory, &seal.files, &found));
        }
        let (shelf, mut unchecked) = (self.shelf(report, &seal)?, None);
        if seal.pending {
            unchecked = Some("its upload is pending; `assize gc` makes it up".into());
        } else {
            match shelf.digests(&seal.files).await {
                Ok(found) => problems.extend(compare(Place::Storage, &seal.files, &found)),
                Err(error) => unchecked = Some(reason(&error, &self.outlets(record))),
            }
        }
        let (run, batch) = (report.run.clone(), report.batch);
        Ok(Verification {
            run,
            batch,
            dir: seal.dir,
            uri: shelf.uri(),
            files: seal.files.len(),
            problems,
            unchecked,
        })
    }
}

fn compare(
    copy: Place,
    expected: &BTreeMap<String, Digest>,
    found: &BTreeMap<String, Option<Digest>>,
) -> Vec<Problem> {
    let changed = expected.iter().filter_map(|(name, digest)| match found.get(name) {
        None => Some((name, Fault::Missing)),
        Some(found) => (found.as_ref() != Some(digest)).then_some((name, Fault::Differs)),
    });
    let added = found.keys().filter(|name| !expected.contains_key(*name)).map(|name| (name, Fault::Added));
    changed.chain(added).map(|(name, problem)| Problem { copy, file: name.clone(), problem }).collect()
}
