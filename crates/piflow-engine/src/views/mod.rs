//! Files that show the journal to other programs. Nothing reads them back, and secrets are masked.

mod channels;
mod report;
mod summary;

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;

use piflow_core::json;
use piflow_core::plan::Plan;
use piflow_core::record::NodeIx;
use piflow_core::scheduler::{Phase, Progress, State};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use self::channels::{Channels, Gathered};
pub use self::report::{NodeReport, RunReport, class_name, node_status};
pub use self::summary::RunSummary;
use crate::error::{At, Result};
use crate::folder::{Flush, RunFolder, in_folder, replace};
use crate::secrets::Secrets;

/// Keeps each node's part of `run.json` as text, so that an update costs only what changed.
pub(crate) struct Views {
    folder: RunFolder,
    secrets: Secrets,
    nodes: Vec<Option<Arc<RawValue>>>,
    changed: BTreeSet<NodeIx>,
    channels: Channels,
    state_is_current: bool,
}

/// What is to be written. Gathering it needs the state, and writing it must not hold that up.
pub(crate) struct Update {
    run: Option<RunReport<Arc<RawValue>>>,
    state: Option<Gathered>,
}

impl Views {
    pub fn new(folder: &RunFolder, secrets: &Secrets) -> Self {
        Self {
            folder: folder.clone(),
            secrets: secrets.clone(),
            nodes: Vec::new(),
            changed: BTreeSet::new(),
            channels: Channels::default(),
            state_is_current: false,
        }
    }

    pub fn note_change(&mut self, node: NodeIx) {
        self.changed.insert(node);
    }

    pub fn is_stale(&self) -> bool {
        self.nodes.is_empty() || !self.changed.is_empty()
    }

    pub fn write_all(mut self, state: &State) -> Result<()> {
        let update = self.gather(state);
        self.write(update)
    }

    pub fn gather(&mut self, state: &State) -> Update {
        let pass = state.pass();
        self.nodes.resize(pass.graph.0.len(), None);
        for node in std::mem::take(&mut self.changed) {
            self.nodes[node.index()] = None;
            let vertex = &pass.graph[node];
            self.state_is_current &= vertex.promotes.is_empty() && vertex.question.is_none();
        }
        let mut run = RunReport::of(state, true);
        run.mask_error(&self.secrets);
        for node in pass.selected() {
            let text = self.nodes[node.index()].get_or_insert_with(|| {
                nested(&masked(&NodeReport::of(state, node), &self.secrets), 2)
            });
            run.nodes.insert(pass.graph[node].id.clone(), text.clone());
        }
        Update { run: Some(run), ..self.gather_state(state) }
    }

    /// Only `state.json`.
    pub fn gather_state(&mut self, state: &State) -> Update {
        let is_flow = state.history.pinned.as_ref().is_some_and(|it| it.plan.flow.is_some());
        let is_current = std::mem::replace(&mut self.state_is_current, true) || is_flow;
        Update { run: None, state: (!is_current).then(|| Gathered::of(state)) }
    }

    pub fn write(&mut self, update: Update) -> Result<()> {
        let write =
            |name, text: String| replace(&self.folder.record(name), text.as_bytes(), Flush::Later);
        // State first, so that whoever sees the run done finds its final state.
        if let Some(state) = update.state {
            write("state.json", self.channels.text(state, &self.secrets))?;
        }
        update.run.map_or(Ok(()), |run| write("run.json", json::pretty(&run)))
    }

    /// The graph after all expansion, unlike the template's own `workflow.json`.
    pub fn write_workflow(&self, plan: &Plan) -> Result<()> {
        let stage = |(nodes, index): (&[piflow_core::plan::Node], u32)| {
            let ids: Vec<_> = nodes.iter().map(|node| &node.id).collect();
            json!({"index": index, "phase": null, "parallel": ids.len() > 1, "nodeIds": ids})
        };
        let workflow = json!({
            "meta": {"name": plan.name, "description": plan.description},
            "profile": plan.profile,
            "stages": plan.stages().zip(1..).map(stage).collect::<Vec<_>>(),
        });
        replace(
            &self.folder.record("workflow.json"),
            json::pretty(&plan.with_edges(workflow)).as_bytes(),
            Flush::Later,
        )
    }

    /// The node's definition and its `io.json`. A reused node keeps those of its attempt.
    pub fn write_node(
        &self,
        node: &piflow_core::plan::Node,
        vertex: &piflow_core::record::Vertex,
        progress: &Progress,
    ) -> Result<()> {
        let has_ended = matches!(progress.phase, Phase::Passed | Phase::Failed | Phase::Rerouted);
        let Some(attempt) = progress.attempt.as_ref().filter(|_| has_ended) else { return Ok(()) };
        let folder = self.folder.node(&node.id);
        let io = folder.join("io.json");
        if progress.reused && io.exists() {
            return Ok(());
        }
        let reads: Vec<_> =
            node.ops.reads.iter().map(|it| piflow_core::scope::normalize(it)).collect();
        let text = masked(&report::io(vertex, &reads, progress, attempt), &self.secrets);
        in_folder(&folder, || fs::write(&io, &text)).at("write", &io)?;
        let copy = folder.join("node.json");
        node.origin.source.iter().try_for_each(|source| fs::write(&copy, source).at("write", &copy))
    }
}

/// The content of `run.json` at this moment.
pub fn run_json(state: &State, is_driven: bool, secrets: &Secrets) -> String {
    let (pass, mut report) = (state.pass(), RunReport::of(state, is_driven));
    report.nodes =
        pass.selected().map(|it| (pass.graph[it].id.clone(), NodeReport::of(state, it))).collect();
    masked(&report, secrets)
}

/// Masks within strings only, so that the result is still JSON. Most texts hold no secret, and
/// then the tree is never built.
fn masked(value: &impl Serialize, secrets: &Secrets) -> String {
    let text = json::pretty(value);
    if !text.contains('\\') && secrets.mask(&text) == text {
        return text;
    }
    let mut tree = serde_json::to_value(value).expect("bug: a view does not serialize");
    secrets.mask_value(&mut tree);
    json::pretty(&tree)
}

/// Pretty text, to stand `depth` levels down in other pretty text.
fn nested(text: &str, depth: usize) -> Arc<RawValue> {
    let indented = text.trim_end().replace('\n', &format!("\n{}", "  ".repeat(depth)));
    RawValue::from_string(indented).expect("bug: a view is not JSON").into()
}
