//! Roles, events and the procedures that follow from them. No I/O.

mod answers;
mod report;
mod role;
mod task;

pub use answers::*;
pub use report::*;
pub use role::*;
pub use task::*;
