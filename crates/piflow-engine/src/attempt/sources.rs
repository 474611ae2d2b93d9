//! Digests of the files that no node wrote. Nodes share each look at a path, so the cost does not
//! grow with their number. Only the workspace is looked at more than once in a pass, since its
//! owner may go on working there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Instant;

use piflow_core::digest::{Digest, Hasher};
use piflow_core::record::{Key, Version, WORKSPACE_KEY, in_run};
use piflow_core::reuse::workspace_root;
use piflow_core::scheduler::State;
use piflow_core::scope::{self, Entry, is_litter};
use piflow_core::token::Bindings;

use super::bound::read_paths;
use crate::driver::Run;
use crate::files::names::{to_path, to_text};
use crate::files::{Coverage, Found, walk};
use crate::sync::lock;
use crate::worktree;

/// A folder outside the workspace is known by the sizes and times of at most this many entries.
const MOST_OUTSIDE_ENTRIES: usize = 100_000;

/// A look at the workspace serves for this many times as long as it took, which bounds the share of
/// a run that goes to looking.
const LOOK_LASTS: u32 = 8;

type SharedLook = Arc<Mutex<Option<Look>>>;

struct Look {
    digest: Option<Digest>,
    /// By name within the root. Kept for the workspace only.
    files: BTreeMap<String, Version>,
    expires: Instant,
}

pub(crate) struct Sources {
    looks: Mutex<HashMap<(String, Coverage), SharedLook>>,
    commit: OnceLock<Option<Digest>>,
    /// The latest file of the workspace that was seen to change during the pass.
    moved: Mutex<Option<String>>,
    /// Some node can write anywhere, so a change in the workspace may be its doing.
    is_unfenced: bool,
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
            looks: Mutex::default(),
            commit: OnceLock::new(),
            moved: Mutex::default(),
            is_unfenced: settings.unjailed || contracts().any(|contract| contract.full_access),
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

    /// Of the workspace's commit and tags, unless a node could move them itself.
    pub fn commit(&self, run: &Run) -> Option<Digest> {
        *self.commit.get_or_init(|| {
            let may_commit = self.is_unfenced || run.settings.worktree.is_some();
            let workspace = Some(&run.settings.roots.workspace).filter(|_| !may_commit)?;
            worktree::commit_and_tags(workspace).map(Digest::of)
        })
    }

    /// Keeps a result from being reused for a workspace that changed under its attempt.
    pub fn void_moved(&self, run: &Run, key: &mut Key) {
        for (name, digest) in key {
            if self.is_outdated(run, name, *digest) {
                *digest = Digest::of("changed during the attempt");
            }
        }
    }

    /// A file by which the workspace, as it is this very moment, differs from what a key says.
    pub fn moved_from<'k>(
        &self,
        run: &Run,
        mut keys: impl Iterator<Item = &'k Key>,
    ) -> Option<String> {
        let looks: Vec<_> = lock(&self.looks).values().cloned().collect();
        for look in looks {
            lock(&look).iter_mut().for_each(|look| look.expires = Instant::now());
        }
        let has_moved =
            keys.any(|key| key.iter().any(|(name, it)| self.is_outdated(run, name, *it)));
        lock(&self.moved).clone().filter(|_| has_moved)
    }

    fn is_outdated(&self, run: &Run, part: &str, digest: Digest) -> bool {
        workspace_root(part).is_some_and(|root| {
            let is_seed = || lock(&self.looks).contains_key(&(root.into(), Coverage::Everything));
            self.within(run, root) != Some(digest)
                && !(is_seed() && self.whole(run, root) == Some(digest))
        })
    }

    fn digest(&self, run: &Run, key: &str, coverage: Coverage) -> Option<Digest> {
        let shared = lock(&self.looks).entry((key.to_owned(), coverage)).or_default().clone();
        let mut last = lock(&shared);
        let started = Instant::now();
        let can_expire = coverage == Coverage::Workspace && !self.is_unfenced;
        let holds = |look: &&Look| !can_expire || started < look.expires;
        if let Some(look) = last.as_ref().filter(holds) {
            return look.digest;
        }
        let (digest, mut files) = match in_run(key) {
            true => (self.journalled(run, key), BTreeMap::new()),
            false => Self::on_disk(run, key, coverage, last.as_ref()),
        };
        if let Some(last) = last.as_ref().filter(|last| last.digest != digest) {
            let is_file = |it: Option<&Version>| it.is_some_and(|it| *it != Version::Folder);
            let differs = |name: &&String| {
                let (then, now) = (last.files.get(*name), files.get(*name));
                then != now && (is_file(then) || is_file(now)) && !is_litter(name)
            };
            let name = files.keys().chain(last.files.keys()).find(differs);
            *lock(&self.moved) =
                name.map(|name| scope::absolute(&run.settings.roots.path(key), name));
        }
        files.retain(|_, _| can_expire);
        *last = Some(Look { digest, files, expires: started + started.elapsed() * LOOK_LASTS });
        digest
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

    fn on_disk(
        run: &Run,
        root: &str,
        coverage: Coverage,
        last: Option<&Look>,
    ) -> (Option<Digest>, BTreeMap<String, Version>) {
        let roots = &run.settings.roots;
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
        found.retain(|it| !is_own_output(it));
        let relative = |path: &str| path[start.len()..].trim_start_matches('/').to_owned();
        if let (Coverage::AtMost(limit), true) = (coverage, found.len() > 1) {
            let files = found.iter().filter(|it| !it.stat.is_folder() && found.len() <= limit);
            let stats = files.map(|it| (relative(&it.path), (it.stat.bytes, it.stat.modified)));
            return (Some(Digest::of_json(&stats.collect::<BTreeMap<_, _>>())), BTreeMap::new());
        }
        let real_root = run.key(&start);
        let seen = run.hashes.look_at(found, run.hash_cache(&real_root).as_deref());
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
        (digest_of(files.iter().map(|(name, version)| (name.as_str(), version))), files)
    }
}

fn digest_of<'a>(files: impl Iterator<Item = (&'a str, &'a Version)>) -> Option<Digest> {
    let mut hasher = Hasher::default();
    for (name, version) in files.filter(|(name, it)| **it != Version::Folder && !is_litter(name)) {
        hasher.add_file(name, Some(version));
    }
    hasher.finish()
}

/// A log to which this command's output is redirected grows during every run.
fn is_own_output(found: &Found) -> bool {
    static STREAMS: LazyLock<Vec<rustix::fs::Stat>> = LazyLock::new(|| {
        let streams = [rustix::stdio::stdout(), rustix::stdio::stderr()];
        streams.into_iter().filter_map(|stream| rustix::fs::fstat(stream).ok()).collect()
    });
    STREAMS.iter().filter(|stream| stream.st_ino == found.stat.inode).any(|stream| {
        rustix::fs::lstat(&*to_path(&found.path)).is_ok_and(|file| file.st_dev == stream.st_dev)
    })
}

/// The key of an authored path that uses no state.
fn fixed_key(text: &str, settings: &piflow_core::record::Settings) -> Option<String> {
    let resolved =
        Bindings::new(settings, &BTreeMap::new()).resolve(Entry::parse(text).base()).ok()?;
    Some(settings.roots.key(&scope::absolute(&settings.roots.run, &resolved)))
}
