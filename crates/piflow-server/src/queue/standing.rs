//! What a run needs next, read from its folder alone. So it makes no difference whether an answer
//! came over HTTP, from the command line or in a file, nor whether the server was down meanwhile.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use piflow_core::record::{Millis, Outcome, Parked};
use piflow_core::scheduler::State;
use piflow_engine::error::Result;
use piflow_engine::folder::questions::Marker;
use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_engine::{clock, flow};

use super::Charge;

/// Another driver's death changes no file, so a run that it has is looked at this often.
const DRIVEN_ELSEWHERE_MS: Millis = 1_000;

pub enum Standing {
    Due,
    Waiting(Watch),
    Ended(RunStatus),
}

/// All that is kept of a parked run.
#[derive(Clone, Default)]
pub struct Watch {
    /// Its journal and the replies that it waits for, each with its stamp.
    files: Vec<(PathBuf, u64)>,
    wake_at: Option<Millis>,
    /// It waits for the kill switch to be released.
    is_held: bool,
}

pub fn examine(folder: &RunFolder, charge: Charge) -> Result<Standing> {
    // Each file is stamped before it is read, so that no later change goes unseen.
    let mut files = vec![stamped(folder.journal())];
    let (run, now) = (folder.read()?, clock::now());
    if run.is_driven {
        return Ok(Standing::Waiting(Watch::until(now + DRIVEN_ELSEWHERE_MS)));
    }
    if let Some(status) = ending(&run.state, charge) {
        return Ok(Standing::Ended(status));
    }
    let pass = run.pass();
    let Some(Outcome::Parked(parked)) = pass.closed.filter(|_| !charge.is_resuming(&run.state))
    else {
        return Ok(Standing::Due);
    };
    let questions = Marker::open_in(&run);
    files.extend(questions.iter().map(|it| stamped(it.reply_path(folder))));
    let wake_at = flow::next_wake(&run.state);
    let can_go_on = parked == Parked::Paused
        || wake_at.is_some_and(|at| at <= now)
        || questions.iter().any(|it| it.waiting_reply(folder).is_some());
    Ok(match can_go_on {
        true if !flow::is_paused(pass.settings.project().as_ref()) => Standing::Due,
        true => Standing::Waiting(Watch { files, wake_at: None, is_held: true }),
        false => Standing::Waiting(Watch { files, wake_at, is_held: false }),
    })
}

/// How the run has ended, unless somebody has asked it to go on from that very ending.
pub fn ending(state: &State, charge: Charge) -> Option<RunStatus> {
    let status = RunStatus::of(state.pass.as_ref()?, false);
    (status.is_finished() && !charge.is_resuming(state)).then_some(status)
}

impl Watch {
    pub fn until(at: Millis) -> Self {
        Self { wake_at: Some(at), ..Self::default() }
    }

    pub fn is_ripe(&self, now: Millis, is_paused: bool) -> bool {
        self.wake_at.is_some_and(|at| at <= now) || (self.is_held && !is_paused)
    }

    pub fn has_changed(&self) -> bool {
        self.files.iter().any(|(path, then)| stamp(path) != *then)
    }
}

fn stamped(path: PathBuf) -> (PathBuf, u64) {
    let stamp = stamp(&path);
    (path, stamp)
}

fn stamp(path: &std::path::Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    path.metadata()
        .ok()
        .map(|it| (it.ino(), it.len(), it.mtime(), it.mtime_nsec()))
        .hash(&mut hasher);
    hasher.finish()
}
