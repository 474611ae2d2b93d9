//! Runs the steps of flows on the same driver as templates, and keeps what spans a project's
//! runs: its MCP servers, the audit log, the state view and the kill switch.

pub mod audit;
mod catalog;
mod events;
pub(crate) mod outbox;
mod pause;
mod report;
mod runner;
mod session;
mod state_view;
pub(crate) mod step;

use std::path::{Path, PathBuf};

use piflow_core::record::{Millis, Outcome, Parked};
use piflow_core::scheduler::State;

pub use self::events::{Emission, Listeners};
pub(crate) use self::pause::must_wait;
pub use self::pause::{KILL_SWITCH, is_paused, is_switched_off, pause, unpause};
pub use self::report::{report, shown_output, status_name};
pub use self::runner::{Runner, Setup, Start};
pub(crate) use self::session::{Session, note_cancellation};
use crate::folder::questions::Marker;

/// The project's folder for flow runs and for the files that span them.
pub fn harness(workspace: &Path) -> PathBuf {
    workspace.join(".harness")
}

/// When a parked run has to be driven again even if nobody answers.
pub fn next_wake(state: &State) -> Option<Millis> {
    let pass = state.pass.as_ref()?;
    match pass.closed {
        Some(Outcome::Parked(Parked::UsageLimit(until))) => Some(until),
        Some(Outcome::Parked(Parked::Question)) => {
            Marker::open_anywhere(state).iter().filter_map(Marker::deadline).min()
        }
        _ => None,
    }
}
