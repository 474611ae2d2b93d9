//! What the commands that follow a run share.

use std::io::IsTerminal;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use piflow_engine::folder::{Follower, RunFolder, Snapshot};

use crate::error::{CommandResult, Exit};
use crate::terminal::clear_screen;
use crate::{driving, runs, stdout};

/// A follower is often started in the same breath as its run, which first has to compile.
const START_PATIENCE: Duration = Duration::from_secs(3);
const START_POLL: Duration = Duration::from_millis(50);

/// Finds the run, giving one that is just starting a moment to appear. It has been polled once.
pub fn attach(named: Option<&Path>) -> CommandResult<(RunFolder, Follower)> {
    let began = Instant::now();
    loop {
        let attached = runs::find(named).and_then(|folder| {
            let mut follower = Follower::new(&folder);
            follower.poll().map_err(|error| driving::explain(error, &folder))?;
            Ok((folder, follower))
        });
        if attached.is_ok() || began.elapsed() > START_PATIENCE {
            return attached;
        }
        sleep(START_POLL);
    }
}

/// Shows the run once; with an interval, again and again for as long as a driver has it.
pub fn show(
    named: Option<&Path>,
    interval: Option<Duration>,
    mut show: impl FnMut(&RunFolder, &Snapshot) -> CommandResult<()>,
) -> CommandResult {
    let Some(interval) = interval else {
        let folder = runs::find(named)?;
        let run = folder.read().map_err(|error| driving::explain(error, &folder))?;
        return show(&folder, &run).map(|()| Exit::Ok);
    };
    let (folder, mut follower) = attach(named)?;
    loop {
        let run = follower.poll().map_err(|error| driving::explain(error, &folder))?;
        if std::io::stdout().is_terminal() {
            clear_screen();
        }
        show(&folder, run)?;
        if !run.is_driven || stdout::is_lost() {
            return Ok(Exit::Ok);
        }
        sleep(interval);
    }
}
