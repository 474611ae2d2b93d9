//! Requests to a live driver from other processes. They are files in the record, where no node can
//! write, and the driver looks for them many times a second.

use std::fs;

use piflow_core::record::{Event, Outcome, Record};
use piflow_core::scheduler::apply;

use super::journal::{Journal, replay};
use super::lock::RunLock;
use super::{Flush, RunFolder, RunStatus, replace};
use crate::error::{EngineError, Result};
use crate::secrets::Secrets;
use crate::views::Views;

const CANCEL: &str = "cancel";
const STOP_PREFIX: &str = "stop-";

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Cancel,
    /// Ends the attempt of the node with this id.
    Stop(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cancellation {
    Done,
    /// The run had ended by itself.
    TooLate(RunStatus),
}

pub fn send(folder: &RunFolder, request: &Request) -> Result<()> {
    let name = match request {
        Request::Cancel => CANCEL.to_owned(),
        Request::Stop(id) => format!("{STOP_PREFIX}{id}"),
    };
    replace(&folder.record("control").join(name), b"", Flush::Later)
}

pub(crate) fn take(folder: &RunFolder) -> Vec<Request> {
    let entries = fs::read_dir(folder.record("control")).into_iter().flatten().flatten();
    let take_one = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let request = match name.strip_prefix(STOP_PREFIX) {
            Some(id) => Request::Stop(id.into()),
            None => (name == CANCEL).then_some(Request::Cancel)?,
        };
        fs::remove_file(entry.path()).is_ok().then_some(request)
    };
    entries.filter_map(take_one).collect()
}

/// Cancels a run whether or not a driver has it, and returns once its processes are gone.
pub fn cancel(folder: &RunFolder) -> Result<Cancellation> {
    let before = folder.read()?;
    if !before.is_driven && before.status().is_finished() {
        return Ok(Cancellation::TooLate(before.status()));
    }
    let _lock = loop {
        match RunLock::acquire(folder) {
            // Sent each time, because a driver that is just starting discards old requests.
            Err(EngineError::Driven(_)) => send(folder, &Request::Cancel)?,
            acquired => break acquired?,
        }
    };
    crate::driver::remote::check_is_here(folder)?;
    let mut replayed = replay(&folder.journal())?;
    match RunStatus::of(replayed.state.pass(), false) {
        RunStatus::Cancelled => return Ok(Cancellation::Done),
        status if status.is_finished() => return Ok(Cancellation::TooLate(status)),
        _ => {}
    }
    let event = Event::Closed { outcome: Outcome::Cancelled };
    let record = Record { at: crate::clock::now(), event };
    let mut journal = Journal::open(folder.journal(), replayed.length)?;
    journal.append(&record)?;
    journal.flusher()()?;
    apply(&mut replayed.state, &record).expect("bug: the run has a pass");
    Views::new(folder, &Secrets::from_environment()).write_all(&replayed.state)?;
    crate::flow::note_cancellation(&replayed.state)?;
    Ok(Cancellation::Done)
}
