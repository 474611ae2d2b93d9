//! Driving the runs of one search: quietly, and under one budget.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use piflow_core::record::{Budget, Outcome, Parked};
use piflow_core::usage::Usage;
use piflow_engine::driver::{Claim, Notice, Request};
use piflow_engine::folder::questions::Marker;
use piflow_engine::folder::{RunFolder, Snapshot};

use crate::driving;
use crate::error::{CommandError, CommandResult};
use crate::optimize::Past;

pub struct Launcher {
    budget: Budget,
    unjailed: bool,
    interrupt: Arc<AtomicBool>,
    pub spent: Cell<Usage>,
}

impl Launcher {
    pub fn new(budget: Budget, unjailed: bool) -> CommandResult<Self> {
        Ok(Self { budget, unjailed, interrupt: driving::interrupt_flag()?, spent: Cell::default() })
    }

    /// Returns a run that passed or failed; any other ending is an error.
    pub fn drive(
        &self,
        mut request: Request,
        answer: &mut dyn FnMut(&RunFolder, &Marker),
    ) -> CommandResult<Past> {
        let mut spent = self.spent.get();
        request.park = true;
        request.settings.unjailed = self.unjailed;
        request.settings.budget = Budget {
            nano_usd: self.budget.nano_usd.map(|cap| cap.saturating_sub(spent.nano_usd)),
            tokens: self.budget.tokens.map(|cap| cap.saturating_sub(spent.tokens())),
        };
        let folder = RunFolder::at(&request.settings.roots.run);
        let state = Claim::take(&folder)?.drive(&request, &self.interrupt, &mut |notice| {
            if let Notice::Asked(marker) = notice {
                answer(&folder, &marker);
            }
        })?;
        spent += state.history.usage;
        self.spent.set(spent);

        let pass = state.pass();
        let stop = match (&pass.error, pass.closed) {
            (Some(error), _) => &error.message,
            (None, Some(Outcome::Ok | Outcome::Failed)) => {
                return Ok(Past { folder, run: Snapshot { state, is_driven: false } });
            }
            (None, Some(Outcome::Parked(Parked::Budget))) => "the budget is spent",
            (None, Some(Outcome::Parked(Parked::UnknownCost))) => {
                "a model has no price, so only `--budget-tokens` can be kept"
            }
            (None, Some(Outcome::Parked(Parked::UsageLimit(_)))) => "a usage limit was reached",
            (None, Some(Outcome::Parked(Parked::Paused))) => "all runs are paused",
            (None, Some(Outcome::Parked(Parked::Question))) => {
                "an earlier node asks a question that its run did not answer"
            }
            (None, _) => return Err(CommandError::interrupted()),
        };
        Err(CommandError::failed(format!("nothing was staged: {stop}")))
    }
}
