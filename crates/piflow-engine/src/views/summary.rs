//! A run in a list of runs.

use piflow_core::scheduler::Phase;
use serde::Serialize;

use crate::clock::iso;
use crate::folder::{RunFolder, Snapshot};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    pub run: String,
    /// The workflow's name.
    pub source: String,
    pub status: &'static str,
    pub folder: String,
    pub nodes: usize,
    pub finished: usize,
    pub started_at: String,
    pub updated_at: String,
    pub tokens: u64,
    pub cost: Option<f64>,
}

impl RunSummary {
    pub fn of(folder: &RunFolder, run: &Snapshot) -> Self {
        let (pass, history) = (run.pass(), &run.state.history);
        let is_done = |&node: &_| {
            matches!(pass.node(node).phase, Phase::Passed | Phase::Skipped | Phase::Rerouted)
        };
        Self {
            run: pass.settings.run.clone(),
            source: pass.settings.name.clone(),
            status: run.status().name(),
            folder: folder.root().to_string_lossy().into(),
            nodes: pass.graph.0.len(),
            finished: pass.selected().filter(is_done).count(),
            started_at: iso(history.started_at.unwrap_or(pass.opened_at)),
            updated_at: iso(pass.updated_at),
            tokens: history.usage.tokens(),
            cost: history.usage.cost(),
        }
    }
}
