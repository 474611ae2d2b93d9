//! A worker thread: it takes tasks from the book until the pass is over.

use std::panic::{AssertUnwindSafe, catch_unwind};

use piflow_core::plan::Schedule;
use piflow_core::record::{Event, NodeIx};
use piflow_core::token::Bindings;
use serde_json::json;

use super::book::Task;
use super::{Notice, Run};
use crate::attempt;
use crate::error::{EngineError, Result};
use crate::flow::step;

/// One for each slot that can be filled, and one more for nodes that need no slot.
pub(super) fn count(run: &Run) -> usize {
    let nodes = &run.plan.nodes;
    let most_at_once = match run.settings.schedule {
        Schedule::Stages => run.plan.stages().map(<[_]>::len).max().unwrap_or(0),
        Schedule::Eager => nodes.len(),
    };
    most_at_once.min(run.settings.max_concurrent.saturating_add(1))
}

pub(super) fn work(run: &Run) {
    let mut next = run.book.first_task();
    while let Some(task) = next {
        next = run.book.next_task(perform(run, task));
    }
}

/// Returns the event that answers the task, for the caller to record.
pub(super) fn perform(run: &Run, task: Task) -> Option<Event> {
    match task {
        Task::Job { node, job, stop } => {
            let ended = guarded(|| match &run.session {
                Some(session) => step::carry_out(run, session, node, &stop),
                None => attempt::carry_out(run, node, job, &stop),
            });
            Some(ended.unwrap_or_else(|error| Event::Faulted {
                node: Some(node),
                error: (&error).into(),
            }))
        }
        Task::Notify { node } => guarded(|| notify(run, node))
            .err()
            .map(|error| Event::Faulted { node: None, error: (&error).into() }),
    }
}

/// A worker that died would leave its node running for ever.
fn guarded<T>(task: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(task)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(EngineError::Panicked(text.into()))
    })
}

/// Announces how a node ended. Its record is flushed first, so no crash can make it announce twice.
fn notify(run: &Run, index: NodeIx) -> Result<()> {
    let node = &run.plan.nodes[index.index()];
    let Some(notify) = &node.recovery.notify else { return Ok(()) };
    run.book.flush()?;
    let (progress, state) = run.book.read(|it| (it.pass().node(index).clone(), it.pass().state()));
    let payload = Bindings::new(&run.settings, &state).resolve_within(&notify.payload);
    let payload = payload.unwrap_or_else(|_| notify.payload.clone());
    let (status, issues) = (progress.status().name(), progress.issues());
    let summary = progress.attempt.as_ref().and_then(|attempt| attempt.summary.as_ref());
    let detail = issues.first().or(summary).map(|it| format!(": {it}")).unwrap_or_default();
    let text = format!("{} {}: `{}` is {status}{detail}", run.plan.name, run.settings.run, node.id);
    let line = payload.as_ref().map_or(text.clone(), |payload| format!("{text} {payload}"));
    let failed = |cause| format!("`{}` could not notify `{}`: {cause}", node.id, notify.channel);
    let note = match run.plan.channels.get(&notify.channel) {
        _ if run.settings.replay.is_some() => {
            Some(format!("notify (not sent in a replay): {line}"))
        }
        None if notify.channel == "telegram" => {
            crate::telegram::notify(&run.secrets.mask(&line)).err().map(failed)
        }
        None => Some(format!("notify: {line}")),
        Some(channel) => {
            let mut body = json!({
                "text": text, "workflow": run.plan.name, "run": run.settings.run, "node": node.id,
                "status": status, "summary": summary, "issues": issues, "payload": payload,
            });
            run.secrets.mask_value(&mut body);
            crate::notify::send(channel, &body, &run.secrets).err().map(failed)
        }
    };
    if let Some(note) = note {
        run.book.announce(Notice::Note(run.secrets.mask(&note).into_owned()));
    }
    Ok(())
}
