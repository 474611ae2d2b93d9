//! A host that finishes the scheduler's jobs in random order, crashes now and then, and checks the
//! scheduler's promises as it goes.

use std::collections::HashSet;
use std::sync::Arc;

use piflow_core::digest::Digest;
use piflow_core::record::{
    Answer, Asked, Attempt, Event, Failure, FailureClass, Key, NodeIx, Outcome, Packed, Promoted,
    Record, Tries, Verdict, Version,
};
use piflow_core::reuse::{Decision, Part, decide};
use piflow_core::scheduler::{Action, Job, Phase, State, apply};
use piflow_core::scope;
use serde_json::{Value, json};

use crate::world::World;

pub struct Ending {
    pub outcome: Outcome,
    /// How each node ended and the state that it saw, then the final state.
    pub results: Vec<(Phase, Value)>,
    pub crashes: usize,
}

struct Host<'w> {
    world: &'w World,
    state: State,
    journal: Vec<Record>,
    pending: Vec<Action>,
    /// Begun, with the attempt that will end it.
    running: Vec<(NodeIx, Attempt)>,
    committed: HashSet<(NodeIx, u32, bool)>,
    now: u64,
}

pub fn simulate(world: &World, seed: u64, crash_rate: f32) -> Ending {
    let mut dice = fastrand::Rng::with_seed(seed);
    let (state, committed) = Default::default();
    let mut host =
        Host { world, state, committed, journal: vec![], pending: vec![], running: vec![], now: 1 };
    host.open();
    let mut crashes = 0;
    let outcome = loop {
        if let Some(outcome) = host.state.pass().outcome(&host.state.history.usage, false) {
            break outcome;
        }
        let choice = dice.usize(..host.pending.len() + host.running.len());
        if dice.f32() < crash_rate {
            crashes += 1;
            host.crash();
        } else if choice < host.pending.len() {
            let action = host.pending.swap_remove(choice);
            host.act(action);
        } else {
            let (node, attempt) = host.running.swap_remove(choice - host.pending.len());
            host.end(node, attempt);
        }
    };
    let pass = host.state.pass();
    let result = |node| {
        let progress = pass.node(node);
        let seen = progress.attempt.as_ref().and_then(|attempt| attempt.returned.clone());
        (progress.phase, seen.unwrap_or_default())
    };
    let results =
        pass.selected().map(result).chain([(Phase::Passed, json!(pass.state()))]).collect();
    Ending { outcome, results, crashes }
}

impl Host<'_> {
    fn record(&mut self, event: Event) {
        self.now += 1;
        self.journal.push(Record { at: self.now, event });
        self.pending.extend(apply(&mut self.state, self.journal.last().unwrap()).unwrap());
    }

    fn open(&mut self) {
        (self.pending, self.running) = Default::default();
        let (settings, graph) =
            (Arc::new(self.world.settings.clone()), Some(self.world.graph.clone()));
        self.record(Event::Opened { settings, graph });
    }

    fn crash(&mut self) {
        let phases = |state: &State| -> Vec<_> {
            state.pass().selected().map(|it| state.pass().node(it).phase).collect()
        };
        let lost = std::mem::take(&mut self.state);
        self.journal.iter().for_each(|record| drop(apply(&mut self.state, record).unwrap()));
        assert_eq!(phases(&self.state), phases(&lost), "a replay decides alike");
        for open in self.state.history.open_attempts().cloned().collect::<Vec<_>>() {
            let mut attempt = Attempt { number: open.number, ..Attempt::default() };
            attempt.fail(Verdict::Error, FailureClass::Interrupted, "crashed");
            self.record(Event::Ended { node: open.node, attempt: Arc::new(attempt) });
        }
        self.open();
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Start { node, job } => self.start(node, job),
            Action::Sleep { node, until } => {
                self.now = self.now.max(until);
                self.record(Event::Woke { node });
            }
            Action::Ask { node } => {
                let accepted = self.world.habits[node.index()].is_approved;
                let answer = Answer { value: Some(accepted.into()), accepted, ..Answer::default() };
                self.record(Event::Answered { node, answer });
            }
            Action::Notify { .. } => {}
        }
    }

    fn start(&mut self, node: NodeIx, job: Job) {
        self.check_may_start(node);
        let pass = self.state.pass();
        let seen = json!(pass.state_for(node));
        let mut key = Key::new();
        Part::Definition.add_to(&mut key, Digest::of_json(&seen));
        Part::Outputs("").add_to(&mut key, pass.upstream(node).in_run);
        let tries = match (job, decide(&self.state, node, &key)) {
            (Job::Skip, _) => return self.record(Event::Skipped { node }),
            (Job::Retry(retry), _) => retry.tries,
            (Job::First, Decision::Reuse(earlier)) => {
                return self.record(Event::Reused { node, number: earlier.number });
            }
            (Job::First, _) => Tries::default(),
        };
        assert!(
            !self.committed.contains(&(node, tries.retries, tries.escalated)),
            "committed work ran twice"
        );
        let attempt = self.attempt(node, key, tries, seen);
        self.record(Event::Began {
            node,
            number: attempt.number,
            scope: vec![],
            scratch: vec![],
            reason: None,
            key: Default::default(),
        });
        self.running.push((node, attempt));
    }

    fn check_may_start(&self, node: NodeIx) {
        let (pass, graph) = (self.state.pass(), &self.world.graph);
        let is_done = |it: &NodeIx| {
            matches!(pass.node(*it).phase, Phase::Passed | Phase::Rerouted | Phase::Skipped)
        };
        assert!(graph[node].needs.iter().all(is_done), "a node started before its inputs");
        let busy: Vec<_> =
            pass.selected().filter(|&it| pass.node(it).phase == Phase::Dispatched).collect();
        assert!(
            busy.iter().filter(|&&it| graph[it].runs_process).count()
                <= self.world.settings.max_concurrent
        );
        for (_, theirs) in
            busy.iter().filter(|&&other| other != node).flat_map(|&other| &graph[other].claims)
        {
            assert!(
                !graph[node].claims.iter().any(|(_, own)| scope::overlap(own, theirs)),
                "two nodes hold {theirs}"
            );
        }
    }

    fn attempt(&self, node: NodeIx, key: Key, tries: Tries, seen: Value) -> Attempt {
        let (vertex, habit) = (&self.world.graph[node], &self.world.habits[node.index()]);
        let number = self.state.history.node(&vertex.id).next_number();
        let file = Version::File {
            digest: Digest::of_json(&key),
            bytes: 1,
            executable: false,
            private: false,
        };
        let outputs = [(vertex.id.to_string(), Some(file))].into();
        let attempt =
            Attempt { number, key, tries, outputs, returned: Some(seen), ..Attempt::default() };
        if tries.retries + u32::from(tries.escalated) < habit.failures {
            let failure = Some(Failure {
                class: habit.class,
                mendable: habit.class == FailureClass::Contract,
            });
            return Attempt { verdict: Verdict::Blocked, failure, ..attempt };
        }
        let promote = |channel: &String| Promoted {
            channel: channel.clone(),
            reducer: habit.reducer,
            value: Packed::of(&json!(vertex.id)),
        };
        Attempt {
            verdict: Verdict::Ok,
            promotes: vertex.promotes.iter().map(promote).collect(),
            question: vertex.question.as_ref().map(|_| Asked::default()),
            ..attempt
        }
    }

    fn end(&mut self, node: NodeIx, attempt: Attempt) {
        if attempt.passed() {
            self.committed.insert((node, attempt.tries.retries, attempt.tries.escalated));
        }
        self.record(Event::Ended {
            node,
            attempt: Arc::new(Attempt { ended_at: self.now, ..attempt }),
        });
    }
}
