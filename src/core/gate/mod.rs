//! The rules of a gate: what makes an approval, and how the ledger may change.

mod answer;
mod authorizer;
mod criteria;
mod evidence;
mod grounds;
mod handover;
mod judgement;
mod ledger;
mod methodology;
mod objection;
mod outcome;
mod row;
mod survey;
#[cfg(test)]
mod tests;

pub use answer::{GateAnswer, Item};
pub use authorizer::Authorizer;
pub use criteria::{Criteria, mark, rule_marks, sentence_marks};
pub use evidence::Sources;
pub use grounds::{Grounds, Stamps};
pub use handover::Handover;
pub use judgement::{Judgement, Standard};
pub use ledger::{Deviation, Ledger};
pub use methodology::{section, split_reference};
pub use objection::{FORM, Objection, objection_in_answer, objection_in_reply, rejects_beside};
pub use outcome::{Answered, Checked, Envelope, Return, Shortfall, Verdict};
pub use row::{MOST_CYCLES, Row, Standing, Underway};
pub use survey::Sight;
