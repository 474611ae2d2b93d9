//! What a digest can use besides the run's own journal.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use piflow_core::record::{AttemptKind, Conduct};

use crate::agent::transcript;
use crate::folder::{RunFolder, Snapshot, places};

const MOST_RUNS: usize = 10;
/// No further journal is opened once this much has been read, so a long history costs nothing.
const ENOUGH_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Background {
    /// The mean time that each node took to pass in earlier runs.
    pub(super) usual_ms: HashMap<Arc<str>, u64>,
    pub(super) running: HashMap<Arc<str>, Conduct>,
}

impl Background {
    /// Learns from the latest runs of the same workflow that lie beside this one and came before it.
    pub fn of(folder: &RunFolder, run: &Snapshot) -> Self {
        let began = UNIX_EPOCH + Duration::from_millis(run.state.history.started_at.unwrap_or(0));
        let dated = |root| {
            let other = RunFolder::at(root);
            let journal = other.journal().metadata().ok()?;
            Some((journal.modified().ok().filter(|at| *at < began)?, journal.len(), other))
        };
        let mut others: Vec<_> =
            places::children(&folder.root().join("..")).filter_map(dated).collect();
        others.sort_by_key(|(modified, ..)| Reverse(*modified));

        let mut sums: HashMap<Arc<str>, (u64, u64)> = HashMap::new();
        let (mut runs, mut bytes) = (0, 0);
        for (_, length, other) in others {
            if runs == MOST_RUNS || bytes >= ENOUGH_BYTES {
                break;
            }
            bytes += length;
            let is_earlier = |other: &Snapshot| {
                other.pass().settings.source == run.pass().settings.source
                    && other.pass().settings.name == run.pass().settings.name
                    && other.state.history.started_at < run.state.history.started_at
            };
            let Some(other) = other.read().ok().filter(is_earlier) else { continue };
            runs += 1;
            for (id, node) in other.state.history.nodes() {
                let worked = node.attempts.iter().filter(|it| it.kind == AttemptKind::Worked);
                for attempt in worked.filter(|attempt| attempt.passed()) {
                    let (total, count) = sums.entry(id.clone()).or_default();
                    *total += attempt.ended_at.saturating_sub(attempt.started_at);
                    *count += 1;
                }
            }
        }
        let usual_ms = sums.into_iter().map(|(id, (total, count))| (id, total / count)).collect();
        Self { usual_ms, running: HashMap::new() }
    }

    /// Reads the logs of the attempts that have not ended.
    pub fn look_at_running(&mut self, folder: &RunFolder, run: &Snapshot) {
        let pass = run.pass();
        let look = |node| {
            let (id, (number, _)) = (&pass.graph[node].id, pass.node(node).running?);
            Some((id.clone(), transcript::conduct(&folder.attempt(id, number))))
        };
        self.running = pass.selected().filter_map(look).collect();
    }
}
