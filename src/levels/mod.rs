//! Which engine and model an agent runs on, and where it goes when that fails. No I/O.

mod failure;
mod level;

pub use failure::*;
pub use level::*;
