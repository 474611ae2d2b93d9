//! Failures of the engine itself. A node that fails is data, not one of these.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use piflow_core::record::{RunError, RunErrorKind};

use crate::agent::AgentError;
use crate::process::ProcessError;

pub type Result<T, E = EngineError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error("cannot {action} {}: {source}", path.display())]
    Storage { action: &'static str, path: PathBuf, source: io::Error },
    #[error("{} is not a run folder", .0.display())]
    NotARun(PathBuf),
    #[error("record {line} of {} is corrupt: {cause}", path.display())]
    Corrupt { path: PathBuf, line: usize, cause: String },
    #[error("{} has format {found}, which only a newer piflowctl can read", path.display())]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("another piflowctl is driving the run in {}", .0.display())]
    Driven(PathBuf),
    #[error("processes of an earlier driver still hold {}", .0.display())]
    Survivors(PathBuf),
    #[error("the run in {} belongs to the workflow `{name}`", folder.display())]
    OtherWorkflow { folder: PathBuf, name: String },
    #[error("the run folder {0} would hold the template or the workspace")]
    HoldsItsSource(String),
    /// For each argument, the first node that uses it.
    #[error("{}", .0.iter().map(|(name, id)| format!("`{id}` needs the argument `{name}`")).collect::<Vec<_>>().join("; "))]
    MissingArgs(BTreeMap<String, String>),
    /// Everything that would stop an agent from starting, found before the first node.
    #[error("{}", .0.join("\n"))]
    NotReady(Vec<String>),
    #[error("`--from` skips `{node}`, but {cause}")]
    NothingToSkipTo { node: String, cause: String },
    #[error("{0}")]
    WouldOverwrite(String),
    #[error("`{run}` is {kind}")]
    OtherKind { run: String, kind: &'static str },
    #[error("`git {command}` failed: {cause}")]
    Git { command: String, cause: String },
    #[error("the run in {} is going on at Temporal, {}", folder.display(), address.temporal)]
    Elsewhere { folder: PathBuf, address: crate::driver::remote::Address },
    #[error(transparent)]
    Fleet(io::Error),
    #[error("the journal could not be written")]
    JournalBehind,
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Agent(#[from] AgentError),
    #[error("bug: a worker panicked: {0}")]
    Panicked(String),
}

pub(crate) trait At<T> {
    /// Names what was being done, and to what.
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|source| EngineError::Storage { action, path: path.as_ref().into(), source })
    }
}

impl From<&EngineError> for RunError {
    fn from(error: &EngineError) -> Self {
        let kind = match error {
            EngineError::Storage { .. } | EngineError::Agent(_) => RunErrorKind::Storage,
            EngineError::NothingToSkipTo { .. } | EngineError::WouldOverwrite(_) => {
                RunErrorKind::Resume
            }
            _ => RunErrorKind::Engine,
        };
        Self { kind, message: error.to_string() }
    }
}
