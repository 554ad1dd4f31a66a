//! Findings and what becomes of them. No I/O.

pub mod answer;
mod carry;
mod citation;
mod context;
mod docket;
pub mod document;
mod finding;
mod lead;
mod memory;
mod reconcile;
pub mod reply;
mod verdict;
pub mod wording;

pub use citation::{Checker, Code};
pub use docket::*;
pub use finding::*;
pub use lead::{Choice, Correction};
pub use memory::Memory;
pub use reconcile::{Reported, reconcile};
pub use verdict::*;

#[cfg(test)]
pub mod fixtures;
