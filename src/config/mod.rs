//! Settings: their layers, their validation and what needs trust.

mod engine;

pub use engine::*;
