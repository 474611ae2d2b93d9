//! One job of the scheduler: reuse a node's earlier result, or make an attempt at it.

mod bound;
pub(crate) mod key;
pub(crate) mod place;
mod reach;
pub(crate) mod sources;
mod trial;
pub(crate) mod watch;

use std::sync::Arc;

use piflow_core::plan::Session;
use piflow_core::record::{Attempt, AttemptKind, Event, FailureClass, Files, Key, NodeIx, Verdict};
use piflow_core::reuse::{Decision, changed_sources, decide, with_gates_of, workspace_root};
use piflow_core::scheduler::{Job, Retry};

pub(crate) use self::bound::{Bound, read_paths};
use self::reach::Reach;
use self::trial::Trial;
use crate::clock;
use crate::driver::{Run, unchecked_change};
use crate::error::{EngineError, Result};
use crate::process::StopSignal;
use crate::worktree::Worktree;

/// How an attempt relates to what came before it.
#[derive(Default)]
struct Footing {
    kind: AttemptKind,
    retry: Retry,
    /// The attempt before it in its chain, or the result that was edited.
    previous: Option<Arc<Attempt>>,
    edits: Files,
    reason: Option<String>,
    /// What a person wants the agent to do next.
    message: Option<String>,
}

/// Returns the event that answers the job, for the caller to record.
pub(crate) fn carry_out(run: &Run, node: NodeIx, job: Job, stop: &StopSignal) -> Result<Event> {
    if job == Job::Skip {
        place::withdraw(run, node, &[])?;
        return Ok(Event::Skipped { node });
    }
    let bound = match Bound::new(run, node) {
        Ok(bound) => bound,
        Err(issue) => return Ok(refuse(run, node, issue)),
    };
    if let Job::Retry(retry) = job {
        let previous = run.book.read(|state| state.pass().node(node).attempt.clone());
        let (key, footing) = match previous.as_ref().filter(|it| it.kind == AttemptKind::Edited) {
            Some(edited) => {
                let issue = edited.issues.first().map_or("", String::as_str);
                let reason = format!("what it had left does not pass its gates: {issue}");
                (key::of(&bound), Footing::because(reason))
            }
            None => {
                let key = previous.as_ref().map(|it| it.key.clone()).unwrap_or_default();
                (key, Footing { retry, previous, ..Footing::default() })
            }
        };
        return attempt(&bound, key, footing, stop);
    }

    let mut key = key::of(&bound);
    let nothing_to_skip_to =
        |cause| EngineError::NothingToSkipTo { node: bound.node.id.clone(), cause };
    let footing = match decision(&bound, &key) {
        Decision::Run(reason) => Footing { reason, ..Footing::default() },
        Decision::Refuse(cause) => return Err(nothing_to_skip_to(cause)),
        Decision::Spare(issue) => return Err(EngineError::WouldOverwrite(issue)),
        Decision::Withhold(issue) => return Ok(refuse(run, node, issue)),
        Decision::Reuse(earlier) => {
            if place::restore(run, node, &earlier.outputs)? && place::refold(run, node, &earlier)? {
                return Ok(Event::Reused { node, number: earlier.number });
            }
            Footing::because("its earlier files are no longer in the store".into())
        }
        Decision::Continue(earlier, message) => {
            let keep_files = place::restore(run, node, &earlier.outputs)?;
            // A conversation about other inputs would pass for work on these.
            let session =
                if keep_files && earlier.key == key { Session::Warm } else { Session::Cold };
            Footing {
                retry: Retry { keep_files, feedback: Some(session), ..Retry::default() },
                previous: Some(earlier),
                message: Some(message),
                ..Footing::because("it was asked to go on".into())
            }
        }
        Decision::Recheck(earlier, edits) => {
            // `--from` does not vouch for the work, so a later run still sees what has changed.
            if bound.node.stage < run.settings.first_stage && edits.is_empty() {
                key = with_gates_of(&earlier.key, &key);
            }
            Footing::on(earlier, edits, &bound)?
        }
        Decision::Adopt => {
            let artifacts = bound.node.contract.artifacts.iter().map(|text| bound.path(text));
            if let Some(path) =
                artifacts.into_iter().find(|path| crate::files::stat(path).is_none())
            {
                return Err(nothing_to_skip_to(format!(
                    "its artifact `{}` is missing",
                    run.key(&path)
                )));
            }
            if bound.node.contract.artifacts.is_empty() && bound.node.question.is_none() {
                return Err(nothing_to_skip_to("it has never run".into()));
            }
            // Nothing says from which inputs these files were made.
            key.clear();
            Footing { kind: AttemptKind::Adopted, ..Footing::default() }
        }
        Decision::TakeAsDone => Footing { kind: AttemptKind::Adopted, ..Footing::default() },
    };
    attempt(&bound, key, footing, stop)
}

/// What becomes of the node. A reason to run it names an input file that has changed, if it can.
pub(crate) fn decision(bound: &Bound, key: &Key) -> Decision {
    let run = bound.run;
    match run.book.read(|state| decide(state, bound.index, key)) {
        Decision::Run(Some(reason)) => {
            let earlier = run.book.read(|it| it.history.node(&bound.node.id).standing().cloned());
            let file = earlier.filter(|it| !it.key.is_empty()).and_then(|earlier| {
                changed_sources(&earlier, key)
                    .find_map(|root| run.sources.edited_within(root, earlier.started_at))
            });
            let named = file.map(|file| format!(" (edited: `{file}`)")).unwrap_or_default();
            Decision::Run(Some(reason + &named))
        }
        decision => decision,
    }
}

impl Footing {
    fn because(reason: String) -> Self {
        Self { reason: Some(reason), ..Self::default() }
    }

    /// Puts an earlier result in place with its hand edits, to be taken without doing the work.
    fn on(earlier: Arc<Attempt>, edits: Files, bound: &Bound) -> Result<Self> {
        let mut amended = Attempt::clone(&earlier);
        amended.outputs.extend(edits.clone());
        if !place::restore(bound.run, bound.index, &amended.outputs)? {
            return Ok(Self::because("its earlier files are no longer in the store".into()));
        }
        let names: Vec<_> = edits.keys().take(3).map(|key| format!("`{key}`")).collect();
        Ok(Self {
            kind: AttemptKind::Edited,
            retry: Retry { tries: earlier.tries, keep_files: true, feedback: None },
            previous: Some(Arc::new(amended)),
            reason: Some(match names.is_empty() {
                true => "its earlier work faces its gates".into(),
                false => format!("{} was edited by hand", names.join(", ")),
            }),
            edits,
            message: None,
        })
    }
}

fn attempt(bound: &Bound, key: Key, footing: Footing, stop: &StopSignal) -> Result<Event> {
    let (run, node) = (bound.run, bound.index);
    if crate::flow::must_wait(run) {
        return Ok(Event::Suspended { node, until: None });
    }
    let calls_model = footing.kind == AttemptKind::Worked && bound.node.agent().is_some();
    if calls_model && run.purse.exhausted().is_some() {
        return Ok(Event::Held { node });
    }
    // Other work can be done again on the next run, but an effect cannot be taken back.
    let acts_on_workspace = footing.kind == AttemptKind::Worked
        && bound.node.has_effects()
        && (bound.is_unjailed() || key.keys().any(|part| workspace_root(part).is_some()));
    if let Some(file) = acts_on_workspace.then(|| unchecked_change(run, node)).flatten() {
        let issue = format!(
            "{file} has changed since the work was checked, so this node's command, which has an \
             effect, was not started. Run again to check the change"
        );
        return Ok(refuse(run, node, issue));
    }
    if footing.kind == AttemptKind::Worked && !footing.retry.keep_files {
        let scope: Vec<_> = bound.write_bases().map(|path| run.key(&path)).collect();
        place::withdraw(run, node, &scope)?;
    }
    let reach = match Reach::of(bound) {
        Ok(reach) => reach,
        Err(issue) => return Ok(refuse(run, node, issue)),
    };
    let paths = reach.granted().map(|it| it.path.as_str());
    let worktree = run.worktree.as_ref().and_then(|it| it.enter(paths).then_some(it));
    let conduct = || Trial::begin(bound, &reach, key, footing, stop).and_then(Trial::conduct);
    let attempt = if bound.is_unjailed() { run.sources.unwatched(conduct) } else { conduct() };
    worktree.map_or(Ok(()), Worktree::leave)?;
    let attempt = attempt?;
    if calls_model {
        // Paid work is worth a flush of its own.
        run.store.flush()?;
    }
    Ok(Event::Ended { node, attempt: Arc::new(attempt) })
}

/// Ends a node that cannot even be prepared.
fn refuse(run: &Run, node: NodeIx, issue: String) -> Event {
    let id = &run.plan.nodes[node.index()].id;
    let number = run.book.read(|state| state.history.node(id).next_number());
    let now = clock::now();
    let mut attempt = Attempt { number, started_at: now, ended_at: now, ..Attempt::default() };
    attempt.fail(Verdict::Error, FailureClass::Setup, run.secrets.mask(&issue));
    Event::Ended { node, attempt: Arc::new(attempt) }
}
