//! The one place that starts processes.
//!
//! The driver never starts a node's program itself. It asks a reaper: a small process of this same
//! binary that adopts all that the program leaves behind, and ends it when the program exits or
//! the driver dies. Reapers are pooled, each with a private home and temporary folder.

mod cell;
mod launcher;
mod private;
mod reaper;
mod slot;
mod stop;
mod watch;
mod wire;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use cell::{Cell, Child, ChildGuard};
pub use launcher::{HeadStart, Launcher};
pub use reaper::reaper_main;
pub use stop::StopSignal;

#[derive(Clone, Default)]
pub struct Launch {
    /// Looked up on `PATH` if it has no slash, and otherwise relative to `cwd`.
    pub program: OsString,
    pub args: Vec<OsString>,
    /// Not readable by itself: name it in the confinement or in `extra_reads`.
    pub cwd: PathBuf,
    /// On top of what the cell provides.
    pub env: Vec<(OsString, OsString)>,
    /// Names to take out of what the cell provides.
    pub withheld: Vec<OsString>,
    /// Written, then closed.
    pub stdin: Vec<u8>,
    pub extra_reads: Vec<PathBuf>,
    pub deadline: Option<Instant>,
    /// The longest silence on both streams.
    pub stall: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What the reader of a process's output wants to happen next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    /// `SIGTERM`, then `SIGKILL` after two seconds.
    Stop,
    /// The same after this long, unless the process exits first.
    StopAfter(Duration),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// Why, in words.
    NotStarted(String),
    TimedOut,
    Stalled,
    /// By [`Flow`].
    Stopped,
    /// By [`StopSignal`].
    Cancelled,
}

#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error(
        "cannot jail the nodes: {0}; to run them with all your rights instead, pass \
         `--sandbox danger-full-access`"
    )]
    NoJail(String),
    #[error("cannot set up a node's jail: {0}")]
    Jail(#[source] io::Error),
    #[error(
        "cannot make a node's private folder in {}: {source}; set TMPDIR to another folder",
        folder.display()
    )]
    PrivateFolder { folder: PathBuf, source: io::Error },
    #[error("cannot start {} to watch over a node: {source}", program.display())]
    ReaperNotStarted { program: PathBuf, source: io::Error },
    #[error("lost touch with the process that watches over a node: {0}")]
    ReaperLost(#[source] io::Error),
    #[error("cannot connect to a node's input and output: {0}")]
    Pipe(#[source] io::Error),
    /// From [`Cell::spawn`] only.
    #[error("{0}")]
    NotStarted(String),
}
