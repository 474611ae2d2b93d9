//! Whether an earlier result still stands and, from the same comparison, why it does not.

use std::sync::Arc;

use crate::digest::Digest;
use crate::record::{Attempt, Files, Key, NodeIx, WORKSPACE_KEY, in_run};
use crate::scheduler::{Next, NodeHistory, State, Upstream, next};
use crate::scope;

/// One thing that a result depends on.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    Definition,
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
}

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    Reuse(Arc<Attempt>),
    /// Put the result, with these hand edits, through the node's gates.
    Recheck(Arc<Attempt>, Files),
    /// The node lies before `--from`: take its files as they are, on top of this result.
    Adopt(Option<Arc<Attempt>>, Files),
    /// Let the agent go on from this attempt, with a person's message.
    Continue(Arc<Attempt>, String),
    /// With the reason, unless it has never run.
    Run(Option<String>),
    /// The node lies before `--from` and has nothing to show.
    Refuse(String),
}

impl Part<'_> {
    /// Adds the part to a key. Having no digest is the same as not being there.
    pub fn add_to(self, key: &mut Key, digest: impl Into<Option<Digest>>) {
        let Some(digest) = digest.into() else { return };
        let name = match self {
            Self::Definition => "definition".into(),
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

/// The parts of a key that a command of the node can see, whatever else the node is told to do.
pub fn surroundings(key: &Key) -> Key {
    let seen = |name: &str| {
        name == "scripts" || ["env:", "outputs:", "sources:"].iter().any(|it| name.starts_with(it))
    };
    key.iter().filter(|(name, _)| seen(name)).map(|(name, it)| (name.clone(), *it)).collect()
}

pub fn decide(state: &State, node: NodeIx, key: &Key) -> Decision {
    let pass = state.pass();
    let vertex = &pass.graph[node];
    let past = state.history.node(&vertex.id);
    if vertex.stage < pass.settings.first_stage {
        return take_as_it_stands(state, node);
    }
    let Some(last) = past.attempts.last() else { return Decision::Run(None) };
    let message = pass.settings.redo.as_ref().and_then(|redo| redo.message.clone());
    if let Some(message) = message.filter(|_| is_forced(state, node, last)) {
        let mut amended = Attempt::clone(last);
        amended.outputs.extend(edits_of(past, last));
        return Decision::Continue(Arc::new(amended), message);
    }
    let because = |reason: String| Decision::Run(Some(reason));
    let Some(found) = past.attempts.iter().rfind(|attempt| attempt.key == *key) else {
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
    if let Some(path) = changed_elsewhere(state, past, found) {
        return because(format!("`{path}` is no longer as the node left it"));
    }
    if !edits.is_empty() && found.ended_cleanly() {
        return Decision::Recheck(found.clone(), edits);
    }
    match next(vertex, found, past.standing_answer(vertex, found)) {
        Next::Pass | Next::Ask | Next::Reroute | Next::Retry(..) => Decision::Reuse(found.clone()),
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

fn take_as_it_stands(state: &State, node: NodeIx) -> Decision {
    let vertex = &state.pass().graph[node];
    let past = state.history.node(&vertex.id);
    if past.attempts.is_empty() {
        return Decision::Adopt(None, Files::new());
    }
    let usable = |it: &&Arc<Attempt>| it.passed() || next(vertex, it, None) == Next::Reroute;
    let Some(found) = past.standing().filter(usable).or(past.attempts.iter().rfind(usable)) else {
        return Decision::Refuse("it has never passed".into());
    };
    let edits = edits_of(past, found);
    match deleted_artifact(found, &edits) {
        Some(path) => Decision::Refuse(format!("its artifact `{path}` is missing")),
        None if edits.is_empty() || !found.passed() => Decision::Reuse(found.clone()),
        None => Decision::Adopt(Some(found.clone()), edits),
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
/// left them or, for the node's latest result, as a later node did.
fn changed_elsewhere<'a>(state: &State, past: &NodeHistory, it: &'a Attempt) -> Option<&'a str> {
    let is_latest = past.attempts.last().is_some_and(|last| last.number == it.number);
    let files = &state.history.files;
    let intact = |key: &str, version: Option<_>| {
        let rewritten = files.get(key).is_some_and(|entry| entry.writer.is_some());
        files.current(key) == version || (is_latest && rewritten)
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
    format!("{} changed", changed.join(", "))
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
