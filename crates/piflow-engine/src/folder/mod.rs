//! The run folder: artifacts at its top, and the engine's record of them under `.pi/`.

pub mod control;
mod follow;
pub(crate) mod journal;
pub(crate) mod lock;
pub mod places;
pub mod questions;
pub(crate) mod store;

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use piflow_core::record::{Attempt, Outcome, Parked};
use piflow_core::scheduler::{Pass, Phase, State};
use serde::Serialize;

pub use self::follow::{Follower, Tail};
pub use self::journal::Replayed;
pub use self::store::Contents;
use self::store::Store;
use crate::error::{At, Result};
use crate::worktree::Worktree;

pub const RECORD_FOLDER: &str = ".pi";

#[derive(Clone, Debug, PartialEq)]
pub struct RunFolder {
    root: PathBuf,
}

/// A run as its journal tells it. It has at least one pass.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub state: State,
    /// A driver holds the run at this moment.
    pub is_driven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunStatus {
    Running,
    AwaitingInput,
    /// For a budget, a usage limit or the kill switch.
    Paused,
    /// By a signal or a crash.
    Interrupted,
    Completed,
    Failed,
    Timeout,
    Cancelled,
    Dry,
}

impl RunFolder {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn exists(&self) -> bool {
        self.journal().is_file()
    }

    pub fn record(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(RECORD_FOLDER).join(name)
    }

    pub fn journal(&self) -> PathBuf {
        self.record("journal")
    }

    pub fn node(&self, id: &str) -> PathBuf {
        self.record("nodes").join(id)
    }

    /// Holds an attempt's prompt, events and command output. It is made only when there are any.
    pub fn attempt(&self, id: &str, number: u32) -> PathBuf {
        self.node(id).join(attempt_name(number))
    }

    /// The one reader: everything that reports on a run starts here. It writes nothing.
    pub fn read(&self) -> Result<Snapshot> {
        let mut follower = Follower::new(self);
        follower.poll()?;
        Ok(follower.into_snapshot())
    }

    /// Copies the files that an attempt wrote into `to`, and returns their keys.
    pub fn export(&self, attempt: &Attempt, to: &Path) -> Result<Vec<String>> {
        Store::open(self).export(&attempt.outputs, to)
    }

    /// Makes all that the journal holds survive a power cut.
    pub fn flush(&self) -> Result<()> {
        let journal = self.journal();
        fs::File::open(&journal).and_then(|it| it.sync_data()).at("flush", &journal)
    }

    /// Makes the way to a new journal survive a power cut: its name, the record's and the run's.
    pub(crate) fn flush_entries(&self) -> Result<()> {
        let flush =
            |folder: &Path| fs::File::open(folder).and_then(|it| it.sync_all()).at("flush", folder);
        self.journal().ancestors().skip(1).take(3).try_for_each(flush)
    }

    /// For showing what files held, at any time in the run.
    pub fn contents(&self) -> Contents {
        Contents(Store::open(self))
    }

    /// Deletes a run that has ended, and its worktree. Returns false, and touches nothing, for any
    /// other.
    pub fn remove_if_finished(&self) -> Result<bool> {
        let _lock = lock::RunLock::acquire(self)?;
        let state = journal::replay(&self.journal())?.state;
        let finished = state.pass.filter(|pass| RunStatus::of(pass, false).is_finished());
        if let Some(pass) = &finished {
            Worktree::of(&pass.settings).map_or(Ok(()), |worktree| worktree.remove())?;
            fs::remove_dir_all(&self.root).at("remove", &self.root)?;
        }
        Ok(finished.is_some())
    }
}

pub(crate) fn attempt_name(number: u32) -> String {
    format!("attempt-{number}")
}

impl Snapshot {
    pub fn pass(&self) -> &Pass {
        self.state.pass()
    }

    pub fn status(&self) -> RunStatus {
        RunStatus::of(self.pass(), self.is_driven)
    }

    /// It completed the stages that `--until` chose, and the others are still to do.
    pub fn is_partial(&self) -> bool {
        let pass = self.pass();
        self.status() == RunStatus::Completed && pass.selected().count() < pass.graph.0.len()
    }
}

impl RunStatus {
    pub fn of(pass: &Pass, is_driven: bool) -> Self {
        let asks = || pass.selected().any(|node| pass.node(node).phase == Phase::Asking);
        match pass.closed {
            None | Some(Outcome::Superseded) if !is_driven => Self::Interrupted,
            None if !pass.is_busy() && asks() => Self::AwaitingInput,
            None | Some(Outcome::Superseded) => Self::Running,
            Some(Outcome::Ok) => Self::Completed,
            Some(Outcome::Failed) => Self::Failed,
            Some(Outcome::Parked(Parked::Question)) => Self::AwaitingInput,
            Some(Outcome::Parked(
                Parked::Budget | Parked::UnknownCost | Parked::UsageLimit(_) | Parked::Paused,
            )) => Self::Paused,
            Some(Outcome::Interrupted) => Self::Interrupted,
            Some(Outcome::Cancelled) => Self::Cancelled,
            Some(Outcome::TimedOut) => Self::Timeout,
            Some(Outcome::Dry) => Self::Dry,
        }
    }

    pub fn is_finished(self) -> bool {
        match self {
            Self::Completed | Self::Failed | Self::Timeout | Self::Cancelled | Self::Dry => true,
            Self::Running | Self::AwaitingInput | Self::Paused | Self::Interrupted => false,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::AwaitingInput => "awaiting-input",
            Self::Paused => "paused",
            Self::Interrupted => "interrupted",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Dry => "dry",
        }
    }
}

/// Whether a write has to survive a power cut before the caller goes on.
#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    Now,
    Later,
}

/// Replaces a file so that a reader sees all of the old content or all of the new.
pub fn replace(path: &Path, content: &[u8], flush: Flush) -> Result<()> {
    replace_with_mode(path, content, flush, 0o666)
}

pub(crate) fn replace_privately(path: &Path, content: &[u8], flush: Flush) -> Result<()> {
    replace_with_mode(path, content, flush, 0o600)
}

fn replace_with_mode(path: &Path, content: &[u8], flush: Flush, mode: u32) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || {
        let open =
            |path: &Path| fs::File::options().write(true).create_new(true).mode(mode).open(path);
        let mut draft = in_folder(folder, || tempfile::Builder::new().make_in(folder, open))?;
        draft.write_all(content)?;
        if flush == Flush::Now {
            draft.as_file().sync_data()?;
        }
        draft.persist(path)?;
        if flush == Flush::Now { fs::File::open(folder)?.sync_all() } else { Ok(()) }
    };
    write().at("write", path)
}

/// For a folder that holds arguments and results exactly. Rules that are there already stay. The
/// pattern is anchored, since a search that starts further down would apply a bare `*` as well.
pub fn keep_out_of_git(folder: &Path) -> std::io::Result<()> {
    match in_folder(folder, || fs::File::create_new(folder.join(".gitignore"))) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
        created => created?.write_all(b"/*\n"),
    }
}

/// Creates something in `folder`, making the folder only if that turns out to be needed.
pub(crate) fn in_folder<T>(
    folder: &Path,
    create: impl Fn() -> std::io::Result<T>,
) -> std::io::Result<T> {
    match create() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            fs::create_dir_all(folder)?;
            create()
        }
        result => result,
    }
}
