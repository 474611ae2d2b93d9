//! What people changed, between passes, of the nodes' work in the workspace.
//!
//! Until the run is finished, such an edit is a fix. It counts as that node's own write, together
//! with whatever else has changed where the node may write, so it reruns nothing that came before.
//! Undoing the work, and any change after the end, discards the work instead.

use std::collections::{BTreeMap, BTreeSet};

use piflow_core::plan::Node;
use piflow_core::record::{Drift, Event, Files, Version, WORKSPACE_KEY, in_run};
use piflow_core::scheduler::{FileEntry, Next, State, next};
use piflow_core::scope::is_litter;

use super::Run;
use super::recover::{differing, record};
use crate::attempt::sources::fixed_key;
use crate::attempt::watch::{survey, unjournalled};
use crate::error::Result;

pub(super) fn observe_workspace(run: &Run) -> Result<()> {
    let written = run.book.read(|state| {
        let written =
            state.history.files.iter().filter(|(key, it)| !in_run(key) && it.written_at > 0);
        written.map(|(key, _)| key.clone()).collect()
    });
    let mut edited = differing(run, written);
    run.keep_all(&edited)?;
    let mut mended = run.book.read(|state| fixes_by_node(run, state, &mut edited));
    // Where several nodes may write, a file is the last one's.
    for node in run.plan.nodes.iter().rev() {
        let Some(mut files) = mended.remove(node.id.as_str()) else { continue };
        let nearby = changed_nearby(run, node);
        edited.retain(|key, _| !nearby.contains_key(key));
        let is_anothers = |key: &String| mended.values().any(|theirs| theirs.contains_key(key));
        files.extend(nearby.into_iter().filter(|(key, _)| !is_anothers(key)));
        if !files.is_empty() {
            run.keep_all(&files)?;
            let (id, keys) = (node.id.as_str().into(), files.keys().cloned().collect());
            run.book.record(Event::Entrusted { id, keys })?;
            record(run, files, Drift::Mended)?;
        }
    }
    record(run, edited, Drift::Edited)?;
    record(run, run.book.read(|state| left_by_removed_nodes(run, state)), Drift::Edited)
}

/// Such files reach no key as anybody's output any more, so they have to count as the workspace's.
fn left_by_removed_nodes(run: &Run, state: &State) -> Files {
    let planned: BTreeSet<_> = run.plan.nodes.iter().map(|node| node.id.as_str()).collect();
    let is_left = |entry: &FileEntry| {
        entry.current != entry.original
            && entry.writer.as_deref().is_some_and(|id| !planned.contains(id))
    };
    let left = state.history.files.within(WORKSPACE_KEY).filter(|(_, entry)| is_left(entry));
    left.map(|(key, entry)| (key.clone(), entry.current.clone())).collect()
}

/// Takes the fixes out of `edited`. A node that holds an earlier fix is listed without any new one.
fn fixes_by_node<'r>(run: &'r Run, state: &State, edited: &mut Files) -> BTreeMap<&'r str, Files> {
    let mut fixes = BTreeMap::<_, Files>::new();
    let Some(pass) = state.pass.as_ref() else { return fixes };
    let (ledger, held) = (&state.history.files, &state.history.fixes);
    if (edited.is_empty() && held.is_empty()) || pass.has_finished_the_run() {
        return fixes;
    }
    let unneeded = unneeded_rounds(state);
    // A fix loop's other rounds are history, so the last one that counts answers for their files.
    let mut owners = BTreeMap::new();
    let mut owner = |key: &str| {
        let id = ledger.get(key)?.writer.clone()?;
        *owners.entry(id).or_insert_with_key(|id| {
            let writer = run.plan.node(id)?;
            let counts = |it: &&Node| !unneeded.contains(it.id.as_str());
            let is_round = |it: &&Node| {
                ((it.round.is_some() && it.stage > writer.stage) || !counts(&writer))
                    && (&it.origin.folder, &it.contract)
                        == (&writer.origin.folder, &writer.contract)
                    && counts(it)
                    && state.history.node(&it.id).standing().is_some()
            };
            let owner = run.plan.nodes.iter().rfind(is_round).or(Some(writer).filter(counts));
            owner.map(|it| it.id.as_str())
        })
    };
    // Somebody who has taken all of a fix back wants the work redone.
    let undoes = |key: &str, now: &Option<Version>| {
        now.is_none() || ledger.get(key).is_some_and(|entry| entry.original == *now)
    };
    let kept = held.iter().filter(|key| !edited.get(*key).is_some_and(|now| undoes(key, now)));
    fixes.extend(kept.filter_map(|key| owner(key)).map(|id| (id, Files::new())));
    edited.retain(|key, now| {
        let Some(id) = owner(key).filter(|_| !undoes(key, now)) else { return true };
        fixes.entry(id).or_default().insert(key.clone(), now.clone());
        false
    });
    fixes
}

/// The nodes of rounds that no standing verdict calls for, although they may have run before.
fn unneeded_rounds(state: &State) -> BTreeSet<&str> {
    let (graph, mut unneeded) = (&state.pass().graph, BTreeSet::new());
    for (_, vertex) in graph.iter() {
        let Some(after) = vertex.round.map(|round| &graph[round.after]) else { continue };
        let past = state.history.node(&after.id);
        let sequel = past.standing().map(|it| next(after, it, past.standing_answer(after, it)));
        if sequel != Some(Next::Reroute) || unneeded.contains(&*after.id) {
            unneeded.insert(&*vertex.id);
        }
    }
    unneeded
}

/// What differs from the journal where the node may write. Its attempt journalled all that was
/// there, unless it was made in another run.
fn changed_nearby(run: &Run, node: &Node) -> Files {
    let is_journalled = run.book.read(|state| {
        let standing = state.history.node(&node.id).standing();
        standing.is_some_and(|it| Some(it.started_at) >= state.history.started_at)
    });
    let bases = node.write_scope().filter_map(|text| fixed_key(text, &run.settings));
    let roots: Vec<_> = bases.filter(|key| is_journalled && !in_run(key)).collect();
    let scratch = run.scratch();
    let mut files = unjournalled(run, &roots, &scratch, &survey(run, &roots, &scratch));
    files.retain(|key, now| *now != Some(Version::Folder) && !is_litter(key));
    files
}
