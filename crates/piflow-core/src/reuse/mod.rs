//! Whether an earlier result still stands and, from the same comparison, why it does not.

mod effects;
mod explain;
mod key;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::effects::in_doubt;
use self::effects::{resolve_doubt, since_last_effect};
pub use self::explain::changed_sources;
use self::explain::explain;
use self::key::{GATES, agree};
pub use self::key::{Part, surroundings, with_gates_of, workspace_root};
use crate::record::{
    Attempt, AttemptKind, Claim, FailureClass, Files, Key, NodeIx, Vertex, in_run,
};
use crate::scheduler::{Next, NodeHistory, State, next};
use crate::scope;
use crate::token::Bindings;

const HAS_NOT_SEEN: &str = "it has not seen the work as it is now";

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Reuse(Arc<Attempt>),
    /// Put the result, with any hand edits, through the node's gates.
    Recheck(Arc<Attempt>, Files),
    /// The node lies before `--from` and has never run: take the files that were put in its place.
    Adopt,
    /// It was cut off, and a person has seen that its work went through: take its files as they are.
    TakeAsDone,
    /// Let the agent go on from this attempt, with a person's message.
    Continue(Arc<Attempt>, String),
    /// With the reason, unless it has never run.
    Run(Option<String>),
    /// The node lies before `--from` and has nothing to show.
    Refuse(String),
    /// It may have had an effect that must not repeat, so a person has to start it.
    Withhold(String),
    /// It has to run, and could overwrite a hand fix, so a person has to choose.
    Spare(String),
}

/// How a result vouches for the files that its node could see.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vouching {
    /// The result is a verdict on them, so it means nothing once they change.
    Itself,
    /// The result is work, whose gate commands can run again without it.
    ByGates,
}

/// The one notion of a gate. Every command counts, because nothing tells a test that writes a log
/// from a build that writes a program.
pub fn vouching(vertex: &Vertex, attempt: &Attempt) -> Option<Vouching> {
    if gives_verdict(vertex) || vertex.question.is_some() || attempt.outputs.is_empty() {
        return Some(Vouching::Itself);
    }
    attempt.steps.iter().any(|step| step.is_gate).then_some(Vouching::ByGates)
}

fn gives_verdict(vertex: &Vertex) -> bool {
    vertex.judges || (vertex.config.programmatic && vertex.runs_process)
}

pub fn decide(state: &State, node: NodeIx, key: &Key) -> Decision {
    let pass = state.pass();
    let vertex = &pass.graph[node];
    let past = state.history.node(&vertex.id);
    if let Some(decision) = resolve_doubt(state, node, key) {
        return decision;
    }
    if vertex.stage < pass.settings.first_stage {
        return take_as_it_stands(state, node, key);
    }
    let Some(last) = past.attempts.last() else { return Decision::Run(None) };
    let is_asked_for = is_forced(state, node, last);
    let message = pass.settings.redo.as_ref().and_then(|redo| redo.message.clone());
    if let Some(message) = message.filter(|_| is_asked_for) {
        let mut amended = Attempt::clone(last);
        amended.outputs.extend(edits_of(past, last));
        return Decision::Continue(Arc::new(amended), message);
    }
    let fix = fix_at_stake(state, node).filter(|_| !is_asked_for);
    // A test that has written a log or formatted a file has still not seen what a person changed.
    let has_vouched = gives_verdict(vertex) && past.standing().is_some_and(|it| it.passed());
    let found = match fix {
        Some(_) if has_vouched => past.standing().filter(|it| {
            agree(&it.key, key, |name| name != GATES) && past.edits.keys().all(|key| in_run(key))
        }),
        // Whoever mends work in the workspace may touch other files there as well.
        Some(_) => past.standing().filter(|it| {
            agree(&it.key, key, |name| name != GATES && workspace_root(name).is_none())
        }),
        None => {
            let attempts = since_last_effect(vertex, past);
            attempts.iter().rfind(|it| it.key == *key).or_else(|| {
                let same_work = |it: &&Arc<Attempt>| agree(&it.key, key, |name| name != GATES);
                attempts.iter().filter(|it| it.ended_cleanly()).rfind(same_work)
            })
        }
    };
    let taken = match (found, past.standing().filter(|attempt| !attempt.key.is_empty())) {
        (Some(found), _) => take(state, node, found, key),
        (None, Some(compared)) if compared.key == *key => Err(HAS_NOT_SEEN.into()),
        (None, Some(compared)) => Err(explain(state, node, compared, key)),
        (None, None) if last.was_cut_short() => Err("it was interrupted".into()),
        (None, None) => Err("it has no result to reuse".into()),
    };
    taken.unwrap_or_else(|reason| match fix {
        None if state.history.acted.contains(&vertex.id) && !is_asked_for => {
            let issue = "its command has had its effect already. Running again repeats it";
            Decision::Withhold(format!("{reason}, but {issue}"))
        }
        None => Decision::Run(Some(reason)),
        Some(path) => Decision::Spare(format!(
            "`{}` could overwrite your edit to `{path}`, and would run because {reason}. To keep \
             its work as you left it, go on with `--from` a later node. To let it run: {}",
            vertex.id,
            rerun_command(state, vertex)
        )),
    })
}

fn rerun_command(state: &State, vertex: &Vertex) -> String {
    format!("piflowctl node {} {} --rerun", state.pass().settings.run, vertex.id)
}

/// What becomes of an earlier attempt at the same work. The error says why the node runs.
fn take(state: &State, node: NodeIx, found: &Arc<Attempt>, key: &Key) -> Result<Decision, String> {
    let vertex = &state.pass().graph[node];
    let past = state.history.node(&vertex.id);
    if is_forced(state, node, found) {
        return Err("it was asked to run again".into());
    }
    let edits = edits_of(past, found);
    if let Some(path) = deleted_artifact(found, &edits) {
        return Err(format!("`{path}` was deleted"));
    }
    if let Some(path) = changed_elsewhere(state, node, found) {
        return Err(format!("`{path}` is no longer as the node left it"));
    }
    let stale = vouching(vertex, found).filter(|_| predates_work(state, past, found));
    if stale == Some(Vouching::Itself) {
        return Err(HAS_NOT_SEEN.into());
    }
    let was_judged =
        !found.was_cut_short() && found.class() != Some(FailureClass::Setup) && stale.is_none();
    if found.ended_cleanly() && !(edits.is_empty() && found.key == *key && was_judged) {
        return Ok(Decision::Recheck(found.clone(), edits));
    }
    match next(vertex, found, past.standing_answer(vertex, found)) {
        Next::Pass | Next::Ask | Next::Reroute | Next::Retry(..) => {
            Ok(Decision::Reuse(found.clone()))
        }
        // Like plain retries, running again repeats neither a verdict nor an effect.
        Next::Fail if found.vetoed => Ok(Decision::Reuse(found.clone())),
        Next::Fail if vertex.retry.is_unrepeatable && found.ended_cleanly() => {
            Ok(Decision::Recheck(found.clone(), edits))
        }
        Next::Fail if found.has_acted() => Ok(Decision::Withhold(format!(
            "it failed after its command had had its effect. To repeat it: {}",
            rerun_command(state, vertex)
        ))),
        Next::Fail | Next::Hold => Err("its last attempt failed".into()),
    }
}

/// A node's own definition may have changed, but nothing passes that its gates have not seen.
fn take_as_it_stands(state: &State, node: NodeIx, key: &Key) -> Decision {
    let pass = state.pass();
    let vertex = &pass.graph[node];
    let past = state.history.node(&vertex.id);
    // The files in a round's place are those of the round before, which failed.
    if past.attempts.is_empty() && vertex.round.is_none() {
        return Decision::Adopt;
    }
    let Some(found) = past.standing() else {
        return Decision::Refuse("it has never passed".into());
    };
    let edits = edits_of(past, found);
    if let Some(path) = deleted_artifact(found, &edits) {
        return Decision::Refuse(format!("its artifact `{path}` is missing"));
    }
    let changed = changed_elsewhere(state, node, found);
    let is_half_redone = past.attempts.last().is_some_and(|it| it.was_cut_short() && wrote(it));
    if let Some(path) = changed.filter(|_| is_half_redone) {
        return Decision::Refuse(format!("it was interrupted after it had changed `{path}`"));
    }
    let differs =
        |counts: &dyn Fn(&str) -> bool| !found.key.is_empty() && !agree(&found.key, key, counts);
    let is_subject = |name: &str| name.starts_with("outputs:") || workspace_root(name).is_some();
    // A "no" that led to another round lets nothing pass, since that round has a verdict of its own.
    let reroutes = next(vertex, found, past.standing_answer(vertex, found)) == Next::Reroute;
    let stale = vouching(vertex, found)
        .filter(|_| !reroutes && !pass.settings.is_excerpt)
        .filter(|_| changed.is_some() || differs(&is_subject));
    // A command whose files a person has mended is there for those files.
    let is_work =
        || !vertex.judges && vertex.question.is_none() && fix_at_stake(state, node).is_some();
    if stale == Some(Vouching::Itself) && !is_work() {
        return Decision::Refuse(HAS_NOT_SEEN.into());
    }
    let is_unchecked = stale.is_some() || !edits.is_empty() || differs(&|name| name == GATES);
    if found.ended_cleanly() && is_unchecked {
        return Decision::Recheck(found.clone(), edits);
    }
    match found.passed() || reroutes {
        true => Decision::Reuse(found.clone()),
        false => Decision::Refuse("its last attempt failed".into()),
    }
}

/// A file that the node may write, and that holds a person's fix to its work or to later work.
fn fix_at_stake(state: &State, node: NodeIx) -> Option<&str> {
    let (pass, history) = (state.pass(), &state.history);
    let (vertex, roots) = (&pass.graph[node], &pass.settings.roots);
    let standing = history.node(&vertex.id).standing();
    let standing = standing.filter(|it| !history.fixes.is_empty() && it.ended_cleanly())?;
    let no_state = BTreeMap::new();
    let bindings = Bindings::new(&pass.settings, &no_state);
    let scope: Vec<_> = (vertex.claims.iter().filter(|(claim, _)| *claim == Claim::Write))
        .filter_map(|(_, text)| bindings.resolve(text).ok())
        .map(|path| roots.key(&scope::absolute(&roots.run, &path)))
        .collect();
    let may_write = |key: &&String| {
        standing.outputs.contains_key(*key) || scope.iter().any(|root| scope::contains(root, key))
    };
    let at_stake = |key: &&String| is_last_written_from(state, node, key);
    history.fixes.iter().filter(may_write).find(at_stake).map(String::as_str)
}

/// Whether the file's writer is this node or one that does not come before it.
fn is_last_written_from(state: &State, node: NodeIx, key: &str) -> bool {
    let graph = &state.pass().graph;
    let writer = state.history.files.get(key).and_then(|it| graph.find(it.writer.as_ref()?));
    writer.is_some_and(|by| graph[by].stage >= graph[node].stage)
}

/// Whether `--no-resume` or `--rerun` rules an attempt out.
pub fn is_forced(state: &State, node: NodeIx, attempt: &Attempt) -> bool {
    let pass = state.pass();
    pass.settings.redo.as_ref().is_some_and(|redo| {
        attempt.ended_at < redo.before
            && redo.node.as_deref().is_none_or(|id| id == &*pass.graph[node].id)
    })
}

/// Edits apply only to the result that was on disk when they were made.
fn edits_of(past: &NodeHistory, attempt: &Attempt) -> Files {
    let was_on_disk = past.standing().is_some_and(|standing| standing.number == attempt.number);
    let is_edit = |(key, now): &(&String, &_)| {
        attempt.outputs.get(*key).map_or(!in_run(key), |written| written != *now)
    };
    (past.edits.iter().filter(|edit| was_on_disk && is_edit(edit)))
        .map(|(key, version)| (key.clone(), version.clone()))
        .collect()
}

fn deleted_artifact<'a>(attempt: &'a Attempt, edits: &Files) -> Option<&'a str> {
    let gone = |path: &str| {
        let mut written = crate::record::entries_within(&attempt.outputs, path).peekable();
        written.peek().is_some() && written.all(|(key, _)| edits.get(key) == Some(&None))
    };
    attempt.artifacts.iter().map(|artifact| artifact.path.as_str()).find(|path| gone(path))
}

/// Files outside the run folder are never restored, so they have to be there still: as the attempt
/// left them or, for the node's latest result, as a person mended them or a later node left them.
/// Nor are they taken away, so no later attempt may have added to them.
fn changed_elsewhere<'a>(state: &'a State, node: NodeIx, it: &'a Attempt) -> Option<&'a str> {
    let (id, files) = (&state.pass().graph[node].id, &state.history.files);
    let attempts = &state.history.node(id).attempts;
    let latest = attempts.iter().rfind(|it| !it.was_cut_short() || wrote(it));
    let is_latest = latest.is_some_and(|last| last.number == it.number);
    let is_intact = |key: &str| {
        let original = || files.get(key).and_then(|entry| entry.original.as_ref());
        let left = it.outputs.get(key).map_or_else(original, Option::as_ref);
        files.current(key) == left || (is_latest && is_last_written_from(state, node, key))
    };
    let keys = it.outputs.keys().chain(files.written_by(id)).map(String::as_str);
    keys.filter(|key| !in_run(key)).find(|key| !is_intact(key))
}

/// Whether a later attempt has replaced this one, and nodes have since written where it read in the
/// workspace. Nothing takes those writes back, and a key omits those of a round that is now skipped.
fn predates_work(state: &State, past: &NodeHistory, it: &Attempt) -> bool {
    let latest = past.attempts.iter().rfind(|it| !it.was_cut_short());
    let roots = it.key.keys().filter_map(|name| workspace_root(name));
    latest.is_some_and(|latest| latest.number > it.number)
        && roots.flat_map(|root| state.history.files.within(root)).any(|(_, file)| {
            file.writer.is_some() && file.written_at > it.ended_at && file.current != file.original
        })
}

/// Whether it left files of its own. A check of the gates only carries those of earlier work.
fn wrote(attempt: &Attempt) -> bool {
    attempt.kind == AttemptKind::Worked && !attempt.outputs.is_empty()
}
