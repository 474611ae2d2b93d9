//! Offering another run's results for reuse. They still have to match this run's keys, and its
//! answers are not taken along: a person is asked again.

use piflow_core::record::{Drift, Event, Files, Version, in_run};
use piflow_core::scheduler::State;

use super::Run;
use crate::attempt::watch::survey;
use crate::error::Result;
use crate::files::names::to_text;
use crate::files::{copy_tree, stat};
use crate::folder::RunFolder;
use crate::folder::store::Store;

pub(super) fn import(run: &Run, baseline: &RunFolder) -> Result<()> {
    let theirs = baseline.read()?.state;
    let store = Store::open(baseline);
    if run.book.read(|state| state.history.nodes().next().is_none()) {
        import_inputs(run, baseline, &theirs, &store)?;
    }
    for node in &run.plan.nodes {
        let is_new = run.book.read(|state| state.history.node(&node.id).attempts.is_empty());
        let Some(attempt) = theirs.history.node(&node.id).standing().filter(|_| is_new) else {
            continue;
        };
        if !attempt.ended_cleanly() {
            continue;
        }
        let written = attempt.agent.iter().flat_map(|agent| agent.written.values());
        for version in attempt.outputs.values().chain(written).flatten() {
            take_over(run, &store, version)?;
        }
        let logs = to_text(&baseline.attempt(&node.id, attempt.number));
        if !run.is_dry() && stat(&logs).is_some() {
            copy_tree(&logs, &to_text(&run.folder.attempt(&node.id, attempt.number)))?;
        }
        run.book
            .record(Event::Imported { id: node.id.as_str().into(), attempt: attempt.clone() })?;
    }
    Ok(())
}

/// The files that no node wrote, unless this run has its own, and what the workspace held before
/// the baseline's nodes wrote to it.
fn import_inputs(run: &Run, baseline: &RunFolder, theirs: &State, store: &Store) -> Result<()> {
    let mut files = Files::new();
    let mut overwritten = Files::new();
    for (key, entry) in theirs.history.files.iter() {
        let Some(original) = entry.original.as_ref().filter(|it| **it != Version::Folder) else {
            continue;
        };
        let path = run.settings.roots.path(key);
        if !in_run(key) {
            files.extend(entry.writer.is_some().then(|| (key.clone(), Some(original.clone()))));
        } else if stat(&path).is_some() {
            continue;
        } else if run.is_dry() {
            files.insert(key.clone(), Some(original.clone()));
        } else if entry.written_at > 0 {
            take_over(run, store, original)?;
            overwritten.insert(key.clone(), Some(original.clone()));
        } else {
            copy_tree(&format!("{}/{key}", to_text(baseline.root())), &path)?;
            let copied = survey(run, std::slice::from_ref(key), &[]);
            files.extend(copied.into_iter().map(|(key, seen)| (key, Some(seen.version))));
        }
    }
    run.store.export(&overwritten, run.folder.root())?;
    files.extend(overwritten);
    run.book.record(Event::Observed { files, cause: Drift::Edited })
}

fn take_over(run: &Run, store: &Store, version: &Version) -> Result<()> {
    if run.is_dry() {
        return Ok(());
    }
    run.store.take_over(store, version)
}
