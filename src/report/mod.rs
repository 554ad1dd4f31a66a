//! Views of a report: for a terminal, for a browser and for CI.

mod outline;
pub mod terminal;
