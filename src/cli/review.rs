//! `review`, `review-self` and `resume`.

use std::io::IsTerminal;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;

use super::args::{FailOn, ReviewArgs};
use super::{App, Exit, dry_run, lead, print_either};
use crate::base::refuse;
use crate::dispatch::{CRITIQUE, Call, Dispatcher, Request, RunOptions, StageRequest};
use crate::findings::Verdict;
use crate::pipeline::{Report, Status};
use crate::report::{progress, terminal};

pub async fn review(app: &App, role: String, args: ReviewArgs) -> Result<Exit> {
    let (repo, dispatcher) = app.open()?;
    let paths = args.paths.iter().map(|path| in_repository(&repo.root, &app.dir.join(path)));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    if paths.iter().any(String::is_empty) {
        paths.clear();
    }
    let request = Request {
        repo: repo.root,
        role,
        paths,
        base: args.base,
        hold: args.hold,
        since_last: args.since_last,
        fail_on: matches!(args.fail_on, FailOn::Conditional).then_some(Verdict::Conditional),
        options: RunOptions { picks: args.picks.picks(), ..args.run.options(app) },
        ..Request::default()
    };
    let json = args.output.json;
    if args.dry_run {
        return dry_run::dry_run(&dispatcher, &request, json).await;
    }
    if args.detach {
        return super::daemon::detach(&dispatcher.store, request, json).await;
    }
    let call = call(app, &request, json)?;
    let report = progress::during(dispatcher.subscribe(), dispatcher.review(&request, &call)).await?;
    conclude(&dispatcher, report, &request, &call, json).await
}

pub async fn resume(app: &App, json: bool) -> Result<Exit> {
    let (repo, dispatcher) = app.open()?;
    if let Some(record) = dispatcher.interrupted_stage(&repo.root)? {
        let request = StageRequest::deserialize(&record.request)?;
        return match record.report.role.as_str() {
            CRITIQUE => super::critique::critique(app, &request, json).await,
            _ => super::gate::review(app, &request, json).await,
        };
    }
    let Some(record) = dispatcher.interrupted(&repo.root)? else {
        refuse!("this repository has no interrupted run; `assize show` prints its latest batch");
    };
    let request = Request::deserialize(&record.request)?;
    let call = call(app, &request, json)?;
    let report = progress::during(dispatcher.subscribe(), dispatcher.resume(record, &call)).await?;
    conclude(&dispatcher, report, &request, &call, json).await
}

pub fn is_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

fn call(app: &App, request: &Request, json: bool) -> Result<Call> {
    app.catch_signals()?;
    Ok(Call { cancel: app.cancel.clone(), attended: !json && !request.hold && is_terminal(), host: None })
}

async fn conclude(
    dispatcher: &Arc<Dispatcher>,
    mut report: Report,
    request: &Request,
    call: &Call,
    json: bool,
) -> Result<Exit> {
    if call.attended && report.status == Status::AwaitingDecisions {
        match lead::attend(dispatcher, &report.run, call).await? {
            Some(finished) => report = finished,
            None => return Ok(Exit::Interrupted),
        }
    } else {
        print_either(json, &report, terminal::verdict)?;
    }
    Ok(Exit::of(&report, request.fail_on))
}

/// A path as the repository names it. It need not exist: it may be a glob or a deleted file.
fn in_repository(root: &Path, path: &Path) -> Result<String> {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    let real = plain.canonicalize().unwrap_or_default();
    match plain.strip_prefix(root).or(real.strip_prefix(root)) {
        Ok(inside) => Ok(inside.to_string_lossy().into_owned()),
        Err(_) => refuse!("{} is outside the repository {}", plain.display(), root.display()),
    }
}
