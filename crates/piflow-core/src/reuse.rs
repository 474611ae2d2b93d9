//! Whether an earlier result still stands and, from the same comparison, why it does not.

use std::sync::Arc;

use crate::digest::Digest;
use crate::record::{
    Attempt, AttemptKind, FailureClass, Files, Key, NodeIx, Vertex, WORKSPACE_KEY, in_run,
};
use crate::scheduler::{Next, NodeHistory, State, Upstream, next};
use crate::scope;

const GATES: &str = "gates";

/// One thing that a result depends on.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Definition,
    /// What judges the work without shaping it. A change here does not call for new work.
    Gates,
    Prompt,
    Model,
    Skill,
    Scripts,
    /// What a later round is told about the one before.
    Evidence,
    Arg(&'a str),
    State(&'a str),
    Env(&'a str),
    /// What earlier nodes wrote within the path with this key.
    Outputs(&'a str),
    /// What no node wrote there.
    Sources(&'a str),
    /// The workspace's commit and tags.
    Commit,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Reuse(Arc<Attempt>),
    /// Put the result, with any hand edits, through the node's gates.
    Recheck(Arc<Attempt>, Files),
    /// The node lies before `--from` and has never run: take the files that were put in its place.
    Adopt,
    /// Let the agent go on from this attempt, with a person's message.
    Continue(Arc<Attempt>, String),
    /// With the reason, unless it has never run.
    Run(Option<String>),
    /// The node lies before `--from` and has nothing to show.
    Refuse(String),
    /// It may have had an effect that must not repeat, so a person has to start it.
    Withhold(String),
}

impl Part<'_> {
    /// Adds the part to a key. Having no digest is the same as not being there.
    pub fn add_to(self, key: &mut Key, digest: impl Into<Option<Digest>>) {
        let Some(digest) = digest.into() else { return };
        let name = match self {
            Self::Definition => "definition".into(),
            Self::Gates => GATES.into(),
            Self::Commit => "commit".into(),
            Self::Prompt => "prompt".into(),
            Self::Model => "model".into(),
            Self::Skill => "skill".into(),
            Self::Scripts => "scripts".into(),
            Self::Evidence => "evidence".into(),
            Self::Arg(name) => format!("arg:{name}"),
            Self::State(name) => format!("state:{name}"),
            Self::Env(name) => format!("env:{name}"),
            Self::Outputs(root) => format!("outputs:{root}"),
            Self::Sources(root) => format!("sources:{root}"),
        };
        key.insert(name, digest);
    }
}

/// The root of a part that [`Part::Sources`] added, if it lies in the workspace.
pub fn workspace_root(part: &str) -> Option<&str> {
    part.strip_prefix("sources:").filter(|root| scope::contains(WORKSPACE_KEY, root))
}

/// Whether the node is there to test the work of others, as far as that can be told.
pub fn is_test(vertex: &Vertex, attempt: &Attempt) -> bool {
    vertex.config.programmatic && (vertex.judges || attempt.outputs.is_empty())
}

fn agree(a: &Key, b: &Key, counts: impl Fn(&str) -> bool) -> bool {
    let counts = |(name, _): &(&String, &Digest)| counts(name);
    a.iter().filter(counts).eq(b.iter().filter(counts))
}

/// The parts of a key that a command of the node can see, whatever else the node is told to do.
pub fn surroundings(key: &Key) -> Key {
    let seen = |name: &str| {
        ["scripts", "commit", "env:", "outputs:", "sources:"].iter().any(|it| name.starts_with(it))
    };
    key.iter().filter(|(name, _)| seen(name)).map(|(name, it)| (name.clone(), *it)).collect()
}

pub fn decide(state: &State, node: NodeIx, key: &Key) -> Decision {
    let pass = state.pass();
    let vertex = &pass.graph[node];
    let past = state.history.node(&vertex.id);
    if vertex.stage < pass.settings.first_stage {
        return take_as_it_stands(state, node, key);
    }
    let Some(last) = past.attempts.last() else { return Decision::Run(None) };
    let message = pass.settings.redo.as_ref().and_then(|redo| redo.message.clone());
    if let Some(message) = message.filter(|_| is_forced(state, node, last)) {
        let mut amended = Attempt::clone(last);
        amended.outputs.extend(edits_of(past, last));
        return Decision::Continue(Arc::new(amended), message);
    }
    let began = past.attempts.iter().rfind(|it| it.class() != Some(FailureClass::Setup));
    let is_in_doubt = |it: &Arc<Attempt>| {
        it.was_cut_off() && it.kind == AttemptKind::Worked && !it.ended_cleanly()
    };
    if vertex.retry.is_unrepeatable
        && began.is_some_and(|it| is_in_doubt(it) && !is_forced(state, node, it))
    {
        return Decision::Withhold(format!(
            "it was cut off, so its command with `idempotent: false` may have had its effect. \
             To repeat it: piflowctl node {} {} --rerun",
            pass.settings.run, vertex.id
        ));
    }
    let because = |reason: String| Decision::Run(Some(reason));
    let is_same_work = |attempt: &&Arc<Attempt>| {
        // Whoever mends a node's work in the workspace may touch other files there as well.
        let is_mended = edits_of(past, attempt).keys().any(|key| !in_run(key));
        let is_work = |name: &str| name != GATES && !(is_mended && workspace_root(name).is_some());
        attempt.ended_cleanly() && agree(&attempt.key, key, is_work)
    };
    let exact = past.attempts.iter().rfind(|attempt| attempt.key == *key);
    let Some(found) = exact.or_else(|| past.attempts.iter().rfind(is_same_work)) else {
        let compared = past.standing().filter(|attempt| !attempt.key.is_empty());
        return because(match compared {
            Some(attempt) => explain(state, node, attempt, key),
            None if last.was_cut_short() => "it was interrupted".into(),
            None => "it has no result to reuse".into(),
        });
    };
    if is_forced(state, node, found) {
        return because("it was asked to run again".into());
    }
    let edits = edits_of(past, found);
    if let Some(path) = deleted_artifact(found, &edits) {
        return because(format!("`{path}` was deleted"));
    }
    if let Some(path) = changed_elsewhere(state, node, found) {
        return because(format!("`{path}` is no longer as the node left it"));
    }
    let was_judged = !found.was_cut_short() && found.class() != Some(FailureClass::Setup);
    if found.ended_cleanly() && (!edits.is_empty() || exact.is_none() || !was_judged) {
        return Decision::Recheck(found.clone(), edits);
    }
    match next(vertex, found, past.standing_answer(vertex, found)) {
        Next::Pass | Next::Ask | Next::Reroute | Next::Retry(..) => Decision::Reuse(found.clone()),
        Next::Fail if found.vetoed => Decision::Reuse(found.clone()),
        Next::Fail if vertex.retry.is_unrepeatable && found.ended_cleanly() => {
            Decision::Recheck(found.clone(), edits)
        }
        Next::Fail | Next::Hold => because("its last attempt failed".into()),
    }
}

/// Whether `--no-resume` or `--rerun` rules an attempt out.
pub fn is_forced(state: &State, node: NodeIx, attempt: &Attempt) -> bool {
    let pass = state.pass();
    pass.settings.redo.as_ref().is_some_and(|redo| {
        attempt.ended_at < redo.before
            && redo.node.as_deref().is_none_or(|id| id == &*pass.graph[node].id)
    })
}

/// A node's own definition may have changed, but nothing passes that its gates have not seen.
fn take_as_it_stands(state: &State, node: NodeIx, key: &Key) -> Decision {
    let vertex = &state.pass().graph[node];
    let past = state.history.node(&vertex.id);
    if past.attempts.is_empty() {
        return Decision::Adopt;
    }
    let Some(found) = past.standing() else {
        return Decision::Refuse("it has never passed".into());
    };
    let edits = edits_of(past, found);
    if let Some(path) = deleted_artifact(found, &edits) {
        return Decision::Refuse(format!("its artifact `{path}` is missing"));
    }
    let is_gate = vertex.judges || vertex.question.is_some() || found.outputs.is_empty();
    let is_same =
        |counts: &dyn Fn(&str) -> bool| found.key.is_empty() || agree(&found.key, key, counts);
    let is_subject = |name: &str| {
        name.starts_with("outputs:") || (is_test(vertex, found) && workspace_root(name).is_some())
    };
    if is_gate && !is_same(&is_subject) {
        return Decision::Refuse("it has not seen the work as it is now".into());
    }
    if found.ended_cleanly() && !(edits.is_empty() && is_same(&|name| name == GATES)) {
        return Decision::Recheck(found.clone(), edits);
    }
    match found.passed() || next(vertex, found, None) == Next::Reroute {
        true => Decision::Reuse(found.clone()),
        false => Decision::Refuse("its last attempt failed".into()),
    }
}

/// Edits apply only to the result that was on disk when they were made.
fn edits_of(past: &NodeHistory, attempt: &Attempt) -> Files {
    let was_on_disk = past.standing().is_some_and(|standing| standing.number == attempt.number);
    (past.edits.iter())
        .filter(|(key, now)| was_on_disk && attempt.outputs.get(*key).is_some_and(|it| it != *now))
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
fn changed_elsewhere<'a>(state: &State, node: NodeIx, it: &'a Attempt) -> Option<&'a str> {
    let (graph, files) = (&state.pass().graph, &state.history.files);
    let past = state.history.node(&graph[node].id);
    let is_latest = past.attempts.last().is_some_and(|last| last.number == it.number);
    let intact = |key: &str, version: Option<_>| {
        let writer = || graph.find(files.get(key)?.writer.as_ref()?);
        files.current(key) == version
            || (is_latest && writer().is_some_and(|by| graph[by].stage >= graph[node].stage))
    };
    let mut elsewhere = it.outputs.iter().filter(|(key, _)| !in_run(key));
    elsewhere.find(|(key, version)| !intact(key, version.as_ref())).map(|(key, _)| key.as_str())
}

fn explain(state: &State, node: NodeIx, earlier: &Attempt, key: &Key) -> String {
    const MOST_NAMED: usize = 4;
    let names = earlier.key.keys().chain(key.keys().filter(|it| !earlier.key.contains_key(*it)));
    let mut changed = Vec::new();
    for name in names.filter(|name| earlier.key.get(*name) != key.get(*name)) {
        let words = match name.split_once(':') {
            None if name == "evidence" => "the failure that it has to mend".into(),
            None if name == "commit" => "the workspace's commit".into(),
            None => format!("its {name}"),
            Some(("arg", name)) => format!("the argument `{name}`"),
            Some(("state", name)) => format!("the state channel `{name}`"),
            Some(("env", name)) => format!("the variable `{name}`"),
            Some(("outputs", root)) => match changed_writer(state, node, earlier, root) {
                Some(id) => format!("the output of `{id}`"),
                None => "the output of an earlier node".into(),
            },
            Some((_, "")) => "an input file in the run folder".into(),
            Some((_, WORKSPACE_KEY)) => "the workspace".into(),
            Some((_, root)) => format!("`{root}`"),
        };
        if !changed.contains(&words) && changed.len() < MOST_NAMED {
            changed.push(words);
        }
    }
    let last = changed.pop().unwrap_or_default();
    if changed.is_empty() {
        format!("{last} changed")
    } else {
        format!("{} and {last} changed", changed.join(", "))
    }
}

/// A nearby earlier node that wrote within `root`, and not what it had when `earlier` ran.
fn changed_writer(state: &State, node: NodeIx, earlier: &Attempt, root: &str) -> Option<Arc<str>> {
    const MOST_SEARCHED: usize = 64;
    let pass = state.pass();
    let vertex = &pass.graph[node];
    let before = (0..node.0).rev().map(NodeIx).filter(|&it| pass.graph[it].stage < vertex.stage);
    let candidates = vertex.needs.iter().copied().chain(before.take(MOST_SEARCHED));
    let differs = |&other: &NodeIx| {
        let Some(now) = &pass.node(other).attempt else { return false };
        let attempts = &state.history.node(&pass.graph[other].id).attempts;
        let then = attempts.iter().rfind(|attempt| attempt.ended_at <= earlier.started_at);
        let mut written = now.outputs.keys().chain(now.folds.iter().map(|fold| &fold.to));
        written.any(|key| scope::contains(root, key))
            && then.is_none_or(|then| Upstream::of(then) != Upstream::of(now))
    };
    candidates.into_iter().find(differs).map(|other| pass.graph[other].id.clone())
}
