//! Findings and what becomes of them. No I/O.

pub mod answer;
mod carry;
mod citation;
mod context;
mod dismissal;
pub mod document;
mod finding;
mod identity;
mod lead;
mod memory;
mod presence;
mod rank;
mod reconcile;
pub mod reply;
mod reported;
mod source_file;
mod texts;
mod triage;
mod verdict;
pub mod wording;

pub use carry::Carried;
pub use citation::Checker;
pub use context::Layout;
pub use dismissal::NewDecisions;
pub use finding::{Citation, Cited, Excerpt, Finding, Severity};
pub use lead::{Choice, Correction, Ruling};
pub use memory::Memory;
pub use presence::Presence;
pub use rank::HIGHEST_SCORE;
pub use reconcile::{Merging, reconcile};
pub use reported::Reported;
pub use source_file::Code;
pub use triage::{
    Class, Decision, Dismissal, Eliminated, Issue, Lapsed, Lowering, Override, OverrideAction, Pending,
    ReportedAs, Resolution, Resolved, Suppressed, Triage,
};
pub use verdict::{Counts, Disposition, Thresholds, Verdict};

#[cfg(test)]
pub mod fixtures;
