//! Listing runs, newest first. A run is read again only if its journal has changed.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use piflow_core::record::Outcome;
use piflow_engine::clock::{iso, millis};
use piflow_engine::error::EngineError;
use piflow_engine::folder::{RunFolder, places};
use piflow_engine::views::RunSummary;
use serde::{Deserialize, Serialize};

use super::{QUEUED, Runs};
use crate::{Kind, Result, lock};

pub const USUAL_PAGE: usize = 50;
pub const LARGEST_PAGE: usize = 1_000;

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

/// Summaries of runs that no driver had, with the length and time of their journals.
pub(super) type Cache = HashMap<PathBuf, ((u64, SystemTime), Arc<RunSummary>)>;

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
        let mut runs = self.all()?;
        runs.retain(|run| {
            filter.status.as_ref().is_none_or(|status| status == run.status)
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
    pub fn all(&self) -> Result<Vec<Arc<RunSummary>>> {
        // Asked first, so that a run which starts meanwhile is in one list or in both.
        let unstarted = self.host().map(|host| host.unstarted(None)).transpose()?;
        let mut runs: HashMap<PathBuf, _> = (unstarted.into_iter().flatten())
            .map(|it| (it.summary.folder.clone().into(), Arc::new(it.summary)))
            .collect();
        let mut cache = lock(&self.cache);
        let mut known = std::mem::take(&mut *cache);
        for root in places::parents(&self.workspace).iter().flat_map(|it| places::children(it)) {
            let folder = RunFolder::at(&root);
            let Some(mut summary) = self.summary(&folder, &mut known, &mut cache) else { continue };
            if self.host().is_some_and(|host| host.is_queued(&folder)) {
                Arc::make_mut(&mut summary).status = QUEUED;
            }
            runs.insert(root, summary);
        }
        Ok(runs.into_values().collect())
    }

    /// Moves it from `known` to `kept` if it still holds, so that deleted runs are forgotten.
    fn summary(
        &self,
        folder: &RunFolder,
        known: &mut Cache,
        kept: &mut Cache,
    ) -> Option<Arc<RunSummary>> {
        let journal = folder.journal().metadata().ok()?;
        let stamp = (journal.len(), journal.modified().ok()?);
        let (summary, is_at_rest) = match known.remove(folder.root()) {
            Some((then, summary)) if then == stamp => (summary, true),
            _ => {
                let (summary, is_at_rest) = match folder.read() {
                    Ok(run) => {
                        let is_closed =
                            run.pass().closed.is_some_and(|it| it != Outcome::Superseded);
                        (RunSummary::of(folder, &run), is_closed)
                    }
                    Err(EngineError::NotARun(_)) => return None,
                    Err(_) => (unreadable(folder, stamp.1), false),
                };
                (Arc::new(RunSummary { run: self.address(folder), ..summary }), is_at_rest)
            }
        };
        if is_at_rest {
            kept.insert(folder.root().into(), (stamp, summary.clone()));
        }
        Some(summary)
    }
}

fn rank(run: &RunSummary) -> (&str, &str) {
    (&run.started_at, &run.run)
}

/// One damaged run must not hide the others.
fn unreadable(folder: &RunFolder, modified: SystemTime) -> RunSummary {
    let at = iso(millis(modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()));
    RunSummary {
        status: "unreadable",
        folder: folder.root().to_string_lossy().into(),
        started_at: at.clone(),
        updated_at: at,
        ..RunSummary::default()
    }
}
