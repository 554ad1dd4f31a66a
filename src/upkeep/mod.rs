//! What is asked of runs and engines from outside: lists, sums, a diagnosis, cancelling, backups, and removing
//! what they left. It also knows a repository again that has moved, and keeps mirrors.

mod backup;
mod cancel;
mod diagnosis;
mod forget;
mod gc;
mod identity;
mod listing;
mod mirror;
mod reset;
mod restore;
mod stats;
mod sums;
mod trial;
mod undelivered;

pub use backup::back_up;
pub use cancel::{cancel, to_cancel};
pub use diagnosis::{CheckedLevel, Diagnosis, LevelState, diagnose};
pub use forget::{forget, known_as};
pub use gc::{collect_garbage, open_with_room};
pub use identity::recognize;
pub use listing::{audit_log, batches_of_earlier_clones, mirror_of, open_runs, page};
pub use mirror::{Mirror, mirrored_from, refresh};
pub use reset::{Forgotten, reset};
pub use restore::restore;
pub use stats::{LevelKey, Stats, Tally};
pub use sums::{FirstReports, Sums};
pub use undelivered::Undelivered;
