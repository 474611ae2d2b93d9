//! Results that stand in for agents and tool calls, from an earlier run or from stubs.
//!
//! A replay is copied into the run that uses it, so whoever continues that run replays too, and
//! never calls an agent or a tool.

mod recorded;
mod rewind;
mod stage;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;

use piflow_core::digest::Digest;
use piflow_core::record::{FailureClass, Files, Replaying, Roots, Version, in_run};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::rewind::Rewind;
pub use self::stage::Stage;
use crate::error::{At, Result};
use crate::files::names::to_path;
use crate::files::{Coverage, hash_file, walk};
use crate::folder::RunFolder;
use crate::folder::store::Store;

/// Starts the issue of an attempt that had nothing to replay.
pub const NOTHING_TO_REPLAY: &str = "there is no result to replay";
const SCRIPT_FILE: &str = "replay.json";

/// What one attempt of an agent, or one try of a call, came to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Take {
    pub files: Files,
    pub returned: Option<Value>,
    pub failure: Option<(FailureClass, String)>,
}

/// The takes of each node, in the order of its attempts. `step.2` is an item of a flow's step.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Script(BTreeMap<String, Vec<Take>>);

#[derive(Default)]
pub struct Replay {
    script: Script,
    /// The run whose store holds the recorded files.
    recording: Option<RunFolder>,
    texts: Vec<String>,
    /// By key, what the recorded run found in files and left in them.
    seen: Vec<(String, Version)>,
}

impl Replay {
    /// Takes the place of whatever was recorded for the node.
    pub fn stub(&mut self, id: &str, takes: Vec<Take>) {
        self.script.0.insert(id.into(), takes);
    }

    pub fn takes(&self) -> impl Iterator<Item = (&str, &[Take])> {
        self.script.0.iter().map(|(id, takes)| (id.as_str(), takes.as_slice()))
    }

    /// The content of a recorded file; absent if it is not text.
    pub fn text(&self, version: &Version) -> Result<Option<String>> {
        let Some(store) = self.recording.as_ref().map(Store::open) else { return Ok(None) };
        let Some(copy) = store.fetch(version, &store)? else { return Ok(None) };
        Ok(String::from_utf8(fs::read(&copy).at("read", &copy)?).ok())
    }

    /// A file for a take. A script is executable.
    pub fn file(&mut self, text: String) -> Version {
        let (digest, bytes) = (Digest::of(&text), text.len() as u64);
        let executable = text.starts_with("#!");
        self.texts.push(text);
        Version::File { digest, bytes, executable, private: false }
    }

    /// The files outside a run folder whose content it would replace or delete, and that the
    /// recorded run never saw. An agent builds on what it finds; a recording cannot.
    pub fn would_overwrite(&self, workspace: &str) -> Vec<String> {
        let roots = Roots { workspace: workspace.into(), ..Roots::default() };
        let takes = self.script.0.values().flatten();
        let written = takes.flat_map(|take| &take.files).filter(|(key, _)| !in_run(key));
        let given = written.clone().filter_map(|(key, version)| Some((key, version.as_ref()?)));
        let versions = given.chain(self.seen.iter().map(|(key, version)| (key, version)));
        let known: HashSet<_> = versions
            .filter_map(|(key, version)| match version {
                Version::File { digest, .. } => Some((roots.path(key), *digest)),
                Version::Link(_) | Version::Folder => None,
            })
            .collect();
        let replaced = written.filter(|(_, version)| **version != Some(Version::Folder));
        let found = replaced.flat_map(|(key, _)| walk(&roots.path(key), Coverage::Everything, &[]));
        let files = found.filter(|it| !it.stat.is_folder() && !it.stat.is_link());
        let paths: BTreeSet<_> = files.map(|it| it.path).collect();
        let is_known = |path: &String| {
            hash_file(&to_path(path)).is_ok_and(|digest| known.contains(&(path.clone(), digest)))
        };
        paths.into_iter().filter(|path| !is_known(path)).collect()
    }

    /// What a run's settings say about it. `source` is where a person finds it.
    pub fn describe(&self, source: String) -> Replaying {
        Replaying { source, digest: Digest::of_json(&self.script) }
    }

    /// Copies it into a run, which the caller has claimed.
    pub fn install(&self, folder: &RunFolder) -> Result<()> {
        let store = Store::open(folder);
        self.texts.iter().try_for_each(|text| store.keep_bytes(text.as_bytes()))?;
        if let Some(theirs) = self.recording.as_ref().map(Store::open) {
            let takes = self.script.0.values().flatten();
            for version in takes.flat_map(|take| take.files.values().flatten()) {
                store.take_over(&theirs, version)?;
            }
        }
        store.flush()?;
        // Owner-only, because returns are kept exactly.
        let draft = store.draft(0o600, piflow_core::json::pretty(&self.script).as_bytes())?;
        let path = folder.record(SCRIPT_FILE);
        fs::rename(&draft, &path).at("write", &path)
    }
}

impl Script {
    pub fn read(folder: &RunFolder) -> Result<Self> {
        let path = folder.record(SCRIPT_FILE);
        fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)).at("read", &path)
    }

    /// For a flow's call that has failed so often. An item without takes of its own has its
    /// step's, and a last take that fails goes on failing.
    pub fn call(&self, name: &str, step: &str, failures: u32) -> Result<&Take, String> {
        let takes = self.0.get(name).or(self.0.get(step));
        let take = takes.and_then(|takes| takes.get(failures as usize).or(takes.last()));
        take.map_or_else(|| self.take(name, failures), Ok)
    }

    /// `earlier` counts the tries before this one. The error is an issue for the attempt.
    pub fn take(&self, id: &str, earlier: u32) -> Result<&Take, String> {
        let takes = self.0.get(id).map_or(&[][..], Vec::as_slice);
        takes.get(earlier as usize).ok_or_else(|| {
            let attempt = earlier + 1;
            format!(
                "{NOTHING_TO_REPLAY} for attempt {attempt} of `{id}`: replay a run that made that \
                 attempt, or add it to a case's `results`"
            )
        })
    }
}
