//! Which engine and model an agent runs on, and where it goes when that fails. No I/O.

mod chain;
mod escalation;
mod failure;
mod health;
mod level;

pub use chain::*;
pub use escalation::*;
pub use failure::*;
pub use health::*;
pub use level::*;
