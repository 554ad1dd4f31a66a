//! The one turn in which a model may put its answer right, and what it may not get away with there.
//!
//! A second request must mend the form only. It must not turn a review that did not happen into a clean
//! one, or lose a finding on the way.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;
use crate::findings::reply::{names_critical, tells_inability};

const MAX_FAULT_BYTES: usize = 1000;

static SEVERITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)severity"? *:"#).expect("a valid pattern"));
static UNREVIEWED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"unreviewed"? *:(?-u:\s)*(\[(?-u:\s)*[^\] \n]|- )"#).expect("a valid pattern")
});
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)\b(verdict|satisfied|met)"? *: *"?(reject|escalate|false|no\b|partial)"#)
        .expect("a valid pattern")
});

pub fn request(fault: &str) -> String {
    format!(
        "That answer cannot be used: {}\n\nGive the whole answer again, in the format that was asked for and \
         with nothing around it. Leave out none of its points. If you could not read something, say so in \
         the answer (under `unreviewed`, where the format has it), and do not report it as sound.",
        text::head(fault, MAX_FAULT_BYTES)
    )
}

/// How many findings an inspector's text holds, even where it does not parse.
pub fn findings_in(text: &str) -> usize {
    SEVERITY.find_iter(text).count()
}

/// A repaired answer lacks a finding, its gravest severity, an objection, or the files that were not read.
pub fn lost_something(broken: &str, repaired: &str) -> bool {
    let signs: [fn(&str) -> bool; 3] =
        [names_critical, |text| UNREVIEWED.is_match(text), |text| REFUSAL.is_match(text)];
    findings_in(broken) > findings_in(repaired) || signs.iter().any(|has| has(broken) && !has(repaired))
}

/// A reviewer says in prose that it has not done the work.
pub fn is_admission(text: &str) -> bool {
    findings_in(text) == 0 && tells_inability(text)
}
