//! The YAML and Markdown files that users keep in a repository's home.
//!
//! Other tools and people edit the same files. So every write here changes only our own lines, is
//! atomic, may be repeated after a crash, and waits for any other assize process.

mod dismissed;
mod document;
mod handover;
mod home;
mod index;
mod issues;
mod knowledge;
mod ledger;
mod rounds;
mod scope;
mod sittings;
mod skill;
mod state;
#[cfg(test)]
mod tests;
mod verdict;

pub use dismissed::*;
pub use home::Home;
pub use index::*;
pub use issues::ISSUES;
pub use knowledge::*;
pub use ledger::LedgerFile;
pub use rounds::Rounds;
pub use scope::*;
pub use state::*;
pub use verdict::*;
