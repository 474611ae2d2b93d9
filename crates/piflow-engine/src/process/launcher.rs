//! The pool of reapers of one run.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::{env, thread};

use super::private::{self, PrivateFolder};
use super::slot::{Reaper, Slot};
use super::{Cell, ProcessError};
use crate::folder::places;
use crate::jail::{Confinement, Jail, Sandbox};
use crate::sync::lock;

/// The reaper of a [`HeadStart`], until a jailed process needs one.
static SPARE: Mutex<Option<Reaper>> = Mutex::new(None);

/// Dropping the last clone and the last [`Cell`] waits for the reapers to exit, so the run's lock
/// is free afterwards.
#[derive(Clone)]
pub struct Launcher(pub(super) Arc<Pool>);

/// Dropping it ends the reaper that was started ahead, if nothing has used it.
#[must_use]
pub struct HeadStart(());

pub(super) struct Pool {
    program: PathBuf,
    run_lock: Option<OwnedFd>,
    private_root: PathBuf,
    next_number: AtomicUsize,
    idle: Mutex<Vec<Slot>>,
    dismissed: Mutex<Vec<Slot>>,
    pub jail: Option<Arc<Jail>>,
    pub no_input: File,
}

impl Launcher {
    /// `program` is this binary. Every reaper holds `run_lock` until its processes are gone.
    pub fn new(
        program: PathBuf,
        sandbox: Sandbox,
        run_lock: Option<OwnedFd>,
    ) -> Result<Self, ProcessError> {
        let private_root = private_root()?;
        let jail = match sandbox {
            Sandbox::Local => Some(Arc::new(new_jail(&private_root)?)),
            Sandbox::DangerFullAccess => None,
        };
        Ok(Self(Arc::new(Pool {
            program,
            run_lock,
            private_root,
            next_number: AtomicUsize::new(0),
            idle: Mutex::default(),
            dismissed: Mutex::default(),
            jail,
            no_input: File::open("/dev/null").map_err(ProcessError::Pipe)?,
        })))
    }

    /// Gets a reaper and the jail's survey of the system ready while the caller loads a workflow.
    /// The first node does both otherwise, and reports any failure. Call it before opening any file
    /// or handling any signal.
    pub fn anticipate() -> HeadStart {
        let spare = Reaper::fork();
        *lock(&SPARE) = spare;
        let survey = || new_jail(&private_root().ok()?).ok()?.fixed_rules().ok().map(drop);
        let _ = thread::Builder::new().spawn(survey);
        HeadStart(())
    }

    /// Starts reapers until this many are idle, without waiting for them to be ready.
    pub fn warm_up(&self, reapers: usize) {
        let missing = reapers.saturating_sub(lock(&self.0.idle).len());
        // The first node meets the same failures, and reports them.
        for mut slot in (0..missing).map_while(|_| self.0.new_slot().ok()) {
            let _ = self.0.staff(&mut slot, self.0.jail.is_some());
            lock(&self.0.idle).insert(0, slot);
        }
    }

    /// Has the idle reapers clean up and exit while the caller does its own last work.
    pub fn wind_down(&self) {
        self.0.dismiss_idle();
    }

    /// A place for one attempt, with a clean private home and temporary folder. It costs no
    /// process until it runs one.
    pub fn cell(&self, mut confinement: Confinement) -> Result<Cell, ProcessError> {
        confinement.full_access |= self.0.jail.is_none();
        let suits = |slot: &Slot| !(confinement.full_access && slot.is_filtered());
        let mut idle = std::iter::from_fn(|| {
            let mut idle = lock(&self.0.idle);
            idle.iter().rposition(suits).map(|position| idle.remove(position))
        });
        let living = idle.find_map(|mut slot| slot.is_alive().then_some(slot));
        let slot = living.map_or_else(|| self.0.new_slot(), Ok)?;
        Ok(Cell::new(Arc::clone(&self.0), slot, confinement))
    }
}

impl Pool {
    pub fn take_back(&self, slot: Slot) {
        if !slot.busy && slot.folder.is_in_place() && slot.folder.furnish().is_ok() {
            lock(&self.idle).push(slot);
        }
    }

    fn new_slot(&self) -> Result<Slot, ProcessError> {
        let no_folder =
            |source| ProcessError::PrivateFolder { folder: self.private_root.clone(), source };
        // A cleaner of temporary files may have come by during a long run.
        private::make_root(&self.private_root).map_err(no_folder)?;
        let numbers = || self.next_number.fetch_add(1, Ordering::Relaxed);
        let folder = PrivateFolder::claim(&self.private_root, numbers).map_err(no_folder)?;
        folder.furnish().map_err(no_folder)?;
        Ok(Slot::new(folder))
    }

    /// Gives the slot a reaper unless it has one. Does not wait for it to be ready.
    pub fn staff(&self, slot: &mut Slot, is_jailed: bool) -> Result<(), ProcessError> {
        if slot.is_staffed() {
            return Ok(());
        }
        let spare = lock(&SPARE).take_if(|_| is_jailed);
        let reaper = spare.map_or_else(|| Reaper::start(&self.program), Ok);
        let staffed = reaper.and_then(|it| slot.staff(it, self.run_lock.as_ref().map(AsFd::as_fd)));
        staffed.map_err(|source| ProcessError::ReaperNotStarted {
            program: self.program.clone(),
            source,
        })
    }

    /// All of them before any is waited for, so that they clean up side by side.
    fn dismiss_idle(&self) {
        let idle = std::mem::take(&mut *lock(&self.idle));
        idle.iter().for_each(Slot::dismiss);
        lock(&self.dismissed).extend(idle);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.dismiss_idle();
    }
}

impl Drop for HeadStart {
    fn drop(&mut self) {
        lock(&SPARE).take();
    }
}

fn private_root() -> Result<PathBuf, ProcessError> {
    let folder = private::root_in(&env::temp_dir());
    private::make_root(&folder).map_err(|source| ProcessError::PrivateFolder { folder, source })
}

fn new_jail(private_root: &Path) -> Result<Jail, ProcessError> {
    // Another driver may have no `TMPDIR`, and its nodes' folders are to be hidden too.
    let mut hidden = vec![private_root.to_owned(), private::root_in(Path::new("/tmp"))];
    hidden.dedup();
    hidden.extend(places::real_path(&places::server_folder()).map(PathBuf::from));
    Jail::new(hidden).map_err(ProcessError::NoJail)
}
