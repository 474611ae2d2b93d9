//! One walk over the graph: which node may start, and what its end sets free.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use super::ancestry::Ancestry;
use super::holds::{Holds, Turn};
use super::layers::{Layers, Upstream};
use super::waits::Waits;
use super::{Action, Job, Next, Phase, Progress, next};
use crate::plan::{Schedule, When};
use crate::record::{
    Answer, Attempt, AttemptKind, Claim, FailureClass, Graph, Millis, NodeIx, Outcome, Parked,
    Posed, RunError, Settings,
};
use crate::scope;
use crate::token::Bindings;
use crate::usage::Usage;

#[derive(Clone, Debug)]
pub struct Pass {
    pub settings: Arc<Settings>,
    pub graph: Arc<Graph>,
    pub opened_at: Millis,
    pub updated_at: Millis,
    pub stopping: Option<Outcome>,
    pub closed: Option<Outcome>,
    pub error: Option<RunError>,
    pub(super) waits: Waits,
    pub(super) ancestry: Ancestry,
    pub(super) layers: Layers,
    nodes: Vec<Progress>,
    gates: Vec<Gate>,
    /// The lowest stage with an unfinished node, how many it has, and the outputs of those below.
    stage: (u32, usize, Upstream),
    /// Nodes that need no slot are in the second.
    ready: [BinaryHeap<Turn>; 2],
    /// With the paths that each holds.
    dispatched: HashMap<NodeIx, Vec<String>>,
    holds: Holds,
    slots_taken: usize,
    has_failed: bool,
    weight_of_state: usize,
    actions: Vec<Action>,
}

/// What stands between a node and its start.
#[derive(Clone, Debug, Default)]
struct Gate {
    unfinished: usize,
    doomed: bool,
    /// The outputs of all that it waits for; known once it is ready.
    upstream: Upstream,
    /// Its own outputs; known once it has finished.
    own: Upstream,
    /// Under `eager`, both together, worked out once for all that wait for it.
    through: Upstream,
    /// Of the values that its latest attempt promotes.
    weight: usize,
}

impl Pass {
    pub(super) fn open(settings: Arc<Settings>, graph: Arc<Graph>, now: Millis) -> Self {
        let waits = Waits::of(&graph, &settings);
        let barrier = usize::from(settings.schedule == Schedule::Stages);
        let gate = |all: &Vec<_>| Gate { unfinished: all.len() + barrier, ..Gate::default() };
        let mut pass = Self {
            opened_at: now,
            updated_at: now,
            stopping: None,
            closed: None,
            error: None,
            ancestry: Ancestry::new(graph.0.len()),
            layers: Layers::default(),
            nodes: vec![Progress::default(); graph.0.len()],
            gates: waits.before.iter().map(gate).collect(),
            stage: (0, graph.stage(0).count(), Upstream::default()),
            ready: Default::default(),
            dispatched: HashMap::new(),
            holds: Holds::default(),
            slots_taken: 0,
            has_failed: false,
            weight_of_state: 0,
            actions: Vec::new(),
            waits,
            settings,
            graph: graph.clone(),
        };
        for (node, vertex) in graph.iter() {
            if pass.settings.last_stage.is_some_and(|last| vertex.stage > last) {
                pass.nodes[node.index()].phase = Phase::LeftOut;
            } else if vertex.stage == 0 || pass.gates[node.index()].unfinished == 0 {
                pass.make_ready(node);
            }
        }
        pass
    }

    pub fn node(&self, node: NodeIx) -> &Progress {
        &self.nodes[node.index()]
    }

    /// The nodes that this pass covers.
    pub fn selected(&self) -> impl Iterator<Item = NodeIx> {
        self.graph.iter().map(|it| it.0).filter(|&node| self.node(node).phase != Phase::LeftOut)
    }

    /// The lowest stage that has not finished.
    pub fn current_stage(&self) -> u32 {
        self.stage.0
    }

    /// The outputs of everything that is sure to have finished before a ready node.
    pub fn upstream(&self, node: NodeIx) -> Upstream {
        self.gates[node.index()].upstream
    }

    /// The nodes that have to finish before this one starts, barriers between stages aside.
    pub fn awaited_by(&self, node: NodeIx) -> &[NodeIx] {
        &self.waits.before[node.index()]
    }

    /// The [weight](crate::json::weight) of what the other nodes have promoted.
    pub fn weight_of_state_besides(&self, node: NodeIx) -> usize {
        self.weight_of_state - self.gates[node.index()].weight
    }

    /// Whether it went well to the end of the whole graph.
    pub fn has_finished_the_run(&self) -> bool {
        self.closed == Some(Outcome::Ok) && self.nodes.iter().all(|it| it.phase != Phase::LeftOut)
    }

    pub fn is_busy(&self) -> bool {
        !self.dispatched.is_empty()
    }

    /// How the pass ends, once nothing more can happen in it. With `park`, it does not stay open
    /// for a person or a usage limit.
    pub fn outcome(&self, spent: &Usage, park: bool) -> Option<Outcome> {
        if self.is_busy() {
            return None;
        }
        if self.error.is_some() {
            return Some(Outcome::Failed);
        }
        if self.stopping.is_some() {
            return self.stopping;
        }
        let (mut waiting, mut held, mut done) = (None, None, true);
        for ((node, _), progress) in self.graph.iter().zip(&self.nodes) {
            match (progress.phase, progress.attempt.as_ref().and_then(|it| it.class())) {
                // A step sleeps without an attempt of its own, for the usage limit of its child run.
                (Phase::Sleeping(until), Some(FailureClass::UsageLimit(_)) | None) => {
                    waiting = waiting.or(Some(Parked::UsageLimit(until)));
                }
                (Phase::Sleeping(_), _) => return None,
                (Phase::Asking, _) => waiting = Some(Parked::Question),
                (Phase::Held, _) => {
                    held = self.settings.budget.exhausted_by(spent).or(Some(Parked::Budget));
                }
                (Phase::Passed | Phase::Rerouted | Phase::Skipped | Phase::LeftOut, _) => {}
                (Phase::Failed, _) if !self.is_fatal(node) => {}
                (
                    Phase::Waiting
                    | Phase::Ready
                    | Phase::Dispatched
                    | Phase::Failed
                    | Phase::Abandoned,
                    _,
                ) => done = false,
            }
        }
        if waiting.is_some() && held.is_none() && !park && !self.is_halted() {
            return None;
        }
        Some(match held.or(waiting) {
            Some(parked) if !self.has_failed => Outcome::Parked(parked),
            None if done => Outcome::Ok,
            Some(_) | None => Outcome::Failed,
        })
    }

    /// Whether the node has failed, and the run with it.
    pub fn is_fatal(&self, node: NodeIx) -> bool {
        let progress = self.node(node);
        let class = progress.attempt.as_ref().and_then(|attempt| attempt.class());
        let ends_run = matches!(class, Some(FailureClass::Halt | FailureClass::Interrupted));
        progress.phase == Phase::Failed && (ends_run || !self.graph[node].may_fail)
    }

    /// After a failure no further node starts, though one that has begun spends its retries.
    fn is_halted(&self) -> bool {
        self.has_failed && !self.settings.keep_going
    }

    pub(super) fn dispatch(&mut self) -> Vec<Action> {
        if self.closed.is_none() && self.stopping.is_none() && self.error.is_none() {
            while let Some(turn @ (_, Reverse(node))) = self.pop_ready() {
                let paths = self.exclusive_paths(node);
                let may_start = !self.is_halted() || self.node(node).retry.is_some();
                if may_start && self.holds.take(&paths, turn) {
                    self.start(node, paths);
                } else {
                    let next = self.holds.pass_on(&paths);
                    next.into_iter().for_each(|(_, Reverse(next))| self.enqueue(next));
                }
            }
        }
        std::mem::take(&mut self.actions)
    }

    fn pop_ready(&mut self) -> Option<Turn> {
        let has_slot = self.slots_taken < self.settings.max_concurrent;
        self.ready[1].pop().or_else(|| has_slot.then(|| self.ready[0].pop()).flatten())
    }

    fn start(&mut self, node: NodeIx, paths: Vec<String>) {
        let unneeded = (self.graph[node].round)
            .is_some_and(|round| self.node(round.after).phase != Phase::Rerouted);
        let progress = &mut self.nodes[node.index()];
        progress.phase = Phase::Dispatched;
        let job = if unneeded { Job::Skip } else { progress.retry.map_or(Job::First, Job::Retry) };
        self.slots_taken += usize::from(self.graph[node].runs_process);
        self.dispatched.insert(node, paths);
        self.actions.push(Action::Start { node, job });
    }

    fn exclusive_paths(&self, node: NodeIx) -> Vec<String> {
        let claims = &self.graph[node].claims;
        let by_state = claims.iter().any(|(_, text)| text.contains("state."));
        let state = if by_state { self.state_for(node) } else { Default::default() };
        let bindings = Bindings::new(&self.settings, &state);
        (claims.iter().filter(|(claim, _)| *claim != Claim::Fold))
            // With a token unset, the node fails before it writes anything.
            .filter_map(|(_, text)| bindings.resolve(text).ok())
            .map(|path| scope::absolute(&self.settings.roots.run, &path))
            .collect()
    }

    fn make_ready(&mut self, node: NodeIx) {
        self.gates[node.index()].upstream = match self.settings.schedule {
            Schedule::Stages => self.stage.2,
            Schedule::Eager => {
                let before = self.waits.before[node.index()].iter();
                Upstream::merge(before.map(|it| self.gates[it.index()].through))
            }
        };
        self.enqueue(node);
    }

    fn enqueue(&mut self, node: NodeIx) {
        self.nodes[node.index()].phase = Phase::Ready;
        let queue = &mut self.ready[usize::from(!self.graph[node].runs_process)];
        queue.push((self.waits.remaining[node.index()], Reverse(node)));
    }

    fn release(&mut self, node: NodeIx) {
        self.nodes[node.index()].running = None;
        if let Some(paths) = self.dispatched.remove(&node) {
            self.slots_taken -= usize::from(self.graph[node].runs_process);
            let next = self.holds.release(&paths);
            next.into_iter().for_each(|(_, Reverse(next))| self.enqueue(next));
        }
    }

    pub(super) fn begin(&mut self, node: NodeIx, number: u32, why: Option<String>, now: Millis) {
        let progress = &mut self.nodes[node.index()];
        progress.running = Some((number, now));
        progress.reason = why.or(progress.reason.take());
    }

    pub(super) fn conclude(
        &mut self,
        node: NodeIx,
        attempt: Arc<Attempt>,
        reused: bool,
        answer: Option<Answer>,
        now: Millis,
    ) {
        self.release(node);
        self.layers.stack(node, &attempt);
        let weight = attempt.promotes.iter().map(|promoted| promoted.value.weight()).sum();
        self.weight_of_state = self.weight_of_state_besides(node) + weight;
        self.gates[node.index()].weight = weight;
        let progress = &mut self.nodes[node.index()];
        (progress.attempt, progress.reused, progress.answer) = (Some(attempt), reused, answer);
        self.advance(node, now);
    }

    /// Returns the number of the attempt that asked; a second answer changes nothing.
    pub(super) fn answer(&mut self, node: NodeIx, answer: Answer, now: Millis) -> Option<u32> {
        let progress = &mut self.nodes[node.index()];
        let number = progress.attempt.as_ref().filter(|_| progress.phase == Phase::Asking)?.number;
        (progress.answer, progress.reused) = (Some(answer), false);
        self.advance(node, now);
        Some(number)
    }

    pub(super) fn skip(&mut self, node: NodeIx) {
        self.release(node);
        self.finish(node, Phase::Skipped);
    }

    pub(super) fn hold(&mut self, node: NodeIx) {
        self.release(node);
        self.nodes[node.index()].phase = Phase::Held;
    }

    pub(super) fn ask(&mut self, node: NodeIx) {
        self.actions.push(Action::Ask { node });
    }

    /// Starts a step again that was waiting for an answer. One that is running finds it itself.
    pub(super) fn take_up(&mut self, node: NodeIx) {
        if self.node(node).phase == Phase::Asking {
            self.enqueue(node);
        }
    }

    pub(super) fn suspend<'q>(
        &mut self,
        node: NodeIx,
        mut questions: impl Iterator<Item = &'q Posed>,
        until: Option<Millis>,
    ) {
        self.release(node);
        let Some(first) = questions.next() else {
            self.nodes[node.index()].phase = until.map_or(Phase::Waiting, Phase::Sleeping);
            return self.actions.extend(until.map(|until| Action::Sleep { node, until }));
        };
        self.nodes[node.index()].phase = Phase::Asking;
        self.ask(node);
        if first.answer.is_some() || questions.any(|posed| posed.answer.is_some()) {
            self.enqueue(node);
        }
    }

    pub(super) fn wake(&mut self, node: NodeIx) {
        if matches!(self.node(node).phase, Phase::Sleeping(_)) {
            self.enqueue(node);
        }
    }

    pub(super) fn fault(&mut self, node: Option<NodeIx>, error: RunError) {
        self.error.get_or_insert(error);
        if let Some(node) = node.filter(|node| self.dispatched.contains_key(node)) {
            self.release(node);
            self.nodes[node.index()].phase = Phase::Waiting;
        }
    }

    fn advance(&mut self, node: NodeIx, now: Millis) {
        let progress = &mut self.nodes[node.index()];
        let Some(attempt) = progress.attempt.clone() else { return };
        let is_news = !progress.reused && attempt.kind == AttemptKind::Worked;
        progress.retry = None;
        let phase = match next(&self.graph[node], &attempt, progress.answer.as_ref()) {
            Next::Pass => Phase::Passed,
            Next::Reroute => Phase::Rerouted,
            Next::Fail => Phase::Failed,
            Next::Hold => return self.hold(node),
            Next::Ask => {
                progress.phase = Phase::Asking;
                return self.actions.push(Action::Ask { node });
            }
            Next::Retry(retry, until) => {
                (progress.retry, progress.phase) = (Some(retry), Phase::Sleeping(until));
                return match until > now {
                    true => self.actions.push(Action::Sleep { node, until }),
                    false => self.enqueue(node),
                };
            }
        };
        let announced = self.graph[node].notify.is_some_and(|when| match when {
            When::Success => phase == Phase::Passed,
            When::Failure => phase != Phase::Passed,
            When::Always => true,
        });
        if announced && is_news && !attempt.was_cut_short() {
            self.actions.push(Action::Notify { node });
        }
        if phase != Phase::Failed {
            self.gates[node.index()].own = Upstream::of(&attempt);
        }
        self.nodes[node.index()].phase = phase;
        self.has_failed |= self.is_fatal(node);
        self.finish(node, phase);
    }

    /// Lets the node's waiters go on. One that cannot run finishes in its turn all the same, so
    /// that the order which it stood for still holds.
    fn finish(&mut self, node: NodeIx, phase: Phase) {
        let mut finished = vec![(node, phase)];
        while let Some((node, phase)) = finished.pop() {
            self.nodes[node.index()].phase = phase;
            let failed = phase == Phase::Abandoned || self.is_fatal(node);
            if self.settings.schedule == Schedule::Eager {
                let gate = &mut self.gates[node.index()];
                gate.through = gate.upstream.then(gate.own);
            }
            let mut freed = Vec::new();
            for waiter in &self.waits.after[node.index()] {
                self.gates[waiter.node.index()].doomed |= failed && waiter.depends;
                freed.push(waiter.node);
            }
            if self.graph[node].stage == self.stage.0 {
                freed.extend(self.count_towards_barrier());
            }
            for waiter in freed {
                let gate = &mut self.gates[waiter.index()];
                gate.unfinished = gate.unfinished.saturating_sub(1);
                match (gate.unfinished, self.nodes[waiter.index()].phase, gate.doomed) {
                    (0, Phase::Waiting, true) => finished.push((waiter, Phase::Abandoned)),
                    (0, Phase::Waiting, false) => self.make_ready(waiter),
                    _ => {}
                }
            }
        }
    }

    /// Notes that a node of the lowest open stage has finished; returns those that a barrier held.
    fn count_towards_barrier(&mut self) -> Vec<NodeIx> {
        let unfinished = |progress: &Progress| {
            use Phase::{Abandoned, Failed, Passed, Rerouted, Skipped};
            !matches!(progress.phase, Passed | Rerouted | Skipped | Failed | Abandoned)
        };
        self.stage.1 = self.stage.1.saturating_sub(1);
        let before = self.stage.0;
        while self.stage.1 == 0 && self.stage.0 < self.graph.stage_count() {
            let (stage, _, below) = self.stage;
            let own: Vec<_> =
                self.graph.stage(stage).map(|it| self.gates[it.index()].own).collect();
            let open = self.graph.stage(stage + 1).filter(|&it| unfinished(self.node(it))).count();
            self.stage = (stage + 1, open, below.then(Upstream::merge(own.into_iter())));
        }
        let opened = self.settings.schedule == Schedule::Stages && self.stage.0 != before;
        if opened { self.graph.stage(self.stage.0).collect() } else { Vec::new() }
    }
}
