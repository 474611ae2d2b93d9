//! Asking running work to end.

use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::wire;
use crate::sync::lock;

/// Clones share their state. Once raised, it stays raised.
#[derive(Clone, Debug, Default)]
pub struct StopSignal(Arc<(Mutex<State>, Condvar)>);

#[derive(Debug, Default)]
struct State {
    raised: bool,
    /// The reapers of the processes that run under this signal.
    reapers: Vec<Arc<UnixStream>>,
}

/// While this lives, raising the signal ends what the reaper runs.
pub(super) struct Subscription<'a> {
    signal: &'a StopSignal,
    reaper: &'a Arc<UnixStream>,
}

impl StopSignal {
    pub fn raise(&self) {
        let (state, changed) = &*self.0;
        let mut state = lock(state);
        state.raised = true;
        state.reapers.drain(..).for_each(|reaper| wire::send_terminate(&reaper));
        changed.notify_all();
    }

    pub fn is_raised(&self) -> bool {
        lock(&self.0.0).raised
    }

    /// Returns early, with `true`, if the signal is raised.
    pub fn sleep(&self, duration: Duration) -> bool {
        let (state, changed) = &*self.0;
        let woken = changed.wait_timeout_while(lock(state), duration, |state| !state.raised);
        woken.unwrap_or_else(PoisonError::into_inner).0.raised
    }

    pub(super) fn subscribe<'a>(&'a self, reaper: &'a Arc<UnixStream>) -> Subscription<'a> {
        let mut state = lock(&self.0.0);
        if state.raised {
            wire::send_terminate(reaper);
        } else {
            state.reapers.push(Arc::clone(reaper));
        }
        Subscription { signal: self, reaper }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        lock(&self.signal.0.0).reapers.retain(|reaper| !Arc::ptr_eq(reaper, self.reaper));
    }
}
