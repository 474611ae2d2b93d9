//! Why a node runs again, from the difference between two of its keys.

use std::sync::Arc;

use super::key::{COMMIT, source_root};
use crate::record::{Attempt, Key, NodeIx, WORKSPACE_KEY};
use crate::scheduler::{State, Upstream};
use crate::scope;

/// The roots within which files that no node wrote differ from what `earlier` found.
pub fn changed_sources<'k>(earlier: &Attempt, key: &'k Key) -> impl Iterator<Item = &'k str> {
    let changed = key.iter().filter(|(name, it)| earlier.key.get(*name) != Some(it));
    changed.filter_map(|(name, _)| source_root(name))
}

pub(super) fn explain(state: &State, node: NodeIx, earlier: &Attempt, key: &Key) -> String {
    const MOST_NAMED: usize = 4;
    let names = earlier.key.keys().chain(key.keys().filter(|it| !earlier.key.contains_key(*it)));
    let mut changed = Vec::new();
    for name in names.filter(|name| earlier.key.get(*name) != key.get(*name)) {
        let words = match name.split_once(':') {
            None if name == "evidence" => "the failure that it has to mend".into(),
            None if name == COMMIT => "the workspace's commit".into(),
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
