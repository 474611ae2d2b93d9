//! `piflowctl mcp`: serve a coding agent.

use crate::error::{CommandResult, Exit};
use crate::project::ProjectArgs;
use crate::values::BudgetFlags;

/// Let a coding agent list, check, start and follow workflows, as an MCP server over stdio
#[derive(clap::Args)]
pub struct McpArgs {
    #[command(flatten)]
    project: ProjectArgs,
    #[command(flatten)]
    budget: BudgetFlags,
}

pub fn mcp(args: McpArgs) -> CommandResult {
    piflow_server::mcp::serve(&args.project.workspace()?, args.budget.into())?;
    Ok(Exit::Ok)
}
