//! Limits on tokens and money that parallel agents cannot overshoot.
//!
//! Each HTTP request first reserves the most that it can cost, and settles for what it did cost.
//! A process reports late, so it is only admitted before it starts and charged when it ends.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::Assignment;
use crate::config::Kind;
use crate::levels::{Cause, Failure, Level, Price, Usage};

#[derive(Debug)]
pub struct Budget {
    max_tokens: Option<u64>,
    max_cost: Option<f64>,
    ledger: Mutex<Ledger>,
    parent: Option<Arc<Budget>>,
    /// One for a budget and all below it, as a settlement in one run makes room in another.
    settled: Arc<Notify>,
}

#[derive(Debug, Default)]
struct Ledger {
    spent: Amount,
    held: Amount,
}

/// Money is counted in whole billionths of a dollar, so that what is held and released adds up to zero.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Amount {
    tokens: u64,
    nanos: u64,
}

const NANOS_PER_DOLLAR: f64 = 1e9;

impl Amount {
    fn of(usage: &Usage) -> Self {
        let nanos = (usage.cost_usd.unwrap_or(0.0) * NANOS_PER_DOLLAR).ceil() as u64;
        Self { tokens: usage.tokens(), nanos }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(other.tokens),
            nanos: self.nanos.saturating_add(other.nanos),
        }
    }

    fn minus(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(other.tokens),
            nanos: self.nanos.saturating_sub(other.nanos),
        }
    }
}

/// The tokens that one request may come to.
#[derive(Debug, Clone, Copy)]
pub struct Need {
    /// An upper bound.
    pub input: u64,
    /// The limit on output that the request would like.
    pub output: u64,
    /// With a lower limit than this the request is not worth making.
    pub least_output: u64,
}

/// The most that so many tokens can cost, whatever the provider's cache does.
fn dearest(price: Option<Price>, input_tokens: u64, output_tokens: u64) -> Amount {
    let cost_usd = price.map(|price| {
        let input = price.cached_input.into_iter().chain(price.cache_write).fold(price.input, f64::max);
        Price { input, ..price }.cost(&Usage { input_tokens, output_tokens, ..Usage::default() })
    });
    Amount::of(&Usage { input_tokens, output_tokens, cost_usd, ..Usage::default() })
}

impl Budget {
    /// `spent` is what an earlier part of the same run or day used. It is not charged to `parent`.
    pub fn new(
        max_tokens: Option<u64>,
        max_cost: Option<f64>,
        spent: Usage,
        parent: Option<Arc<Self>>,
    ) -> Arc<Self> {
        let ledger = Mutex::new(Ledger { spent: Amount::of(&spent), ..Ledger::default() });
        let settled = parent.as_ref().map(|parent| parent.settled.clone()).unwrap_or_default();
        Arc::new(Self { max_tokens, max_cost, ledger, parent, settled })
    }

    pub fn is_limited(&self) -> bool {
        self.chain().any(|budget| budget.max_tokens.is_some() || budget.max_cost.is_some())
    }

    /// Holds the most that a request can cost. While others hold what it needs, it waits for them to
    /// settle; only then does it make do with less output, or fail.
    pub async fn reserve(self: &Arc<Self>, level: &Level, need: Need) -> Result<Reservation, Failure> {
        self.require_price(level)?;
        loop {
            // Made before the ledgers are read, so that no settlement in between is missed.
            let settled = self.settled.notified();
            if let Some(reservation) = self.try_reserve(level.price, need)? {
                return Ok(reservation);
            }
            settled.await;
        }
    }

    /// Whether a process may start: what is left must at least pay for its prompt.
    pub fn admit(&self, assignment: &Assignment) -> Result<(), Failure> {
        // claude reports its own cost.
        if assignment.engine.kind != Some(Kind::Claude) {
            self.require_price(&assignment.level)?;
        }
        let prompt = dearest(assignment.level.price, assignment.task.prompt.tokens(), 1);
        self.lock().iter().try_for_each(|(budget, ledger)| budget.allows(ledger.spent, prompt))
    }

    /// Counts what a process reported when it ended.
    pub fn charge(&self, usage: Usage) {
        self.book(Amount::default(), Amount::of(&usage));
    }

    fn try_reserve(
        self: &Arc<Self>,
        price: Option<Price>,
        need: Need,
    ) -> Result<Option<Reservation>, Failure> {
        let mut ledgers = self.lock();
        let affordable = |output| {
            let amount = dearest(price, need.input, output);
            ledgers.iter().try_for_each(|(budget, ledger)| budget.allows(ledger.spent, amount))
        };
        let (mut output, mut most) = (need.least_output.min(need.output), need.output);
        affordable(output)?;
        while output < most {
            let middle = most - (most - output) / 2;
            match affordable(middle) {
                Ok(()) => output = middle,
                Err(_) => most = middle - 1,
            }
        }

        let held = dearest(price, need.input, output);
        if ledgers.iter().any(|(budget, ledger)| budget.allows(ledger.spent.plus(ledger.held), held).is_err())
        {
            return Ok(None);
        }
        for (_, ledger) in &mut ledgers {
            ledger.held = ledger.held.plus(held);
        }
        Ok(Some(Reservation { budget: self.clone(), held, due: held, output_tokens: output }))
    }

    fn allows(&self, used: Amount, more: Amount) -> Result<(), Failure> {
        let dollars = |nanos| nanos as f64 / NANOS_PER_DOLLAR;
        let total = used.plus(more);
        let reason = match (self.max_tokens, self.max_cost) {
            (Some(max), _) if total.tokens > max => format!(
                "the budget of {max} tokens has {} left, and the next request may need {}",
                max.saturating_sub(used.tokens),
                more.tokens
            ),
            // A process that reports its own cost asks for nothing, and must not start on nothing.
            (_, Some(max)) if dollars(total.nanos) > max || (max > 0.0 && dollars(used.nanos) >= max) => {
                format!(
                    "the budget of ${max} has ${:.4} left, and the next request may need ${:.4}",
                    (max - dollars(used.nanos)).max(0.0),
                    dollars(more.nanos)
                )
            }
            _ => return Ok(()),
        };
        Err(Failure::new(Cause::Budget, reason))
    }

    fn require_price(&self, level: &Level) -> Result<(), Failure> {
        if level.price.is_none() && self.chain().any(|budget| budget.max_cost.is_some()) {
            let name = &level.name;
            let reason =
                format!("a limit on cost needs a price: set levels.{name}.price, or limit tokens instead");
            return Err(Failure::new(Cause::Budget, reason));
        }
        Ok(())
    }

    fn book(&self, released: Amount, spent: Amount) {
        for (_, mut ledger) in self.lock() {
            ledger.held = ledger.held.minus(released);
            ledger.spent = ledger.spent.plus(spent);
        }
        self.settled.notify_waiters();
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |budget| budget.parent.as_deref())
    }

    /// Every caller locks a child before its parent, so none deadlocks.
    fn lock(&self) -> Vec<(&Self, MutexGuard<'_, Ledger>)> {
        self.chain()
            .map(|budget| (budget, budget.ledger.lock().unwrap_or_else(PoisonError::into_inner)))
            .collect()
    }
}

/// Room for one request. Dropped unsettled, it is charged in full: nobody knows what was billed.
#[derive(Debug)]
pub struct Reservation {
    budget: Arc<Budget>,
    held: Amount,
    due: Amount,
    /// The limit on output that the request must carry.
    pub output_tokens: u64,
}

impl Reservation {
    pub fn settle(mut self, usage: Usage) {
        self.due = Amount::of(&usage);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.book(self.held, self.due);
    }
}
