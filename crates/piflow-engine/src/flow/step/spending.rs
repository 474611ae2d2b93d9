//! A flow's budget. Only its child runs spend, so each is given what the flow has left.

use piflow_core::plan::Tool;
use piflow_core::record::{Budget, Event, Outcome, Parked};
use piflow_core::scheduler::Stage;
use piflow_core::usage::Usage;

use super::Step;
use super::call::Item;
use crate::error::Result;

impl Step<'_> {
    /// The budget of a child run that has spent `own` so far.
    pub(super) fn allowance(&self, own: &Usage) -> Budget {
        let (budget, spent) = (self.run.settings.budget, self.spent());
        if budget.exhausted_by(&spent).is_some() {
            return Budget { nano_usd: None, tokens: Some(0) };
        }
        let share = |cap: u64, spent: u64, own: u64| {
            let left = cap - spent;
            // A running agent is stopped at one and a half times its cap. A skill has just one, so
            // its cap can put that point where the flow's own would.
            let margin = if self.call.tool == Tool::AgentSkill { spent / 3 } else { 0 };
            own.saturating_add(left + margin)
        };
        Budget {
            nano_usd: budget.nano_usd.map(|cap| share(cap, spent.nano_usd, own.nano_usd)),
            tokens: budget.tokens.map(|cap| share(cap, spent.tokens(), own.tokens())),
        }
    }

    pub(super) fn note_spending(&self, usage: Usage) -> Result<()> {
        if usage == Usage::default() {
            return Ok(());
        }
        self.run.book.record(Event::Spent { node: self.node, usage })
    }

    /// A child reports what it spent when it stops, which a crash keeps it from doing.
    pub(super) fn recover_spending(&self) -> Result<()> {
        let cut_off = self.run.book.read(|state| {
            let history = state.history.node(self.id);
            let is_cut_off = history.calls.values().any(|call| call.stage == Stage::InFlight);
            is_cut_off.then(|| (history.usage, Vec::from_iter(history.calls.keys().copied())))
        });
        let Some((noted, positions)) = cut_off else { return Ok(()) };
        let mut total = Usage::default();
        for position in positions {
            // An item whose arguments were refused has no run.
            if let Ok(child) = Item::new(self, position, None).child_folder().read() {
                total += child.state.history.usage;
            }
        }
        self.note_spending(total.since(&noted))
    }

    /// Lets the work under way finish, and parks the flow until its budget is raised.
    pub(super) fn park_for_budget(&self) {
        let why = self.run.settings.budget.exhausted_by(&self.spent());
        self.run.book.wind_down(Outcome::Parked(why.unwrap_or(Parked::Budget)));
    }

    fn spent(&self) -> Usage {
        self.run.book.read(|state| state.history.usage)
    }
}
