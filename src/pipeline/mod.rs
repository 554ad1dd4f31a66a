//! Roles, events and the procedures that follow from them. No I/O.

mod report;
mod role;
mod task;

pub use report::*;
pub use role::*;
pub use task::*;
