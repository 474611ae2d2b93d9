//! The kill switch: work under way finishes, and nothing new starts.

use std::path::{Path, PathBuf};

use piflow_core::record::{Outcome, Parked};
use serde_json::json;

use super::audit::Audit;
use super::harness;
use crate::driver::Run;
use crate::error::{At, Result};
use crate::folder::{Flush, replace};

/// The environment variable that pauses every run of a process when it is 0.
pub const KILL_SWITCH: &str = "TAO_SWARM_ENABLED";

pub fn pause(workspace: &Path) -> Result<()> {
    replace(&marker(workspace), b"", Flush::Now)?;
    Audit::of(workspace).append("pause", None, json!({}))
}

/// Starts nothing: each paused run goes on when it is next driven.
pub fn unpause(workspace: &Path) -> Result<()> {
    match std::fs::remove_file(marker(workspace)) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => {
            removed.at("remove", marker(workspace))?;
            Audit::of(workspace).append("unpause", None, json!({}))
        }
    }
}

pub fn is_paused(workspace: &Path) -> bool {
    is_switched_off() || marker(workspace).exists()
}

/// Whether the environment pauses this process, which [`unpause`] cannot undo.
pub fn is_switched_off() -> bool {
    let value = std::env::var(KILL_SWITCH).unwrap_or_default();
    ["0", "false", "no", "off"].contains(&value.trim().to_lowercase().as_str())
}

/// Whether new work has to wait for a later pass. If so, this pass is told to close.
pub(crate) fn must_wait(run: &Run) -> bool {
    let outcome = if run.runner.as_ref().is_some_and(|runner| runner.is_winding_down()) {
        Outcome::Interrupted
    } else if is_paused(run.settings.project().as_ref()) {
        Outcome::Parked(Parked::Paused)
    } else {
        return false;
    };
    run.book.wind_down(outcome);
    true
}

fn marker(workspace: &Path) -> PathBuf {
    harness(workspace).join("paused")
}
