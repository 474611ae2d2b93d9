//! What the journal knows about each file: its content, and who put it there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::record::{Millis, Version, entries_within};

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    entries: BTreeMap<String, FileEntry>,
    by_writer: HashMap<Arc<str>, BTreeSet<String>>,
    /// What paths held before placements that a crash may have prevented.
    unconfirmed: HashMap<String, Option<Version>>,
}

#[derive(Clone, Debug, Default)]
pub struct FileEntry {
    pub current: Option<Version>,
    /// What it held before any node wrote it.
    pub original: Option<Version>,
    pub writer: Option<Arc<str>>,
    /// Zero if neither a node nor the engine ever wrote it.
    pub written_at: Millis,
}

impl Ledger {
    pub fn get(&self, key: &str) -> Option<&FileEntry> {
        self.entries.get(key)
    }

    pub fn current(&self, key: &str) -> Option<&Version> {
        self.get(key)?.current.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &FileEntry)> {
        self.entries.iter()
    }

    pub fn within<'a>(&'a self, key: &'a str) -> impl Iterator<Item = (&'a String, &'a FileEntry)> {
        entries_within(&self.entries, key)
    }

    pub fn written_by(&self, id: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.by_writer.get(id).into_iter().flatten()
    }

    /// Whether `found` is what the path held before a placement that may not have happened.
    pub fn predates_placement(&self, key: &str, found: Option<&Version>) -> bool {
        self.unconfirmed.get(key).is_some_and(|before| before.as_ref() == found)
    }

    pub(super) fn write(
        &mut self,
        key: &str,
        version: Option<Version>,
        writer: Option<Arc<str>>,
        now: Millis,
    ) {
        self.unconfirmed.remove(key);
        let entry = self.entries.entry(key.to_owned()).or_default();
        if entry.writer != writer {
            if let Some(keys) = entry.writer.as_ref().and_then(|id| self.by_writer.get_mut(id)) {
                keys.remove(key);
            }
            if let Some(id) = &writer {
                self.by_writer.entry(id.clone()).or_default().insert(key.to_owned());
            }
        }
        (entry.current, entry.writer, entry.written_at) = (version, writer, now);
    }

    pub(super) fn place(
        &mut self,
        key: &str,
        version: Option<Version>,
        writer: Option<Arc<str>>,
        now: Millis,
    ) {
        let before = self.current(key).cloned();
        self.write(key, version, writer, now);
        self.unconfirmed.insert(key.to_owned(), before);
    }

    /// Notes what is on disk, leaving the file its writer.
    pub(super) fn correct(&mut self, key: &str, version: Option<Version>) {
        self.entries.entry(key.to_owned()).or_default().current = version;
    }

    /// Makes the file one that no node wrote.
    pub(super) fn disown(&mut self, key: &str, version: Option<Version>) {
        let written_at = self.get(key).map_or(0, |entry| entry.written_at);
        self.write(key, version.clone(), None, written_at);
        self.entries.entry(key.to_owned()).or_default().original = version;
    }

    pub(super) fn confirm(&mut self, key: &str) {
        self.unconfirmed.remove(key);
    }

    pub(super) fn confirm_placements(&mut self) {
        self.unconfirmed.clear();
    }
}
