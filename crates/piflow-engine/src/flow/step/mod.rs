//! One job of the scheduler for a flow's step: its condition, its calls, and their joint result.
//!
//! A step keeps nothing between jobs. It reads where each call stands from the journal, so a
//! resume after a crash, a pause or an answer is the same code as a first try.

mod call;
mod child;
mod review;
mod spending;
mod stand_in;
mod tools;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use jiff::tz::TimeZone;
use piflow_core::flow::{Ambient, Values};
use piflow_core::plan::{Call, FLOW_DEPTH, ForEach, OnError};
use piflow_core::record::{
    Attempt, AttemptKind, CallEnd, CallEvent, Event, FailureClass, Millis, NodeIx, Verdict,
};
use piflow_core::scheduler::Stage;
use piflow_core::text::shorten;
use piflow_core::token::render;
use serde_json::{Value, json};

use self::call::{Item, Standing};
use super::report::ending_name;
use super::{Emission, Session};
use crate::driver::Run;
use crate::error::Result;
use crate::process::StopSignal;
use crate::sync::lock;
use crate::{clock, examiner};

const MOST_ITEMS: usize = 10_000;
const MOST_ISSUES: usize = 20;
const SUMMARY_LENGTH: usize = 200;

struct Step<'a> {
    run: &'a Run,
    session: &'a Session,
    node: NodeIx,
    id: &'a str,
    call: &'a Call,
    stop: &'a StopSignal,
    /// Of the steps that it quotes.
    outputs: BTreeMap<&'a str, &'a Value>,
}

enum Conclusion {
    Output(Value),
    Skipped(String),
    Failed(FailureClass, Vec<String>),
    Suspended(Option<Millis>),
}

/// Returns the event that answers the job, for the caller to record.
pub(crate) fn carry_out(
    run: &Run,
    session: &Session,
    node: NodeIx,
    stop: &StopSignal,
) -> Result<Event> {
    let planned = &run.plan.nodes[node.index()];
    let (id, call) = (&planned.id, planned.call().expect("bug: a flow has a node that is no step"));
    let (standing, number, began_at, is_resumed, quoted) = run.book.read(|state| {
        let history = state.history.node(id);
        let quoted =
            call.quotes.iter().map(|step| (step, state.history.node(step).standing().cloned()));
        (
            history.standing().cloned(),
            history.next_number(),
            history.calls.values().map(|call| call.started_at).min(),
            history.calls.values().any(|call| call.stage != Stage::Fresh),
            quoted.collect::<Vec<_>>(),
        )
    });
    let stands = |attempt: &Arc<Attempt>| {
        let may_fail = call.on_error == OnError::LogAndContinue;
        attempt.passed() || (may_fail && attempt.class() != Some(FailureClass::Halt))
    };
    if let Some(attempt) = standing.filter(stands) {
        return Ok(Event::Reused { node, number: attempt.number });
    }
    if !is_resumed {
        if super::must_wait(run) {
            return Ok(Event::Suspended { node, until: None });
        }
        session.audit("step_start", json!({"step_id": id, "tool": call.address}))?;
    }

    let started_at = began_at.unwrap_or_else(clock::now);
    let outputs = quoted
        .iter()
        .filter_map(|(step, it)| Some((step.as_str(), it.as_ref()?.returned.as_ref()?)));
    let step = Step { run, session, node, id, call, stop, outputs: outputs.collect() };
    let failed = quoted.iter().find(|(_, it)| !it.as_ref().is_some_and(|it| it.passed()));
    let skipped = call.quotes.iter().find(|quoted| !step.outputs.contains_key(quoted.as_str()));
    let conclusion = match (failed, skipped) {
        _ if session.is_dry() => Conclusion::Skipped("dry run".into()),
        (Some((failed, _)), _) => {
            refusal(format!("it needs the output of `{failed}`, which failed"))
        }
        (None, Some(skipped)) => Conclusion::Skipped(format!("`{skipped}` was skipped")),
        (None, None) => step.conduct()?,
    };
    step.commit(conclusion, Attempt { number, started_at, ..Attempt::default() })
}

fn refusal(issue: String) -> Conclusion {
    Conclusion::Failed(FailureClass::Setup, vec![issue])
}

impl Step<'_> {
    fn conduct(&self) -> Result<Conclusion> {
        if let Some(when) = &self.call.when {
            let deadline = Item::new(self, 0, None).limit().deadline;
            match self.with_values(None, |values| examiner::holds(when, values, deadline)) {
                Ok(true) => {}
                Ok(false) => return Ok(Conclusion::Skipped(format!("`{}` is false", when.trim()))),
                Err(cause) => return Ok(refusal(format!("`when` cannot be decided: {cause}"))),
            }
        }
        if self.call.tool.is_child_run() {
            self.recover_spending()?;
        }
        let conclusion = match &self.call.for_each {
            None => self.join(vec![Item::new(self, 0, None).advance(true)?]),
            Some(for_each) => match self.items(for_each) {
                Ok(items) => self.join(self.advance_all(&items, for_each.max_concurrent)?),
                Err(issue) => refusal(issue),
            },
        };
        match (&conclusion, &self.call.emit) {
            (Conclusion::Output(output), Some(event)) if self.run.script.is_none() => {
                Ok(self.emit(event, output)?.unwrap_or(conclusion))
            }
            _ => Ok(conclusion),
        }
    }

    fn items(&self, for_each: &ForEach) -> Result<Vec<Value>, String> {
        match self.with_values(None, |values| values.resolve(&for_each.items))? {
            Some(Value::Array(items)) if items.len() <= MOST_ITEMS => Ok(items),
            Some(Value::Array(items)) => {
                Err(format!("`for_each` has {} items, and may have {MOST_ITEMS}", items.len()))
            }
            Some(_) | None => {
                Err(format!("`for_each` needs a list, and {} is none", for_each.items))
            }
        }
    }

    /// After a failure that will end the run, only the items that have begun go on.
    fn advance_all(&self, items: &[Value], max_concurrent: usize) -> Result<Vec<Standing>> {
        let (next, is_doomed) = (AtomicUsize::new(0), AtomicBool::new(false));
        let standings = Mutex::new(BTreeMap::new());
        let work = || {
            loop {
                let position = next.fetch_add(1, Ordering::Relaxed);
                let Some(value) = items.get(position) else { break };
                let item = Item::new(self, position as u32, Some(value));
                let standing = item.advance(!is_doomed.load(Ordering::Relaxed));
                let dooms = match &standing {
                    Ok(Standing::Ended(CallEnd::Aborted(_))) | Err(_) => true,
                    Ok(Standing::Ended(CallEnd::Failed(_) | CallEnd::Refused(_))) => {
                        self.call.on_error != OnError::LogAndContinue
                    }
                    Ok(_) => false,
                };
                is_doomed.fetch_or(dooms, Ordering::Relaxed);
                lock(&standings).insert(position, standing);
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..max_concurrent.min(items.len()) {
                scope.spawn(work);
            }
            work();
        });
        std::mem::take(&mut *lock(&standings)).into_values().collect()
    }

    fn join(&self, standings: Vec<Standing>) -> Conclusion {
        let (mut results, mut issues, mut wakes) = (Vec::new(), Vec::new(), Vec::new());
        let (mut class, mut is_aborted) = (FailureClass::Setup, false);
        let is_loop = self.call.for_each.is_some();
        for (position, standing) in standings.into_iter().enumerate() {
            let name = |why| if is_loop { format!("item {position}: {why}") } else { why };
            match standing {
                Standing::Waiting(until) => wakes.push(until),
                Standing::LeftOut => {}
                Standing::Ended(CallEnd::Done(result)) => results.push(result),
                Standing::Ended(CallEnd::Skipped) if is_loop => results.push(Value::Null),
                Standing::Ended(CallEnd::Skipped) => {
                    return Conclusion::Skipped("a person chose to skip it".into());
                }
                Standing::Ended(CallEnd::Refused(why)) => issues.push(name(why)),
                Standing::Ended(CallEnd::Failed(why) | CallEnd::Unknown(why)) => {
                    class = FailureClass::Infra;
                    issues.push(name(why));
                }
                Standing::Ended(CallEnd::Aborted(why)) => {
                    is_aborted = true;
                    issues.push(name(format!("given up, with its outcome unknown: {why}")));
                }
            }
        }
        issues.truncate(MOST_ISSUES);
        if is_aborted {
            Conclusion::Failed(FailureClass::Halt, issues)
        } else if self.stop.is_raised() && !(wakes.is_empty() && issues.is_empty()) {
            let (class, why) = match self.run.book.was_singled_out(self.node) {
                true => (FailureClass::Stopped, "stopped on request"),
                false => (FailureClass::Interrupted, "interrupted"),
            };
            Conclusion::Failed(class, if issues.is_empty() { vec![why.into()] } else { issues })
        } else if !wakes.is_empty() {
            Conclusion::Suspended(wakes.into_iter().flatten().min())
        } else if !issues.is_empty() {
            Conclusion::Failed(class, issues)
        } else {
            Conclusion::Output(if is_loop {
                results.into()
            } else {
                results.pop().unwrap_or_default()
            })
        }
    }

    /// Returns the failure, if there is one. The results are on disk first, and the step ends only
    /// afterwards, so a crash repeats the emission with the same payload and never loses it.
    fn emit(&self, event: &str, payload: &Value) -> Result<Option<Conclusion>> {
        let (session, depth) = (self.session, self.session.pinned.depth + 1);
        if depth > FLOW_DEPTH {
            let issue = format!("`{event}` was not emitted: {FLOW_DEPTH} events in a row led here");
            return Ok(Some(refusal(issue)));
        }
        self.run.book.flush()?;
        let started_at = self.run.book.read(|state| state.history.started_at.unwrap_or_default());
        let emission = Emission {
            plan: &self.run.plan,
            run: &self.run.settings.run,
            started_at,
            step: self.id,
            event,
            payload,
            depth,
        };
        if let Err(cause) = session.runner.emit(&emission) {
            return Ok(Some(refusal(format!("`{event}` could not be emitted: {cause}"))));
        }
        session.audit("emit", json!({"step_id": self.id, "event": event})).map(|()| None)
    }

    fn commit(&self, conclusion: Conclusion, mut attempt: Attempt) -> Result<Event> {
        let secrets = &self.run.secrets;
        match conclusion {
            Conclusion::Suspended(until) => return Ok(Event::Suspended { node: self.node, until }),
            Conclusion::Output(output) => {
                let mut masked = output.clone();
                secrets.mask_value(&mut masked);
                attempt.verdict = Verdict::Ok;
                attempt.summary = Some(shorten(&render(&masked), SUMMARY_LENGTH).into());
                attempt.returned_masked = Some(masked).filter(|masked| *masked != output);
                attempt.returned = Some(output);
            }
            Conclusion::Skipped(why) => {
                (attempt.verdict, attempt.kind) = (Verdict::Ok, AttemptKind::Skipped);
                attempt.summary = Some(why);
            }
            Conclusion::Failed(class, issues) => {
                issues
                    .iter()
                    .rev()
                    .for_each(|it| attempt.fail(Verdict::Error, class, secrets.mask(it)));
            }
        }
        attempt.ended_at = clock::now();
        let details = json!({
            "step_id": self.id,
            "status": ending_name(&attempt, self.session.is_dry()),
            "error": attempt.issues.first(),
        });
        let kind = if attempt.passed() { "step_complete" } else { "step_error" };
        // The result goes into the journal even when the audit log cannot take the line.
        self.session.audit(kind, details).unwrap_or_else(|error| self.run.book.fault(&error));
        Ok(Event::Ended { node: self.node, attempt: Arc::new(attempt) })
    }

    fn record(&self, item: u32, event: CallEvent) -> Result<()> {
        self.run.book.record(Event::Call { node: self.node, item, event })
    }

    fn with_values<T>(&self, item: Option<&Value>, using: impl FnOnce(&Values<'_>) -> T) -> T {
        let now = clock::timestamp(clock::now());
        let zone = || {
            let named = self.session.flow.timezone.as_deref();
            named.and_then(|name| TimeZone::get(name).ok()).unwrap_or_else(TimeZone::system)
        };
        let ambient = |ambient: Ambient<'_>| match ambient {
            Ambient::Env(name) => std::env::var(name).ok(),
            Ambient::UtcNow => Some(format!("{now:.0}")),
            Ambient::Date => Some(now.to_zoned_datetime(zone()).date().to_string()),
            Ambient::UserTz => Some(now.to_zoned_datetime(zone()).strftime("%Q").to_string()),
        };
        let context = &self.session.pinned.context;
        using(&Values { context, outputs: &self.outputs, item, ambient: &ambient })
    }
}
