//! Live progress on stderr: a line for each running agent and one for the cost on a terminal, else a line for each event.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::outline::{cost, grouped};
use crate::base::text;
use crate::core::{Ending, Event, Finished, Started};
use crate::levels::Usage;
use crate::store::JournalEntry;

const NAME_WIDTH: usize = 24;
/// Without a terminal, what each agent is doing is written out this often.
const BETWEEN_STANDINGS: Duration = Duration::from_secs(30);

/// Shows `events` while `work` runs.
pub async fn during<T>(mut events: Receiver<Arc<JournalEntry>>, work: impl Future<Output = T>) -> T {
    let done = CancellationToken::new();
    let (runtime, ended) = (tokio::runtime::Handle::current(), done.clone());
    // It has a thread of its own, so that a slow terminal holds up nothing else.
    let viewer = tokio::task::spawn_blocking(move || {
        let mut view = View::default();
        let mut due = Instant::now() + BETWEEN_STANDINGS;
        loop {
            let next = async {
                tokio::select! {
                    biased;
                    event = events.recv() => Some(event),
                    () = ended.cancelled() => Some(Err(RecvError::Closed)),
                    () = tokio::time::sleep_until(due), if view.bars.is_hidden() => None,
                }
            };
            match runtime.block_on(next) {
                Some(Ok(envelope)) => view.show(&envelope.event),
                Some(Err(RecvError::Lagged(_))) => {}
                Some(Err(RecvError::Closed)) => return view.clear(),
                None => {
                    view.standing().into_iter().for_each(|line| view.line(line));
                    due = Instant::now() + BETWEEN_STANDINGS;
                }
            }
        }
    });
    let result = work.await;
    done.cancel();
    let _ = viewer.await;
    result
}

#[derive(Default)]
struct View {
    bars: MultiProgress,
    running: BTreeMap<String, Running>,
    /// What the attempts that have ended came to, once one has told of tokens.
    spent: Option<Usage>,
    /// The line below the agents', once something is spent.
    total: Option<ProgressBar>,
}

struct Running {
    started: Started,
    bar: ProgressBar,
    usage: Usage,
}

impl View {
    fn show(&mut self, event: &Event) {
        match event {
            Event::RunStarted { role, batch, resumed } => {
                let batch = batch.map(|batch| format!(" B{batch}")).unwrap_or_default();
                self.line(format!("{} {role}{batch}", if *resumed { "Resuming" } else { "Starting" }));
            }
            Event::AttemptStarted(started) => self.start(started),
            Event::Progress { agent, usage, activity } => {
                if let Some(running) = self.running.get_mut(agent) {
                    let doing = format!("{} {activity}", spending(usage));
                    running.bar.set_message(text::plain_line(&doing));
                    running.usage = *usage;
                }
            }
            Event::AttemptFinished(finished) => self.finish(finished),
            Event::AgentGaveUp { agent, .. } => {
                self.line(format!("{agent:NAME_WIDTH$} {}", style("did not complete").for_stderr().red()));
            }
            Event::Notice { text } => self.line(format!("note: {}", text::escape_controls(text))),
            _ => return,
        }
        if let Some(so_far) = self.so_far() {
            let line = || ProgressBar::no_length().with_style(look("{wide_msg}"));
            self.total.get_or_insert_with(|| self.bars.add(line())).set_message(so_far);
        }
    }

    /// An agent that has told of no tokens yet leaves the cost known.
    fn so_far(&self) -> Option<String> {
        let all = self.spent.iter().chain(self.running.values().map(|running| &running.usage));
        let total: Usage = all.copied().filter(|usage| usage.tokens() > 0).sum();
        (total.tokens() > 0).then(|| format!("So far: {}", spending(&total)))
    }

    /// What a terminal shows at this moment.
    fn standing(&self) -> Vec<String> {
        let agent = |Running { started, bar, .. }: &Running| {
            let line =
                format!("{} at work for {} s {}", label(started), bar.elapsed().as_secs(), bar.message());
            line.trim_end().to_owned()
        };
        self.running.values().map(agent).chain(self.so_far().filter(|_| !self.running.is_empty())).collect()
    }

    fn clear(&self) {
        self.running
            .values()
            .map(|running| &running.bar)
            .chain(&self.total)
            .for_each(ProgressBar::finish_and_clear);
    }

    fn start(&mut self, started: &Started) {
        let bar = ProgressBar::new_spinner().with_style(look("{prefix} {spinner} {elapsed} {wide_msg:.dim}"));
        let bar = self.bars.insert_from_back(self.total.iter().len(), bar.with_prefix(label(started)));
        if self.bars.is_hidden() {
            self.line(format!("{} started", label(started)));
        } else {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        self.running
            .insert(started.agent.clone(), Running { started: started.clone(), bar, usage: Usage::FREE });
    }

    fn finish(&mut self, finished: &Finished) {
        if finished.usage.tokens() > 0 {
            self.spent = Some(self.spent.unwrap_or(Usage::FREE) + finished.usage);
        }
        // An attempt that was adopted after a crash began before this view did.
        let (label, time) = match self.running.remove(&finished.agent) {
            Some(Running { started, bar, .. }) => {
                bar.finish_and_clear();
                self.bars.remove(&bar);
                (label(&started), format!(" in {:.1} s", (finished.at - started.at) as f64 / 1000.0))
            }
            None => (format!("{:NAME_WIDTH$}", finished.agent), String::new()),
        };
        let outcome = style(text::name_of(&finished.ending.outcome())).for_stderr();
        let spent =
            Some(spending(&finished.usage)).filter(|text| !text.is_empty()).map(|text| format!(", {text}"));
        let spent = spent.unwrap_or_default();
        self.line(match &finished.ending {
            Ending::Cached(_) => format!("{label} {}", outcome.green()),
            Ending::Answered(_) => format!("{label} {}{time}{spent}", outcome.green()),
            Ending::Failed(failure) => {
                format!(
                    "{label} {}{time}{spent}: {}",
                    outcome.yellow(),
                    text::escape_controls(&failure.reason)
                )
            }
        });
    }

    fn line(&self, line: String) {
        let _ = self.bars.suspend(|| writeln!(std::io::stderr(), "{line}"));
    }
}

fn label(Started { agent, level, .. }: &Started) -> String {
    let model = level.model.as_ref().map(|model| format!(" {model}")).unwrap_or_default();
    let place = text::plain_line(&format!("{} {}{model}", level.name, level.engine));
    format!("{agent:NAME_WIDTH$} {place}")
}

fn look(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a valid template")
}

fn spending(usage: &Usage) -> String {
    match (usage.tokens(), usage.cost_usd) {
        (0, _) => String::new(),
        (tokens, None) => format!("{} tokens", grouped(tokens)),
        (tokens, known) => format!("{} tokens, {}", grouped(tokens), cost(known)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Mode;
    use crate::levels::Level;

    #[test]
    fn a_log_is_told_what_each_agent_does_and_what_all_have_cost() {
        let paid = |input_tokens, cost| Usage { input_tokens, cost_usd: Some(cost), ..Usage::FREE };
        let mut view = View { spent: Some(paid(2_000, 0.25)), ..View::default() };
        view.bars.set_draw_target(indicatif::ProgressDrawTarget::hidden());
        let (name, engine, agent) = ("L1".into(), "api".into(), String::from("auditor"));
        let level = Level { name, engine, model: None, effort: None, context_tokens: 1, price: None };
        let (patient, last_resort) = (false, false);
        view.start(&Started {
            agent: agent.clone(),
            attempt: 1,
            level,
            mode: Mode::Background,
            at: 0,
            patient,
            last_resort,
        });
        view.show(&Event::Progress { agent, usage: paid(1_000, 0.5), activity: "reads a.py".into() });
        let [agent, total] = &view.standing()[..] else { panic!() };
        assert!(
            agent.starts_with("auditor") && agent.ends_with(" s 1,000 tokens, $0.50 reads a.py"),
            "{agent}"
        );
        assert_eq!(total, "So far: 3,000 tokens, $0.75");
    }
}
