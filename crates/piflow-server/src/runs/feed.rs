//! A run's changes of status, numbered by their lines in the journal. So an id means the same to
//! every server, before and after a restart.

use std::sync::Arc;

use piflow_core::record::{Event, Record};
use piflow_core::scheduler::State;
use piflow_engine::clock::iso;
use piflow_engine::folder::{Replayed, RunFolder, RunStatus};
use serde_json::{Value, json};

use super::Runs;
use crate::Result;

pub struct Feed {
    folder: RunFolder,
    runs: Arc<Runs>,
    after: usize,
    replayed: Replayed,
    has_ended: bool,
}

impl Feed {
    pub fn new(folder: RunFolder, runs: Arc<Runs>, after: usize) -> Self {
        Self { folder, runs, after, replayed: Replayed::default(), has_ended: false }
    }

    /// The events since the last call, with their ids.
    pub fn poll(&mut self) -> Result<Vec<(usize, Value)>> {
        // Asked first, so that whatever the run writes before it is let go is read below.
        let is_in_hand = self.runs.in_hand(&self.folder).is_some();
        let mut events = Vec::new();
        self.replayed.catch_up(&self.folder.journal(), &mut |id, record, state| {
            if id > self.after {
                events.extend(event(record, state).map(|event| (id, event)));
            }
        })?;
        let pass = self.replayed.state.pass.as_ref();
        let is_finished = pass.is_some_and(|pass| RunStatus::of(pass, true).is_finished());
        self.has_ended = !is_in_hand && (is_finished || !self.folder.exists());
        Ok(events)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }
}

fn event(record: &Record, state: &State) -> Option<Value> {
    let (pass, at) = (state.pass.as_ref()?, iso(record.at));
    let status = super::status_name(RunStatus::of(pass, true));
    match (&record.event, record.event.node()) {
        (Event::Opened { .. } | Event::Closed { .. }, _) => {
            Some(json!({"type": "run", "at": at, "status": status}))
        }
        (Event::Placed { .. }, _) | (_, None) => None,
        (_, Some(node)) => Some(json!({
            "type": "node", "at": at, "status": status,
            "node": pass.graph[node].id, "nodeStatus": pass.node(node).status(),
        })),
    }
}
