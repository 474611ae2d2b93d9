//! One node: why it ran or did not, and what each of its attempts came to.

use piflow_core::record::{Attempt, AttemptKind, NodeIx, Version};
use piflow_core::scheduler::{NodeHistory, Pass, Phase};
use piflow_engine::clock::iso;
use piflow_engine::flow::shown_output;
use serde_json::{Value, json};

use super::graph::{self, Span};
use super::{Run, bounds, steps};

/// The latest ones.
const MOST_ATTEMPTS: usize = 50;

pub fn describe(run: &Run, node: NodeIx) -> Value {
    let pass = run.snapshot.pass();
    let (vertex, progress) = (&pass.graph[node], pass.node(node));
    let past = run.snapshot.state.history.node(&vertex.id);
    let spans = graph::spans(&run.snapshot, node);
    let attempts = spans[spans.len().saturating_sub(MOST_ATTEMPTS)..].iter();
    let standing = progress.attempt.as_ref().map(|attempt| attempt.number);
    let step = steps::describe(run, node);
    let described = json!({
        "id": vertex.id,
        "why": why(pass, node, step.is_some()),
        "label": vertex.label,
        "step": step,
        "config": vertex.config,
        "current": progress.running.map(|(number, _)| number).or(standing),
        "attempts": attempts.map(|span| attempt(run, past, span)).collect::<Vec<_>>(),
    });
    bounds::value(described, &run.secrets)
}

fn why(pass: &Pass, node: NodeIx, is_step: bool) -> String {
    let (vertex, progress) = (&pass.graph[node], pass.node(node));
    let sender = vertex.round.map(|round| &pass.graph[round.after].id);
    let attempt = progress.attempt.as_ref().filter(|_| progress.running.is_none());
    match progress.phase {
        Phase::Waiting | Phase::Ready if pass.closed.is_some() => {
            "The run stopped before its turn.".into()
        }
        Phase::Waiting => "It waits for the nodes before it.".into(),
        Phase::Ready => "It waits for a free slot, or for a path that another node holds.".into(),
        Phase::Sleeping(until) => format!("It tries again at {}.", iso(until)),
        Phase::Held => "It needs a model, and the budget is spent.".into(),
        Phase::Skipped => "This round was not needed.".into(),
        Phase::Abandoned => "A node that it depends on failed.".into(),
        Phase::LeftOut => "It lies past `--until`.".into(),
        Phase::Dispatched | Phase::Asking | Phase::Passed | Phase::Rerouted | Phase::Failed => {
            match (attempt.map(|attempt| attempt.kind), &progress.reason, sender) {
                (Some(AttemptKind::Edited), ..) => {
                    "Its work stood, with any hand edits, so only its gates ran again.".into()
                }
                (Some(AttemptKind::Adopted), ..) => {
                    "Its files were taken as they stood, because of `--from` or `--done`.".into()
                }
                (Some(AttemptKind::Skipped), ..) => {
                    format!(
                        "Skipped: {}.",
                        attempt.and_then(|it| it.summary.as_deref()).unwrap_or("")
                    )
                }
                _ if is_step => String::new(),
                _ if progress.reused => "Reused: nothing that it depends on has changed.".into(),
                (_, Some(reason), _) => format!("Ran again: {reason}."),
                (_, None, Some(sender)) => format!("`{sender}` sent the work back."),
                (_, None, None) => "Ran: there was no earlier result to reuse.".into(),
            }
        }
    }
}

fn attempt(run: &Run, past: &NodeHistory, span: &Span) -> Value {
    let mut shown = json!(span);
    let Some(attempt) = past.attempt(span.attempt) else { return shown };
    let answers = past.answers.iter().filter(|(asker, _)| *asker == attempt.number);
    let promotes = attempt.promotes.iter().map(|promoted| {
        let value = bounds::pretty(&promoted.value.unpack(), &run.secrets);
        json!({"channel": promoted.channel, "value": value})
    });
    let steps = attempt.steps.iter().map(|step| {
        json!({
            "name": step.name, "durationMs": step.duration_ms,
            "problem": step.problem, "blocks": step.blocks,
        })
    });
    shown["result"] = json!({
        "tries": attempt.tries,
        "wasCutShort": attempt.was_cut_short(),
        "issues": attempt.issues,
        "summary": attempt.summary,
        "returned": shown_output(attempt).map(|it| bounds::pretty(it, &run.secrets)),
        "promotes": promotes.collect::<Vec<_>>(),
        "checks": attempt.pre_checks.iter().chain(&attempt.checks).collect::<Vec<_>>(),
        "steps": steps.collect::<Vec<_>>(),
        "files": files(attempt),
        "fileCount": attempt.outputs.len(),
        "answers": answers.map(|(_, answer)| answer).collect::<Vec<_>>(),
        "agent": attempt.agent.as_ref().map(|agent| json!({
            "executor": agent.executor, "model": agent.model, "usage": graph::usage(&agent.usage),
        })),
    });
    shown
}

/// Its artifacts, then whatever else it wrote.
fn files(attempt: &Attempt) -> Vec<Value> {
    let declared = attempt.artifacts.iter().map(|artifact| {
        let state = if artifact.exists { "written" } else { "missing" };
        json!({"path": artifact.path, "bytes": artifact.bytes, "state": state, "isArtifact": true})
    });
    let is_declared = |key: &String| attempt.artifacts.iter().any(|it| it.path == *key);
    let others = attempt.outputs.iter().filter_map(|(key, version)| {
        let (state, bytes) = match version {
            _ if is_declared(key) => return None,
            Some(Version::Folder) => return None,
            Some(Version::File { bytes, .. }) => ("written", *bytes),
            Some(Version::Link(_)) => ("written", 0),
            None => ("deleted", 0),
        };
        Some(json!({"path": key, "bytes": bytes, "state": state, "isArtifact": false}))
    });
    declared.chain(others).take(bounds::LONGEST_LIST).collect()
}
