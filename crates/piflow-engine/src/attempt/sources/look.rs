//! One look at what lies within a path, less what nodes wrote there.

use std::collections::BTreeMap;
use std::time::Instant;

use piflow_core::digest::{Digest, Hasher};
use piflow_core::record::{Absorbed, Millis, Version, in_run};
use piflow_core::scheduler::State;
use piflow_core::scope::{self, is_litter};

use super::own_logs::is_own_log;
use crate::driver::Run;
use crate::files::names::{to_path, to_text};
use crate::files::{Coverage, Seen, walk};

/// A look at the workspace serves for this many times as long as it took, which bounds the share of
/// a run that goes to looking.
const LOOK_LASTS: u32 = 8;

pub(super) struct Look {
    pub digest: Option<Digest>,
    /// By name within the root.
    pub files: BTreeMap<String, Version>,
    /// The file that was changed last, and when.
    pub newest: Option<(Millis, String)>,
    expires: Instant,
}

impl Look {
    /// A file where an artifact belongs is no input of the whole run: it is a leftover, or the
    /// concern of the nodes that name it.
    pub fn in_journal(run: &Run, root: &str) -> Self {
        Self::known_by(run.book.read(|state| {
            let inputs = (state.history.files.within(root))
                .filter_map(|(key, entry)| Some((&**key, entry.original.as_ref()?)));
            digest_of(inputs.filter(|(key, _)| !root.is_empty() || !run.sources.is_artifact(key)))
        }))
    }

    pub fn on_disk(run: &Run, root: &str, coverage: Coverage, last: Option<&Self>) -> Self {
        let (roots, started) = (&run.settings.roots, Instant::now());
        // Absent where the path leads nowhere, which is then all there is to know about it.
        let start = std::fs::canonicalize(to_path(&roots.path(root)))
            .map_or_else(|_| roots.path(root), |real| to_text(&real));
        let mut excluded = run.own_folders();
        excluded.extend(run.scratch().iter().map(|key| roots.path(key)));
        let at_work = |state: &State| -> Vec<_> {
            let scopes = state.history.open_attempts().flat_map(|open| &open.scope);
            scopes.filter(|key| !in_run(key)).map(|key| roots.path(key)).collect()
        };
        let mut busy = run.book.read(at_work);
        let mut found = walk(&start, coverage, &excluded);
        if coverage != Coverage::Everything {
            found.retain(|it| !is_own_log(it));
        }
        let relative = |path: &str| path[start.len()..].trim_start_matches('/').to_owned();
        if let (Coverage::AtMost(limit), true) = (coverage, found.len() > 1) {
            let files = found.iter().filter(|it| !it.stat.is_folder() && found.len() <= limit);
            let stats = files.map(|it| (relative(&it.path), (it.stat.bytes, it.stat.modified)));
            return Self::known_by(Some(Digest::of_json(&stats.collect::<BTreeMap<_, _>>())));
        }
        let real_root = run.key(&start);
        let seen = run.hashes.look_at(found, run.hash_cache(&real_root).as_deref());
        let newest = newest_source(run, &seen)
            .map(|it| ((it.stat.changed / 1_000_000).unsigned_abs(), relative(&it.path)));
        let mut files: BTreeMap<_, _> =
            seen.into_iter().map(|it| (relative(&it.path), it.version)).collect();
        // What nodes wrote there reaches later keys as their output. Here it counts as it was
        // before, or a node's writes would invalidate it and its ancestors.
        run.book.read(|state| {
            busy.extend(at_work(state));
            for (key, entry) in state.history.files.within(&real_root) {
                let name = relative(&roots.path(key));
                let is_listed = entry.current.is_none() || files.contains_key(&name);
                if entry.current != entry.original && is_listed {
                    match &entry.original {
                        Some(original) => files.insert(name, original.clone()),
                        None => files.remove(&name),
                    };
                }
            }
        });
        // The journal does not know yet what running nodes have written.
        if let Some(last) = last.filter(|_| !busy.is_empty()) {
            let is_busy = |name: &str| {
                let path = scope::absolute(&start, name);
                busy.iter().any(|root| scope::contains(root, &path))
            };
            files.retain(|name, _| !is_busy(name));
            let held = last.files.iter().filter(|(name, _)| is_busy(name));
            files.extend(held.map(|(name, version)| (name.clone(), version.clone())));
        }
        let digest = digest_of(files.iter().map(|(name, version)| (name.as_str(), version)));
        Self { digest, files, newest, expires: started + started.elapsed() * LOOK_LASTS }
    }

    /// Overlooks what nodes outside the jail wrote, if nothing else has changed since.
    pub fn overlook(&mut self, absorbed: Option<Absorbed>) {
        if let Some(Absorbed { keyed, .. }) = absorbed.filter(|it| it.left == self.digest) {
            self.digest = keyed;
        }
    }

    pub fn has_expired(&self) -> bool {
        Instant::now() >= self.expires
    }

    pub fn expire(&mut self) {
        self.expires = Instant::now();
    }

    fn known_by(digest: Option<Digest>) -> Self {
        Self { digest, files: BTreeMap::new(), newest: None, expires: Instant::now() }
    }
}

/// Of the files that no node wrote, the one that was changed last.
fn newest_source<'s>(run: &Run, seen: &'s [Seen]) -> Option<&'s Seen> {
    run.book.read(|state| {
        let is_source = |it: &Seen| {
            let writer = || state.history.files.get(&run.key(&it.path))?.writer.as_ref();
            !it.stat.is_folder() && !is_litter(&it.path) && writer().is_none()
        };
        seen.iter().fold(None, |newest: Option<&Seen>, it| {
            let is_newer = newest.is_none_or(|newest| it.stat.changed > newest.stat.changed);
            if is_newer && is_source(it) { Some(it) } else { newest }
        })
    })
}

fn digest_of<'a>(files: impl Iterator<Item = (&'a str, &'a Version)>) -> Option<Digest> {
    let mut hasher = Hasher::default();
    for (name, version) in files.filter(|(name, it)| **it != Version::Folder && !is_litter(name)) {
        hasher.add_file(name, Some(version));
    }
    hasher.finish()
}
