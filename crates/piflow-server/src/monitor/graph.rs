//! All that the first view of a run needs, in one answer that stays small for each node.

use piflow_core::record::{Millis, NodeIx, Verdict};
use piflow_core::scheduler::{Phase, Status};
use piflow_core::usage::Usage;
use piflow_engine::clock;
use piflow_engine::folder::Snapshot;
use piflow_engine::views::node_status;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Run, bounds, inbox};

/// Of one node on the timeline, the latest.
const MOST_SPANS: usize = 20;

/// The time that one attempt took. The verdict is absent until it ends.
#[derive(Serialize)]
pub struct Span {
    pub attempt: u32,
    pub start: Millis,
    pub end: Option<Millis>,
    pub verdict: Option<Verdict>,
}

pub fn of(run: &Run) -> Value {
    let (snapshot, pass) = (&run.snapshot, run.snapshot.pass());
    let history = &snapshot.state.history;
    let context = history.pinned.as_ref().filter(|it| it.plan.flow.is_some()).map(|it| &it.context);
    let mut inputs = context.map_or_else(|| json!(pass.settings.args), |it| json!(it));
    for input in inputs.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
        if !input.is_string() {
            *input = bounds::pretty(input, &run.secrets).into();
        }
    }
    let about = json!({
        "run": run.address,
        "parent": run.parent,
        "source": pass.settings.name,
        "description": pass.settings.description,
        "inputs": inputs,
        "status": run.status,
        "folder": run.folder.root().to_string_lossy(),
        "workspace": pass.settings.roots.workspace,
        "error": run.trouble.as_ref().or(pass.error.as_ref().map(|error| &error.message)),
        "startedAt": history.started_at.unwrap_or(pass.opened_at),
        "updatedAt": pass.updated_at,
        "now": snapshot.is_driven.then(clock::now),
        "usage": usage(&history.usage),
    });
    let mut graph = bounds::value(about, &run.secrets);
    // A child's questions are its parent's to ask.
    graph["questions"] = if run.parent.is_none() { inbox::of(run).into() } else { json!([]) };
    graph["nodes"] = pass.graph.iter().map(|(node, _)| vertex(run, node)).collect();
    graph
}

/// Other nodes are named by their positions.
fn vertex(run: &Run, node: NodeIx) -> Value {
    let (state, pass) = (&run.snapshot.state, run.snapshot.pass());
    let (vertex, progress) = (&pass.graph[node], pass.node(node));
    let past = state.history.node(&vertex.id);
    let spans = spans(&run.snapshot, node);
    let mut shown = json!({
        "id": vertex.id,
        "status": status(&run.snapshot, node),
        "needs": vertex.needs,
        "spans": spans[spans.len().saturating_sub(MOST_SPANS)..],
    });
    if let Some(round) = vertex.round {
        shown["replaces"] = json!(round.replaces);
    }
    if let Some(step) = state.step(node) {
        shown["tool"] = json!(step.address);
    }
    if past.usage.responses > 0 {
        shown["usage"] = usage(&past.usage);
    }
    if matches!(progress.phase, Phase::Failed | Phase::Rerouted) {
        shown["issue"] = json!(progress.issues().first().map(|it| bounds::line(it, &run.secrets)));
    }
    shown
}

/// Finer than the status in `run.json`, which has one word for all that did not run.
pub fn status(run: &Snapshot, node: NodeIx) -> &'static str {
    let status = node_status(&run.state, node);
    match (status, run.pass().node(node).phase) {
        (Status::Running, _) if !run.is_driven => "interrupted",
        (Status::Pending | Status::AwaitingInput, _) if run.status().is_finished() => "not-run",
        (Status::Pending, Phase::Abandoned | Phase::LeftOut) => "not-run",
        (Status::Pending, Phase::Held) => "paused",
        (Status::Pending, Phase::Sleeping(_)) => "retrying",
        (Status::Blocked, Phase::Rerouted) => "rerouted",
        (Status::Reused, Phase::Skipped) => "unneeded",
        // A flow reuses nothing: its step merely ended before the run last parked.
        (Status::Reused, _) if run.state.step(node).is_some() => Status::Ok.name(),
        _ => status.name(),
    }
}

pub fn spans(run: &Snapshot, node: NodeIx) -> Vec<Span> {
    let past = run.state.history.node(&run.pass().graph[node].id);
    let mut spans = Vec::new();
    // A retry carries the start of its whole chain, and began once the attempt before was settled.
    let mut settled = 0;
    for attempt in &past.attempts {
        let (start, end) = (attempt.started_at.max(settled), attempt.ended_at);
        let (number, verdict) = (attempt.number, Some(attempt.verdict));
        spans.push(Span { attempt: number, start: start.min(end), end: Some(end), verdict });
        let answer = past.answers.iter().find(|(asker, _)| *asker == number);
        settled = answer.map_or(end, |(_, answer)| answer.at);
    }
    // A flow's step opens no attempt, so its calls tell that it is under way.
    let progress = run.pass().node(node);
    let is_calling = progress.running.is_some() || progress.phase == Phase::Asking;
    let first_call = past.calls.values().map(|call| call.started_at).min().filter(|_| is_calling);
    let open = past.open.as_ref().map(|open| (open.number, open.at));
    let open = open.or(first_call.map(|at| (past.next_number(), at.max(settled))));
    spans.extend(open.map(|(attempt, start)| Span { attempt, start, end: None, verdict: None }));
    spans
}

pub fn usage(usage: &Usage) -> Value {
    json!({"tokens": usage.tokens(), "cost": usage.cost(), "responses": usage.responses})
}
