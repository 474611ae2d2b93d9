//! The agent's turn in a replay, and what a turn leaves for a later replay.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use piflow_core::record::{AgentResult, FailureClass, Files, Tries, Version};

use super::Trial;
use crate::error::{At, Result};
use crate::files::names::to_path;
use crate::folder::in_folder;
use crate::replay::Script;

/// What a run's views call the executor of a replayed attempt.
const EXECUTOR: &str = "replay";

impl Trial<'_> {
    /// The files are written inside the node's jail, as its agent's would be.
    pub(super) fn stand_in(&mut self, script: &Script) -> Result<()> {
        let take = match script.take(&self.bound.node.id, self.attempt.tries.earlier()) {
            Ok(take) => take,
            Err(issue) => {
                self.break_off(FailureClass::Setup, issue);
                return Ok(());
            }
        };
        // In reverse order, the entries of a folder come before it.
        let deleted = take.files.iter().rev().filter(|(_, version)| version.is_none());
        for (key, version) in deleted.chain(take.files.iter().filter(|(_, it)| it.is_some())) {
            self.replay_write(key, version.as_ref())?;
        }
        self.attempt.returned = take.returned.clone();
        if let Some((class, issue)) = take.failure.clone() {
            self.break_off(class, issue);
        }
        let agent = AgentResult { executor: EXECUTOR.into(), ..AgentResult::default() };
        self.attempt.agent = Some(Box::new(agent));
        Ok(())
    }

    /// Notes what the agent did, before the node's ops add to it or change it.
    pub(super) fn note_agents_part(&mut self) -> Result<()> {
        let run = self.bound.run;
        let mut written = self.inherited();
        written.extend(self.watch.changes());
        written.retain(|key, version| self.skeletons.get(key) != Some(version));
        let Some(agent) = &mut self.attempt.agent else { return Ok(()) };
        run.keep_all(&written)?;
        let failure = self.findings.broken.as_ref();
        agent.failure = failure.map(|(class, issue)| (*class, run.secrets.mask(issue).into()));
        agent.written = written;
        Ok(())
    }

    /// What the agent wrote in its last attempt and found in place at this one. A replay that
    /// starts here would otherwise lack it.
    fn inherited(&self) -> Files {
        if !self.footing.retry.keep_files && self.attempt.tries != Tries::default() {
            return Files::new();
        }
        let mut files = self.bound.run.book.read(|state| {
            let attempts = state.history.node(&self.bound.node.id).attempts.iter();
            let last = attempts.rev().find_map(|attempt| attempt.agent.as_ref());
            last.map(|agent| agent.written.clone()).unwrap_or_default()
        });
        let before = self.watch.before();
        files.retain(|key, version| before.get(key).map(|it| &it.version) == version.as_ref());
        files
    }

    fn replay_write(&mut self, key: &str, version: Option<&Version>) -> Result<()> {
        let run = self.bound.run;
        let path = to_path(&run.settings.roots.path(key)).into_owned();
        let draft = version.map(|it| run.store.fetch(it, &run.store)).transpose()?.flatten();
        let content = draft.as_ref().map(|it| File::open(it).at("read", it)).transpose()?;
        let Some(cell) = self.cell()? else { return Ok(()) };
        if let Err(error) = cell.confined(|| put(&path, version, content))? {
            let cause = match error.kind() {
                io::ErrorKind::PermissionDenied => "its contract does not allow that".into(),
                _ => error.to_string(),
            };
            let verb = if version.is_some() { "write" } else { "delete" };
            self.findings.missing.push(format!("the replay cannot {verb} `{key}`: {cause}"));
        }
        Ok(())
    }
}

/// A file is written in place, because one that is granted alone cannot be replaced.
fn put(path: &Path, version: Option<&Version>, content: Option<File>) -> io::Result<()> {
    match (path.symlink_metadata().ok(), version) {
        (None, _) => {}
        (Some(there), Some(Version::File { .. })) if there.is_file() => {}
        (Some(there), Some(Version::Folder)) if there.is_dir() => {}
        (Some(there), _) if there.is_dir() => fs::remove_dir_all(path)?,
        (Some(_), _) => fs::remove_file(path)?,
    }
    let folder = path.parent().unwrap_or(path);
    match version {
        None => Ok(()),
        Some(Version::Folder) => fs::create_dir_all(path),
        Some(Version::Link(target)) => in_folder(folder, || symlink(to_path(target), path)),
        Some(Version::File { .. }) => {
            let mut content =
                content.ok_or_else(|| io::Error::other("the recording has lost its content"))?;
            let mut file = in_folder(folder, || File::create(path))?;
            io::copy(&mut content, &mut file)?;
            let mode = content.metadata()?.permissions().mode();
            file.set_permissions(Permissions::from_mode(mode))
        }
    }
}
