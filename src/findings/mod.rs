//! Findings and what becomes of them. No I/O.

pub mod answer;
mod carry;
mod citation;
mod context;
mod docket;
pub mod document;
mod finding;
mod identity;
mod lead;
mod memory;
mod rank;
mod reconcile;
pub mod reply;
mod reported;
mod verdict;
pub mod wording;

pub use citation::{Checker, Code};
pub use context::Layout;
pub use docket::*;
pub use finding::*;
pub use lead::{Choice, Correction};
pub use memory::Memory;
pub use rank::HIGHEST_SCORE;
pub use reconcile::{Merging, reconcile};
pub use reported::Reported;
pub use verdict::*;

#[cfg(test)]
pub mod fixtures;
