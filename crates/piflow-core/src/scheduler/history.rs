//! What outlasts a pass: every attempt, answer and expense, by node id.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::{CallHistory, Ledger, Next, Stage, next};
use crate::json::weight;
use crate::record::{
    Absorbed, Answer, Attempt, AttemptKind, CallEnd, CallEvent, Drift, Files, Key, Millis, NodeIx,
    Pinned, Posed, Vertex, in_run,
};
use crate::usage::Usage;

#[derive(Clone, Debug, Default)]
pub struct History {
    pub files: Ledger,
    /// Of every attempt, also those that failed or never ended.
    pub usage: Usage,
    pub started_at: Option<Millis>,
    /// The nodes whose effect the run has gone by since it last completed or failed. A pass that
    /// follows may have begun by itself: after an answer, a wait or a crash.
    pub acted: BTreeSet<Arc<str>>,
    /// By the key of a root in the workspace, and for as long: a person's edits may be among them.
    pub absorbed: BTreeMap<String, Absorbed>,
    pub pinned: Option<Arc<Pinned>>,
    /// For how long some node has been at work, since the run began or last timed out.
    pub busy_ms: u64,
    /// The [`weight`] of the arguments and results of all calls so far.
    pub weight_of_calls: usize,
    /// The keys of all scratch paths so far.
    pub scratch: BTreeSet<String>,
    /// The keys of the files outside the run folder that hold a person's fix to a node's work, until
    /// the run is finished or a node works on them again.
    pub fixes: BTreeSet<String>,
    nodes: HashMap<Arc<str>, NodeHistory>,
}

#[derive(Clone, Debug, Default)]
pub struct NodeHistory {
    /// In order of number.
    pub attempts: Vec<Arc<Attempt>>,
    pub open: Option<OpenAttempt>,
    /// Hand edits to its outputs that have not faced its gates yet.
    pub edits: Files,
    /// With the number of the attempt that asked.
    pub answers: Vec<(u32, Answer)>,
    pub usage: Usage,
    /// For a step of a flow, by item.
    pub calls: BTreeMap<u32, CallHistory>,
    standing: Option<Arc<Attempt>>,
}

/// An attempt that began and has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenAttempt {
    pub node: NodeIx,
    pub number: u32,
    pub scope: Vec<String>,
    /// Empty unless the node has an effect.
    pub key: Key,
    pub at: Millis,
}

impl History {
    pub fn node(&self, id: &str) -> &NodeHistory {
        static NEVER_RAN: std::sync::LazyLock<NodeHistory> =
            std::sync::LazyLock::new(NodeHistory::default);
        self.nodes.get(id).unwrap_or(&NEVER_RAN)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Arc<str>, &NodeHistory)> {
        self.nodes.iter()
    }

    pub fn open_attempts(&self) -> impl Iterator<Item = &OpenAttempt> {
        self.nodes.values().filter_map(|node| node.open.as_ref())
    }

    fn node_mut(&mut self, id: &Arc<str>) -> &mut NodeHistory {
        self.nodes.entry(id.clone()).or_default()
    }

    pub(super) fn open_pass(&mut self, now: Millis) {
        self.started_at.get_or_insert(now);
        self.files.confirm_placements();
    }

    pub(super) fn observe(&mut self, files: &Files, cause: Drift) {
        for (key, version) in files {
            match (cause, self.files.get(key).and_then(|entry| entry.writer.clone())) {
                (Drift::Lost, _) => self.files.correct(key, version.clone()),
                (_, Some(writer)) if in_run(key) || cause == Drift::Mended => {
                    self.node_mut(&writer).edits.insert(key.clone(), version.clone());
                    self.files.correct(key, version.clone());
                }
                // The workspace is the user's, so a change there is simply its new state.
                (Drift::Edited | Drift::Mended, _) => {
                    self.fixes.remove(key);
                    self.files.disown(key, version.clone());
                }
            }
        }
    }

    pub(super) fn entrust(&mut self, id: &Arc<str>, keys: &[String], now: Millis) {
        for key in keys {
            self.files.write(key, self.files.current(key).cloned(), Some(id.clone()), now);
            self.fixes.insert(key.clone());
        }
    }

    /// Its files in the run folder arrive when it is reused; those elsewhere are there already.
    pub(super) fn import(&mut self, id: &Arc<str>, attempt: &Arc<Attempt>, now: Millis) {
        for (key, version) in attempt.outputs.iter().filter(|(key, _)| !in_run(key)) {
            self.files.write(key, version.clone(), Some(id.clone()), now);
        }
        let node = self.node_mut(id);
        node.attempts.push(attempt.clone());
        node.standing = Some(attempt.clone());
    }

    pub(super) fn begin(&mut self, id: &Arc<str>, open: OpenAttempt, scratch: &[String]) {
        self.scratch.extend(scratch.iter().cloned());
        self.node_mut(id).open = Some(open);
    }

    pub(super) fn call(&mut self, id: &Arc<str>, item: u32, event: &CallEvent, now: Millis) {
        if let CallEvent::Sent(value) | CallEvent::Ended(CallEnd::Done(value)) = event {
            self.weight_of_calls += weight(value);
        }
        self.node_mut(id).calls.entry(item).or_default().apply(event, now);
    }

    pub(super) fn forgive_calls(&mut self, id: &Arc<str>) {
        self.node_mut(id).calls.values_mut().for_each(CallHistory::forgive);
    }

    pub(super) fn spend(&mut self, id: &Arc<str>, usage: Usage) {
        self.usage += usage;
        self.node_mut(id).usage += usage;
    }

    pub(super) fn end(&mut self, id: &Arc<str>, attempt: &Arc<Attempt>, now: Millis) {
        let checked =
            self.node(id).standing.clone().filter(|_| attempt.kind == AttemptKind::Edited);
        for (key, version) in &attempt.outputs {
            // Outside the run folder nothing is put back for a check, so later writes are still there.
            let is_as_before =
                checked.as_ref().is_some_and(|it| it.outputs.get(key) == Some(version));
            let writer = || self.files.get(key).and_then(|entry| entry.writer.as_ref());
            if is_as_before && !in_run(key) && writer() != Some(id) {
                continue;
            }
            if attempt.kind == AttemptKind::Worked {
                self.fixes.remove(key);
            }
            self.files.write(key, version.clone(), Some(id.clone()), now);
        }
        // A step's only call leaves its result to this record.
        let calls = &self.node(id).calls;
        let is_done = |call: &CallHistory| matches!(call.stage, Stage::Ended(CallEnd::Done(_)));
        if !calls.is_empty() && !calls.values().any(is_done) {
            self.weight_of_calls += attempt.returned.as_ref().map_or(0, weight);
        }
        let node = self.node_mut(id);
        node.open = None;
        node.attempts.push(attempt.clone());
        if !attempt.was_cut_short() {
            node.stand_on(attempt.clone());
        }
    }

    pub(super) fn note_effect(&mut self, vertex: &Vertex, attempt: &Attempt) {
        if vertex.retry.has_effects && (attempt.passed() || attempt.has_acted()) {
            self.acted.insert(vertex.id.clone());
        }
    }

    pub(super) fn reuse(&mut self, id: &Arc<str>, number: u32) -> Option<Arc<Attempt>> {
        let attempt = self.node(id).attempt(number)?.clone();
        attempt.outputs.keys().for_each(|key| self.files.confirm(key));
        self.node_mut(id).stand_on(attempt.clone());
        Some(attempt)
    }

    pub(super) fn answer(&mut self, id: &Arc<str>, number: u32, answer: Answer) {
        self.node_mut(id).answers.push((number, answer));
    }
}

impl NodeHistory {
    /// The attempt whose verdict the node last went by.
    pub fn standing(&self) -> Option<&Arc<Attempt>> {
        self.standing.as_ref()
    }

    pub fn attempt(&self, number: u32) -> Option<&Arc<Attempt>> {
        self.attempts.iter().rfind(|attempt| attempt.number == number)
    }

    /// What its calls are asking, answered or not, each with its item.
    pub fn questions(&self) -> impl Iterator<Item = (u32, &Posed)> {
        self.calls.iter().flat_map(|(item, call)| call.questions().iter().map(|it| (*item, it)))
    }

    pub fn next_number(&self) -> u32 {
        self.attempts.last().map_or(1, |attempt| attempt.number + 1)
    }

    /// The answer that still holds for an attempt's question. A refusal that ended the run does
    /// not: running again asks again. One that led to a retry or another round does, or the loop
    /// would lose its place.
    pub fn standing_answer(&self, vertex: &Vertex, attempt: &Attempt) -> Option<&Answer> {
        let (_, answer) = self.answers.iter().rfind(|(number, _)| *number == attempt.number)?;
        (next(vertex, attempt, Some(answer)) != Next::Fail).then_some(answer)
    }

    fn stand_on(&mut self, attempt: Arc<Attempt>) {
        self.standing = Some(attempt);
        self.edits.clear();
    }
}
