//! Paths through a run's graph: back from a failure to where it began, and along the longest wait.

use std::collections::HashMap;
use std::iter::successors;
use std::sync::Arc;

use piflow_core::plan::Schedule;
use piflow_core::record::NodeIx;
use piflow_core::scheduler::{Pass, Phase};
use serde::Serialize;

use super::{NodeTelemetry, has_failed};
use crate::folder::Snapshot;
use crate::secrets::Secrets;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RootCause {
    pub failed: Arc<str>,
    /// Its earliest failed ancestor, which for the last round of a loop is the first; else itself.
    pub earliest_upstream: Arc<str>,
    /// An artifact of that ancestor, a missing one if there is any.
    pub via_path: Option<String>,
    /// From that ancestor to the failed node.
    pub chain: Vec<Arc<str>>,
    /// What went wrong at the start of the chain.
    pub reason: String,
}

/// The nodes that would bound the run's time with any number of slots and nothing reused.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CriticalPath {
    pub nodes: Vec<Arc<str>>,
    pub duration_ms: u64,
}

pub(super) fn root_causes(run: &Snapshot, secrets: &Secrets) -> Vec<RootCause> {
    let (pass, graph) = (run.pass(), &run.pass().graph);
    let places: HashMap<&str, NodeIx> = graph.iter().map(|(node, it)| (&*it.id, node)).collect();
    // For each node, its earliest failed ancestor and the predecessor that leads there.
    let mut origins: Vec<Option<(NodeIx, NodeIx)>> = Vec::with_capacity(graph.0.len());
    for (node, vertex) in graph.iter() {
        let through = |&before: &NodeIx| {
            let inherited = origins[before.index()].map(|(origin, _)| origin);
            Some((inherited.or(has_failed(run, before).then_some(before))?, before))
        };
        // A step comes after all earlier ones, but only those that it quotes can make it fail.
        let origin = match run.state.step(node) {
            Some(step) => {
                step.quotes.iter().filter_map(|id| through(places.get(id.as_str())?)).min()
            }
            None => vertex.needs.iter().filter_map(through).min(),
        };
        origins.push(origin);
    }
    let cause = |failed: NodeIx| {
        let was_rerouted = |node: &NodeIx| pass.node(*node).phase == Phase::Rerouted;
        let mut chain: Vec<_> =
            successors(Some(failed), |node| origins[node.index()].map(|it| it.1)).collect();
        let earliest = chain[chain.len() - 1];
        chain.extend(graph.replaced_by(earliest).take_while(was_rerouted));
        chain.reverse();
        let first = pass.node(chain[0]);
        let artifacts = first.attempt.iter().flat_map(|attempt| &attempt.artifacts);
        let via = artifacts.min_by_key(|artifact| artifact.exists).filter(|_| chain.len() > 1);
        RootCause {
            failed: graph[failed].id.clone(),
            earliest_upstream: graph[chain[0]].id.clone(),
            via_path: via.map(|artifact| artifact.path.clone()),
            reason: secrets.mask(first.issues().first().map_or("", String::as_str)).into(),
            chain: chain.into_iter().map(|node| graph[node].id.clone()).collect(),
        }
    };
    pass.selected().filter(|&node| has_failed(run, node)).map(cause).collect()
}

/// `nodes` are the first ones of the graph, in its order.
pub(super) fn critical_path(pass: &Pass, nodes: &[NodeTelemetry]) -> CriticalPath {
    // For each node, the length of the longest path that ends with it, and its last but one.
    let mut longest: Vec<(u64, Option<NodeIx>)> = Vec::with_capacity(nodes.len());
    let mut last: Option<(u64, NodeIx)> = None;
    for stage in nodes.chunk_by(|a, b| pass.graph[a.index].stage == pass.graph[b.index].stage) {
        let barrier = last.filter(|_| pass.settings.schedule == Schedule::Stages);
        for node in stage {
            let awaited = pass.awaited_by(node.index).iter();
            let before = awaited.map(|&it| (longest[it.index()].0, it)).chain(barrier).max();
            let length = before.map_or(0, |it| it.0) + node.duration_ms.unwrap_or(0);
            longest.push((length, before.map(|it| it.1)));
            last = last.max(Some((length, node.index)));
        }
    }
    let backwards = successors(last.map(|it| it.1), |node| longest[node.index()].1);
    let ran = backwards.map(|node| &nodes[node.index()]).filter(|node| node.duration_ms.is_some());
    let mut ids: Vec<_> = ran.map(|node| node.id.clone()).collect();
    ids.reverse();
    CriticalPath { nodes: ids, duration_ms: last.map_or(0, |it| it.0) }
}
