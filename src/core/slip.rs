//! A slip of format, which a second request puts right without reading the change again.
//!
//! That request must mend the form only. It must not turn a review that did not happen into a clean one, or
//! lose a finding on the way.

use std::sync::LazyLock;

use regex::Regex;

use super::Stage;
use crate::base::text::pattern;
use crate::findings::document::START_OF_PROMPT;
use crate::findings::reply::{names_critical, tells_inability};

/// A text without a finding that is shorter than this is only a remark, and no review in prose.
const PROSE_BYTES: usize = 200;
/// A longer reply costs more to copy than to write anew.
const LONGEST_SLIP_BYTES: usize = 64 << 10;

static SEVERITY: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?-u)severity["']? *:"#));
static UNREVIEWED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"unreviewed"? *:(?-u:\s)*(\[(?-u:\s)*[^\] \n]|- )"#));
static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i-u)\b(verdict|satisfied|met)"? *: *"?(reject|escalate|false|no\b|partial)"#)
});
static CITATION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.\w+`?(:|,? line )\d"));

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

/// Whether an unreadable reply holds a whole answer, which an agent that sees nothing else could copy out.
pub fn is_slip(stage: Stage, text: &str) -> bool {
    // JSON that stops in the middle of a finding was cut, and nobody knows what else it would have held.
    let last_finding = SEVERITY.find_iter(text).last().map(|found| &text[found.start()..]);
    let is_cut = last_finding.is_some_and(|rest| rest.starts_with("severity\"") && !rest.contains('}'));
    let holds_an_answer = match stage {
        Stage::Inspectors if findings_in(text) > 0 => !is_cut,
        Stage::Inspectors => text.len() >= PROSE_BYTES && CITATION.is_match(text) && !is_admission(text),
        Stage::Auditor => text.contains("from") && text.contains("issues"),
        Stage::Briefer => text.contains("dynamic"),
        Stage::Judge => text.contains("matches"),
        Stage::Fixer | Stage::Critic | Stage::Gate | Stage::Ask => false,
    };
    // An echo of the prompt holds the example of an answer, which is nobody's finding.
    let is_echo = [START_OF_PROMPT, "<C, H, M or L>", "<path:line"].iter().any(|sign| text.contains(sign));
    holds_an_answer && !is_echo && text.len() <= LONGEST_SLIP_BYTES
}

/// Whether the copy of a slip has less than the slip had. A copy without findings was made without the code.
pub fn is_short_copy(stage: Stage, slip: &str, copy: &str) -> bool {
    stage.reviews() && (findings_in(copy) == 0 || lost_something(slip, copy))
}
