//! The one turn in which a model may put its answer right, and what it may not get away with there.
//!
//! A second request must mend the form only. It must not turn a review that did not happen into a clean
//! one, or lose a finding on the way.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::text;

const MAX_FAULT_BYTES: usize = 1000;

static SEVERITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)severity"? *:"#).expect("a valid pattern"));
static UNREVIEWED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"unreviewed"? *:(?-u:\s)*(\[(?-u:\s)*[^\] \n]|- )"#).expect("a valid pattern")
});
static INABILITY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)(cannot|can't|could not|couldn't|unable to) (read|access|see|open|review)")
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

/// An inspector's repaired answer lacks a finding, or the files that it had not read.
pub fn lost_something(broken: &str, repaired: &str) -> bool {
    findings_in(broken) > findings_in(repaired)
        || (UNREVIEWED.is_match(broken) && !UNREVIEWED.is_match(repaired))
}

/// An inspector says in prose that it has not done the work.
pub fn is_admission(text: &str) -> bool {
    findings_in(text) == 0 && INABILITY.is_match(text)
}
