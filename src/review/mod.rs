//! A review, from its request to its archived batch.
//!
//! It passes through `request`, `pin`, `start`, `prepare` and `execute`, which give it a verdict, and then through
//! `batch`, `decisions`, `fix` and `archive`.

mod archive;
mod ask;
mod batch;
mod decisions;
mod execute;
mod files;
mod fix;
mod fix_request;
mod follow_up;
mod foreign;
mod inbox;
mod lookup;
mod new_commit;
mod numbers;
mod of_pull;
mod patches;
mod pin;
mod prepare;
mod present_code;
mod previous;
mod recheck;
mod refine;
mod refused;
mod request;
mod sightings;
mod start;
mod unfinished;

pub use ask::Answer;
pub use batch::{Batch, Locks};
pub use decisions::withdraw;
pub use fix::{Fixes, Undone};
pub use fix_request::{FixRequest, FixResult};
pub use inbox::inbox;
pub use lookup::{BatchFinder, Several, batch_among, review_types};
pub use new_commit::queue_new_commit;
pub use patches::{IssuePatch, Preview};
pub use pin::{Pinned, new_report, selection_of};
pub use prepare::Prepared;
pub use previous::{times_tried, was_reviewed};
pub use refine::{Ended, Refinement, Round, USUAL_ROUNDS};
pub use refused::PendingRequest;
pub use request::{SubjectOptions, Texts, check_request, role_named};
pub use start::{displaced, interrupted, resume, review};
pub use unfinished::dismiss;
