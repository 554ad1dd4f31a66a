//! Roles, events and the procedures that follow from them. No I/O.

mod account;
mod agent;
mod answers;
pub mod critique;
mod depth;
mod event;
#[cfg(test)]
mod fuzz;
pub mod gate;
mod panel;
mod report;
pub mod review;
mod role;
#[cfg(test)]
mod simulation;
pub mod slip;
mod task;

pub use account::*;
pub use agent::*;
pub use answers::*;
pub use depth::Depth;
pub use event::*;
pub use panel::*;
pub use report::*;
pub use role::*;
pub use task::*;

pub use crate::findings::wording::*;
