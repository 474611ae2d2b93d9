//! The questions that wait for a person, with the files that they are about.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::iter::once;

use piflow_core::record::{NodeIx, Version};
use piflow_engine::folder::RunFolder;
use piflow_engine::folder::questions::Marker;
use serde_json::{Value, json};

use super::{Monitor, Run, bounds};
use crate::runs::QUEUED;

/// Runs that may be asking, surest first. One that is running may have a node that waits.
const UNFINISHED: [&str; 5] = ["awaiting-input", "running", QUEUED, "paused", "interrupted"];
const MOST_RUNS: usize = 100;

pub fn all(monitor: &Monitor) -> Value {
    let runs = monitor.runs.all();
    let rank = |status| UNFINISHED.iter().position(|it| *it == status);
    let mut runs: Vec<_> = runs.iter().filter_map(|run| Some((rank(run.status)?, run))).collect();
    runs.sort_by_key(|(rank, run)| (*rank, Reverse(&run.started_at), &run.run));
    // A run that was deleted or damaged meanwhile must not hide the others' questions.
    let read = runs.iter().take(MOST_RUNS).map(|it| monitor.read(RunFolder::at(&it.1.folder)));
    let questions: Vec<_> = read.flatten().flat_map(|run| of(&run)).collect();
    json!({"questions": questions, "unreadRuns": runs.len().saturating_sub(MOST_RUNS)})
}

pub fn of(run: &Run) -> Vec<Value> {
    let state = &run.snapshot.state;
    let nodes = state.pass().selected().filter(|_| !run.snapshot.status().is_finished());
    let open =
        nodes.flat_map(|node| Marker::open(state, node).into_iter().map(move |it| (node, it)));
    open.take(bounds::LONGEST_LIST).map(|(node, marker)| question(run, node, &marker)).collect()
}

fn question(run: &Run, node: NodeIx, marker: &Marker) -> Value {
    let pass = run.snapshot.pass();
    let id = &pass.graph[node].id;
    let child = run.first_asker(node, &marker.hash);
    let (keeper, asker) = child.as_ref().map_or((run, node), |(child, asker)| (child, *asker));
    let keys = under_review(keeper, asker, marker);
    let files: Vec<_> = keys.iter().flat_map(|key| files_at(keeper, key)).collect();
    let mut question = json!(marker);
    question["run"] = json!(run.address);
    question["source"] = json!(pass.settings.name);
    question["asker"] = json!(id);
    question["folder"] = run.folder.root().to_string_lossy().into();
    question["isDriven"] =
        (run.snapshot.is_driven || ["running", QUEUED].contains(&run.status)).into();
    question["deadline"] = json!(marker.deadline());
    question["reply"] = json!(marker.waiting_reply(&run.folder));
    question["filesIn"] = json!(keeper.address);
    question["fileCount"] = files.len().into();
    question["files"] = files.into();
    bounds::value(question, &run.secrets)
}

/// A question that names no files is about the artifacts of the nearest nodes before it.
fn under_review(run: &Run, asker: NodeIx, marker: &Marker) -> Vec<String> {
    let pass = run.snapshot.pass();
    let mut keys: Vec<_> = marker.files.iter().map(|path| pass.settings.roots.key(path)).collect();
    let (mut nearest, mut seen) = (vec![asker], HashSet::new());
    while keys.is_empty() && !nearest.is_empty() {
        let needs = nearest.iter().flat_map(|node| &pass.graph[*node].needs);
        nearest = needs.copied().filter(|node| seen.insert(*node)).collect();
        let latest_round = |&node: &NodeIx| {
            let mut rounds = once(node).chain(pass.graph.replaced_by(node));
            rounds.find_map(|round| pass.node(round).attempt.as_ref())
        };
        let artifacts = nearest.iter().filter_map(latest_round).flat_map(|it| &it.artifacts);
        let mut listed = HashSet::new();
        let written = artifacts.filter(|it| it.exists && listed.insert(&it.path));
        keys = written.map(|artifact| artifact.path.clone()).collect();
    }
    keys
}

/// A folder stands for all the files in it.
fn files_at(run: &Run, key: &str) -> Vec<Value> {
    let within = run.snapshot.state.history.files.within(key);
    let known = within.filter_map(|(key, entry)| match entry.current.as_ref()? {
        Version::File { bytes, .. } => Some(json!({"path": key, "bytes": bytes})),
        Version::Link(_) => Some(json!({"path": key})),
        Version::Folder => None,
    });
    let known: Vec<_> = known.collect();
    if known.is_empty() { vec![json!({"path": key})] } else { known }
}
