//! What an attempt changes, found by comparing its write scope before and after.

use std::collections::BTreeMap;
use std::fs;

use piflow_core::record::{Drift, Event, Files, Key, NodeIx, Version, in_run};
use piflow_core::scope;

use super::Bound;
use super::reach::{Reach, Shape};
use crate::driver::Run;
use crate::error::{At, Result};
use crate::files::names::{parent, to_path};
use crate::files::{Coverage, Found, Seen, first_link, stat, walk};

/// What lies within some roots, by key.
pub(crate) type Survey = BTreeMap<String, Seen>;

pub(super) struct Watch<'r> {
    run: &'r Run,
    node: NodeIx,
    number: u32,
    /// As [`Event::Began`] takes it.
    key: Key,
    roots: Vec<String>,
    /// Paths that the engine writes for an op although the write scope does not name them.
    extra: Vec<String>,
    scratch: Vec<String>,
    before: Survey,
}

impl<'r> Watch<'r> {
    /// Makes the node's folders, notes what is in them, and journals that the attempt has begun.
    pub fn begin(
        bound: &Bound<'r>,
        reach: &Reach,
        number: u32,
        key: &Key,
        reason: Option<String>,
    ) -> Result<Self> {
        let run = bound.run;
        for writable in reach.granted() {
            let folder = match writable.shape {
                Shape::File => parent(&writable.path),
                Shape::Folder | Shape::Glob(_) => &writable.path,
            };
            // Where a link or a file is in the way, the node has to deal with it itself.
            let is_clear =
                || first_link(folder, &run.settings.roots.run).is_none() && stat(folder).is_none();
            if folder != run.settings.roots.run && is_clear() {
                fs::create_dir_all(to_path(folder)).at("create", folder)?;
            }
        }
        let mut roots: Vec<_> = reach.writes.iter().map(|it| run.key(&it.path)).collect();
        roots.sort_unstable();
        roots.dedup();
        // A named path in the workspace counts even where git ignores it, so it stays a root.
        let outer = roots.clone();
        roots.retain(|key| {
            !in_run(key)
                || !scope::with_parents(key)
                    .skip(1)
                    .any(|it| outer.binary_search_by_key(&it, String::as_str).is_ok())
        });

        let scratch = reach.scratch.iter().map(|it| run.key(&it.path)).collect();
        let (node, extra, before) = (bound.index, Vec::new(), Survey::new());
        let key = if bound.node.has_effects() { key.clone() } else { Key::new() };
        let mut watch = Self { run, node, number, key, roots: Vec::new(), extra, scratch, before };
        watch.widen(roots, reason)?;
        Ok(watch)
    }

    pub fn covers(&self, key: &str) -> bool {
        self.roots.iter().any(|root| scope::contains(root, key))
    }

    /// To be called before the engine writes `key` for an op.
    pub fn admit(&mut self, key: &str) -> Result<()> {
        self.extra.push(key.to_owned());
        if self.covers(key) { Ok(()) } else { self.widen(vec![key.to_owned()], None) }
    }

    pub fn was_admitted(&self, key: &str) -> bool {
        self.extra.iter().any(|root| scope::contains(root, key))
    }

    pub fn before(&self) -> &Survey {
        &self.before
    }

    /// Every file written since the start, even with the bytes that it had, and every one deleted.
    pub fn changes(&self) -> Files {
        let _no_folds = self.run.folds.read();
        let after = survey(self.run, &self.roots, &self.scratch);
        self.run.book.read(|state| {
            let mut changes = Files::new();
            for (key, now) in &after {
                let then = self.before.get(key);
                let is_new = then.is_none_or(|then| then.version != now.version);
                let is_rewritten = then.is_some_and(|then| {
                    now.version != Version::Folder
                        && (then.stat.modified, then.stat.inode)
                            != (now.stat.modified, now.stat.inode)
                });
                let journalled = state.history.files.current(key);
                let was_folded = journalled == Some(&now.version) && is_new;
                if (is_new || is_rewritten) && !was_folded {
                    changes.insert(key.clone(), Some(now.version.clone()));
                }
            }
            let deleted = self.before.keys().filter(|key| !after.contains_key(*key));
            changes.extend(deleted.map(|key| (key.clone(), None)));
            changes
        })
    }

    fn widen(&mut self, roots: Vec<String>, reason: Option<String>) -> Result<()> {
        let run = self.run;
        let no_folds = run.folds.read();
        let found = survey(run, &roots, &self.scratch);
        // Whatever the attempt may overwrite has to be restorable first.
        for seen in found.iter().filter(|(key, _)| in_run(key)).map(|(_, seen)| seen) {
            run.keep(&seen.path, &seen.version)?;
        }
        let files = unjournalled(run, &roots, &self.scratch, &found);
        if !files.is_empty() {
            run.book.record(Event::Observed { files, cause: Drift::Edited })?;
        }
        drop(no_folds);
        self.before.extend(found);
        self.roots.extend(roots);
        let (scope, scratch) = (self.roots.clone(), self.scratch.clone());
        run.book.record(Event::Began {
            node: self.node,
            number: self.number,
            scope,
            scratch,
            reason,
            key: self.key.clone(),
        })
    }
}

/// What is on disk within `roots`, less the engine's record and the `scratch` paths.
pub(crate) fn survey(run: &Run, roots: &[String], scratch: &[String]) -> Survey {
    let path = |key: &str| run.settings.roots.path(key);
    let has_no_links = |path: &str| first_link(parent(path), &run.settings.roots.run).is_none();
    let mut excluded: Vec<_> = scratch.iter().map(|key| path(key)).collect();
    excluded.extend(run.own_folders());
    let mut all = Survey::new();
    for root in roots.iter().filter(|root| !scratch.iter().any(|it| scope::contains(it, root))) {
        let start = path(root);
        if !has_no_links(&start) {
            continue;
        }
        let coverage = if in_run(root) { Coverage::Everything } else { Coverage::Workspace };
        let mut found = walk(&start, coverage, &excluded);
        if !in_run(root) {
            // A file that git has come to ignore is not gone.
            let listed: std::collections::HashSet<_> =
                found.iter().map(|it| it.path.clone()).collect();
            let known: Vec<_> = run.book.read(|state| {
                let known = state.history.files.within(root).map(|(key, _)| path(key));
                known.filter(|path| !listed.contains(path)).collect()
            });
            let still_there = known.into_iter().filter(|path| has_no_links(path));
            found.extend(still_there.filter_map(|path| Some(Found { stat: stat(&path)?, path })));
        }
        let seen = run.hashes.look_at(found, run.hash_cache(root).as_deref());
        all.extend(seen.into_iter().map(|seen| (run.key(&seen.path), seen)));
    }
    all.remove("");
    all
}

/// Where a survey of `roots` differs from the journal.
pub(crate) fn unjournalled(
    run: &Run,
    roots: &[String],
    scratch: &[String],
    found: &Survey,
) -> Files {
    run.book.read(|state| {
        let ledger = &state.history.files;
        let differing =
            found.iter().filter(|(key, seen)| ledger.current(key) != Some(&seen.version));
        let mut files: Files =
            differing.map(|(key, it)| (key.clone(), Some(it.version.clone()))).collect();
        let gone = (roots.iter().flat_map(|root| ledger.within(root)))
            .filter(|(key, entry)| entry.current.is_some() && !found.contains_key(*key))
            .filter(|(key, _)| !scratch.iter().any(|root| scope::contains(root, key)));
        files.extend(gone.map(|(key, _)| (key.clone(), None)));
        files
    })
}
