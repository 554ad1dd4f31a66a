//! The prompts of a review.
//!
//! Nothing in them changes from run to run of the same snapshot: no batch number, no time.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::{Frame, Library, Policy, diff, join, listing, schemas, shards, shown};
use crate::base::{fingerprint, refuse, text};
use crate::findings::answer::Dynamic;
use crate::findings::{Checker, Issue, Reported};
use crate::levels::Level;
use crate::pipeline::review::{Duty, Plan, STAGES, Seat};
use crate::pipeline::{Prompt, Role, Rules, Skipped, Stage, Task};
use crate::repo::{ChangedFile, Skip};

const INSPECTOR_ANSWER: &str = include_str!("../../prompts/answers/inspector.md");
const BRIEFER_ANSWER: &str = include_str!("../../prompts/answers/briefer.md");
const AUDITOR_ANSWER: &str = include_str!("../../prompts/answers/auditor.md");

const LAPSED: &str = "## Decisions that have lapsed\n\nThe code around these findings has changed since people \
                      decided on them. The decisions cover nothing; check whether each reason is still true.";
const CARRIED: &str =
    "They need not lie in this change. Eliminate one only if the code no longer has its defect.";

/// The most bytes of a briefer's text that reach an inspector.
const LONGEST_BRIEFING: usize = 4_000;
/// Guidelines and references are paid for by every agent, however large its context.
const MOST_DOCUMENT_BYTES: usize = 96_000;
const SMALLEST_SHARD_BYTES: usize = 400;

/// All that the prompts are made from.
pub struct Material<'a> {
    pub role: &'a Role,
    pub rules: &'a Rules,
    pub frame: Frame,
    pub library: Library,
    pub files: &'a [ChangedFile],
    /// Every file that the role targets, changed or not.
    pub targets: Vec<String>,
    /// The batch's directory while it is active, relative to the repository.
    pub active_dir: String,
}

pub struct Brief {
    pub plan: Plan,
    /// The shared prompt of each shard.
    pub shared: Vec<Arc<str>>,
    pub library: Library,
    /// A shared prompt without a diff, for agents that serve several shards.
    bare: Arc<str>,
    file_titles: Vec<String>,
    frame: Frame,
    role: Role,
    active_dir: String,
    briefer_room: usize,
    auditor_room: usize,
}

/// The bytes of a level's context that a prompt may take. The rest is for tools and the answer.
fn room_of(level: &Level) -> usize {
    (level.context_tokens.saturating_mul(text::BYTES_PER_TOKEN) / 5 * 3) as usize
}

/// A line for each file that is not shown. The vendored files of a directory share one, and come last.
fn by_reason(files: &[&ChangedFile]) -> Vec<String> {
    let (mut lines, mut vendored) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for file in files {
        match (file.skip, file.path.rsplit_once('/')) {
            (Some(Skip::Vendored), Some((dir, _))) => vendored.entry(dir).or_default().push(&file.path),
            (Some(skip), _) if !skip.is_unread() => lines.push(format!("- {} ({skip})", shown(&file.path))),
            _ => lines.push(format!("- {} (cannot be shown)", shown(&file.path))),
        }
    }
    lines.extend(vendored.into_iter().map(|(dir, paths)| match paths[..] {
        [only] => format!("- {} (vendored)", shown(only)),
        _ => format!("- {}/ (vendored, {} files)", shown(dir), paths.len()),
    }));
    lines
}

impl Brief {
    pub fn new(
        Material { role, rules, frame, library, files, targets, active_dir }: Material,
    ) -> Result<Self> {
        let [briefer, inspectors, auditor] = STAGES.map(|stage| &rules.starts[&stage].level);
        let room = room_of(inspectors);
        let (reviewed, mut unseen): (Vec<_>, Vec<_>) = files.iter().partition(|file| file.is_shown());
        // Whether a file was touched must not decide whether an answer is found in the cache.
        unseen.retain(|file| file.skip != Some(Skip::Touched));
        let left_out = by_reason(&unseen);
        let listed = |is_unread: bool| -> Vec<_> {
            let skips = files.iter().filter_map(|file| Some((file.path.clone(), file.skip?)));
            let skips = skips.filter(|(_, skip)| skip.is_unread() == is_unread);
            skips.map(|(path, skip)| Skipped { path, reason: skip.to_string() }).collect()
        };
        let (documents, unshown) =
            library.documents((room.min(room_of(auditor)) / 3).min(MOST_DOCUMENT_BYTES));
        let background = join(&[
            &documents,
            &listing("# Files in scope, changed or not", targets.iter().map(|path| shown(path)), room / 16),
            &listing("# Changed files that are not for review", left_out, room / 64),
        ]);
        let bare: Arc<str> = frame.opening(&library.shared, &[&background]).into();

        let longest_own = library.fixed.values().map(String::len).max().unwrap_or(0);
        let overhead = bare.len() + longest_own + library.inspector.len() + INSPECTOR_ANSWER.len() + 600;
        // A small context gives up some of its room for tools before it gives up the review.
        let diff_room = room.saturating_sub(overhead).max((room / 2 * 3).saturating_sub(overhead).min(2_000));
        if diff_room < SMALLEST_SHARD_BYTES {
            refuse!(
                "{}'s context_tokens of {} leaves no room for a diff; it needs at least {}",
                inspectors.name,
                inspectors.context_tokens,
                (overhead + SMALLEST_SHARD_BYTES) * 10 / 27 + 10
            );
        }
        // Every shard repeats the panel, so a change that nearly fits may take some of the tools' room.
        let whole = shards::split(&reviewed, (room / 3 * 4).saturating_sub(overhead).max(diff_room));
        let shards = if whole.len() > 1 {
            drop(whole);
            shards::split(&reviewed, diff_room)
        } else {
            whole
        };
        let part = if shards.len() > 1 {
            "This is one part of a larger change. Others review the rest."
        } else {
            ""
        };
        let shared = shards.iter().map(|shard| {
            let change = [&background, "# The change", part, &shard.list, diff::LEGEND, &shard.diff];
            frame.opening(&library.shared, &change).into()
        });
        let shared = shared.collect();

        let auditor_room = room_of(auditor);
        let plan = Plan {
            fixed: role.inspectors.keys().cloned().collect(),
            dynamic: role.dynamic,
            shards: shards.into_iter().map(|shard| shard.files).collect(),
            skipped: listed(false),
            unreadable: listed(true),
            unshown,
            audit_bytes: (auditor_room / 4 * 3)
                .saturating_sub(bare.len() + library.auditor.len() + AUDITOR_ANSWER.len())
                .max(2_000),
            carried: None,
        };
        let file_titles = reviewed.iter().map(|file| format!("- {}", diff::title(file))).collect();
        let (role, briefer_room) = (role.clone(), room_of(briefer));
        Ok(Self {
            plan,
            shared,
            library,
            bare,
            file_titles,
            frame,
            role,
            active_dir,
            briefer_room,
            auditor_room,
        })
    }

    /// Equal for two briefs whose agents of one name read the same part of the change.
    pub fn layout(&self) -> String {
        let sizes: Vec<_> =
            self.shared.iter().map(|shared| shared.len()).filter(|_| self.shared.len() > 1).collect();
        fingerprint([json!([self.plan.shards, sizes, self.plan.audit_bytes / 1024]).to_string()])
    }

    pub fn task(&self, seat: &Seat, checker: &mut Checker) -> Task {
        let inspect = |shard: usize, focus: &str| Prompt {
            shared: self.shared[shard].clone(),
            own: self.frame.closing(&[focus, &self.library.inspector, INSPECTOR_ANSWER]),
        };
        let (prompt, schema) = match &seat.duty {
            Duty::Brief => (self.briefer(), schemas::briefer(self.role.dynamic)),
            Duty::Fixed { name, shard } => (inspect(*shard, &self.library.fixed[name]), schemas::inspector()),
            Duty::Dynamic { inspector, focus, shard } => {
                (inspect(*shard, &self.dynamic(inspector, focus)), schemas::inspector())
            }
            Duty::Audit { findings } => (self.auditor(findings, checker), schemas::auditor(findings)),
        };
        let stage = seat.duty.stage();
        Task {
            agent: seat.agent.clone(),
            stage,
            prompt,
            web: matches!(&seat.duty, Duty::Fixed { name, .. } if self.role.inspectors[name].web),
            schema: Some(schema),
            answer_file: (stage == Stage::Inspectors)
                .then(|| format!("{}/findings-{}.yaml", self.active_dir, seat.agent)),
            unshown: self.plan.unshown.clone(),
        }
    }

    /// The inspectors' shared prompt, if there is only one and `own` bytes more still fit in `room`.
    fn whole_change(&self, own: usize, room: usize) -> Option<Arc<str>> {
        match &self.shared[..] {
            [only] if only.len() + own <= room / 5 * 7 => Some(only.clone()),
            _ => None,
        }
    }

    fn briefer(&self) -> Prompt {
        let (bounds, fixed) = (self.role.dynamic, self.plan.fixed.join(", "));
        let limits = format!(
            "The fixed inspectors are: {fixed}. Ask for {} to {} more.",
            bounds.min.min(bounds.max),
            bounds.max
        );
        let own = |files: &str| self.frame.closing(&[files, &self.library.briefer, &limits, BRIEFER_ANSWER]);
        match self.whole_change(own("").len(), self.briefer_room) {
            Some(shared) => Prompt { shared, own: own("") },
            None => {
                let room = self.briefer_room.saturating_sub(self.bare.len() + own("").len());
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
        let (memory, room) = (&self.library.memory, self.auditor_room / 12);
        let line = |value: serde_json::Value| value.to_string();
        let decisions = self.library.decisions.iter().rev().map(|decision| {
            line(json!({"id": decision.id, "summary": decision.summary, "detail": text::head(&decision.detail, 600)}))
        });
        let paths: Vec<_> =
            findings.iter().map(|finding| checker.path_of(&finding.finding.location)).collect();
        let mut dismissals = memory.binding(&paths, checker);
        dismissals.sort_by_cached_key(|dismissal| !paths.contains(&checker.path_of(&dismissal.location)));
        let dismissals = dismissals.into_iter().map(|d| {
            line(json!({"id": d.id, "decision": d.decision, "severity": d.severity, "category": d.category,
                        "location": d.location, "summary": d.summary, "reason": d.reason}))
        });
        let lapsed = findings.iter().filter_map(|it| {
            let lapsed = memory.lapsed(&it.finding, &it.cited, checker)?;
            Some(line(json!({"finding": it.name(), "decision": lapsed.decision, "reason": lapsed.reason})))
        });
        let lapsed = listing(LAPSED, lapsed, room);
        let carried = (self.plan.carried.as_ref().map(|(batch, _)| format!("B{batch}")))
            .filter(|batch| findings.iter().any(|it| it.source == *batch))
            .map(|batch| format!("An earlier review confirmed the findings from {batch}. {CARRIED}"));
        let tracked = memory.pending.iter().rev().map(|item| {
            line(json!({"item": item.name(), "summary": item.summary, "covers_findings": memory.excuses(item, checker)}))
        });
        let own = self.frame.closing(&[
            &self.library.auditor,
            &listing("## The project's recorded decisions", decisions, room),
            &listing("## Findings that people rejected or deferred\n\nEach covers the same problem at no higher severity.", dismissals, room),
            &listing("## Items that earlier reviews track", tracked, room),
            &lapsed,
            &carried.unwrap_or_default(),
            &listing("## Findings", findings.iter().map(Reported::line), usize::MAX),
            AUDITOR_ANSWER,
        ]);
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
        "note": issue.resolution_note,
    });
    let frame = Frame { language: None, ..frame.clone() };
    let rules = policy.prompt("fixer", include_str!("../../prompts/fixer.md"))?;
    let own = frame.closing(&["Fix this:", &text::fenced("json", &format!("{problem:#}"))]);
    Ok(Task {
        agent: format!("fixer-{}", finding.id),
        stage: Stage::Fixer,
        prompt: Prompt { shared: frame.opening(&rules, &[]).into(), own },
        web: false,
        schema: None,
        answer_file: None,
        unshown: Vec::new(),
    })
}
