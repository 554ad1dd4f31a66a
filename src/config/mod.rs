//! Settings: their layers, their validation and what needs trust.

mod document;
mod engine;
mod keys;
mod layers;
mod rules;
mod trust;

pub use document::{Document, MAX_CONFIG_BYTES};
pub use engine::*;
pub use keys::*;
pub use layers::{Layer, Settings};
pub use trust::trusted_keys;
