//! `worker`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::app::{App, Exit};
use super::output::say;
use crate::base::secrets::Secrets;
use crate::base::{Stops, now, refuse, stamp, text};
use crate::config::{Engine, Settings};
use crate::dispatcher::slots;
use crate::engine::{availability, process};
use crate::launch::fleet;
use crate::launch::fleet::WorkerOptions;
use crate::levels::Level;
use crate::store::Store;

#[derive(Args)]
pub struct WorkerArgs {
    /// Settings on top of the user's own; they name the fleet and define the engines
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Offer only this engine; may be repeated [default: each that the settings define]
    #[arg(long = "engine", value_name = "NAME")]
    engines: Vec<String>,
    /// What `status` and the logs call it [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// A note that is shown beside its name; may be repeated
    #[arg(long = "label", value_name = "TEXT")]
    labels: Vec<String>,
    /// Let jobs turn on an engine's web search
    #[arg(long)]
    allow_web: bool,
}

pub async fn worker(app: &App, args: WorkerArgs) -> Result<Exit> {
    let (mut stops, mut hangup) = (Stops::catch()?, signal(SignalKind::hangup())?);
    let (drain, abort) = (CancellationToken::new(), CancellationToken::new());
    let steps = [drain.clone(), abort.clone()];
    tokio::spawn(async move {
        for step in steps.iter().map(Some).chain([None]) {
            stops.next().await;
            step.unwrap_or_else(|| std::process::exit(Exit::Interrupted as i32)).cancel();
        }
    });
    let read = async || args.options(app, drain.child_token(), abort.clone()).await;
    let first = read().await?;
    let (mut current, mut at_work) =
        (first.drain.clone(), FuturesUnordered::from_iter([fleet::serve(first).boxed_local()]));
    // A reload starts a second worker in this process. The first drains once that one has joined.
    let mut joining = FuturesUnordered::new();
    loop {
        tokio::select! {
            ended = at_work.next() => match ended {
                Some(ended) => ended?,
                None => break,
            },
            _ = hangup.recv(), if !drain.is_cancelled() => {
                joining.clear();
                joining.push(async { join(read().await?).await });
            }
            Some(joined) = joining.next() => match joined {
                Ok((next, serving)) => {
                    std::mem::replace(&mut current, next).cancel();
                    at_work.push(serving);
                    tell("reloaded the settings");
                }
                Err(error) => tell(&format!("kept the old settings: {error:#}")),
            },
        }
    }
    Ok(if abort.is_cancelled() { Exit::Interrupted } else { Exit::Fine })
}

/// Starts a worker. Once it has joined the fleet, returns what drains it and the rest of its work.
async fn join(options: WorkerOptions) -> Result<(CancellationToken, LocalBoxFuture<'static, Result<()>>)> {
    let (ready, drain) = (options.ready.clone(), options.drain.clone());
    let mut serving = fleet::serve(options).boxed_local();
    tokio::select! {
        () = ready.cancelled() => Ok((drain, serving)),
        ended = &mut serving => ended.and(Err(anyhow!("it is draining"))),
    }
}

fn tell(line: &str) {
    say(&format!("{} {}", stamp(now()), text::plain_line(line)));
}

impl WorkerArgs {
    /// With the settings as they are now.
    async fn options(
        &self,
        app: &App,
        drain: CancellationToken,
        abort: CancellationToken,
    ) -> Result<WorkerOptions> {
        let settings = Settings::load(app.path(self.config.clone()).as_deref())?;
        let Some(config) = settings.config.fleet.clone() else {
            refuse!(
                "no fleet is configured; add `fleet: {{url: \"nats://127.0.0.1:4222\"}}` to the settings"
            );
        };
        let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
        Ok(WorkerOptions {
            fleet: config,
            name: self.name.clone().unwrap_or_else(host),
            labels: self.labels.clone(),
            engines: offered(&settings, &self.engines).await?,
            web: self.allow_web,
            secrets: settings.secrets(),
            dir: Store::default_dir()?.join("workers"),
            ready: CancellationToken::new(),
            say: tell,
            drain,
            abort,
        })
    }
}

/// The engines that were asked for by name, which have to work, or else those that the settings define and that work.
///
/// A built-in engine is not offered unasked, as any dispatcher could then spend a key that happens to be exported here.
async fn offered(settings: &Settings, named: &[String]) -> Result<Vec<(String, Engine, usize)>> {
    let named: Vec<_> = named.iter().map(|name| name.trim().to_lowercase()).collect();
    let all = &settings.config.engines;
    if let Some(unknown) = named.iter().find(|name| !all.contains_key(*name)) {
        refuse!(
            "there is no engine {unknown}; the settings define {}",
            Vec::from_iter(all.keys().cloned()).join(", ")
        );
    }
    let is_wanted =
        |name: &String| if named.is_empty() { settings.defines(name) } else { named.contains(name) };
    if !all.keys().any(is_wanted) {
        refuse!("the settings define no engine; name one to offer with --engine, such as `--engine claude`");
    }
    let checks = all.iter().filter(|(name, _)| is_wanted(name)).map(|(name, engine)| async move {
        // One file can serve a dispatcher and its workers.
        let engine = Engine { remote: false, ..engine.clone() };
        (name.clone(), check(&engine, &settings.secrets()).await, engine)
    });
    let (mut offered, mut obstacles) = (Vec::new(), String::new());
    for (name, checked, engine) in futures::future::join_all(checks).await {
        match checked {
            Ok(()) => offered.push((name, engine.clone(), slots::limit(&engine))),
            Err(obstacle) => obstacles += &format!("\n  {name}: {}", settings.secrets().redact(&obstacle)),
        }
    }
    if offered.is_empty() || (!named.is_empty() && !obstacles.is_empty()) {
        refuse!("the worker cannot offer these engines:{obstacles}\nMend the ones that it should run.");
    } else if !obstacles.is_empty() {
        say(&text::escape_controls(&format!("Not offered:{obstacles}")));
    }
    Ok(offered)
}

async fn check(engine: &Engine, secrets: &Secrets) -> Result<(), String> {
    if engine.max_parallel == Some(0) {
        return Err("its `max_parallel` is 0".into());
    }
    // Each job names its model.
    availability(engine, &Level { model: Some("any".into()), ..Level::default() })?;
    if engine.is_http() { Ok(()) } else { process::probe(engine, secrets).await.map(drop) }
}
