//! A round as Markdown.

use super::{Assessment, Decision, Finding, Met, Round, Severity, Source};
use crate::base::text;

/// Text from a model or a check, on one line and with no markup of its own.
fn plain(words: &str) -> String {
    text::plain_line(words).replace('\\', "\\\\").replace('<', "\\<").replace("](", "]\\(")
}

fn entry(number: usize, finding: &Finding, status: &str) -> String {
    let place = finding.place();
    let fields = [
        ("Location", place.as_str()),
        ("Description", &finding.description),
        ("Action", finding.action().unwrap_or_default()),
        ("Note", finding.note.as_deref().unwrap_or_default()),
        ("Status", status),
    ];
    let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let indent = " ".repeat(number.to_string().len() + 2);
    let lines: String = fields.map(|(name, value)| format!("{indent}- {name}: {}\n", plain(value))).collect();
    let severity = text::name_of(&finding.severity).to_uppercase();
    format!("{number}. [{severity}] {}\n{lines}\n", plain(&finding.title))
}

impl Round {
    /// `before` is the stage's previous round, whose critical findings may be fixed now.
    pub fn markdown(&self, stage: &str, before: Option<&Self>) -> String {
        let Assessment { findings, criteria, discarded, withdrawn } = &self.assessment;
        // A round that stopped at the schema says nothing about the earlier findings.
        let before = before.filter(|before| before.is_open() && !self.assessment.is_malformed());
        let is_gone = |old: &&Finding| findings.iter().chain(withdrawn).all(|new| new.title != old.title);
        let waiting = before.iter().flat_map(|round| &round.waiting).map(|objection| &objection.finding);
        let earlier = before.iter().flat_map(|round| &round.assessment.findings).chain(waiting);
        let fixed: Vec<_> = earlier.filter(|old| old.is_critical()).filter(is_gone).collect();
        let open = if self.decision == Decision::Revise { "pending" } else { "deferred" };
        let listed = (findings.iter().map(|finding| (finding, open)))
            .chain(fixed.iter().map(|finding| (*finding, "fixed")))
            .chain(withdrawn.iter().map(|finding| (finding, "withdrawn")))
            .chain(discarded.iter().map(|finding| (finding, "discarded")));
        let entries: String =
            (1..).zip(listed).map(|(n, (finding, status))| entry(n, finding, status)).collect();
        let count = |severity| self.assessment.count(severity);
        format!(
            "## Review: {stage} — Round {}\n\n**Decision:** {}\n\n### Findings\n\n{}### Summary\n\
             - Critical: {} ({} fixed)\n- Suggestions: {}\n- Nitpicks: {}\n- Investigations: {}\n\
             - Playbook violations: {}\n- Success criteria met: {}/{}\n",
            self.round,
            text::name_of(&self.decision),
            if entries.is_empty() { "None.\n\n" } else { &entries },
            count(Severity::Critical) + fixed.len(),
            fixed.len(),
            count(Severity::Suggestion),
            count(Severity::Nitpick),
            count(Severity::Investigation),
            findings.iter().filter(|finding| finding.source == Source::Playbook).count(),
            criteria.iter().filter(|criterion| criterion.met == Met::Yes).count(),
            criteria.len(),
        )
    }
}
