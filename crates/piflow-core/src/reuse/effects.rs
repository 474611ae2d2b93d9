//! What is different for a node whose commands act on more than files.

use std::sync::Arc;

use super::explain::explain;
use super::key::{COMMIT, GATES, agree};
use super::{Decision, is_forced, rerun_command};
use crate::record::{Attempt, AttemptKind, FailureClass, Key, NodeIx, Vertex};
use crate::scheduler::{NodeHistory, State};

/// The attempts that may be reused. The store brings back files but not what was deployed, so an
/// effect outdates every result before it.
pub(super) fn since_last_effect<'a>(vertex: &Vertex, past: &'a NodeHistory) -> &'a [Arc<Attempt>] {
    let may_have_acted = |it: &Arc<Attempt>| {
        vertex.retry.has_effects
            && it.kind == AttemptKind::Worked
            && (it.was_cut_off() || it.steps.iter().any(|step| !step.is_gate))
    };
    &past.attempts[past.attempts.iter().rposition(may_have_acted).unwrap_or(0)..]
}

/// The node's latest work, if that ended at an unknown point of a command with an effect. Where the
/// effect is only presumed, a time-out is left to the node's retries.
pub fn in_doubt<'a>(vertex: &Vertex, past: &'a NodeHistory) -> Option<&'a Attempt> {
    let began = past.attempts.iter().rfind(|it| match it.kind {
        AttemptKind::Adopted => it.passed(),
        _ => it.class() != Some(FailureClass::Setup),
    })?;
    let is_cut = (vertex.retry.is_unrepeatable && began.was_cut_off())
        || (vertex.retry.has_effects && began.was_cut_short());
    (is_cut && began.kind == AttemptKind::Worked && !began.ended_cleanly()).then_some(&**began)
}

/// What becomes of a node that is [`in_doubt`], unless a person has asked for its work again.
pub(super) fn resolve_doubt(state: &State, node: NodeIx, key: &Key) -> Option<Decision> {
    let (vertex, settings) = (&state.pass().graph[node], &state.pass().settings);
    let cut = in_doubt(vertex, state.history.node(&vertex.id))?;
    let repeat = format!("To repeat it: {}", rerun_command(state, vertex));
    if !is_forced(state, node, cut) {
        return Some(Decision::Withhold(format!(
            "it was cut off, so its command may have had its effect. {repeat}. If all of its work \
             went through: piflowctl node {} {} --done",
            settings.run, vertex.id
        )));
    }
    settings.redo.as_ref().filter(|redo| redo.is_done)?;
    // A release may have made the commit itself. A lost worker's attempt comes without a key.
    if cut.key.is_empty() || agree(&cut.key, key, |name| ![GATES, COMMIT].contains(&name)) {
        return Some(Decision::TakeAsDone);
    }
    let change = explain(state, node, cut, key);
    Some(Decision::Withhold(format!("it is not done: {change} since it was cut off. {repeat}")))
}
