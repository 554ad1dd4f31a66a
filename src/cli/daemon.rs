//! `daemon`, `review --detach`, and the daemon's part of `status`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::{App, Exit, print_either, say, table};
use crate::base::{refuse, stamp, text};
use crate::daemon::{self, Client, Options, Standing};
use crate::dispatch::Request;
use crate::launch::Placement;
use crate::store::Store;

#[derive(Args)]
pub struct DaemonArgs {
    /// Settings on top of each repository's, and the daemon's own
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also serve on TCP, such as 127.0.0.1:7777, to those who have the token
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub async fn serve(app: &App, DaemonArgs { config, listen }: DaemonArgs) -> Result<Exit> {
    daemon::serve(Options { config: app.path(config), listen }).await.map(|()| Exit::Fine)
}

pub async fn detach(store: &Store, request: Request, json: bool) -> Result<Exit> {
    let Some(client) = Client::connect(&store.dir)? else {
        refuse!(
            "no daemon is running for {}; start `assize daemon`, or leave out --detach",
            store.dir.display()
        );
    };
    if request.options.placement == Placement::Tmux {
        refuse!("the daemon runs agents in the background; leave out --mode or --detach");
    }
    if let Some(asked) = &request.options.config {
        let own = client.standing().await?.config;
        if own.is_none_or(|own| own.canonicalize().ok() != asked.canonicalize().ok()) {
            refuse!(
                "the daemon's runs use its own --config, which is not {}; leave out --config",
                asked.display()
            );
        }
    }
    print_either(json, &client.submit(&request.into()).await?, |accepted| accepted.run.clone())?;
    Ok(Exit::Fine)
}

/// How the daemon stands, if one is running and says so.
pub async fn standing(store: &Store) -> Option<Standing> {
    let ask = async || match Client::connect(&store.dir)? {
        Some(client) => client.standing().await.map(Some),
        None => Ok(None),
    };
    ask().await.inspect_err(|error| say(&text::inert(&format!("warning: {error:#}")))).ok().flatten()
}

pub fn describe(standing: &Standing) -> String {
    let Standing { pid, url, queued, started_at_ms, .. } = standing;
    let state = if standing.draining { "draining" } else { "running" };
    let place = url.as_ref().map(|url| format!(" on {url}")).unwrap_or_default();
    let used = standing.used_today.map(|used| {
        format!("; {} tokens and ${:.2} used today", used.tokens(), used.cost_usd.unwrap_or(0.0))
    });
    let schedules = standing.schedules.iter().map(|schedule| {
        let next = schedule.next_at_ms.map(|at| format!("next {}", stamp(at)));
        let last = schedule.last.as_ref().map(|last| {
            let detail = last.message.as_ref().or(last.run.as_ref()).map_or("", String::as_str);
            format!("last {}: {} {detail}", stamp(last.at_ms), text::name_of(&last.outcome))
        });
        let repo = schedule.repo.display().to_string();
        vec![String::new(), schedule.name.clone(), repo, next.unwrap_or_default(), last.unwrap_or_default()]
    });
    format!(
        "The daemon (pid {pid}) is {state}{place}, since {}: {queued} queued{}\n{}",
        stamp(*started_at_ms),
        used.unwrap_or_default(),
        table(schedules)
    )
}
