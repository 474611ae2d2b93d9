//! Turns a journal's records into spans: one for each pass, each attempt in it, each call of a
//! step and each wait for a person. Ids come from the journal, so a later driver can end the spans
//! of one that crashed.

use std::collections::BTreeMap;

use piflow_core::digest::Digest;
use piflow_core::record::{CallEnd, CallEvent, Event, Millis, NodeIx, Record};
use piflow_core::scheduler::State;

use super::config::Sampler;
use super::conventions::{self, Description};
use super::proto::{KIND_INTERNAL, Span};
use crate::secrets::Secrets;

#[derive(Clone, Copy)]
pub(super) struct Context {
    trace: u128,
    span: u64,
    is_sampled: bool,
}

pub(super) struct Tracer {
    sampler: Sampler,
    secrets: Secrets,
    /// Of the passes to come.
    parent: Option<Context>,
    pass: Option<OpenPass>,
    ended: Vec<Span>,
}

struct OpenPass {
    root: Open,
    nodes: BTreeMap<NodeIx, Open>,
    /// With the name that a child run's folder would have.
    calls: BTreeMap<(NodeIx, u32), (Open, String)>,
    /// A run is founded with a pass that nobody drives.
    has_begun: bool,
}

#[derive(Clone, Copy)]
struct Open {
    context: Context,
    parent: Option<u64>,
    since: Millis,
}

impl Context {
    /// Reads the W3C form; one that is malformed is ignored, as that standard asks.
    pub fn from_traceparent(text: &str) -> Option<Self> {
        let mut parts = text.split('-');
        let mut hex = |digits: usize| {
            let is_fit =
                |it: &&str| it.len() == digits && it.bytes().all(|c| c.is_ascii_hexdigit());
            u128::from_str_radix(parts.next().filter(is_fit)?, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)?);
        let is_valid = version != 0xff && trace != 0 && span != 0;
        is_valid.then_some(Self { trace, span, is_sampled: flags & 1 == 1 })
    }
}

impl Open {
    /// `line` is that of the record which begins it.
    fn child(&self, line: usize, since: Millis) -> Self {
        let span = hash(&(self.context.span, line)) as u64;
        Self { context: Context { span, ..self.context }, parent: Some(self.context.span), since }
    }
}

impl Tracer {
    pub fn new(sampler: Sampler, secrets: Secrets) -> Self {
        Self { sampler, secrets, parent: None, pass: None, ended: Vec::new() }
    }

    pub fn take_ended(&mut self) -> Vec<Span> {
        std::mem::take(&mut self.ended)
    }

    /// Ends the pass that the last driver left open, at its last record.
    pub fn take_over(&mut self, state: &State, parent: Option<Context>) -> Vec<Span> {
        self.pass.take_if(|pass| !pass.has_begun);
        self.close(state);
        self.parent = parent;
        self.take_ended()
    }

    pub fn call_named(&self, name: &str) -> Option<Context> {
        let mut calls = self.pass.as_ref()?.calls.values();
        calls.find(|call| call.1 == name).map(|call| call.0.context)
    }

    pub fn see(&mut self, line: usize, record: &Record, state: &State) {
        let (at, event) = (record.at, &record.event);
        match event {
            Event::Opened { settings, .. } => {
                return self.open(hash(&(&settings.run, settings.pid, at, line)), at);
            }
            Event::Closed { .. } => return self.close(state),
            _ => {}
        }
        let (Some(pass), Some(node)) = (&mut self.pass, event.node()) else { return };
        pass.has_begun = true;
        let begun = pass.root.child(line, at);
        match event {
            Event::Began { .. } => drop(pass.nodes.insert(node, begun)),
            Event::Call { item, event, .. } => {
                let step = *pass.nodes.entry(node).or_insert(begun);
                self.call(state, (node, *item), event, step.child(line, at));
            }
            Event::Ended { attempt, .. } => {
                let since = attempt.started_at.max(pass.root.since);
                let open = pass.nodes.remove(&node).unwrap_or(Open { since, ..begun });
                // The end of a step's only call is not recorded by itself.
                if let Some((call, _)) = pass.calls.remove(&(node, 0)) {
                    let error = (!attempt.passed()).then_some("unknown");
                    self.end(call, at, conventions::call(state, node, 0, error));
                }
                self.end(open, at, conventions::attempt(state, node, Some(attempt)));
            }
            Event::Answered { answer, .. } => {
                let asked = state.pass().node(node).attempt.as_ref().map_or(at, |it| it.ended_at);
                let open = Open { since: asked.max(pass.root.since), ..begun };
                self.end(open, at, conventions::wait(state, node, answer));
            }
            _ => {}
        }
    }

    fn call(&mut self, state: &State, key: (NodeIx, u32), event: &CallEvent, begun: Open) {
        let (Some(pass), (node, item)) = (&mut self.pass, key) else { return };
        let error = match event {
            CallEvent::Sent(_) => {
                let id = &state.pass().graph[node].id;
                let is_loop = state.step(node).is_some_and(|step| step.for_each.is_some());
                let name = if is_loop { format!("{id}.{item}") } else { id.to_string() };
                return drop(pass.calls.insert(key, (begun, name)));
            }
            CallEvent::Withdrawn => return drop(pass.calls.remove(&key)),
            CallEvent::Answered { .. } => return,
            CallEvent::Asked(_) | CallEvent::Ended(CallEnd::Done(_) | CallEnd::Skipped) => None,
            CallEvent::Ended(CallEnd::Failed(_)) => Some("failed"),
            CallEvent::Ended(CallEnd::Refused(_)) => Some("refused"),
            CallEvent::Ended(CallEnd::Unknown(_) | CallEnd::Aborted(_)) => Some("unknown"),
        };
        if let Some((call, _)) = pass.calls.remove(&key) {
            self.end(call, begun.since, conventions::call(state, node, item, error));
        }
    }

    fn open(&mut self, id: u128, since: Millis) {
        let trace = self.parent.map_or(id, |parent| parent.trace);
        let is_sampled = match self.parent.filter(|_| self.sampler.follows_parent) {
            Some(parent) => parent.is_sampled,
            // The last 56 bits of a trace id are the random ones.
            None => {
                ((trace % (1 << 56)) as u64) < (self.sampler.ratio * (1u64 << 56) as f64) as u64
            }
        };
        let context = Context { trace, span: (id >> 64) as u64, is_sampled };
        let root = Open { context, parent: self.parent.map(|parent| parent.span), since };
        let (nodes, calls, has_begun) = Default::default();
        self.pass = Some(OpenPass { root, nodes, calls, has_begun });
    }

    fn close(&mut self, state: &State) {
        let Some(OpenPass { root, nodes, calls, .. }) = self.pass.take() else { return };
        let (at, has_crashed) = (state.pass().updated_at, state.pass().closed.is_none());
        for ((node, item), (call, _)) in calls {
            let error = has_crashed.then_some("unknown");
            self.end(call, at, conventions::call(state, node, item, error));
        }
        for (node, open) in nodes {
            self.end(open, at, conventions::attempt(state, node, None));
        }
        self.end(root, at, conventions::pass(state));
    }

    fn end(&mut self, open: Open, at: Millis, description: Description) {
        let Open { context, parent, since } = open;
        let nanos = |millis: Millis| millis.saturating_mul(1_000_000);
        if context.is_sampled {
            self.ended.push(Span {
                trace_id: context.trace.to_be_bytes().into(),
                span_id: context.span.to_be_bytes().into(),
                parent_span_id: parent.map_or(Vec::new(), |parent| parent.to_be_bytes().into()),
                kind: KIND_INTERNAL,
                start_time_unix_nano: nanos(since),
                end_time_unix_nano: nanos(at.max(since)),
                ..description.into_span(&self.secrets)
            });
        }
    }
}

fn hash(value: &impl serde::Serialize) -> u128 {
    let Digest(bytes) = Digest::of_json(value);
    u128::from_be_bytes(std::array::from_fn(|index| bytes[index]))
}
