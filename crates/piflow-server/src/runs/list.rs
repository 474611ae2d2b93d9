//! Listing runs, newest first. A run is read again only if its journal has changed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use piflow_core::record::{Millis, Outcome};
use piflow_engine::clock::{iso, millis};
use piflow_engine::error::EngineError;
use piflow_engine::folder::{RunFolder, RunStatus, places};
use piflow_engine::sync::lock;
use piflow_engine::views::RunSummary;
use serde::{Deserialize, Serialize};

use super::{QUEUED, Runs, status_name};
use crate::{Kind, Result};

pub const USUAL_PAGE: usize = 50;
pub const LARGEST_PAGE: usize = 1_000;
const UNREADABLE: &str = "unreadable";

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Only runs with this status.
    pub status: Option<String>,
    /// Only runs of the workflow or flow with this name.
    pub source: Option<String>,
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

#[derive(Serialize)]
pub struct Page {
    pub runs: Vec<Arc<RunSummary>>,
    pub next: Option<String>,
}

pub(super) type Cache = HashMap<PathBuf, Reading>;

/// A run as it was last read.
pub(super) struct Reading {
    /// The length and time of its journal. Absent if its status can change without them.
    stamp: Option<(u64, SystemTime)>,
    standing: Option<(RunStatus, Millis)>,
    summary: Arc<RunSummary>,
}

impl Runs {
    pub fn list(&self, filter: &Filter) -> Result<Page> {
        let limit = filter.limit.unwrap_or(USUAL_PAGE);
        if !(1..=LARGEST_PAGE).contains(&limit) {
            return Err(Kind::Invalid.because(format!("`limit` goes from 1 to {LARGEST_PAGE}")));
        }
        let cursor = filter.cursor.as_deref().map(|cursor| {
            cursor.split_once('_').ok_or_else(|| Kind::Invalid.because("`cursor` is no `next`"))
        });
        let cursor = cursor.transpose()?;
        let status = filter.status.as_deref().map(known_status).transpose()?;
        let mut runs = self.all();
        runs.retain(|run| {
            status.is_none_or(|status| status == run.status)
                && filter.source.as_ref().is_none_or(|source| *source == run.source)
                && cursor.is_none_or(|cursor| rank(run) < cursor)
        });
        runs.sort_unstable_by(|a, b| rank(b).cmp(&rank(a)));
        let last = (runs.len() > limit).then(|| &runs[limit - 1]);
        let next = last.map(|last| format!("{}_{}", last.started_at, last.run));
        runs.truncate(limit);
        Ok(Page { runs, next })
    }

    /// In no order.
    pub fn all(&self) -> Vec<Arc<RunSummary>> {
        let mut cache = lock(&self.cache);
        // Whatever is not put back has been deleted.
        let (mut known, mut runs) = (std::mem::take(&mut *cache), Vec::new());
        for root in places::parents(&self.workspace).iter().flat_map(|it| places::children(it)) {
            let folder = RunFolder::at(&root);
            let in_hand = self.in_hand(&folder);
            let Some(reading) = self.reading(&folder, known.remove(&root)) else { continue };
            let mut summary = reading.summary.clone();
            let overruled = in_hand
                .zip(reading.standing)
                .and_then(|(it, (status, at))| it.overrule(status, at));
            overruled.into_iter().for_each(|status| Arc::make_mut(&mut summary).status = status);
            runs.push(summary);
            cache.insert(root, reading);
        }
        runs
    }

    fn reading(&self, folder: &RunFolder, earlier: Option<Reading>) -> Option<Reading> {
        let journal = folder.journal().metadata().ok()?;
        let stamp = (journal.len(), journal.modified().ok()?);
        if earlier.as_ref().is_some_and(|it| it.stamp == Some(stamp)) {
            return earlier;
        }
        // Only a run that is read a second time is likely to be read a third.
        let run =
            if earlier.is_some() { self.recent.read(folder) } else { folder.read().map(Arc::new) };
        let (summary, standing, is_closed) = match run {
            Ok(run) => {
                let (pass, status) = (run.pass(), run.status());
                let summary =
                    RunSummary { status: status_name(status), ..RunSummary::of(folder, &run) };
                let is_closed = pass.closed.is_some_and(|it| it != Outcome::Superseded);
                (summary, Some((status, pass.updated_at)), is_closed)
            }
            Err(EngineError::NotARun(_)) => return None,
            Err(_) => (unreadable(folder, stamp.1), None, false),
        };
        let summary = Arc::new(RunSummary { run: self.address(folder), ..summary });
        Some(Reading { stamp: is_closed.then_some(stamp), standing, summary })
    }
}

/// A slip must not pass for a status that no run has just now.
fn known_status(word: &str) -> Result<&'static str> {
    use RunStatus::*;
    let of_runs =
        [Running, AwaitingInput, Paused, Interrupted, Completed, Failed, Timeout, Cancelled];
    let known = [&of_runs.map(RunStatus::name)[..], &[QUEUED, UNREADABLE]].concat();
    let found = known.iter().copied().find(|it| it.eq_ignore_ascii_case(word));
    found.ok_or_else(|| Kind::Invalid.because(format!("`status` is one of: {}", known.join(", "))))
}

fn rank(run: &RunSummary) -> (&str, &str) {
    (&run.started_at, &run.run)
}

/// One damaged run must not hide the others.
fn unreadable(folder: &RunFolder, modified: SystemTime) -> RunSummary {
    let at = iso(millis(modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()));
    RunSummary {
        status: UNREADABLE,
        folder: folder.root().to_string_lossy().into(),
        started_at: at.clone(),
        updated_at: at,
        ..RunSummary::default()
    }
}
