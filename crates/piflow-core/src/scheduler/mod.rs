//! The state of a run, and the one function that advances it.
//!
//! A run is a series of passes, one for each time that a driver takes it up. Every pass walks the
//! whole graph; what earlier passes achieved lives on in the [`History`] and is reused.

mod ancestry;
mod calls;
mod channels;
mod history;
mod holds;
mod layers;
mod ledger;
mod next;
mod pass;
mod progress;
mod waits;

use std::sync::Arc;

pub use self::calls::{CallHistory, Stage};
pub use self::channels::Writes;
pub use self::history::{History, NodeHistory, OpenAttempt};
pub use self::layers::Upstream;
pub use self::ledger::{FileEntry, Ledger};
pub use self::next::{Next, Retry, next};
pub use self::pass::Pass;
pub use self::progress::{Phase, Progress, Status};
pub use self::waits::widest_path;
use crate::record::{
    Attempt, CallEvent, Event, Files, Millis, NodeIx, Outcome, Placing, Record, in_run,
};

#[derive(Clone, Debug, Default)]
pub struct State {
    pub history: History,
    /// The latest pass, open or closed.
    pub pass: Option<Pass>,
}

/// What the host of the scheduler has to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Answered by one of `Ended`, `Reused`, `Skipped`, `Held`, `Suspended` and `Faulted`.
    Start {
        node: NodeIx,
        job: Job,
    },
    /// Answered by `Answered`, or for a step by one for each of its calls' questions.
    Ask {
        node: NodeIx,
    },
    /// Answered by `Woke`.
    Sleep {
        node: NodeIx,
        until: Millis,
    },
    Notify {
        node: NodeIx,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Job {
    /// Reuse an earlier result, or make the first attempt.
    First,
    Retry(Retry),
    /// The round is not needed: only take away what the node left in an earlier pass.
    Skip,
}

/// A record that cannot follow the ones before it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("it refers to {0} that no earlier record has")]
pub struct Unfounded(&'static str);

/// Advances the state by one record. Time comes from the record, so a replay decides alike.
pub fn apply(state: &mut State, record: &Record) -> Result<Vec<Action>, Unfounded> {
    let State { history, pass } = state;
    let now = record.at;
    match &record.event {
        Event::Opened { settings, graph } => {
            let earlier = pass.as_ref().map(|pass| &pass.graph);
            let graph = graph.as_ref().or(earlier).filter(|graph| graph.is_sound());
            let graph = graph.ok_or(Unfounded("a graph"))?.clone();
            history.open_pass(now);
            Ok(pass.insert(Pass::open(settings.clone(), graph, now)).dispatch())
        }
        Event::Pinned(pinned) => {
            history.pinned = Some(pinned.clone());
            Ok(Vec::new())
        }
        Event::Observed { files, cause } => {
            history.observe(files, *cause);
            Ok(Vec::new())
        }
        Event::Entrusted { id, keys } => {
            history.entrust(id, keys, now);
            Ok(Vec::new())
        }
        Event::Absorbed { root, digests } => {
            history.absorbed.insert(root.clone(), *digests);
            Ok(Vec::new())
        }
        Event::Imported { id, attempt } => {
            history.import(id, attempt, now);
            Ok(Vec::new())
        }
        event => {
            let pass = pass.as_mut().ok_or(Unfounded("a pass"))?;
            if event.node().is_some_and(|node| node.index() >= pass.graph.0.len()) {
                return Err(Unfounded("a node"));
            }
            if pass.is_busy() {
                history.busy_ms += now.saturating_sub(pass.updated_at);
            }
            pass.updated_at = now;
            apply_in_pass(history, pass, event, now)?;
            Ok(pass.dispatch())
        }
    }
}

fn apply_in_pass(
    history: &mut History,
    pass: &mut Pass,
    event: &Event,
    now: Millis,
) -> Result<(), Unfounded> {
    let graph = pass.graph.clone();
    match event {
        Event::Pinned(_)
        | Event::Opened { .. }
        | Event::Observed { .. }
        | Event::Entrusted { .. }
        | Event::Absorbed { .. }
        | Event::Imported { .. } => {}
        Event::Call { node, item, event } => {
            let id = &graph[*node].id;
            history.call(id, *item, event, now);
            match event {
                CallEvent::Sent(_) if pass.node(*node).running.is_none() => {
                    pass.begin(*node, history.node(id).next_number(), None, now);
                }
                CallEvent::Asked(_) => pass.ask(*node),
                CallEvent::Answered { .. } => pass.take_up(*node),
                CallEvent::Sent(_) | CallEvent::Withdrawn | CallEvent::Ended(_) => {}
            }
        }
        Event::Suspended { node, until } => {
            pass.suspend(*node, history.node(&graph[*node].id).questions().map(|it| it.1), *until);
        }
        Event::Placed { node, files, cause } => place(history, pass, *node, files, *cause, now),
        Event::Began { node, number, scope, scratch, reason, key } => {
            let (scope, key) = (scope.clone(), key.clone());
            let open = OpenAttempt { node: *node, number: *number, scope, key, at: now };
            history.begin(&graph[*node].id, open, scratch);
            pass.begin(*node, *number, reason.clone(), now);
        }
        Event::Spent { node, usage } => history.spend(&graph[*node].id, *usage),
        Event::Ended { node, attempt } => {
            history.end(&graph[*node].id, attempt, now);
            history.note_effect(&graph[*node], attempt);
            pass.conclude(*node, attempt.clone(), false, None, now);
        }
        Event::Reused { node, number } => {
            let id = &graph[*node].id;
            let attempt = history.reuse(id, *number).ok_or(Unfounded("an attempt"))?;
            let answer = history.node(id).standing_answer(&graph[*node], &attempt).cloned();
            history.note_effect(&graph[*node], &attempt);
            pass.conclude(*node, attempt, true, answer, now);
        }
        Event::Skipped { node } => pass.skip(*node),
        Event::Held { node } => pass.hold(*node),
        Event::Answered { node, answer } => {
            if let Some(number) = pass.answer(*node, answer.clone(), now) {
                history.answer(&graph[*node].id, number, answer.clone());
            }
        }
        Event::Woke { node } => pass.wake(*node),
        Event::Faulted { node, error } => pass.fault(*node, error.clone()),
        Event::Stopping { outcome } => pass.stopping = Some(*outcome),
        Event::Closed { outcome } => {
            if pass.error.is_none() {
                history.files.confirm_placements();
            }
            if history.pinned.is_some() && matches!(outcome, Outcome::Failed | Outcome::TimedOut) {
                let failed = pass.selected().filter(|&node| pass.is_fatal(node));
                failed.for_each(|node| history.forgive_calls(&graph[node].id));
            }
            if *outcome == Outcome::TimedOut {
                history.busy_ms = 0;
            }
            if matches!(outcome, Outcome::Ok | Outcome::Failed) {
                history.acted.clear();
                history.absorbed.clear();
            }
            pass.closed = Some(*outcome);
            if pass.has_finished_the_run() {
                history.fixes.clear();
            }
        }
    }
    Ok(())
}

fn place(
    history: &mut History,
    pass: &mut Pass,
    node: Option<NodeIx>,
    files: &Files,
    cause: Placing,
    now: Millis,
) {
    for (key, version) in files {
        let writer = match (cause, node) {
            (Placing::Withdraw, _) | (_, None) => {
                pass.layers.withdraw(key, node).map(|below| pass.graph[below].id.clone())
            }
            (Placing::Restore, Some(node)) => Some(pass.graph[node].id.clone()),
            (Placing::Fold, Some(node)) => {
                pass.layers.fold(key, node, version.clone());
                history.files.get(key).and_then(|entry| entry.writer.clone())
            }
        };
        history.files.place(key, version.clone(), writer, now);
    }
}

impl State {
    /// What the node calls, if it is a step of a flow.
    pub fn step(&self, node: NodeIx) -> Option<&crate::plan::Call> {
        self.history.pinned.as_ref()?.plan.nodes.get(node.index())?.call()
    }

    /// The open pass. Only for code that runs on behalf of one.
    pub fn pass(&self) -> &Pass {
        self.pass.as_ref().expect("bug: no pass has been opened")
    }

    /// What has to be put in the run folder so that a node finds it as a clean run would leave it:
    /// without its own earlier outputs, nor, within `scope`, those of nodes still to come.
    pub fn withdrawal(&self, node: NodeIx, scope: &[String]) -> Files {
        let (pass, files) = (self.pass(), &self.history.files);
        let id = &pass.graph[node].id;
        let standing = self.history.node(id).standing().map(Arc::as_ref);
        let left = standing.into_iter().flat_map(|attempt: &Attempt| attempt.outputs.keys());
        let nearby = scope.iter().flat_map(|root| files.within(root)).map(|(key, _)| key);
        let is_stale = |key: &&String| {
            let writer = files.get(key).and_then(|entry| entry.writer.as_ref());
            writer.is_some_and(|writer| writer == id || !pass.layers.holds(key))
        };
        (files.written_by(id).chain(left).chain(nearby))
            .filter(|key| in_run(key))
            .filter(is_stale)
            .map(|key| {
                let original = || files.get(key).and_then(|entry| entry.original.clone());
                (key.clone(), pass.layers.below(key, node).unwrap_or_else(original))
            })
            .collect()
    }

    /// The same for the outputs of nodes that the workflow no longer has.
    pub fn orphans(&self) -> Files {
        let (pass, files) = (self.pass(), &self.history.files);
        let ids: std::collections::HashSet<_> = pass.graph.0.iter().map(|it| &it.id).collect();
        (files.within(""))
            .filter(|(_, entry)| entry.writer.as_ref().is_some_and(|id| !ids.contains(id)))
            .map(|(key, entry)| (key.clone(), entry.original.clone()))
            .collect()
    }
}
