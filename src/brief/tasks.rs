//! Each agent's own part of a review's prompts.

use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::review::INSPECTOR_ANSWER;
use super::{Brief, Frame, Policy, join, listing, room, schemas, shown};
use crate::base::text;
use crate::core::review::{AgentKind, PlannedAgent};
use crate::core::{Prompt, Stage, Task};
use crate::findings::answer::Dynamic;
use crate::findings::{Checker, Issue, Reported};

const UNSCORED_ANSWER: &str = include_str!("../../prompts/answers/inspector-unscored.md");
const CLASS_ANSWER: &str = include_str!("../../prompts/answers/class.md");
const COMPLIANCE_ANSWER: &str = include_str!("../../prompts/answers/compliance.md");
const BRIEFER_ANSWER: &str = include_str!("../../prompts/answers/briefer.md");
const SUGGESTION_ANSWER: &str = include_str!("../../prompts/answers/suggestion.md");
const OVERVIEW_ANSWER: &str = include_str!("../../prompts/answers/overview.md");

const EARLIER_OVERVIEW: &str = "It is of the whole change, so keep what still holds of the last one:";

const OWN_PATHS: &str =
    "You answer for these changed files alone. The others are there to be read beside them.";

/// The most bytes of a fixed inspector's prompt that the briefer reads.
const LONGEST_FOCUS: usize = 1_200;
/// The most bytes of a briefer's text that reach an inspector.
const LONGEST_BRIEFING: usize = 4_000;

impl Brief {
    pub fn task(&self, planned: &PlannedAgent, checker: &mut Checker) -> Task {
        let is_scored = self.is_scored();
        let inspection = |name| schemas::inspector(is_scored, self.plan.is_quick, self.pull_parts(name));
        let (prompt, schema) = match &planned.kind {
            AgentKind::Brief => (self.briefer(), schemas::briefer(self.plan.dynamic)),
            AgentKind::Fixed { name, shard } => {
                (self.inspector(Some(name), &self.library.fixed[name], *shard), inspection(Some(name)))
            }
            AgentKind::Dynamic { inspector, focus, shard } => {
                (self.inspector(None, &self.dynamic(inspector, focus), *shard), inspection(None))
            }
            AgentKind::Audit { findings } => {
                (self.auditor(findings, checker), schemas::auditor(findings, is_scored))
            }
        };
        let stage = planned.kind.stage();
        Task {
            web: matches!(&planned.kind, AgentKind::Fixed { name, .. } if self.role.inspectors[name].web),
            answer_file: (stage == Stage::Inspectors)
                .then(|| format!("{}/findings-{}.yaml", self.active_dir, planned.agent)),
            unshown: self.plan.unshown.clone(),
            case: self.case.clone(),
            message_bytes: if Arc::ptr_eq(&prompt.shared, &self.bare) { 0 } else { self.message_bytes },
            ..Task::new(&planned.agent, stage, prompt, Some(schema))
        }
    }

    /// How to inspect and how to score, as it stands in every inspector's own prompt.
    pub fn method(&self) -> Option<String> {
        let method = self.frame.secrets.redact(join(&[&self.library.inspector, &self.library.score]).trim());
        Some(method).filter(|method| !method.is_empty())
    }

    fn is_scored(&self) -> bool {
        !self.library.score.is_empty()
    }

    /// Whether an inspector is asked for suggestions, and for an overview. Only a pull request shows those.
    fn pull_parts(&self, name: Option<&str>) -> (bool, bool) {
        let is_pull = self.overview.is_some();
        (is_pull, is_pull && name.is_some() && name == self.plan.fixed.first().map(String::as_str))
    }

    /// The prompt of the fixed inspector `name`, or of a dynamic one.
    fn inspector(&self, name: Option<&str>, focus: &str, shard: usize) -> Prompt {
        let (plan, library) = (&self.plan, &self.library);
        let room = self.shared[shard].len();
        let own_files =
            name.filter(|name| plan.limited.contains_key(*name)).map(|name| plan.files_of(Some(name), shard));
        let (has_suggestion, has_overview) = self.pull_parts(name);
        let earlier = self.overview.as_deref().filter(|earlier| has_overview && !earlier.is_empty());
        let own = self.frame.closing(&[
            focus,
            &listing(
                OWN_PATHS,
                own_files.into_iter().flatten().map(|path| format!("- {}", shown(path))),
                room,
            ),
            &library.inspector,
            &library.score,
            // With no auditor to weigh them, the decisions are the inspector's to heed.
            &if plan.is_quick {
                library.decisions_section(room::DECISIONS.of(self.auditor_room))
            } else {
                String::new()
            },
            if self.is_scored() { INSPECTOR_ANSWER } else { UNSCORED_ANSWER },
            if plan.is_quick { CLASS_ANSWER } else { "" },
            if name == Some("compliance") { COMPLIANCE_ANSWER } else { "" },
            if has_suggestion { SUGGESTION_ANSWER } else { "" },
            if has_overview { OVERVIEW_ANSWER } else { "" },
            &earlier
                .map(|earlier| format!("{EARLIER_OVERVIEW}\n\n{}", text::fenced("", earlier)))
                .unwrap_or_default(),
        ]);
        Prompt { shared: self.shared[shard].clone(), own }
    }

    /// The inspectors' shared prompt, if there is only one and `own` bytes more still fit in `room`.
    fn whole_change(&self, own: usize, room: usize) -> Option<Arc<str>> {
        match &self.shared[..] {
            [only] if only.len() + own <= room::SHARED_CHANGE.of(room) => Some(only.clone()),
            _ => None,
        }
    }

    fn briefer(&self) -> Prompt {
        let (bounds, most) = (
            self.plan.dynamic,
            (room::FIXED_PROMPTS.of(self.briefer_room) / self.plan.fixed.len()).min(LONGEST_FOCUS),
        );
        let fixed = self
            .library
            .fixed
            .iter()
            .map(|(name, focus)| format!("## {name}\n\n{}\n\n", text::head(focus.trim(), most)));
        let limits = format!(
            "{}Ask for {} to {} more inspectors.",
            String::from_iter(fixed),
            bounds.min.min(bounds.max),
            bounds.max
        );
        let own = |files: &str| self.frame.closing(&[files, &self.library.briefer, &limits, BRIEFER_ANSWER]);
        let plain = own("");
        match self.whole_change(plain.len(), self.briefer_room) {
            Some(shared) => Prompt { shared, own: plain },
            None => {
                let room = self.briefer_room.saturating_sub(self.bare.len() + plain.len());
                let files = listing(
                    "The change is too large to show. Its files:",
                    self.file_titles.iter().cloned(),
                    room,
                );
                Prompt { shared: self.bare.clone(), own: own(&files) }
            }
        }
    }

    fn dynamic(&self, inspector: &Dynamic, focus: &[String]) -> String {
        let briefing = format!(
            "{}\n\n{}\n\nFiles: {}\nThe change: {}",
            inspector.description,
            inspector.prompt,
            inspector.files.join(", "),
            focus.join("; ")
        );
        join(&[&self.library.dynamic, &text::fenced("", &text::head(&briefing, LONGEST_BRIEFING))])
    }

    fn auditor(&self, findings: &[Reported], checker: &mut Checker) -> Prompt {
        let own = self.frame.closing(&[&self.library.audit(
            &self.plan,
            findings,
            room::DECISIONS.of(self.auditor_room),
            checker,
        )]);
        let shared = self.whole_change(own.len(), self.auditor_room).unwrap_or_else(|| self.bare.clone());
        Prompt { shared, own }
    }
}

/// The task of fixing one issue. A note on an earlier try tells the fixer what went wrong then.
pub fn fixer_task(policy: &Policy, frame: &Frame, issue: &Issue) -> Result<Task> {
    let finding = &issue.finding;
    let problem = json!({
        "location": finding.location, "summary": finding.summary, "detail": finding.detail, "impact": finding.impact,
        "evidence": finding.evidence, "recommendation": finding.recommendation, "options": issue.options,
        "note": issue.resolution_note, "locations": finding.locations,
    });
    let frame = Frame { language: None, ..frame.clone() };
    let rules = policy.prompt("fixer", include_str!("../../prompts/fixer.md"))?;
    let own = frame.closing(&["Fix this:", &text::fenced("json", &format!("{problem:#}"))]);
    let prompt = Prompt { shared: frame.opening(&rules, &[]).into(), own };
    Ok(Task::new(&format!("fixer-{}", finding.id), Stage::Fixer, prompt, None))
}
