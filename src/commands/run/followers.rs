//! The flows that a run's events start.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};

use piflow_engine::driver::Claim;
use piflow_engine::flow::{Emission, Listeners, Runner};
use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_engine::sync::lock;
use serde_json::Map;

use crate::flows::{Project, Servers};

/// Makes the runs of listening flows at once, to be driven when the emitting run has stopped.
#[derive(Default)]
pub struct Followers {
    project: OnceLock<Weak<Project>>,
    /// A file in the first run's folder with their ids, so that continuing it continues them.
    roll: OnceLock<PathBuf>,
    waiting: Mutex<VecDeque<RunFolder>>,
}

impl Followers {
    /// The project is made after its listeners, and holds them.
    pub fn join(&self, project: &Arc<Project>) {
        self.project.get_or_init(|| Arc::downgrade(project));
    }

    /// Puts in line those that an earlier command left undone.
    pub fn take_up(&self, runner: &Runner, first: &Claim) -> io::Result<()> {
        let folder = runner.folder(&first.state().pass().settings.run);
        let roll = self.roll.get_or_init(|| folder.journal().with_file_name("followers"));
        let ids = match fs::read_to_string(roll) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            ids => ids?,
        };
        let is_undone = |folder: &RunFolder| {
            let is_over = |status| matches!(status, RunStatus::Completed | RunStatus::Cancelled);
            folder.read().is_ok_and(|run| !run.is_driven && !is_over(run.status()))
        };
        ids.lines().map(|id| runner.folder(id)).filter(is_undone).for_each(|it| self.line_up(it));
        Ok(())
    }

    fn enrol(&self, id: &str) -> io::Result<()> {
        let roll = self.roll.get().expect("bug: an event came before its run");
        let mut file = File::options().append(true).create(true).open(roll)?;
        file.write_all(format!("{id}\n").as_bytes()).and_then(|()| file.sync_data())
    }

    fn line_up(&self, folder: RunFolder) {
        let mut waiting = self.waiting();
        if waiting.iter().all(|it| it.root() != folder.root()) {
            waiting.push_back(folder);
        }
    }

    pub fn next(&self) -> Option<RunFolder> {
        self.waiting().pop_front()
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<RunFolder>> {
        lock(&self.waiting)
    }

    fn start(&self, project: &Project, file: &Path, emission: &Emission<'_>) -> Result<(), String> {
        let compiled = project.compile(file, Servers::Ask);
        let name = &compiled.name;
        let plan = compiled
            .plan
            .ok_or_else(|| format!("`{name}` has mistakes, which `piflowctl check` shows"))?;
        let context =
            plan.flow.as_ref().map_or(Ok(Map::new()), |flow| flow.admit_payload(emission.payload));
        let id = emission.run_id(name);
        let mut start = emission.hand_to(project.runner.start(Arc::new(plan), &id));
        start.context =
            context.map_err(|mistakes| format!("`{name}` refuses it: {}", mistakes.join("; ")))?;
        let folder = project.runner.folder(&id);
        if !folder.read().is_ok_and(|run| run.is_driven || run.status().is_finished()) {
            project.runner.create(start).map_err(|error| error.to_string())?;
            self.enrol(&id).map_err(|error| format!("cannot note the run of `{name}`: {error}"))?;
            self.line_up(folder);
        }
        Ok(())
    }
}

impl Listeners for Followers {
    fn emit(&self, emission: &Emission<'_>) -> Result<(), String> {
        let Some(project) = self.project.get().and_then(Weak::upgrade) else { return Ok(()) };
        let listening =
            project.flows().into_iter().filter(|it| it.event.as_deref() == Some(emission.event));
        let failures: Vec<_> =
            listening.filter_map(|it| self.start(&project, &it.file, emission).err()).collect();
        if failures.is_empty() { Ok(()) } else { Err(failures.join("; ")) }
    }
}
