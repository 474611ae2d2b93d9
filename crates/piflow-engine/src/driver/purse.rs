//! One budget for a run and all the runs inside it, however many of them spend at once.

use std::sync::Mutex;

use piflow_core::record::{Budget, Parked};
use piflow_core::usage::Usage;

use crate::sync::lock;

/// The journal of a flow learns what a child run spent only when that stops. This knows at once.
pub struct Purse {
    budget: Budget,
    spent: Mutex<Usage>,
}

impl Purse {
    pub(super) fn new(budget: Budget, spent: Usage) -> Self {
        Self { budget, spent: Mutex::new(spent) }
    }

    pub(crate) fn spend(&self, usage: Usage) {
        *lock(&self.spent) += usage;
    }

    /// Why no further agent may start.
    pub(crate) fn exhausted(&self) -> Option<Parked> {
        self.budget.exhausted_by(&lock(&self.spent))
    }

    /// Whether running agents have to stop too.
    pub(crate) fn is_overrun(&self) -> bool {
        self.budget.overrun_by(&lock(&self.spent))
    }
}
