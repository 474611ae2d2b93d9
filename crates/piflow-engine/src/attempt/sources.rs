//! Digests of the files that no node wrote. Each path is looked at once in a pass, so all nodes
//! agree on it and the cost does not grow with their number.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use piflow_core::digest::{Digest, Hasher};
use piflow_core::record::{Version, WORKSPACE_KEY, in_run};
use piflow_core::scope::{self, Entry};
use piflow_core::token::Bindings;

use super::bound::read_paths;
use crate::driver::Run;
use crate::files::{Coverage, walk};

/// A folder outside the workspace is known by the sizes and times of at most this many entries.
const MOST_OUTSIDE_ENTRIES: usize = 100_000;

type OnceDigest = Arc<OnceLock<Option<Digest>>>;

pub(crate) struct Sources {
    digests: Mutex<HashMap<(String, Coverage), OnceDigest>>,
    /// The keys of every node's artifacts, as far as they are known beforehand.
    artifacts: HashSet<String>,
    /// The same for scratch paths.
    pub scratch: Vec<String>,
}

impl Sources {
    pub fn new(plan: &piflow_core::plan::Plan, settings: &piflow_core::record::Settings) -> Self {
        let contracts = || plan.nodes.iter().map(|node| &node.contract);
        let key = |text: &piflow_core::token::Text| fixed_key(text, settings);
        let scratch: HashSet<_> = contracts().flat_map(|it| &it.scratch).filter_map(key).collect();
        Self {
            digests: Mutex::default(),
            artifacts: contracts().flat_map(|it| &it.artifacts).filter_map(key).collect(),
            scratch: scratch.into_iter().collect(),
        }
    }

    /// Looks at the workspace before any node can be in the middle of writing to it.
    pub fn look_ahead(&self, run: &Run) {
        let paths = (run.plan.nodes.iter())
            .flat_map(|node| read_paths(node).chain(node.write_scope().map(|text| &**text)));
        let distinct: HashSet<_> = paths.filter(|text| text.contains("WORKSPACE")).collect();
        for key in distinct.into_iter().filter_map(|text| fixed_key(text, &run.settings)) {
            self.within(run, &key);
        }
    }

    /// Whether `key` is some node's artifact, or lies within one.
    pub fn is_artifact(&self, key: &str) -> bool {
        let mut ends = key.match_indices('/').map(|(at, _)| at).chain([key.len()]);
        ends.any(|end| self.artifacts.contains(&key[..end]))
    }

    /// For a path that a node may read.
    pub fn within(&self, run: &Run, key: &str) -> Option<Digest> {
        let coverage = match scope::contains(WORKSPACE_KEY, key) {
            true => Coverage::Workspace,
            false => Coverage::AtMost(MOST_OUTSIDE_ENTRIES),
        };
        self.digest(run, key, coverage)
    }

    /// For a path that is used whole, whatever git ignores: a seed, a skill, a script.
    pub fn whole(&self, run: &Run, key: &str) -> Option<Digest> {
        self.digest(run, key, Coverage::Everything)
    }

    fn digest(&self, run: &Run, key: &str, coverage: Coverage) -> Option<Digest> {
        let mut digests = self.digests.lock().expect("bug: a thread panicked while hashing");
        let once = digests.entry((key.to_owned(), coverage)).or_default().clone();
        drop(digests);
        *once.get_or_init(|| {
            if in_run(key) { self.journalled(run, key) } else { self.on_disk(run, key, coverage) }
        })
    }

    /// A file where an artifact belongs is no input of the whole run: it is a leftover, or the
    /// concern of the nodes that name it.
    fn journalled(&self, run: &Run, root: &str) -> Option<Digest> {
        run.book.read(|state| {
            let originals = state.history.files.within(root).filter_map(|(key, entry)| {
                entry
                    .original
                    .as_ref()
                    .filter(|_| !root.is_empty() || !self.is_artifact(key))
                    .map(|it| (&**key, it))
            });
            digest_of(originals)
        })
    }

    fn on_disk(&self, run: &Run, root: &str, coverage: Coverage) -> Option<Digest> {
        let roots = &run.settings.roots;
        // Absent where the path leads nowhere, which is then all there is to know about it.
        let start = std::fs::canonicalize(crate::files::names::to_path(&roots.path(root)))
            .map_or_else(|_| roots.path(root), |real| crate::files::names::to_text(&real));
        let mut excluded = run.own_folders();
        excluded.extend(run.scratch().iter().map(|key| roots.path(key)));
        let found = walk(&start, coverage, &excluded);
        let relative = |path: &str| path[start.len()..].trim_start_matches('/').to_owned();
        if let (Coverage::AtMost(limit), true) = (coverage, found.len() > 1) {
            let files = found.iter().filter(|it| !it.stat.is_folder() && found.len() <= limit);
            let stats = files.map(|it| (relative(&it.path), (it.stat.bytes, it.stat.modified)));
            return Some(Digest::of_json(&stats.collect::<BTreeMap<_, _>>()));
        }
        let real_root = run.key(&start);
        let seen = run.hashes.look_at(found, run.hash_cache(&real_root).as_deref());
        let mut files: BTreeMap<_, _> =
            seen.into_iter().map(|it| (relative(&it.path), it.version)).collect();
        // What nodes wrote there reaches later keys as their output. Here it counts as it was
        // before, or a node's writes would invalidate it and its ancestors.
        run.book.read(|state| {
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
        digest_of(files.iter().map(|(name, version)| (name.as_str(), version)))
    }
}

fn digest_of<'a>(files: impl Iterator<Item = (&'a str, &'a Version)>) -> Option<Digest> {
    let mut hasher = Hasher::default();
    for (name, version) in files.filter(|(_, version)| **version != Version::Folder) {
        hasher.add_file(name, Some(version));
    }
    hasher.finish()
}

/// The key of an authored path that uses no state.
fn fixed_key(text: &str, settings: &piflow_core::record::Settings) -> Option<String> {
    let resolved =
        Bindings::new(settings, &BTreeMap::new()).resolve(Entry::parse(text).base()).ok()?;
    Some(settings.roots.key(&scope::absolute(&settings.roots.run, &resolved)))
}
