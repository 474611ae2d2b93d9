//! A flow run in the words of its own format: an entry of the state view.

use piflow_core::record::{Attempt, AttemptKind, NodeIx};
use piflow_core::scheduler::{Phase, State};
use serde_json::{Map, Value, json};

use crate::clock::iso;
use crate::folder::RunStatus;
use crate::secrets::Secrets;

/// The state view holds a hundred runs, so it leaves out larger outputs.
const LARGEST_OUTPUT_SHOWN: usize = 256 << 10;

/// An open pass counts as running. Secrets are masked.
pub fn report(state: &State, secrets: &Secrets) -> Value {
    let (pass, pinned) = (state.pass(), state.history.pinned.as_deref());
    let status = RunStatus::of(pass, true);
    let is_dry = pinned.is_some_and(|pinned| pinned.is_dry);
    let step = |node| (pass.graph[node].id.to_string(), step(state, node, is_dry));
    let mut report = json!({
        "flow_id": pass.settings.run,
        "name": pass.settings.name,
        "version": pinned.and_then(|pinned| Some(pinned.plan.flow.as_ref()?.version)),
        "status": status_name(status),
        "dry_run": is_dry,
        "started_at": state.history.started_at.map(iso),
        "updated_at": iso(pass.updated_at),
        "completed_at": status.is_finished().then(|| iso(pass.updated_at)),
        "context": pinned.map(|pinned| &pinned.context),
        "step_state": pass.selected().map(step).collect::<Map<_, _>>(),
    });
    secrets.mask_value(&mut report);
    report
}

/// A step's output without the secrets that were known when it ran.
pub fn shown_output(attempt: &Attempt) -> Option<&Value> {
    attempt.returned_masked.as_ref().or(attempt.returned.as_ref())
}

pub fn status_name(status: RunStatus) -> &'static str {
    if status == RunStatus::Dry { RunStatus::Completed.name() } else { status.name() }
}

pub(super) fn ending_name(attempt: &Attempt, is_dry: bool) -> &'static str {
    match attempt.kind {
        AttemptKind::Skipped if is_dry => "skipped_dry_run",
        AttemptKind::Skipped => "skipped",
        _ if attempt.passed() => "completed",
        _ => "failed",
    }
}

fn step(state: &State, node: NodeIx, is_dry: bool) -> Value {
    let pass = state.pass();
    let (progress, history) = (pass.node(node), state.history.node(&pass.graph[node].id));
    let is_at_work =
        matches!(progress.phase, Phase::Asking | Phase::Dispatched | Phase::Sleeping(_));
    let earlier = history.standing().filter(|attempt| attempt.passed() || !is_at_work);
    let Some(attempt) = progress.attempt.as_ref().or(earlier) else {
        let status = match progress.phase {
            Phase::Asking => "awaiting-input",
            _ if is_at_work => "running",
            _ => "pending",
        };
        let started_at = history.calls.values().map(|call| call.started_at).min().map(iso);
        return json!({"status": status, "started_at": started_at, "completed_at": null, "output": null});
    };
    let mut step = json!({
        "status": ending_name(attempt, is_dry),
        "started_at": iso(attempt.started_at),
        "completed_at": iso(attempt.ended_at),
        "output": null,
    });
    match shown_output(attempt).map(|output| (output, output.to_string().len())) {
        Some((_, bytes)) if bytes > LARGEST_OUTPUT_SHOWN => step["output_bytes"] = bytes.into(),
        Some((output, _)) => step["output"] = output.clone(),
        None => {}
    }
    if !attempt.passed() {
        step["error"] = attempt.issues.join("\n").into();
    }
    step
}
