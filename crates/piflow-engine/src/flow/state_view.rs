//! `.harness/dispatcher_state.json`: the unfinished flow runs and the latest finished ones.
//!
//! Processes merge their entries into it under a lock. Each collects its changes and writes them
//! in the background, so the cost of a run does not grow with the file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::harness;
use crate::error::{At, Result};
use crate::folder::{Flush, in_folder, replace};
use crate::process::StopSignal;
use crate::sync::lock;

const FINISHED_KEPT: usize = 100;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// A large file is written less often, so that it takes at most this share of one core.
const IDLE_PER_BUSY: u32 = 19;

pub(super) struct StateView {
    shared: Arc<Shared>,
    writer: Once,
    stop: StopSignal,
}

struct Shared {
    folder: PathBuf,
    pending: Mutex<HashMap<String, Box<RawValue>>>,
    /// Held for a whole write, so that one which returns has left nothing in flight.
    writing: Mutex<()>,
}

/// Its times are ISO 8601 in UTC, which sorts as text.
#[derive(Default, Deserialize)]
struct Summary<'a> {
    started_at: &'a str,
    updated_at: &'a str,
    completed_at: Option<&'a str>,
}

impl StateView {
    pub fn of(workspace: &Path) -> Self {
        let shared = Shared {
            folder: harness(workspace),
            pending: Mutex::default(),
            writing: Mutex::default(),
        };
        Self { shared: Arc::new(shared), writer: Once::new(), stop: StopSignal::default() }
    }

    pub fn update(&self, flow_id: &str, entry: &Value) {
        let entry = serde_json::value::to_raw_value(entry).expect("bug: a value is not JSON");
        lock(&self.shared.pending).insert(flow_id.into(), entry);
        self.writer.call_once(|| {
            let (shared, stop) = (self.shared.clone(), self.stop.clone());
            std::thread::spawn(move || {
                let mut pause = SHORTEST_INTERVAL;
                while !stop.sleep(pause) {
                    let start = Instant::now();
                    // What could not be written stays pending, and `write` reports the cause.
                    let _ = shared.write();
                    pause = SHORTEST_INTERVAL.max(start.elapsed() * IDLE_PER_BUSY);
                }
            });
        });
    }

    pub fn write(&self) -> Result<()> {
        self.shared.write()
    }
}

impl Drop for StateView {
    fn drop(&mut self) {
        self.stop.raise();
        let _ = self.write();
    }
}

impl Shared {
    fn write(&self) -> Result<()> {
        let _writing = lock(&self.writing);
        let changed = std::mem::take(&mut *lock(&self.pending));
        if changed.is_empty() {
            return Ok(());
        }
        self.merge(&changed).inspect_err(|_| {
            let mut pending = lock(&self.pending);
            for (id, entry) in changed {
                pending.entry(id).or_insert(entry);
            }
        })
    }

    fn merge(&self, changed: &HashMap<String, Box<RawValue>>) -> Result<()> {
        let turn = in_folder(&self.folder, || File::open(&self.folder)).at("lock", &self.folder)?;
        turn.lock().at("lock", &self.folder)?;
        let path = self.folder.join("dispatcher_state.json");
        // It is only a view, so one that cannot be read starts again.
        let text = fs::read_to_string(&path).unwrap_or_default();
        let mut entries: HashMap<String, &RawValue> =
            serde_json::from_str(&text).unwrap_or_default();
        for (id, entry) in changed {
            let known = entries.entry(id.clone()).or_insert(entry);
            // Another process may have driven the run further while this entry was pending.
            if summary(known).updated_at <= summary(entry).updated_at {
                *known = entry;
            }
        }
        let mut entries: Vec<_> =
            entries.into_iter().map(|(id, it)| (summary(it), id, it)).collect();
        entries.sort_unstable_by(|a, b| (b.0.completed_at, &b.1).cmp(&(a.0.completed_at, &a.1)));
        let finished = entries.partition_point(|it| it.0.completed_at.is_some());
        entries.drain(finished.min(FINISHED_KEPT)..finished);
        entries.sort_unstable_by(|a, b| (a.0.started_at, &a.1).cmp(&(b.0.started_at, &b.1)));
        let mut merged = String::from("{");
        for (position, (_, id, entry)) in entries.into_iter().enumerate() {
            let separator = if position == 0 { "\n  " } else { ",\n  " };
            merged.extend([separator, &Value::from(id).to_string(), ": ", entry.get()]);
        }
        replace(&path, (merged + "\n}\n").as_bytes(), Flush::Later)
    }
}

fn summary(entry: &RawValue) -> Summary<'_> {
    serde_json::from_str(entry.get()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unfinished_runs_stay_and_a_stale_entry_does_not_replace_a_newer_one() {
        let project = tempfile::tempdir().unwrap();
        let entry = |at: usize, is_finished: bool| {
            let at = format!("{at:03}");
            json!({"started_at": at, "updated_at": at, "completed_at": is_finished.then_some(&at)})
        };
        let view = StateView::of(project.path());
        (0..150).for_each(|at| view.update(&at.to_string(), &entry(at, at > 0)));
        view.write().unwrap();
        view.update("149", &entry(3, false));
        drop(view);
        let text = fs::read(project.path().join(".harness/dispatcher_state.json")).unwrap();
        let view: HashMap<String, Value> = serde_json::from_slice(&text).unwrap();
        assert_eq!(view.len(), 1 + FINISHED_KEPT);
        assert!(view.contains_key("0") && view.contains_key("50") && !view.contains_key("49"));
        assert_eq!(view["149"], entry(149, true));
    }
}
