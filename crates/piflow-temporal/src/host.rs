//! What the workflow knows and decides: the scheduler, its journal, and which errands are out.
//! It is as pure as the scheduler, so Temporal can replay it.

use std::collections::BTreeMap;

use piflow_core::record::{
    Attempt, Event, FailureClass, Millis, NodeIx, Outcome, Parked, Record, RunError, RunErrorKind,
    Verdict,
};
use piflow_core::scheduler::{Action, State, apply};
use piflow_engine::driver::remote::{Done, Entry, Errand, Order, Signal, Standing, lost_calls};
use piflow_engine::folder::questions::Marker;
use serde::{Deserialize, Serialize};

/// A node that takes its worker down must not go through the whole fleet.
const MOST_LOSSES: u32 = 5;
/// Temporal refuses a workflow more than 2,000 pending activities.
const MOST_OUT: usize = 1_000;

/// Names one handing out of an errand, so that a worker which was given up can be told apart.
pub type Ticket = u64;

/// What one execution of the workflow hands to the next.
#[derive(Clone, Serialize, Deserialize)]
pub struct Course {
    order: Order,
    entries: Vec<Entry>,
    /// Errands that are yet to be handed out, each with how often it has lost its worker.
    agenda: Vec<(Errand, u32)>,
    sleepers: Vec<(NodeIx, Millis)>,
    questions: Vec<(NodeIx, Marker)>,
    last_ticket: Ticket,
}

pub struct Host {
    course: Course,
    state: State,
    out: BTreeMap<Ticket, Assignment>,
    recalls: Vec<Ticket>,
    /// The history is long, so nothing is handed out until the workflow has continued as new.
    is_draining: bool,
}

struct Assignment {
    errand: Errand,
    losses: u32,
    /// How many of its entries have arrived.
    received: usize,
    is_singled_out: bool,
}

/// What the workflow has to do now.
#[derive(Default)]
pub struct Turn {
    pub dispatches: Vec<Dispatch>,
    pub recalls: Vec<Ticket>,
    pub wake_at: Option<Millis>,
}

pub struct Dispatch {
    pub ticket: Ticket,
    pub node: String,
    pub queue: Option<String>,
}

/// All that a worker lacks for an errand.
#[derive(Serialize, Deserialize)]
pub struct Briefing {
    pub errand: Errand,
    /// The pass is stopping, so the job is not to begin.
    pub is_too_late: bool,
    /// For a worker that has no entries yet.
    pub order: Option<Order>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub ticket: Ticket,
    /// How many entries the errand has reported before, which tells a repeated report.
    pub from: usize,
    pub entries: Vec<Entry>,
}

impl Course {
    /// `records` end in a pass that has opened and has started nothing.
    pub fn begin(order: Order, records: &[Record]) -> Self {
        let is_paused = order.is_paused;
        let mut host = Host::resume(Self {
            order,
            entries: Vec::new(),
            agenda: Vec::new(),
            sleepers: Vec::new(),
            questions: Vec::new(),
            last_ticket: 0,
        });
        for record in records {
            if matches!(record.event, Event::Opened { .. }) {
                let Course { agenda, sleepers, questions, .. } = &mut host.course;
                (*agenda, *sleepers, *questions) = Default::default();
            }
            host.record(record.event.clone(), record.at);
        }
        if is_paused {
            host.stop(Outcome::Parked(Parked::Paused), host.state.pass().updated_at);
        }
        host.course
    }
}

impl Host {
    pub fn resume(course: Course) -> Self {
        let mut state = State::default();
        for entry in &course.entries {
            if let Entry::Record(record) = entry {
                apply(&mut state, record).expect("bug: the host kept an unfounded record");
            }
        }
        Self { course, state, out: BTreeMap::new(), recalls: Vec::new(), is_draining: false }
    }

    pub fn is_closed(&self) -> bool {
        self.state.pass().closed.is_some()
    }

    /// What the next execution starts from, once this one has drained.
    pub fn handover(&self) -> Option<Course> {
        (self.is_draining && self.out.is_empty()).then(|| self.course.clone())
    }

    pub fn entries(&self, from: usize) -> Vec<Entry> {
        self.course.entries.get(from..).unwrap_or_default().to_vec()
    }

    /// Absent for an errand that has been given up.
    pub fn brief(&self, ticket: Ticket, from: usize) -> Option<Briefing> {
        let Assignment { errand, .. } = self.out.get(&ticket)?;
        Some(Briefing {
            errand: *errand,
            is_too_late: matches!(errand, Errand::Job(..)) && self.state.pass().stopping.is_some(),
            order: (from == 0).then(|| self.course.order.clone()),
            entries: self.entries(from),
        })
    }

    /// Acts on the time and on all that has happened since the last turn.
    pub fn turn(&mut self, now: Millis, is_history_long: bool) -> Turn {
        if self.is_closed() {
            return Turn::default();
        }
        self.is_draining |= is_history_long;
        if self.time_limit().is_some_and(|limit| limit <= now) {
            self.stop(Outcome::TimedOut, now);
        }
        let due: Vec<_> = self.course.sleepers.extract_if(.., |it| it.1 <= now).collect();
        due.into_iter().for_each(|(node, _)| self.record(Event::Woke { node }, now));
        self.settle_questions(now);
        let dispatches = self.hand_out(now);
        if self.out.is_empty()
            && self.course.agenda.is_empty()
            && let Some(outcome) =
                self.state.pass().outcome(&self.state.history.usage, self.course.order.park)
        {
            self.record(Event::Closed { outcome }, now);
        }
        let sleepers = self.course.sleepers.iter().map(|(_, until)| *until);
        let questions = self.course.questions.iter().filter_map(|(_, marker)| marker.deadline());
        let wake_at =
            sleepers.chain(questions).chain(self.time_limit()).filter(|it| *it > now).min();
        Turn { dispatches, recalls: std::mem::take(&mut self.recalls), wake_at }
    }

    pub fn signal(&mut self, signal: Signal, now: Millis) {
        match signal {
            _ if self.is_closed() => {}
            Signal::Answer { hash, answer } => {
                self.course.order.answers.entry(hash).or_insert(answer);
            }
            Signal::Stop(outcome) => self.stop(outcome, now),
            Signal::StopNode(id) => {
                let node = self.state.pass().graph.find(&id);
                for (ticket, assignment) in &mut self.out {
                    if matches!(assignment.errand, Errand::Job(it, _) if Some(it) == node) {
                        assignment.is_singled_out = true;
                        self.recalls.push(*ticket);
                    }
                }
            }
            Signal::Wait { park, unattended } => {
                (self.course.order.park, self.course.order.unattended) = (park, unattended);
            }
        }
    }

    pub fn report(&mut self, Report { ticket, from, entries }: Report, now: Millis) {
        if let Some(assignment) = self.out.get_mut(&ticket).filter(|it| it.received == from) {
            assignment.received += entries.len();
            self.take_in(entries, now);
        }
    }

    /// Absent until all the entries that the errand has `reported` are in the journal.
    pub fn standing(&self, ticket: Ticket, reported: usize) -> Option<Standing> {
        let Some(assignment) = self.out.get(&ticket) else { return Some(Standing::Void) };
        (assignment.received == reported).then(|| match self.state.pass().stopping {
            _ if matches!(assignment.errand, Errand::Notify(_)) => Standing::Go,
            _ if assignment.is_singled_out => Standing::StopNode,
            Some(outcome) if is_abrupt(outcome) => Standing::Stop,
            Some(_) => Standing::Yield,
            None if self.is_draining => Standing::Yield,
            None => Standing::Go,
        })
    }

    /// `done` is absent if the errand's worker was lost, or gave it up.
    pub fn conclude(&mut self, ticket: Ticket, done: Option<Done>, now: Millis) {
        let Some(assignment) = self.out.remove(&ticket) else { return };
        let Some(Done { entries, answer, has_yielded }) = done else {
            return self.recover(&assignment, now);
        };
        self.take_in(entries, now);
        match answer {
            // It only made way, so the scheduler need not hear of it.
            Some(Event::Suspended { until: None, .. }) if has_yielded => {
                self.course.agenda.push((assignment.errand, assignment.losses));
            }
            Some(event) => {
                // A fault may have kept the job from sending what its calls did.
                if let Event::Faulted { node: Some(node), .. } = event {
                    self.doubt_calls(node, now);
                }
                self.record(event, now);
            }
            None => {}
        }
    }

    /// A job's files never left its worker, so it is handed out again. Whatever may have had an
    /// effect is not repeated: a call, a notification, or a command that says so.
    fn recover(&mut self, assignment: &Assignment, now: Millis) {
        let Assignment { errand, losses, is_singled_out, .. } = *assignment;
        let id = self.state.pass().graph[errand.node()].id.clone();
        let Errand::Job(node, _) = errand else {
            let text = format!("`{id}` lost its worker while notifying, which is not repeated");
            return self.course.entries.push(Entry::Note(text));
        };
        self.doubt_calls(node, now);
        let has_effects = self.state.pass().graph[node].retry.has_effects;
        if let Some(open) = self.state.history.node(&id).open.as_ref().filter(|_| has_effects) {
            let (number, started_at) = (open.number, open.at);
            let mut attempt = Attempt { number, started_at, ended_at: now, ..Attempt::default() };
            let issue = "its worker was lost, and its command may have had its effect";
            attempt.fail(Verdict::Error, FailureClass::Interrupted, issue);
            return self.record(Event::Ended { node, attempt: attempt.into() }, now);
        }
        let message = match losses + 1 {
            _ if self.state.pass().stopping.is_some() => {
                return self.course.agenda.push((errand, losses));
            }
            _ if is_singled_out => format!("`{id}` was stopped before a worker could end it"),
            MOST_LOSSES => format!("`{id}` has lost its worker {MOST_LOSSES} times"),
            losses => {
                let text = format!("`{id}` lost its worker, and goes to another");
                self.course.entries.push(Entry::Note(text));
                return self.course.agenda.push((errand, losses));
            }
        };
        let error = RunError { kind: RunErrorKind::Engine, message };
        self.record(Event::Faulted { node: Some(node), error }, now);
    }

    fn doubt_calls(&mut self, node: NodeIx, now: Millis) {
        lost_calls(&self.state, node).into_iter().for_each(|event| self.record(event, now));
    }

    fn hand_out(&mut self, now: Millis) -> Vec<Dispatch> {
        let mut dispatches = Vec::new();
        for (errand, losses) in std::mem::take(&mut self.course.agenda) {
            match errand {
                Errand::Job(node, _) if self.state.pass().stopping.is_some() => {
                    self.record(Event::Suspended { node, until: None }, now);
                }
                _ if self.is_draining || self.out.len() >= MOST_OUT => {
                    self.course.agenda.push((errand, losses))
                }
                _ => {
                    self.course.last_ticket += 1;
                    let ticket = self.course.last_ticket;
                    let assignment =
                        Assignment { errand, losses, received: 0, is_singled_out: false };
                    self.out.insert(ticket, assignment);
                    let node = &self.course.order.plan.nodes[errand.node().index()];
                    dispatches.push(Dispatch {
                        ticket,
                        node: node.id.clone(),
                        queue: node.queue.clone(),
                    });
                }
            }
        }
        dispatches
    }

    /// An answer may lead straight to the next question.
    fn settle_questions(&mut self, now: Millis) {
        let mut position = 0;
        while self.state.pass().stopping.is_none() && position < self.course.questions.len() {
            let (order, (_, marker)) = (&mut self.course.order, &self.course.questions[position]);
            let is_given_up = order.unattended || marker.is_overdue(now);
            let answer = order.answers.remove(&marker.hash);
            let Some(answer) = answer.or_else(|| is_given_up.then(|| marker.fallback(now))) else {
                position += 1;
                continue;
            };
            let (node, marker) = self.course.questions.remove(position);
            if let Some(event) = marker.answered(&self.state, node, &answer) {
                self.record(event, now);
            }
        }
    }

    /// When a flow will have used up its time.
    fn time_limit(&self) -> Option<Millis> {
        let pass = Some(self.state.pass()).filter(|it| it.is_busy() && it.stopping.is_none())?;
        let limit = self.course.order.plan.flow.as_ref()?.max_runtime_ms?;
        Some(pass.updated_at.saturating_add(limit.saturating_sub(self.state.history.busy_ms)))
    }

    pub fn stop(&mut self, outcome: Outcome, now: Millis) {
        let earlier = self.state.pass().stopping;
        if self.is_closed() || earlier.is_some_and(|it| is_abrupt(it) || !is_abrupt(outcome)) {
            return;
        }
        self.record(Event::Stopping { outcome }, now);
        let jobs = self.out.iter().filter(|(_, it)| matches!(it.errand, Errand::Job(..)));
        self.recalls.extend(jobs.map(|(ticket, _)| ticket).filter(|_| is_abrupt(outcome)));
    }

    fn take_in(&mut self, entries: Vec<Entry>, now: Millis) {
        for entry in entries {
            match entry {
                Entry::Record(Record { event: Event::Stopping { outcome }, .. }) => {
                    self.stop(outcome, now)
                }
                Entry::Record(record) => self.record(record.event, now),
                other => self.course.entries.push(other),
            }
        }
    }

    fn record(&mut self, event: Event, at: Millis) {
        let record = Record { at, event };
        let actions = apply(&mut self.state, &record).expect("bug: a record is unfounded");
        let course = &mut self.course;
        course.entries.push(Entry::Record(record));
        for action in actions {
            match action {
                Action::Start { node, job } => course.agenda.push((Errand::Job(node, job), 0)),
                Action::Notify { node } => course.agenda.push((Errand::Notify(node), 0)),
                Action::Sleep { node, until } => course.sleepers.push((node, until)),
                Action::Ask { node } => {
                    course.questions.retain(|(asker, _)| *asker != node);
                    let open = Marker::open(&self.state, node);
                    course.questions.extend(open.into_iter().map(|marker| (node, marker)));
                }
            }
        }
    }
}

/// Whether running jobs are ended, and not left to finish.
fn is_abrupt(outcome: Outcome) -> bool {
    !matches!(outcome, Outcome::Superseded | Outcome::Parked(_))
}
