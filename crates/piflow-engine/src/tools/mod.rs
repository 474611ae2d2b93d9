//! The tools that an agent or a step may call, and the one place that runs them.
//!
//! MCP, OpenClaw and script tools run outside the agent's process, so the agent never holds their
//! secrets and cannot reach a tool that it was not given.

pub mod call;
mod names;
mod openclaw;
pub mod script;
mod tail;
mod toolbox;

use std::path::PathBuf;

pub(crate) use names::suggest;
pub use names::with_skill;
pub(crate) use tail::Tail;
pub(crate) use toolbox::MAX_REPLY_BYTES;
pub use toolbox::{BindRequest, ToolDefinition, ToolReply, Toolbox, script_folders};

use crate::jail::Confinement;
use crate::process::Launcher;
use crate::secrets::Secrets;

/// Where and how the processes of tools run.
#[derive(Clone)]
pub struct Host {
    pub launcher: Launcher,
    /// For scripts, and for the servers that a template defines.
    pub confinement: Confinement,
    pub cwd: PathBuf,
    pub secrets: Secrets,
    /// Made when a server first writes to its stderr.
    pub log_folder: PathBuf,
}
