//! The engine's own changes to the run folder: setting outputs aside, bringing them back, and
//! folds. Each is journalled first, and each file changes in one step, so after a crash a file is
//! either as it was or as the journal says.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use piflow_core::digest::Digest;
use piflow_core::record::{
    Attempt, Drift, Event, Files, Folded, NodeIx, Placing, Roots, Version, in_run,
};
use piflow_core::transform::fold_into;
use tempfile::TempPath;

use super::watch::{survey, unjournalled};
use crate::driver::Run;
use crate::error::{At, Result};
use crate::files::names::{parent, to_path};
use crate::files::{LARGEST_EXAMINED, first_link, read_at_most, stat};
use crate::folder::in_folder;

/// Takes a node's earlier outputs out of the run folder. They stay in the store.
pub(crate) fn withdraw(run: &Run, node: NodeIx, scope: &[String]) -> Result<()> {
    let files = run.book.read(|state| state.withdrawal(node, scope));
    put_back(run, Some(node), files)
}

/// Sets files to what they held before a node. One that the store lacks stays as it is.
pub(crate) fn put_back(run: &Run, node: Option<NodeIx>, mut files: Files) -> Result<()> {
    let mut drafts = Vec::new();
    for (key, version) in files.clone() {
        match fetch(run, &version)? {
            Some(draft) => drafts.push(draft),
            None => drop(files.remove(&key)),
        }
    }
    place(run, node, files, drafts, Placing::Withdraw)
}

/// Makes the run folder hold exactly these outputs of a node. False if the store lacks one.
pub(super) fn restore(run: &Run, node: NodeIx, outputs: &Files) -> Result<bool> {
    let (mut leftovers, differing) = run.book.read(|state| {
        let differs = |(key, version): &(&String, &Option<Version>)| {
            in_run(key) && state.history.files.current(key) != version.as_ref()
        };
        let differing = outputs.iter().filter(differs).map(|(key, it)| (key.clone(), it.clone()));
        (state.withdrawal(node, &[]), differing.collect::<Files>())
    });
    let drafts = differing.values().map(|version| fetch(run, version));
    let Some(drafts) = drafts.collect::<Result<Option<Vec<_>>>>()? else { return Ok(false) };
    leftovers.retain(|key, _| !outputs.contains_key(key));
    put_back(run, Some(node), leftovers)?;
    place(run, Some(node), differing, drafts, Placing::Restore).map(|()| true)
}

/// Replays an attempt's folds. False if a target can no longer take one.
pub(super) fn refold(run: &Run, node: NodeIx, attempt: &Attempt) -> Result<bool> {
    for folded in &attempt.folds {
        if fold(run, node, folded)?.is_err() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Sets one value in a file that other nodes may be folding into as well. The inner error says why
/// the file cannot take it.
pub(super) fn fold(run: &Run, node: NodeIx, folded: &Folded) -> Result<Result<(), String>> {
    let _alone = run.folds.write();
    let roots = [folded.to.clone()];
    let found = survey(run, &roots, &[]);
    let Some((seen, &Version::File { executable, private, .. })) =
        found.get(&folded.to).map(|seen| (seen, &seen.version))
    else {
        return Ok(Err(format!("`{}` is not a file", folded.to)));
    };
    let path = to_path(&seen.path);
    let target = read_at_most(&path, LARGEST_EXAMINED).map_err(|error| error.to_string());
    let content = match target.and_then(|it| fold_into(&it, &folded.into, &folded.value)) {
        Ok(content) => content,
        Err(cause) => return Ok(Err(cause)),
    };
    run.keep(&seen.path, &seen.version)?;
    let edited = unjournalled(run, &roots, &[], &found);
    if !edited.is_empty() {
        run.book.record(Event::Observed { files: edited, cause: Drift::Edited })?;
    }
    run.store.keep_bytes(&content)?;
    let (digest, bytes) = (Digest::of(&content), content.len() as u64);
    let files = Files::from([(
        folded.to.clone(),
        Some(Version::File { digest, bytes, executable, private }),
    )]);
    if in_run(&folded.to) {
        let draft = run.store.draft(seen.stat.mode & 0o777, &content)?;
        return place(run, Some(node), files, vec![Some(draft)], Placing::Fold).map(Ok);
    }
    // The workspace may be on another file system, where a draft cannot be renamed to.
    run.book.record(Event::Placed { node: Some(node), files, cause: Placing::Fold })?;
    fs::write(&path, content).at("write", &path).map(Ok)
}

/// What has to be at hand to place a version: a draft for a file, and nothing for the rest.
fn fetch(run: &Run, version: &Option<Version>) -> Result<Option<Option<TempPath>>> {
    match version {
        Some(file @ Version::File { .. }) => Ok(run.store.fetch(file, &run.store)?.map(Some)),
        Some(Version::Link(_) | Version::Folder) | None => Ok(Some(None)),
    }
}

fn place(
    run: &Run,
    node: Option<NodeIx>,
    files: Files,
    drafts: Vec<Option<TempPath>>,
    cause: Placing,
) -> Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    run.book.record(Event::Placed { node, files: files.clone(), cause })?;
    lay(&run.settings.roots, &files, drafts)
}

/// Changes the files, each in one step. `drafts` has one entry for each of them.
pub(crate) fn lay(roots: &Roots, files: &Files, drafts: Vec<Option<TempPath>>) -> Result<()> {
    let reachable = |key: &str| {
        Some(roots.path(key)).filter(|path| first_link(parent(path), &roots.run).is_none())
    };
    // In reverse order, the entries of a folder come before it.
    for (key, version) in files.iter().rev() {
        if let Some(path) = reachable(key) {
            clear(&path, version.as_ref()).at("remove", &path)?;
        }
    }
    for ((key, version), draft) in files.iter().zip(drafts) {
        let Some(name) = reachable(key) else { continue };
        let path = to_path(&name);
        let create = || match (version, &draft) {
            (Some(Version::Folder), _) => fs::create_dir_all(&path),
            (Some(Version::Link(target)), _) => symlink(to_path(target), &path),
            (Some(Version::File { .. }), Some(draft)) => move_in(draft, &path),
            (Some(Version::File { .. }) | None, _) => Ok(()),
        };
        in_folder(&to_path(parent(&name)), create).at("write", &path)?;
    }
    Ok(())
}

/// The workspace may be on another file system than the draft.
fn move_in(draft: &Path, path: &Path) -> std::io::Result<()> {
    match fs::rename(draft, path) {
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
            let beside = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
            fs::copy(draft, &beside)?;
            Ok(beside.persist(path).map(drop)?)
        }
        renamed => renamed,
    }
}

/// Removes what is at `path` unless `wanted` can simply take its place.
fn clear(path: &str, wanted: Option<&Version>) -> std::io::Result<()> {
    match (stat(path).map(|stat| stat.is_folder()), wanted) {
        (None, _)
        | (Some(true), Some(Version::Folder))
        | (Some(false), Some(Version::File { .. })) => Ok(()),
        (Some(false), _) => fs::remove_file(to_path(path)),
        // A folder that holds somebody else's files stays.
        (Some(true), _) => fs::remove_dir(to_path(path)).or_else(|error| match error.kind() {
            std::io::ErrorKind::DirectoryNotEmpty => Ok(()),
            _ => Err(error),
        }),
    }
}
