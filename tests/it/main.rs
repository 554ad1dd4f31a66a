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
mod corpus;
mod files;
mod local_model;
mod support;
