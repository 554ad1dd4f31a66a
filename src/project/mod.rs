//! The YAML and Markdown files that users keep in a repository's home.

mod home;

pub use home::Home;

pub const DISMISSED: &str = "session/dismissed.yaml";
