//! Drives the real binary. Each module covers one feature.

mod answers;
mod budget;
mod changes;
mod clis;
mod corpus;
mod daemon_api;
mod files;
mod formats;
mod http;
mod http_failures;
mod large;
mod lead;
mod levels;
mod local_model;
mod mcp;
mod resume;
mod review;
mod review_self;
mod settings;
mod supervisor;
mod support;
mod tmux;
