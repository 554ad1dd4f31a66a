//! Drives the real binary. Each module covers one feature.

mod answers;
mod changes;
mod daemon_api;
mod formats;
mod large;
mod lead;
mod levels;
mod resume;
mod review;
mod review_self;
mod settings;
mod support;
