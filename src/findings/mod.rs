//! Findings and what becomes of them. No I/O.

mod docket;
mod finding;
mod verdict;

pub use docket::*;
pub use finding::*;
pub use verdict::*;
