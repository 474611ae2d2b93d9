//! What the threads of one pass share.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, RwLock};

use piflow_core::digest::Digest;
use piflow_core::plan::Plan;
use piflow_core::record::{Files, Settings, Version, in_run};

use super::book::Book;
use super::{Purse, Request};
use crate::agent::Router;
use crate::attempt::sources::Sources;
use crate::error::{At, Result};
use crate::files::names::{to_path, to_text};
use crate::files::{Hashes, copy_tree};
use crate::flow::{Runner, Session};
use crate::folder::lock::RunLock;
use crate::folder::store::Store;
use crate::folder::{RECORD_FOLDER, RunFolder};
use crate::jail::Sandbox;
use crate::process::Launcher;
use crate::replay::Script;
use crate::secrets::Secrets;
use crate::skill::Skill;
use crate::worktree::Worktree;

pub(crate) struct Run {
    pub plan: Arc<Plan>,
    pub settings: Arc<Settings>,
    pub folder: RunFolder,
    pub home: PathBuf,
    pub book: Book,
    pub purse: Arc<Purse>,
    pub store: Store,
    pub hashes: Hashes,
    pub sources: Sources,
    pub router: Router,
    pub secrets: Secrets,
    pub worktree: Option<Worktree>,
    /// Present if results are replayed, except in a dry run.
    pub script: Option<Script>,
    /// A fold holds this alone, so that no node takes another's fold for its own write.
    pub folds: RwLock<()>,
    pub runner: Option<Arc<Runner>>,
    /// Set for a flow.
    pub session: Option<Arc<Session>>,
    /// On a worker, the folder that all of the submitter's paths lie below.
    pub replica: Option<String>,
    /// Absent for a flow, and in a dry run, which starts nothing and writes nothing.
    launcher: Option<Launcher>,
    staged_skills: Mutex<HashSet<PathBuf>>,
}

pub(super) fn launcher(request: &Request, lock: &RunLock) -> Result<Launcher> {
    let sandbox =
        if request.settings.unjailed { Sandbox::DangerFullAccess } else { Sandbox::Local };
    Ok(Launcher::new(request.program.clone(), sandbox, Some(lock.for_reapers()?))?)
}

impl Run {
    pub(super) fn new(
        request: &Request,
        book: Book,
        launcher: Option<Launcher>,
        session: Option<Arc<Session>>,
    ) -> Self {
        let folder = RunFolder::at(&request.settings.roots.run);
        let spent = book.read(|state| state.history.usage);
        let own_purse = || Arc::new(Purse::new(request.settings.budget, spent));
        Self {
            purse: request.purse.clone().unwrap_or_else(own_purse),
            plan: request.plan.clone(),
            settings: Arc::new(Settings {
                fleet: request.fleet.as_ref().map(|fleet| fleet.address().clone()),
                ..request.settings.clone()
            }),
            home: request.home.clone(),
            store: Store::open(&folder),
            hashes: Hashes::default(),
            sources: Sources::new(&request.plan, &request.settings),
            router: super::router(request, &request.plan),
            secrets: request
                .runner
                .as_ref()
                .map_or_else(Secrets::from_environment, |it| it.secrets().clone()),
            runner: request.runner.clone(),
            session,
            worktree: Worktree::of(&request.settings),
            script: None,
            replica: None,
            folds: RwLock::default(),
            staged_skills: Mutex::default(),
            folder,
            book,
            launcher,
        }
    }

    pub fn is_dry(&self) -> bool {
        self.launcher.is_none() && self.session.is_none()
    }

    pub fn launcher(&self) -> &Launcher {
        self.launcher.as_ref().expect("bug: a dry run tried to start a process")
    }

    /// For when no node is left to start.
    pub(super) fn wind_down(&self) {
        self.launcher.iter().for_each(Launcher::wind_down);
    }

    pub fn key(&self, path: &str) -> String {
        self.settings.roots.key(path)
    }

    /// Of a text that may hold paths, the same on every worker.
    pub fn digest(&self, text: &str) -> Digest {
        match &self.replica {
            Some(prefix) => Digest::of(text.replace(prefix, "")),
            None => Digest::of(text),
        }
    }

    pub fn keep(&self, path: &str, version: &Version) -> Result<()> {
        if self.is_dry() { Ok(()) } else { self.store.keep(&to_path(path), version) }
    }

    pub fn keep_all(&self, files: &Files) -> Result<()> {
        let mut present = files.iter().filter_map(|(key, it)| Some((key, it.as_ref()?)));
        present.try_for_each(|(key, version)| self.keep(&self.settings.roots.path(key), version))
    }

    /// Gets the replay and the worktree ready, before anything looks at the workspace.
    pub(super) fn equip(&mut self) -> Result<()> {
        self.script =
            self.settings.replay.as_ref().map(|_| Script::read(&self.folder)).transpose()?;
        let scratch = self.scratch().into_iter().map(|key| self.settings.roots.path(&key));
        self.worktree.as_ref().map_or(Ok(()), |worktree| worktree.open(scratch))
    }

    /// The folders that no walk enters from above: they are the engine's, not a node's input.
    pub fn own_folders(&self) -> Vec<String> {
        let run = &self.settings.roots.run;
        vec![
            run.clone(),
            format!("{run}/{RECORD_FOLDER}"),
            to_text(&self.plan.folder),
            to_text(&self.home),
        ]
    }

    /// The keys of all scratch paths, this plan's and earlier ones.
    pub fn scratch(&self) -> Vec<String> {
        let mut scratch = self.book.read(|state| state.history.scratch.clone());
        scratch.extend(self.sources.scratch.iter().cloned());
        scratch.into_iter().collect()
    }

    /// Where the hashes of the files within `root` are remembered. Those of the workspace serve
    /// every run, so they are kept in the home folder.
    pub fn hash_cache(&self, root: &str) -> Option<PathBuf> {
        match (in_run(root), root.is_empty() && !self.is_dry()) {
            (true, is_whole_run) => is_whole_run.then(|| self.folder.record("hashes")),
            // No later run has a replica's paths.
            (false, _) if self.replica.is_some() => None,
            (false, _) => Some(
                self.home
                    .join("cache")
                    .join(Digest::of(self.settings.roots.path(root)).to_string()),
            ),
        }
    }

    /// A copy of the skill in the record, made once in a pass, which is what agents get.
    pub fn stage_skill(&self, skill: &Skill) -> Result<PathBuf> {
        let source = skill.folder.canonicalize().at("read", &skill.folder)?;
        // Two skills may share a folder name, which agents expect to be the skill's own.
        let origin = &Digest::of(to_text(&source)).to_string()[..8];
        let copy = self
            .folder
            .record("skills")
            .join(origin)
            .join(skill.folder.file_name().unwrap_or_default());
        let mut staged = self.staged_skills.lock().expect("bug: a thread panicked while copying");
        if !staged.contains(&copy) {
            let _ = std::fs::remove_dir_all(&copy);
            copy_tree(&to_text(&source), &to_text(&copy))?;
            staged.insert(copy.clone());
        }
        Ok(copy)
    }
}
