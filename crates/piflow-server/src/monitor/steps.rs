//! What only a flow's steps have: calls, some of which are runs of their own.

use std::sync::Arc;

use piflow_core::record::{About, Attempt, CallEnd, NodeIx};
use piflow_core::scheduler::{CallHistory, Stage};
use piflow_engine::folder::RunFolder;
use piflow_engine::folder::questions::Marker;
use serde_json::{Value, json};

use super::{CHILD_MARK, Run, bounds};
use crate::{Kind, Result};

impl Run {
    /// The run that the call `name` started. The journal has to know of it, since a node may have
    /// written a folder that looks like one.
    pub fn child(&self, name: &str) -> Result<Self> {
        let state = &self.snapshot.state;
        let is_parent = |node: &NodeIx| state.step(*node).is_some_and(|it| it.tool.is_child_run());
        let parents = state.pass().selected().filter(is_parent);
        if !parents.flat_map(|node| self.calls(node)).any(|(own, _)| own == name) {
            return Err(Kind::NotFound.because(format!("no step has started a run `{name}`")));
        }
        let folder = RunFolder::at(self.folder.root().join(name));
        let snapshot = std::sync::Arc::new(folder.read()?);
        Ok(Self {
            address: format!("{}{CHILD_MARK}{name}", self.address),
            parent: Some(self.address.clone()),
            status: snapshot.status().name(),
            trouble: None,
            secrets: self.secrets.clone(),
            folder,
            snapshot,
        })
    }

    /// The run and node, at any depth, whose question the step `node` passes on under this hash.
    pub fn first_asker(&self, node: NodeIx, hash: &str) -> Option<(Self, NodeIx)> {
        let passes_on = |call: &CallHistory| {
            call.questions().iter().any(|it| it.hash == hash && matches!(it.about, About::Child(_)))
        };
        let mut calls = self.calls(node);
        let child = self.child(&calls.find(|(_, call)| passes_on(call))?.0).ok()?;
        let state = &child.snapshot.state;
        let asks = |node: &NodeIx| Marker::open(state, *node).iter().any(|it| it.hash == hash);
        let asker = state.pass().selected().find(asks)?;
        child.first_asker(asker, hash).or(Some((child, asker)))
    }

    fn calls(&self, node: NodeIx) -> impl Iterator<Item = (String, &CallHistory)> {
        let (state, id) = (&self.snapshot.state, &self.snapshot.pass().graph[node].id);
        let (step, calls) = (state.step(node), &state.history.node(id).calls);
        calls.iter().filter_map(move |(item, call)| Some((step?.name(id, *item), call)))
    }
}

/// A call's own result is left out: only the step's whole output was masked when it was recorded.
pub fn describe(run: &Run, node: NodeIx) -> Option<Value> {
    let step = run.snapshot.state.step(node)?;
    let id = &run.snapshot.pass().graph[node].id;
    let latest = run.snapshot.state.history.node(id).attempts.last().map(Arc::as_ref);
    let call = |(name, call): (String, &CallHistory)| {
        let has_run = step.tool.is_child_run() && call.args.is_some();
        json!({
            "status": status(call, latest, run.snapshot.is_driven),
            "args": call.args.as_ref().map(|args| bounds::pretty(args, &run.secrets)),
            "run": has_run.then(|| format!("{}{CHILD_MARK}{name}", run.address)),
            "name": name,
        })
    };
    Some(json!({
        "tool": step.address,
        "when": step.when,
        "calls": run.calls(node).take(bounds::LONGEST_LIST).map(call).collect::<Vec<_>>(),
        "callCount": run.calls(node).count(),
    }))
}

fn status(call: &CallHistory, latest: Option<&Attempt>, is_driven: bool) -> &'static str {
    match &call.stage {
        // The success of a step's only call is recorded as the step's.
        Stage::InFlight if latest.is_some_and(Attempt::passed) => "ok",
        Stage::Fresh => "pending",
        Stage::InFlight if is_driven => "running",
        Stage::InFlight | Stage::Ended(CallEnd::Unknown(_)) => "interrupted",
        Stage::Asking(_) => "awaiting-input",
        Stage::Ended(CallEnd::Done(_)) => "ok",
        Stage::Ended(CallEnd::Skipped) => "skipped",
        Stage::Ended(CallEnd::Failed(_) | CallEnd::Refused(_) | CallEnd::Aborted(_)) => "error",
    }
}
