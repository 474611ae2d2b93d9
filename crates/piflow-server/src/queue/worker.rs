//! Driving the runs in line, and waking parked ones.

use std::panic::{AssertUnwindSafe, catch_unwind};

use piflow_core::record::{Millis, Settings};
use piflow_core::scheduler::State;
use piflow_engine::driver::{Claim, Notice, Request};
use piflow_engine::error::EngineError;
use piflow_engine::folder::RunFolder;
use piflow_engine::{clock, flow};

use super::standing::{self, Standing, Watch};
use super::{Charge, News, Queue};
use crate::catalog::sources;
use crate::{Kind, Result, runs};

/// How many parked runs are checked for answers from other processes at each tick.
const WATCHED_PER_TICK: usize = 1_000;
const LONGEST_SETBACK_MS: Millis = 300_000;

impl Queue {
    pub(super) fn work(&self) {
        while let Some((folder, charge)) = self.board.take() {
            let driven = catch_unwind(AssertUnwindSafe(|| self.drive(&folder, charge)));
            let driven =
                driven.unwrap_or_else(|_| Err(Kind::Internal.because("bug: its driver panicked")));
            match driven
                .and_then(|it| it.map_or_else(|| Ok(standing::examine(&folder, charge)?), Ok))
            {
                Ok(Standing::Due) => self.set_back(&folder, None),
                Ok(standing) => {
                    self.board.note_progress(&folder);
                    self.act_on(&folder, Ok(standing));
                }
                Err(error) if error.kind == Kind::NotFound => self.forget(&folder),
                Err(error) => self.set_back(&folder, Some(error.message)),
            }
        }
    }

    /// Wakes the parked runs that can go on. `watched` is where the last call left off.
    pub fn tend(&self, watched: &mut Option<RunFolder>) {
        let mut stirring = self.board.ripe(clock::now(), flow::is_paused(self.runner.workspace()));
        let turn = self.board.parked_after(watched.as_ref(), WATCHED_PER_TICK);
        *watched = turn.get(WATCHED_PER_TICK - 1).map(|(folder, _)| folder.clone());
        stirring.extend(turn.into_iter().filter(|it| it.1.has_changed()).map(|it| it.0));
        stirring.iter().for_each(|folder| self.look_at(folder));
    }

    pub(super) fn look_at(&self, folder: &RunFolder) {
        if let Some(charge) = self.board.take_parked(folder) {
            self.act_on(folder, standing::examine(folder, charge));
        }
    }

    /// For a run that the caller has in hand.
    pub(super) fn act_on(&self, folder: &RunFolder, standing: Result<Standing, EngineError>) {
        match standing {
            Ok(Standing::Due) => self.board.enqueue(folder),
            Ok(Standing::Waiting(watch)) => self.board.park(folder, watch),
            Ok(Standing::Ended(status)) => {
                // Otherwise a power cut could keep the release and lose the ending.
                if let Err(error) = folder.flush() {
                    return self.set_back(folder, Some(error.to_string()));
                }
                self.release(folder);
                (self.log)(&format!("{}: {}", self.address(folder), flow::status_name(status)));
                let chat = self.board.remove(folder).and_then(|charge| charge.chat);
                chat.into_iter()
                    .for_each(|chat| self.tell(News::Ended { folder: folder.clone(), chat }));
            }
            Err(EngineError::NotARun(_)) => self.forget(folder),
            Err(error) => self.set_back(folder, Some(error.to_string())),
        }
    }

    /// What drives a run. A flow goes on as it was pinned, and a template as it is now, like
    /// `piflowctl run` with the same id.
    pub(super) fn request(&self, state: &State, folder: &RunFolder) -> Result<Request> {
        let pinned = self.runner.request(state);
        let earlier = &state.pass().settings;
        let mut request = match pinned {
            Some(request) if request.plan.flow.is_some() => return Ok(request),
            Some(mut request) => {
                let loaded = self.catalog.current();
                let mut plans = loaded.workflows.iter().filter_map(|it| it.plan.as_ref());
                let current = plans
                    .find(|it| it.folder == request.plan.folder && it.profile == earlier.profile);
                request.plan = current.cloned().unwrap_or(request.plan);
                request
            }
            None => {
                let mut options = sources::options(earlier.project().as_ref());
                options.profile = earlier.profile.clone();
                let plan = sources::workflow(earlier.source.as_ref(), &options).runnable()?;
                let request = Request::new(plan, Settings::clone(earlier))?;
                Request {
                    park: true,
                    runner: Some(self.runner.clone()),
                    fleet: self.runner.fleet(),
                    ..request
                }
            }
        };
        request.place(folder)?;
        Ok(request)
    }

    /// Returns how the run stands, if that is known without reading it again.
    fn drive(&self, folder: &RunFolder, charge: Charge) -> Result<Option<Standing>> {
        // Claiming would make the folder again.
        if !folder.exists() {
            return Ok(None);
        }
        let claim = match Claim::take(folder) {
            Err(EngineError::Driven(_)) => return Ok(None),
            taken => taken?,
        };
        if claim.state().pass.is_none() {
            return Ok(None);
        }
        if let Some(status) = standing::ending(claim.state(), charge) {
            return Ok(Some(Standing::Ended(status)));
        }
        let mut request = self.request(claim.state(), folder)?;
        if charge.is_resuming(claim.state()) {
            self.defaults.renew(&mut request.settings, &claim.state().history.usage);
        }
        let state = claim.drive(&request, &self.interrupt, &mut |notice| match notice {
            Notice::Asked(_) => self.tell(News::Asks(folder.clone())),
            Notice::Note(text) => (self.log)(&format!("{}: {text}", self.address(folder))),
            Notice::Opened { .. } | Notice::Changed { .. } | Notice::Activity { .. } => {}
        })?;
        if let Some(why) = runs::budget_trouble(&state) {
            (self.log)(&format!("{}: paused, because {why}", self.address(folder)));
        }
        Ok(standing::ending(&state, Charge { resume_past: None, ..charge }).map(Standing::Ended))
    }

    /// Tries again later and later, so that a full disk or a damaged run does not spin a worker.
    /// An answer that came just as the run parked is taken at once.
    fn set_back(&self, folder: &RunFolder, trouble: Option<String>) {
        if let Some(trouble) = &trouble {
            (self.log)(&format!("error: {} cannot go on: {trouble}", self.address(folder)));
        }
        let is_fault = trouble.is_some();
        match self.board.note_setback(folder, trouble) {
            0 if !is_fault => self.board.enqueue(folder),
            earlier => {
                let delay = LONGEST_SETBACK_MS.min(500 << earlier.min(10));
                self.board.park(folder, Watch::until(clock::now() + delay));
            }
        }
    }

    /// For a run whose folder somebody deleted.
    fn forget(&self, folder: &RunFolder) {
        self.release(folder);
        self.board.remove(folder);
    }
}
