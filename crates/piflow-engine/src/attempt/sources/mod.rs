//! Digests of the files that no node wrote. Nodes share each look at a path, so the cost does not
//! grow with their number.

mod commit;
mod look;
mod own_logs;
mod watching;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use piflow_core::digest::Digest;
use piflow_core::plan::Plan;
use piflow_core::record::{Millis, Settings, WORKSPACE_KEY, in_run};
use piflow_core::scheduler::State;
use piflow_core::scope::{self, Entry};
use piflow_core::token::{Bindings, Text};

use self::look::Look;
use self::watching::Watching;
use super::bound::read_paths;
use crate::driver::Run;
use crate::files::Coverage;
use crate::sync::lock;

/// A larger folder around the workspace or the home folder, such as `/`, is a grant and no input:
/// something in it has always changed.
const MOST_SURROUNDING_ENTRIES: usize = 100_000;

type SharedLook = Arc<Mutex<Option<Look>>>;

pub(crate) struct Sources {
    looks: Mutex<HashMap<(String, Coverage), SharedLook>>,
    commit: OnceLock<Option<Digest>>,
    watching: Watching,
    /// The keys of the run folder's input files that were found changed when the pass began.
    edited: OnceLock<Vec<String>>,
    disowned: OnceLock<Vec<String>>,
    /// The keys of every node's artifacts, as far as they are known beforehand.
    artifacts: HashSet<String>,
    /// The same for scratch paths.
    pub scratch: Vec<String>,
}

impl Sources {
    pub fn new(plan: &Plan, settings: &Settings) -> Self {
        let contracts = || plan.nodes.iter().map(|node| &node.contract);
        let key = |text: &Text| fixed_key(text, settings);
        let scratch: HashSet<_> = contracts().flat_map(|it| &it.scratch).filter_map(key).collect();
        Self {
            looks: Mutex::default(),
            commit: OnceLock::new(),
            watching: Watching::default(),
            edited: OnceLock::new(),
            disowned: OnceLock::new(),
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
        let surrounds =
            || scope::contains(key, &run.settings.roots.workspace) || run.home.starts_with(key);
        let coverage = match scope::contains(WORKSPACE_KEY, key) {
            true => Coverage::Workspace,
            false if !in_run(key) && surrounds() => Coverage::AtMost(MOST_SURROUNDING_ENTRIES),
            false => Coverage::AtMost(usize::MAX),
        };
        self.digest(run, key, coverage)
    }

    /// For a path that is used whole, whatever git ignores: a seed, a skill, a script.
    pub fn whole(&self, run: &Run, key: &str) -> Option<Digest> {
        self.digest(run, key, Coverage::Everything)
    }

    /// The keys outside the run folder that a node once wrote, and that a person had made their own
    /// again when the pass began.
    pub fn disowned(&self, state: &State) -> &[String] {
        self.disowned.get_or_init(|| {
            let files = state.history.files.iter().filter(|(key, _)| !in_run(key));
            let disowned = files.filter(|(_, it)| it.written_at > 0 && it.writer.is_none());
            disowned.map(|(key, _)| key.clone()).collect()
        })
    }

    pub fn note_edited(&self, keys: Vec<String>) {
        self.edited.get_or_init(|| keys);
    }

    /// A file below `root` that somebody has changed since that time, for a reason to name.
    pub fn edited_within(&self, root: &str, since: Millis) -> Option<String> {
        if in_run(root) {
            let is_below = |key: &&String| *key != root && scope::contains(root, key);
            return self.edited.get()?.iter().find(is_below).cloned();
        }
        let shared = lock(&self.looks).get(&(root.into(), Coverage::Workspace))?.clone();
        let (at, name) = lock(&shared).as_ref()?.newest.clone()?;
        let folder = scope::below(WORKSPACE_KEY, root)?;
        let path = if folder.is_empty() { name.clone() } else { format!("{folder}/{name}") };
        (at >= since && !name.is_empty()).then_some(path)
    }

    fn digest(&self, run: &Run, key: &str, coverage: Coverage) -> Option<Digest> {
        let shared = lock(&self.looks).entry((key.to_owned(), coverage)).or_default().clone();
        let mut last = lock(&shared);
        let is_watched = coverage == Coverage::Workspace && self.watching.is_on();
        if let Some(look) = last.as_ref().filter(|look| !(is_watched && look.has_expired())) {
            return look.digest;
        }
        let mut look = match in_run(key) {
            true => Look::in_journal(run, key),
            false => Look::on_disk(run, key, coverage, last.as_ref()),
        };
        if coverage == Coverage::Workspace {
            look.overlook(run.book.read(|state| state.history.absorbed.get(key).copied()));
        }
        if let Some(last) = last.as_ref() {
            self.watching.compare(&run.settings.roots.path(key), last, &look);
        }
        look.files.retain(|_, _| is_watched);
        last.insert(look).digest
    }
}

/// The key of an authored path that uses no state.
pub(crate) fn fixed_key(text: &str, settings: &Settings) -> Option<String> {
    let resolved =
        Bindings::new(settings, &BTreeMap::new()).resolve(Entry::parse(text).base()).ok()?;
    Some(settings.roots.key(&scope::absolute(&settings.roots.run, &resolved)))
}
