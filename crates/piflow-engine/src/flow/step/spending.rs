//! A flow's budget. Only its child runs spend, all from the flow's own purse.

use piflow_core::record::{Event, Outcome, Parked};
use piflow_core::scheduler::Stage;
use piflow_core::usage::Usage;

use super::Step;
use super::call::Item;
use crate::error::Result;

impl Step<'_> {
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
        let unnoted = total.since(&noted);
        self.run.purse.spend(unnoted);
        self.note_spending(unnoted)
    }

    /// Lets the work under way finish, and parks the flow until its budget is raised.
    pub(super) fn park_for_budget(&self) {
        let why = self.run.purse.exhausted();
        self.run.book.wind_down(Outcome::Parked(why.unwrap_or(Parked::Budget)));
    }
}
