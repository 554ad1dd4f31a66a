//! `doctor`: which levels work, and why the others do not, and whether the forges take their tokens.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::app::{App, Exit};
use super::output::{print_either, table};
use super::status::describe_workers;
use crate::base::{stamp, text};
use crate::config::Settings;
use crate::daemon::check_schedules;
use crate::dispatcher::Dispatcher;
use crate::engine::http::Ollama;
use crate::forge::{CheckedForge, try_tokens};
use crate::repo::Repo;
use crate::run::RunOptions;
use crate::upkeep::{CheckedLevel, Diagnosis, LevelState, diagnose};

#[derive(Serialize)]
struct Checkup {
    #[serde(flatten)]
    diagnosis: Diagnosis,
    forges: Vec<CheckedForge>,
}

pub async fn doctor(app: &App, role: &str, config: Option<PathBuf>, live: bool, json: bool) -> Result<Exit> {
    let dispatcher = Dispatcher::open()?;
    let mut outside = None;
    // The user's own engines can be checked from anywhere.
    let repo = app.repo().unwrap_or_else(|error| {
        outside = Some(format!("only your own settings were checked, as {error:#}"));
        Repo::at(dispatcher.state_dir().into())
    });
    let options = RunOptions { config: app.path(config), ..RunOptions::default() };
    let own = Settings::load(options.config.as_deref())?;
    let mistake = check_schedules(&own).err();
    let live = live.then(|| app.caller()).transpose()?.map(|caller| caller.cancel);
    let (diagnosis, forges) =
        tokio::join!(diagnose(&dispatcher, repo, role, options, live), try_tokens(&own.config));
    let mut diagnosis = diagnosis?;
    if app.cancel.is_cancelled() {
        return Ok(Exit::Interrupted);
    }
    diagnosis.warnings.splice(..0, outside);
    diagnosis.warnings.extend(mistake.iter().map(|error| format!("the daemon will not start: {error:#}")));
    let is_fine = mistake.is_none() && diagnosis.levels.iter().any(|level| level.available);
    print_either(json, &Checkup { diagnosis, forges }, describe)?;
    Ok(if is_fine { Exit::Fine } else { Exit::Refused })
}

/// What a user can do with the Ollama that was found.
fn describe_ollama(Ollama { url, models }: &Ollama) -> String {
    text::escape_controls(&match models.first() {
        None => format!("Ollama runs at {url}, and has no model yet. `ollama pull` fetches one."),
        Some(first) => format!(
            "Ollama runs at {url}, and has {}.\nTo use it, run `assize review --engine ollama --model {first}`.",
            models.join(", ")
        ),
    })
}

/// A paragraph on each engine that was found, and that a flag would put to use.
pub fn unused_engines(diagnosis: &Diagnosis) -> String {
    let agents = diagnosis.spare_engines.iter().map(|name| {
        format!("{name} is installed, and on no level. To use it, run `assize review --engine {name}`.")
    });
    agents.chain(diagnosis.ollama.as_ref().map(describe_ollama)).map(|found| format!("\n{found}\n")).collect()
}

fn row(level: &CheckedLevel) -> Vec<String> {
    let state = match &level.live {
        Some(trial) if level.available => format!("works, in {:.1} s", trial.duration_ms as f64 / 1000.0),
        _ if level.state == LevelState::Refused => "refused".into(),
        _ if level.available => "works".into(),
        _ => "no".into(),
    };
    let model = level.model.clone().unwrap_or("(default)".into());
    let failure = level.last_failure.as_ref().filter(|it| !level.detail.contains(&it.reason)).map(|it| {
        let time = it.at_ms.map(|at| format!(" at {}", stamp(at))).unwrap_or_default();
        format!("its last attempt failed{time}: {}", text::one_line(&it.reason))
    });
    let notes = Some(level.detail.clone()).filter(|detail| !detail.is_empty()).into_iter().chain(failure);
    vec![level.level.clone(), level.engine.clone(), model, state, Vec::from_iter(notes).join("; ")]
}

fn describe_forge(CheckedForge { forge, url, problem }: &CheckedForge) -> String {
    match problem {
        None => format!("\nThe forge {forge} at {url} takes its token.\n"),
        Some(problem) => format!("\nThe forge {forge} does not work: {problem}\n"),
    }
}

fn describe(Checkup { diagnosis, forges }: &Checkup) -> String {
    let mut levels = table(diagnosis.levels.iter().map(row));
    let advice = |level: &CheckedLevel| Some(format!("{}: {}\n", level.level, level.live.as_ref()?.advice?));
    let advice: String = diagnosis.levels.iter().filter_map(advice).collect();
    if !advice.is_empty() {
        levels += &format!("\n{advice}");
    }
    levels += &unused_engines(diagnosis);
    let stages = table(diagnosis.stages.iter().map(|(stage, level)| {
        vec![
            stage.to_string(),
            level.as_ref().map_or("has no level to start on".into(), |level| format!("starts on {level}")),
        ]
    }));
    let warnings: String = diagnosis.warnings.iter().map(|warning| format!("\nwarning: {warning}")).collect();
    let (workers, forges) =
        (describe_workers(&diagnosis.workers), String::from_iter(forges.iter().map(describe_forge)));
    text::escape_controls(&format!(
        "{levels}\n{stages}{workers}{forges}\nState is kept in {}.{warnings}",
        diagnosis.state_dir.display()
    ))
}
