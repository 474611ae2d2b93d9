//! What a replay puts in the place of an agent or of a command with an effect, and what those leave
//! for a later replay.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use piflow_core::plan::{Node, Step, StepBody, When};
use piflow_core::record::{AgentResult, FailureClass, Files, StepResult, Tries, Version};

use super::Trial;
use crate::error::{At, Result};
use crate::files::names::to_path;
use crate::folder::in_folder;
use crate::replay::{Script, Take};

/// What a run's views call the executor of a replayed attempt.
const EXECUTOR: &str = "replay";

/// Whether a replay has recorded results take the place of the commands of a node without an agent.
pub(in crate::attempt) fn is_stood_in_for(node: &Node) -> bool {
    node.agent().is_none() && node.effects().any(|step| step.when == When::Success)
}

impl Trial<'_> {
    pub(super) fn stand_in_for_agent(&mut self, script: &Script) -> Result<()> {
        let Some(take) = self.play(script, "")? else { return Ok(()) };
        self.attempt.returned = take.returned.clone();
        if let Some((class, issue)) = take.failure.clone() {
            self.break_off(class, issue);
        }
        let agent = AgentResult { executor: EXECUTOR.into(), ..AgentResult::default() };
        self.attempt.agent = Some(Box::new(agent));
        Ok(())
    }

    pub(super) fn stand_in_for_commands(&mut self, script: &Script) -> Result<()> {
        let advice = ". Its command may have an effect, so a replay runs it only if it has \
                      `\"idempotent\": true`";
        let Some(take) = self.play(script, advice)? else { return Ok(()) };
        let problem = take.failure.as_ref().map(|(_, issue)| issue.clone());
        let (name, blocks) = (EXECUTOR.into(), problem.is_some());
        self.attempt.steps.push(StepResult { name, problem, blocks, ..StepResult::default() });
        Ok(())
    }

    /// Whether this is a replay, and the step one that must not run in it.
    pub(super) fn leaves_out(&self, step: &Step) -> bool {
        let node = self.bound.node;
        let is_work = matches!(step.body, StepBody::Run(_)) && !step.is_gate();
        self.bound.run.script.is_some()
            && ((is_work && is_stood_in_for(node)) || node.effects().any(|it| it == step))
    }

    /// A replay leaves out a command with an effect, so its files come with the agent's.
    pub(super) fn note_effects_part(&mut self, step: &Step) -> Result<()> {
        if self.attempt.agent.is_some() && self.bound.node.effects().any(|it| it == step) {
            let written = self.look_at(&step.writes);
            self.bound.run.keep_all(&written)?;
            self.attempt.agent.iter_mut().for_each(|it| it.written.extend(written.clone()));
        }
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

    /// Writes this attempt's files inside the node's jail. Without any, the attempt is broken off.
    fn play<'s>(&mut self, script: &'s Script, advice: &str) -> Result<Option<&'s Take>> {
        let take = match script.take(&self.bound.node.id, self.attempt.tries.earlier()) {
            Ok(take) => take,
            Err(issue) => {
                self.break_off(FailureClass::Setup, issue + advice);
                return Ok(None);
            }
        };
        // In reverse order, the entries of a folder come before it.
        let deleted = take.files.iter().rev().filter(|(_, version)| version.is_none());
        for (key, version) in deleted.chain(take.files.iter().filter(|(_, it)| it.is_some())) {
            self.replay_write(key, version.as_ref())?;
        }
        Ok(Some(take))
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
