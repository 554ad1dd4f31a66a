//! Code and keys go only where the user sent them.

pub mod environment;
