//! Squaring the journal with the disk before a pass: what a dead driver's attempts left, and what
//! people changed since.

use std::sync::Arc;

use piflow_core::record::{
    Attempt, Drift, Event, FailureClass, Files, Millis, NodeIx, Verdict, Version,
};
use piflow_core::reuse::vouching;
use piflow_core::scheduler::{FileEntry, OpenAttempt};
use piflow_core::scope;

use super::Run;
use crate::attempt::watch::{survey, unjournalled};
use crate::clock;
use crate::error::{At, Result};
use crate::files::{Found, Stat, remove_placeholder, stat};

/// Ends each attempt that never did, with whatever it wrote as its outputs. They are set aside
/// like any others when the node runs again.
pub(super) fn close_open_attempts(run: &Run) -> Result<()> {
    let open: Vec<OpenAttempt> =
        run.book.read(|state| state.history.open_attempts().cloned().collect());
    let scratch = run.scratch();
    for OpenAttempt { node, number, scope, key, at } in open {
        for path in scope.iter().filter(|_| !run.is_dry()).map(|key| run.settings.roots.path(key)) {
            remove_placeholder(&path).at("remove", &path)?;
        }
        let outputs = unjournalled(run, &scope, &scratch, &survey(run, &scope, &scratch));
        run.keep_all(&outputs)?;
        let ended_at = run.book.read(|state| state.pass().updated_at);
        let mut attempt =
            Attempt { number, key, started_at: at, ended_at, outputs, ..Attempt::default() };
        attempt.fail(Verdict::Error, FailureClass::Interrupted, "interrupted: its driver was lost");
        run.book.record(Event::Ended { node, attempt: Arc::new(attempt) })?;
    }
    Ok(())
}

pub(super) fn observe_run_folder(run: &Run) -> Result<()> {
    let (roots, scratch) = ([String::new()], run.scratch());
    let mut differing = unjournalled(run, &roots, &scratch, &survey(run, &roots, &scratch));
    let booted_at = clock::booted_at();
    let (mut lost, mut outputs) = (Files::new(), Files::new());
    run.book.read(|state| {
        let ledger = &state.history.files;
        differing.retain(|key, found| match ledger.get(key) {
            None => *found != Some(Version::Folder),
            Some(entry) => {
                let stat = stat(&run.settings.roots.path(key));
                let artifacts =
                    entry.writer.iter().filter_map(|id| state.history.node(id).standing());
                let is_artifact =
                    artifacts.flat_map(|it| &it.artifacts).any(|it| scope::contains(&it.path, key));
                let is_lost = ledger.predates_placement(key, found.as_ref())
                    || was_lost_to_power_cut(entry, stat, is_artifact, booted_at);
                let list = if is_lost { &mut lost } else { &mut outputs };
                if is_lost || entry.writer.is_some() {
                    list.insert(key.clone(), found.clone());
                }
                !is_lost
            }
        });
    });
    run.sources
        .note_edited(differing.keys().filter(|it| !outputs.contains_key(*it)).cloned().collect());
    run.keep_all(&outputs)?;
    run.keep_all(&lost)?;
    record(run, lost, Drift::Lost)?;
    record(run, differing, Drift::Edited)
}

/// Whether a finished node's output has changed during this pass.
pub(super) fn has_hand_edits(run: &Run) -> bool {
    let _no_folds = run.folds.read();
    let settled = run.book.read(|state| {
        let busy: Vec<_> = state.history.open_attempts().flat_map(|open| &open.scope).collect();
        let written =
            state.pass().written().filter(|key| !busy.iter().any(|it| scope::contains(it, key)));
        written.cloned().collect()
    });
    let found = differing(run, settled);
    run.book.read(|state| {
        found.iter().any(|(key, now)| !state.history.files.predates_placement(key, now.as_ref()))
    })
}

/// Names what a person has changed during this pass, behind the gates that come before `node`.
pub(crate) fn unchecked_change(run: &Run, node: NodeIx) -> Option<String> {
    // A worker has only a copy, and after an attempt outside the jail nobody knows whose change it is.
    if run.replica.is_some() || !run.sources.is_watching() {
        return None;
    }
    moved_under(run, node).or_else(|| has_hand_edits(run).then(|| "an earlier node's file".into()))
}

/// A workspace file that has changed under a node that is asking, or under a gate before it.
pub(super) fn moved_under(run: &Run, asking: NodeIx) -> Option<String> {
    let attempts: Vec<_> = run.book.read(|state| {
        let pass = state.pass();
        let stage = pass.graph[asking].stage;
        let before = pass.graph.iter().filter(|&(node, it)| node == asking || it.stage < stage);
        let gates = before.filter_map(|(node, vertex)| {
            pass.node(node).attempt.clone().filter(|it| vouching(vertex, it).is_some())
        });
        gates.collect()
    });
    run.sources.moved_from(run, attempts.iter().map(|attempt| &attempt.key))
}

/// Those of `keys` that are not as the journal says, as they are.
pub(super) fn differing(run: &Run, keys: Vec<String>) -> Files {
    let paths = keys.iter().map(|key| run.settings.roots.path(key));
    let found = paths.filter_map(|path| Some(Found { stat: stat(&path)?, path })).collect();
    let mut files: Files = keys.into_iter().map(|key| (key, None)).collect();
    files.extend(
        run.hashes.look_at(found, None).into_iter().map(|it| (run.key(&it.path), Some(it.version))),
    );
    run.book
        .read(|state| files.retain(|key, now| state.history.files.current(key) != now.as_ref()));
    files
}

/// Outputs are not flushed one by one, so a power cut can damage one whose record survived. Such
/// a file predates both this boot and that record, which no hand edit does. A missing artifact
/// makes its node run again in either case.
fn was_lost_to_power_cut(
    entry: &FileEntry,
    found: Option<Stat>,
    is_artifact: bool,
    booted_at: Millis,
) -> bool {
    let predates_record =
        |stat: Stat| (stat.changed / 1_000_000).unsigned_abs() <= entry.written_at;
    entry.writer.is_some()
        && entry.written_at < booted_at
        && found.map_or(!is_artifact, predates_record)
}

pub(super) fn record(run: &Run, files: Files, cause: Drift) -> Result<()> {
    if files.is_empty() { Ok(()) } else { run.book.record(Event::Observed { files, cause }) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damage_from_a_power_cut_is_told_from_a_hand_edit() {
        let entry =
            FileEntry { writer: Some("a".into()), written_at: 5_000, ..FileEntry::default() };
        let changed_at = |millis: i64| {
            Some(Stat { mode: 0, inode: 0, bytes: 0, modified: 0, changed: millis * 1_000_000 })
        };
        assert!(was_lost_to_power_cut(&entry, changed_at(4_990), true, 9_000));
        assert!(
            !was_lost_to_power_cut(&entry, changed_at(6_000), true, 9_000),
            "edited before the reboot"
        );
        assert!(
            !was_lost_to_power_cut(&entry, changed_at(4_990), true, 1_000),
            "there was no reboot"
        );
    }
}
