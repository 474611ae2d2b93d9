//! `piflowctl mcp`: serve a coding agent.

use std::path::{Path, PathBuf};

use crate::error::{CommandResult, Exit};
use crate::load::workspace_of;

/// Let a coding agent list, check, start and follow workflows, as an MCP server over stdio
#[derive(clap::Args)]
pub struct McpArgs {
    /// The project, which holds flows/ and .piflow/ [default: the current folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

pub fn mcp(args: McpArgs) -> CommandResult {
    piflow_server::mcp::serve(&workspace_of(Path::new("."), args.workspace.as_deref())?)?;
    Ok(Exit::Ok)
}
