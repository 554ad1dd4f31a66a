//! The budget of the day. The journal is its memory, so it outlasts a restart.
//!
//! The daemon's runs reserve from it request by request. All other attempts are charged as they end.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Daemon;
use crate::base::{Millis, locked, now};
use crate::config::DailyBudget;
use crate::engine::Budget;
use crate::levels::Usage;
use crate::store::Store;

#[derive(Default)]
pub struct Allowance {
    limits: DailyBudget,
    midnight: Millis,
    /// None without a limit.
    budget: Option<Arc<Budget>>,
    /// The last attempt's end that has been looked at.
    seq: i64,
    /// The runs that charge `budget` themselves.
    spenders: HashSet<String>,
    /// What the attempts that ended today used. A cost that is not known adds nothing.
    used: Usage,
}

impl Allowance {
    /// Begins anew on another day or with other limits, and charges what the journal has gained.
    fn update(&mut self, store: &Store, limits: DailyBudget, midnight: Millis) -> Result<()> {
        if (limits, midnight) != (self.limits, self.midnight) {
            let budget = (limits != DailyBudget::default())
                .then(|| Budget::new(limits.max_tokens, limits.max_cost, Usage::FREE, None));
            *self = Self { limits, midnight, budget, used: Usage::FREE, ..Self::default() };
        }
        let Some(budget) = &self.budget else { return Ok(()) };
        let head = store.last_seq()?;
        for (seq, run, usage) in store.usage_after(self.seq, midnight)? {
            if !self.spenders.contains(&run) {
                budget.charge(usage);
            }
            self.used = self.used + Usage { cost_usd: usage.cost_usd.or(Some(0.0)), ..usage };
            self.seq = seq;
        }
        self.seq = self.seq.max(head);
        Ok(())
    }
}

fn midnight_before(time: Millis, zone: TimeZone) -> Result<Millis> {
    Ok(Timestamp::from_millisecond(time)?
        .to_zoned_datetime(zone)
        .start_of_day()?
        .timestamp()
        .as_millisecond())
}

/// While it lives, a run charges the day's budget itself.
pub struct Spending<'a> {
    daemon: &'a Daemon,
    run: String,
}

impl Drop for Spending<'_> {
    fn drop(&mut self) {
        // Should this fail, the run's last attempts count twice, which errs on the safe side.
        let _ = self.daemon.used_today();
        locked(&self.daemon.allowance).spenders.remove(&self.run);
    }
}

impl Daemon {
    /// Brings the budget up to date. Returns what has been used of it, if there is one.
    pub(super) fn used_today(&self) -> Result<Option<Usage>> {
        let mut allowance = locked(&self.allowance);
        let (limits, midnight) =
            (self.plan().config.daemon.daily_budget, midnight_before(now(), TimeZone::system())?);
        let updated = allowance.update(&self.dispatcher.store, limits, midnight);
        self.dispatcher.set_allowance(allowance.budget.clone());
        updated.map(|()| allowance.budget.as_ref().map(|_| allowance.used))
    }

    pub(super) fn spend_on(&self, run: &str) -> Result<Spending<'_>> {
        self.used_today()?;
        locked(&self.allowance).spenders.insert(run.to_owned());
        Ok(Spending { daemon: self, run: run.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Need;
    use crate::levels::Level;
    use crate::pipeline::{Ending, Event, Finished, Mode};

    const LIMITS: DailyBudget = DailyBudget { max_tokens: Some(100), max_cost: None };

    fn spend(store: &Store, run: &str, input_tokens: u64) {
        let (usage, ending) = (Usage { input_tokens, ..Usage::FREE }, Ending::Answered(true.into()));
        let finished = Finished { agent: "a".into(), attempt: 1, mode: Mode::Api, at: 0, usage, ending };
        store.commit(run, None, &[Event::AttemptFinished(finished)]).unwrap();
    }

    async fn affords(allowance: &Allowance, input: u64) -> bool {
        let need = Need { input, output: 0, least_output: 0 };
        let reserved = allowance.budget.as_ref().unwrap().reserve(&Level::default(), need).await;
        reserved.map(|reservation| reservation.settle(Usage::FREE)).is_ok()
    }

    #[tokio::test]
    async fn each_attempt_counts_once_and_only_on_its_day() {
        let dir = tempfile::tempdir().unwrap();
        let (store, mut allowance) = (Store::open(dir.path()).unwrap(), Allowance::default());
        spend(&store, "earlier", 30);
        allowance.update(&store, LIMITS, 0).unwrap();
        allowance.spenders.insert("own".into());
        allowance.budget.as_ref().unwrap().charge(Usage { input_tokens: 20, ..Usage::FREE });
        spend(&store, "own", 20);
        spend(&store, "foreground", 10);
        for _ in 0..2 {
            allowance.update(&store, LIMITS, 0).unwrap();
            assert!(affords(&allowance, 40).await && !affords(&allowance, 41).await);
        }
        allowance.update(&store, LIMITS, now() + 1).unwrap();
        assert!(affords(&allowance, 100).await && allowance.used.tokens() == 0);
    }

    #[test]
    fn a_day_begins_at_local_midnight_also_when_the_clocks_change() {
        let at = |time: &str| time.parse::<Timestamp>().unwrap().as_millisecond();
        let midnight = |time| midnight_before(at(time), TimeZone::get("Europe/Berlin").unwrap()).unwrap();
        assert_eq!(midnight("2026-10-25T22:59Z"), at("2026-10-24T22:00Z"));
        assert_eq!(midnight("2026-10-25T23:00Z"), at("2026-10-25T23:00Z"));
    }
}
