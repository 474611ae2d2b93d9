//! Moving files between a disk and the shelf, by their content.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use piflow_core::digest::Digest;
use piflow_core::record::{Attempt, Event, Files, Roots, Version, WORKSPACE_KEY, in_run};
use piflow_core::scope;
use tempfile::TempPath;

use super::{Entry, Shelf};
use crate::attempt::place;
use crate::error::{At, EngineError, Result};
use crate::files::names::to_path;
use crate::files::{Seen, hash_file};
use crate::folder::store::Store;

/// A round trip to the shelf costs far more than a small file's bytes.
const AT_ONCE: usize = 16;

/// A run's own store, with the shelf behind it.
pub(super) struct Transfer<'a> {
    pub store: &'a Store,
    pub shelf: &'a Arc<dyn Shelf>,
}

/// What an entry does to the run folder and the workspace.
pub(super) fn changes(entry: &Entry) -> Files {
    let mut files = match entry {
        Entry::Files(files) => files.clone(),
        Entry::Record(record) => match &record.event {
            Event::Placed { files, .. } => files.clone(),
            Event::Ended { attempt, .. } => attempt.outputs.clone(),
            // The folders that were made for an attempt. The rest was there before it.
            Event::Observed { files, .. } => {
                let folders = files.iter().filter(|(_, it)| **it == Some(Version::Folder));
                folders.map(|(key, it)| (key.clone(), it.clone())).collect()
            }
            _ => Files::new(),
        },
        Entry::Audit(_) | Entry::Draft(_) | Entry::Emitted { .. } | Entry::Note(_) => Files::new(),
    };
    files.retain(|key, _| {
        (in_run(key) || scope::contains(WORKSPACE_KEY, key)) && !key.split('/').any(|it| it == "..")
    });
    files
}

/// The contents that a store keeps for an event, in order to restore or replay it.
pub(super) fn kept_for(event: &Event) -> Vec<&Version> {
    match event {
        Event::Ended { attempt, .. } | Event::Imported { attempt, .. } => kept_of(attempt),
        Event::Placed { files, .. } => files.values().flatten().collect(),
        Event::Observed { files, .. } => {
            files.iter().filter(|(key, _)| in_run(key)).filter_map(|(_, it)| it.as_ref()).collect()
        }
        _ => Vec::new(),
    }
}

fn kept_of(attempt: &Attempt) -> Vec<&Version> {
    let written = attempt.agent.iter().flat_map(|agent| agent.written.values());
    attempt.outputs.values().chain(written).flatten().collect()
}

impl Transfer<'_> {
    /// Puts what the store has of these on the shelf. Returns the digests that neither has.
    pub fn send_kept<'v>(
        &self,
        versions: impl IntoIterator<Item = &'v Version>,
    ) -> Result<HashSet<Digest>> {
        let missing = side_by_side(&distinct(versions), |&(digest, version)| {
            if self.shelf.has(digest).map_err(EngineError::Fleet)? {
                return Ok(None);
            }
            let Some(draft) = self.store.fetch(version, self.store)? else {
                return Ok(Some(digest));
            };
            self.shelf.put(digest, &draft).map(|()| None).map_err(EngineError::Fleet)
        })?;
        Ok(missing.into_iter().flatten().collect())
    }

    /// Puts files on the shelf. One that has changed since it was seen goes as it is now, and one
    /// that is gone is absent.
    pub fn send_seen(&self, roots: &Roots, seen: &[Seen]) -> Result<Files> {
        let sent = side_by_side(seen, |Seen { path, version, .. }| {
            let &Version::File { digest, executable, private, .. } = version else {
                return Ok(Some(version.clone()));
            };
            if self.shelf.has(digest).map_err(EngineError::Fleet)? {
                return Ok(Some(version.clone()));
            }
            let mut source = match fs::File::open(to_path(path)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
                opened => opened.at("read", path)?,
            };
            let draft = self.store.draft(0o600, &[])?;
            let copy =
                fs::File::create(&draft).and_then(|mut it| std::io::copy(&mut source, &mut it));
            let (bytes, digest) = (copy.at("copy", path)?, hash_file(&draft).at("read", &draft)?);
            self.shelf.put(digest, &draft).map_err(EngineError::Fleet)?;
            Ok(Some(Version::File { digest, bytes, executable, private }))
        })?;
        Ok(seen.iter().map(|it| roots.key(&it.path)).zip(sent).collect())
    }

    pub fn send_list(&self, files: &Files) -> Result<Digest> {
        let content = serde_json::to_vec(files).expect("bug: a list of files does not serialize");
        let (digest, draft) = (Digest::of(&content), self.store.draft(0o600, &content)?);
        self.shelf.put(digest, &draft).map(|()| digest).map_err(EngineError::Fleet)
    }

    pub fn receive_list(&self, digest: Digest) -> Result<Files> {
        let draft =
            self.store.download(digest, 0o600)?.ok_or_else(|| lacking("the run's files"))?;
        fs::read(&draft).and_then(|it| Ok(serde_json::from_slice(&it)?)).at("read", &draft)
    }

    /// Takes what the shelf has of these into the store.
    pub fn keep<'v>(&self, versions: impl IntoIterator<Item = &'v Version>) -> Result<()> {
        side_by_side(&distinct(versions), |(_, it)| self.store.take_over(self.store, it)).map(drop)
    }

    /// Makes the disk hold these files. Nothing changes unless all of them could be fetched.
    pub fn receive(&self, roots: &Roots, files: &Files) -> Result<()> {
        let drafts = side_by_side(&Vec::from_iter(files), |(key, version)| match version {
            Some(file @ Version::File { .. }) => self.fetch(key, file).map(Some),
            Some(Version::Link(_) | Version::Folder) | None => Ok(None),
        })?;
        place::lay(roots, files, drafts)
    }

    fn fetch(&self, key: &str, version: &Version) -> Result<TempPath> {
        let draft = self.store.fetch(version, self.store)?;
        let draft = draft.ok_or_else(|| lacking(&format!("`{key}`")))?;
        // Under a strict umask the file would pass for a private one, and so for an edited one.
        let mode = draft.metadata().at("read", &draft)?.permissions().mode();
        if matches!(version, Version::File { private: false, .. }) && mode & 0o077 == 0 {
            fs::set_permissions(&draft, fs::Permissions::from_mode(mode | 0o040))
                .at("write", &draft)?;
        }
        Ok(draft)
    }
}

pub(super) fn lacking(what: &str) -> EngineError {
    EngineError::Fleet(std::io::Error::other(format!("the store lacks the content of {what}")))
}

fn distinct<'v>(versions: impl IntoIterator<Item = &'v Version>) -> Vec<(Digest, &'v Version)> {
    let mut known = HashSet::new();
    let content = |version: &'v Version| match version {
        Version::File { digest, .. } => known.insert(*digest).then_some((*digest, version)),
        Version::Link(_) | Version::Folder => None,
    };
    versions.into_iter().filter_map(content).collect()
}

fn side_by_side<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let work_through = |part: &[T]| part.iter().map(&work).collect::<Result<Vec<_>>>();
    if items.len() < 2 {
        return work_through(items);
    }
    std::thread::scope(|scope| {
        let parts = items.chunks(items.len().div_ceil(AT_ONCE));
        let threads: Vec<_> = parts.map(|part| scope.spawn(|| work_through(part))).collect();
        let mut all = Vec::with_capacity(items.len());
        for thread in threads {
            all.extend(thread.join().expect("bug: a transfer panicked")?);
        }
        Ok(all)
    })
}
