//! Drives the real binary. Each module covers one feature.

mod changes;
mod formats;
mod support;
