//! Drives the real binary. Each module covers one feature.

mod answers;
mod budget;
mod changes;
mod clis;
mod corpus;
mod critique;
mod daemon_api;
mod files;
mod formats;
mod gate;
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
mod schemas;
mod settings;
mod supervisor;
mod support;
mod tmux;
