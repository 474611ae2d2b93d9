//! The takes that a run's journal holds.

use std::collections::HashSet;

use piflow_core::plan::Call;
use piflow_core::record::{Attempt, AttemptKind, CallEnd, FailureClass, in_run};
use piflow_core::scheduler::{NodeHistory, Stage, State};

use super::{Replay, Take};
use crate::folder::RunFolder;

impl Replay {
    /// `state` is that of the run in `folder`.
    pub fn of_run(folder: &RunFolder, state: &State) -> Self {
        let mut replay = Self { recording: Some(folder.clone()), ..Self::default() };
        let plan = state.history.pinned.as_ref().map(|pinned| &pinned.plan);
        let vertices = state.pass.iter().flat_map(|pass| &pass.graph.0);
        let acting: HashSet<_> =
            vertices.filter(|it| it.retry.has_effects).map(|it| &it.id).collect();
        for (id, history) in state.history.nodes() {
            match plan.and_then(|plan| plan.node(id)?.call()) {
                Some(call) => replay.add_calls(id, call, history),
                None => replay.stub(id, takes(history, acting.contains(id))),
            }
        }
        replay.script.0.retain(|_, takes| !takes.is_empty());
        for (key, entry) in state.history.files.iter().filter(|(key, _)| !in_run(key)) {
            let versions = entry.original.iter().chain(&entry.current);
            replay.seen.extend(versions.map(|version| (key.clone(), version.clone())));
        }
        replay
    }

    /// Of each call, only the last try.
    fn add_calls(&mut self, id: &str, call: &Call, history: &NodeHistory) {
        let standing = history.standing();
        let returned = standing.and_then(|attempt| attempt.returned.as_ref());
        // A failure that ended the run is left only in the step's issues.
        let failed = standing.filter(|attempt| attempt.class() == Some(FailureClass::Infra));
        let issues = failed.map_or(&[][..], |attempt| &attempt.issues);
        for (item, course) in &history.calls {
            let (name, label) = match call.for_each {
                Some(_) => (format!("{id}.{item}"), format!("item {item}: ")),
                None => (id.into(), String::new()),
            };
            let outcome = match &course.stage {
                Stage::Ended(CallEnd::Done(result)) => Some(Ok(result)),
                _ if call.for_each.is_none() && returned.is_some() => returned.map(Ok),
                Stage::Ended(CallEnd::Failed(why)) => Some(Err(why.as_str())),
                _ => issues.iter().find_map(|issue| issue.strip_prefix(&label)).map(Err),
            };
            let take = outcome.map(|outcome| Take {
                returned: outcome.ok().cloned(),
                failure: outcome.err().map(|why| (FailureClass::Infra, why.into())),
                ..Take::default()
            });
            self.stub(&name, Vec::from_iter(take));
        }
    }
}

/// The chain of retries that led to the result which the node last went by.
fn takes(history: &NodeHistory, has_effects: bool) -> Vec<Take> {
    let last = history.standing().map_or(0, |attempt| attempt.number);
    let counts = |attempt: &Attempt| {
        let says_nothing = matches!(attempt.class(), Some(FailureClass::UsageLimit(_)));
        attempt.number <= last
            && attempt.kind == AttemptKind::Worked
            && !(says_nothing || attempt.was_cut_short())
    };
    let (mut takes, mut place) = (Vec::new(), u32::MAX);
    for attempt in history.attempts.iter().rev().filter(|attempt| counts(attempt)) {
        let take = match &attempt.agent {
            _ if attempt.tries.earlier() >= place => continue,
            Some(agent) => Take {
                files: agent.written.clone(),
                returned: attempt.returned.clone(),
                failure: agent.failure.clone(),
            },
            None if has_effects && attempt.class() != Some(FailureClass::Setup) => {
                commands_take(attempt)
            }
            None => continue,
        };
        place = attempt.tries.earlier();
        takes.push(take);
    }
    takes.reverse();
    takes
}

/// A failed gate is not part of it, since the replay runs the gates itself.
fn commands_take(attempt: &Attempt) -> Take {
    let failed = attempt.steps.iter().find(|step| step.blocks && !step.is_gate);
    let cut_off = attempt.issues.first().filter(|_| attempt.was_cut_off());
    let issue = failed.and_then(|step| step.problem.as_ref()).or(cut_off);
    let failure = attempt.class().zip(issue.cloned());
    Take { files: attempt.outputs.clone(), returned: None, failure }
}
