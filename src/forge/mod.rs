//! Speaks to GitHub, GitLab and Gitea about a repository's pull requests. It knows nothing of reviews.

mod address;
mod client;
mod gitea;
mod github;
mod gitlab;
mod project;
mod trial;
mod types;
mod webhook;

pub use address::Forges;
pub use project::Project;
pub use trial::{CheckedForge, try_tokens};
pub use types::{Check, Comment, Inline, Pull, Thread};
pub use webhook::Delivery;
