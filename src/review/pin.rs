//! Fixes what a review reads and the policy that it reads under, at the moment when it is asked for.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::check_request;
use crate::base::{fingerprint, refuse, sha256, text};
use crate::brief::{Library, MOST_MESSAGES, Surroundings};
use crate::config::REVIEW_SELF;
use crate::core::review::STAGES;
use crate::core::{Report, Role, Rules, SubjectKind};
use crate::dispatcher::Caller;
use crate::project::{ACTIVE, Scope};
use crate::repo::{ChangedFile, Range, Repo, Selection, Snapshot};
use crate::run::{Basis, ReviewJob, ReviewRequest, ReviewRun, Run, Subject};
use crate::setup::{Setup, sticky};
use crate::store::Store;

/// No prompt has room for more of a commit's message.
const LONGEST_MESSAGE_BYTES: usize = 4_000;

/// All of the settings and of the repository's policy that shapes a verdict.
#[derive(Clone, Serialize, Deserialize)]
pub struct PinnedPolicy {
    pub role: Role,
    pub rules: Rules,
    pub library: Library,
    pub deny_patterns: Vec<String>,
    /// The levels are those of a repository's file that was trusted.
    pub rests_on_trust: bool,
}

/// A review with its subject and its policy, and the settings around it as they are now.
pub struct Pinned {
    pub run: ReviewRun,
    pub policy: PinnedPolicy,
    pub setup: Setup,
    pub scope: Scope,
    /// The selected files of the subject.
    pub files: Vec<ChangedFile>,
}

impl Pinned {
    /// Pins what `request` asks for. Nothing is journalled yet.
    pub fn ask(store: &Arc<Store>, request: &ReviewRequest, caller: &Caller) -> Result<Self> {
        let mut request = check_request(request.clone())?;
        Surroundings::prepare();
        let mut repo = Repo::open(&request.repo, &request.place)?;
        // The policy and the subject must be of the same commits, also if a branch moves between the two.
        let settled = repo.settle(&request.range)?;
        let setup = Setup::for_review(store, repo, &request, &settled)?.for_caller(caller);
        let role = setup.review_role(&request.role)?;
        require_paths(&setup, &request.role, &role)?;
        let rules = setup.rules(&request.role, &role, &STAGES)?;
        request.no_records |= setup.policy.repo.is_bare || !setup.home().is_writable();
        let subject = subject(store, &setup, &request, &role, settled)?;
        Self::under(store, setup, (role, rules), request, subject)
    }

    /// A run that was pinned before, or nothing if the journal no longer has its policy.
    pub fn load(store: &Arc<Store>, run: &ReviewRun, caller: &Caller) -> Result<Option<Self>> {
        let Some(policy) = store.policy::<PinnedPolicy>(&run.job.policy)? else { return Ok(None) };
        let setup = Setup::of_run(store, &run.to_run())?.for_caller(caller);
        setup.require_lasting_trust(store, policy.rests_on_trust)?;
        let files = run.job.subject.snapshot.change(&run.job.request.selection(&policy.role))?;
        Ok(Some(Self {
            scope: Scope::of(&run.report).with_memo(store),
            run: run.clone(),
            policy,
            setup,
            files,
        }))
    }

    /// A run's subject under the policy that is in force now.
    pub fn renew(store: &Arc<Store>, run: &ReviewRun, caller: &Caller) -> Result<Self> {
        let mut pinned = Self::again(store, run, caller)?;
        pinned.run.continue_from(run);
        pinned.run.job.open_dir.clone_from(&run.job.open_dir);
        Ok(pinned)
    }

    /// A new run of the same subject, under the policy that is in force now.
    pub fn again(store: &Arc<Store>, run: &ReviewRun, caller: &Caller) -> Result<Self> {
        let ReviewJob { request, subject, .. } = run.job.clone();
        let setup = Setup::of_run(store, &run.to_run())?.for_caller(caller);
        let role = setup.review_role(&request.role)?;
        let rules = setup.rules(&request.role, &role, &STAGES)?;
        Self::under(store, setup, (role, rules), request, subject)
    }

    fn under(
        store: &Store,
        setup: Setup,
        (role, mut rules): (Role, Rules),
        mut request: ReviewRequest,
        subject: Subject,
    ) -> Result<Self> {
        let intent = request.pull.as_mut().map(|pull| &mut pull.intent);
        request.context.iter_mut().chain(intent).for_each(|text| *text = setup.secrets.redact(text));
        let (name, snapshot) = (&request.role, &subject.snapshot);
        let mut report = Report {
            subject: Some(subject.ids()),
            base: subject.ids().base,
            commit: snapshot.head.clone(),
            branch: snapshot.branch.clone(),
            warnings: setup.settings.warnings.clone(),
            origin: store.source_of(&request.repo)?.map(|source| source.name),
            ..new_report(&request, &role)
        };
        report.warnings.extend(sticky::apply(store, &setup, name, &mut rules));
        let files = snapshot.change(&request.selection(&role))?;
        let scope = setup.home().scope(&report.review_type).with_memo(store);
        let mut library = Library::load(&setup.policy, name, &role, snapshot, &files)?;
        let decided = request.pull.iter().flat_map(|pull| &pull.dismissals);
        library.memory.dismissals.extend(decided.filter(|it| !it.summary.is_empty()).cloned());
        library.memory.pending = setup.policy.tracked_items(&scope, &scope.index(), &library.memory)?;
        report.warnings.extend(library.warnings.drain(..).chain(setup.policy.notice()));

        let (deny_patterns, rests_on_trust) =
            (setup.settings.config.deny_patterns.clone(), setup.rests_on_trust(store)?);
        let policy = PinnedPolicy { role, rules, library, deny_patterns, rests_on_trust };
        // It goes into the journal, and a guideline may hold a secret.
        let mut stored = json!(policy);
        setup.secrets.redact_within(&mut stored["library"]);
        // Like a budget, the time for an attempt is the caller's to set anew.
        stored["rules"]["timeout_secs"] = json!(policy.role.timeout);
        let holds_active =
            subject.kind == SubjectKind::Worktree && request.schedule().is_none() && !request.no_records;
        let hash = sha256(stored.to_string());
        let policy = serde_json::from_value(stored)?;
        let (builds_on, rechecks, read, fixed, fixes, clashes, removed, questions) = Default::default();
        let job = ReviewJob {
            basis: Some(basis(&policy, &request)),
            open_dir: holds_active.then(|| ACTIVE.into()),
            change: (subject.kind == SubjectKind::Commit).then(|| change_of(snapshot, &files)).transpose()?,
            spares_work_tree: false,
            policy: hash,
            request,
            subject,
            builds_on,
            rechecks,
            read,
            fixed,
            fixes,
            clashes,
            removed,
            questions,
        };
        Ok(Self { run: Run::new(report, job), policy, setup, scope, files })
    }

    pub fn keep(&self, store: &Store) -> Result<()> {
        keep(store, &self.setup, &self.run, &self.policy)
    }
}

/// Which changed files a run is about. Once `gc` has taken its policy, only the paths that were asked for narrow them.
pub fn selection_of(store: &Store, job: &ReviewJob) -> Result<Selection> {
    let role = store.policy::<PinnedPolicy>(&job.policy)?.map(|policy| policy.role);
    Ok(job.request.selection(&role.unwrap_or_default()))
}

/// The report of a review that has only been asked for.
pub fn new_report(request: &ReviewRequest, role: &Role) -> Report {
    Report {
        role: request.role.clone(),
        repo: request.repo.clone(),
        review_type: role.review_type.clone().unwrap_or_default(),
        scope: role.scope.clone().unwrap_or_default(),
        paths: request.paths.clone(),
        pull: request.pull.as_ref().map(|pull| pull.name.clone()),
        schedule: request.schedule().map(String::from),
        team: request.daemon.as_ref().and_then(|job| job.team.clone()),
        thresholds: role.thresholds,
        minor_below: role.minor_below,
        depth: role.depth,
        ..Report::default()
    }
}

fn require_paths(setup: &Setup, name: &str, role: &Role) -> Result<()> {
    if let Some(missing) = role.requires.iter().find(|path| !setup.root().join(path).exists()) {
        let plain = format!("the role {name} needs {missing}, which this repository does not have");
        refuse!("{}", role.requires_message.as_ref().unwrap_or(&plain));
    }
    Ok(())
}

fn subject(
    store: &Store,
    setup: &Setup,
    request: &ReviewRequest,
    role: &Role,
    settled: Range,
) -> Result<Subject> {
    let (repo, asked, selection) = (&setup.policy.repo, request.range_for(role), request.selection(role));
    let kind = if request.pull.is_some() { SubjectKind::Pr } else { asked.kind() };
    let range = if settled.is_committed() { settled } else { asked };
    let mut snapshot =
        repo.subject(&store.repo_dir(&repo.root), &range, &setup.own_dirs(store))?.lending(&role.carry);
    // sync-sdd's repository need not have every target of the built-in role.
    let optional = if request.role == REVIEW_SELF { &["framework/", "install.sh"][..] } else { &[] };
    snapshot.require(&selection, optional)?;
    let mut messages = Vec::new();
    if kind == SubjectKind::Files {
        snapshot = snapshot.with_whole_files(&selection)?;
    } else if let Some(head) = snapshot.head.as_ref().filter(|_| snapshot.head != snapshot.base) {
        let shortened = |message: &String| text::head(&setup.secrets.redact(message), LONGEST_MESSAGE_BYTES);
        messages.extend(repo.messages(snapshot.base.as_deref(), head, MOST_MESSAGES)?.iter().map(shortened));
    }
    let is_asked_here = range.is_committed() && request.new_commit().is_none();
    let asked_on = if is_asked_here { repo.current_branch()? } else { snapshot.branch.clone() };
    Ok(Subject { kind, snapshot, messages, asked_on })
}

fn change_of(snapshot: &Snapshot, files: &[ChangedFile]) -> Result<String> {
    let paths = files.iter().flat_map(ChangedFile::paths);
    let sides = paths.map(|path| Ok(json!([path, snapshot.hashes_of(path)?]).to_string()));
    Ok(fingerprint(sides.collect::<Result<Vec<_>>>()?))
}

fn basis(PinnedPolicy { role, rules, library, .. }: &PinnedPolicy, request: &ReviewRequest) -> Basis {
    let levels =
        STAGES.map(|stage| &rules.starts[&stage].asked).map(|it| json!([it.engine, it.model, it.effort]));
    let digest =
        fingerprint([library.digest(role), json!([levels, request.context, role.language]).to_string()]);
    Basis { digest, excuses: library.excuses() }
}

/// Makes a run's subject and policy outlast this process and the user's `git gc`. Call it before the run is journalled.
pub fn keep(store: &Store, setup: &Setup, run: &ReviewRun, policy: &PinnedPolicy) -> Result<()> {
    setup.policy.repo.keep(&run.job.subject.snapshot)?;
    store.keep_policy(&run.job.policy, policy)
}
