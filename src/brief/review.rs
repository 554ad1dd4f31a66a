//! The prompts of a review.
//!
//! Nothing in them changes from run to run of the same snapshot: no batch number, no time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use serde_json::json;

use super::surroundings::Surroundings;
use super::{Frame, Intent, Library, Policy, audit, diff, join, listing, schemas, shards, shown};
use crate::base::{fingerprint, refuse, text};
use crate::findings::answer::Dynamic;
use crate::findings::{Checker, Issue, Reported};
use crate::levels::Level;
use crate::pipeline::review::{Duty, Plan, STAGES, Seat};
use crate::pipeline::{Prompt, Role, Rules, Skipped, Stage, Task};
use crate::repo::{ChangedFile, Patterns, Skip, Snapshot};

const INSPECTOR_ANSWER: &str = include_str!("../../prompts/answers/inspector.md");
const UNSCORED_ANSWER: &str = include_str!("../../prompts/answers/inspector-unscored.md");
const CLASS_ANSWER: &str = include_str!("../../prompts/answers/class.md");
const COMPLIANCE_ANSWER: &str = include_str!("../../prompts/answers/compliance.md");
const BRIEFER_ANSWER: &str = include_str!("../../prompts/answers/briefer.md");

const OWN_PATHS: &str =
    "You answer for these changed files alone. The others are there to be read beside them.";

/// The most bytes of a fixed inspector's prompt that the briefer reads.
const LONGEST_FOCUS: usize = 1_200;
/// What the surroundings of a change may add to its diff: so many bytes, and such a share of the diff.
const SURROUNDINGS: (usize, f64) = (6_000, 0.5);
const QUICK_SURROUNDINGS: (usize, f64) = (1_000, 0.0);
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
    pub snapshot: &'a Snapshot,
    pub files: &'a [ChangedFile],
    pub intent: Intent,
    pub is_self_review: bool,
    /// The case of an eval that the change is.
    pub case: Option<String>,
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
    /// The bytes at the end of each shard's prompt that hold the commit messages.
    message_bytes: usize,
    case: Option<String>,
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

/// For each inspector that is limited to paths, the changed files among those.
fn limited(role: &Role, files: &[&ChangedFile]) -> Result<BTreeMap<String, BTreeSet<String>>> {
    let mut limited = BTreeMap::new();
    for (name, inspector) in role.inspectors.iter().filter(|(_, inspector)| !inspector.paths.is_empty()) {
        let patterns = Patterns::new(&inspector.paths)?;
        let own = files
            .iter()
            .filter(|file| file.old_path.iter().chain([&file.path]).any(|path| patterns.admit(path)));
        limited.insert(name.clone(), own.map(|file| file.path.clone()).collect());
    }
    Ok(limited)
}

impl Brief {
    pub fn new(material: Material) -> Result<Self> {
        let Material {
            role,
            rules,
            frame,
            library,
            snapshot,
            files,
            intent,
            is_self_review,
            case,
            targets,
            active_dir,
        } = material;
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
            &intent.context_section(room / 4),
            &listing("# Files in scope, changed or not", targets.iter().map(|path| shown(path)), room / 16),
            &listing("# Changed files that are not for review", left_out, room / 64),
        ]);
        let bare: Arc<str> = frame.opening(&library.shared, &[&background]).into();

        let longest_own = library.fixed.values().map(String::len).max().unwrap_or(0);
        let overhead = bare.len()
            + longest_own
            + library.inspector.len()
            + library.score.len()
            + INSPECTOR_ANSWER.len()
            + 600;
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
        let (mut shards, mut uses) = (whole, String::new());
        if let [only] = &shards[..] {
            let (bytes, share) = if role.is_quick() { QUICK_SURROUNDINGS } else { SURROUNDINGS };
            let left = diff_room.saturating_sub(only.list.len() + only.diff.len());
            let around = Surroundings::of(
                snapshot,
                &reviewed,
                left.min(bytes + (only.diff.len() as f64 * share) as usize),
            )?;
            (shards, uses) = (shards::split(&Vec::from_iter(&around.files), usize::MAX), around.uses);
        } else {
            drop(shards);
            shards = shards::split(&reviewed, diff_room);
        }
        let part = if shards.len() > 1 {
            "This is one part of a larger change. Others review the rest."
        } else {
            ""
        };
        let messages = frame.secrets.redact(&intent.message_section(room / 16));
        let shared = shards.iter().map(|shard| {
            let change = [&background, "# The change", part, &shard.list, diff::LEGEND, &shard.diff, &uses];
            (frame.opening(&library.shared, &change) + &messages).into()
        });
        let shared = shared.collect();

        let auditor_room = room_of(auditor);
        let plan = Plan {
            fixed: role.inspectors.keys().cloned().collect(),
            limited: limited(role, &reviewed)?,
            dynamic: role.dynamic(),
            is_quick: role.is_quick(),
            is_self_review,
            shards: shards.into_iter().map(|shard| shard.files).collect(),
            skipped: listed(false),
            unreadable: listed(true),
            unshown,
            audit_bytes: (auditor_room / 4 * 3)
                .saturating_sub(
                    bare.len() + library.auditor.len() + library.score.len() + audit::ANSWER.len(),
                )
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
            message_bytes: messages.len(),
            case,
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
        let sizes: Vec<_> = self
            .shared
            .iter()
            .map(|shared| shared.len() - self.message_bytes)
            .filter(|_| self.shared.len() > 1)
            .collect();
        fingerprint([json!([self.plan.shards, sizes, self.plan.audit_bytes / 1024]).to_string()])
    }

    pub fn task(&self, seat: &Seat, checker: &mut Checker) -> Task {
        let is_scored = !self.library.score.is_empty();
        let inspection = || schemas::inspector(is_scored, self.plan.is_quick);
        let (prompt, schema) = match &seat.duty {
            Duty::Brief => (self.briefer(), schemas::briefer(self.plan.dynamic)),
            Duty::Fixed { name, shard } => {
                (self.inspector(Some(name), &self.library.fixed[name], *shard), inspection())
            }
            Duty::Dynamic { inspector, focus, shard } => {
                (self.inspector(None, &self.dynamic(inspector, focus), *shard), inspection())
            }
            Duty::Audit { findings } => {
                (self.auditor(findings, checker), schemas::auditor(findings, is_scored))
            }
        };
        let stage = seat.duty.stage();
        Task {
            web: matches!(&seat.duty, Duty::Fixed { name, .. } if self.role.inspectors[name].web),
            answer_file: (stage == Stage::Inspectors)
                .then(|| format!("{}/findings-{}.yaml", self.active_dir, seat.agent)),
            unshown: self.plan.unshown.clone(),
            case: self.case.clone(),
            message_bytes: if Arc::ptr_eq(&prompt.shared, &self.bare) { 0 } else { self.message_bytes },
            ..Task::new(&seat.agent, stage, prompt, Some(schema))
        }
    }

    /// The prompt of the fixed inspector `name`, or of a dynamic one.
    fn inspector(&self, name: Option<&str>, focus: &str, shard: usize) -> Prompt {
        let (plan, library) = (&self.plan, &self.library);
        let room = self.shared[shard].len();
        let own_files =
            name.filter(|name| plan.limited.contains_key(*name)).map(|name| plan.files_of(Some(name), shard));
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
            &if plan.is_quick { library.decisions_section(self.auditor_room / 12) } else { String::new() },
            if library.score.is_empty() { UNSCORED_ANSWER } else { INSPECTOR_ANSWER },
            if plan.is_quick { CLASS_ANSWER } else { "" },
            if name == Some("compliance") { COMPLIANCE_ANSWER } else { "" },
        ]);
        Prompt { shared: self.shared[shard].clone(), own }
    }

    /// The inspectors' shared prompt, if there is only one and `own` bytes more still fit in `room`.
    fn whole_change(&self, own: usize, room: usize) -> Option<Arc<str>> {
        match &self.shared[..] {
            [only] if only.len() + own <= room / 5 * 7 => Some(only.clone()),
            _ => None,
        }
    }

    fn briefer(&self) -> Prompt {
        let (bounds, most) =
            (self.plan.dynamic, (self.briefer_room / 8 / self.plan.fixed.len()).min(LONGEST_FOCUS));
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
        let own =
            self.frame.closing(&[&self.library.audit(&self.plan, findings, self.auditor_room / 12, checker)]);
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
