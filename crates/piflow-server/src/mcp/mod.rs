//! `piflowctl mcp`: an MCP server over stdio, for a coding agent. It has no tool that answers a
//! question, because a question is meant for a person.

mod launch;
mod tools;

use std::path::Path;
use std::sync::Arc;

use piflow_core::record::Budget;
use piflow_engine::flow::{Runner, Setup};
use piflow_engine::runtime;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::json;

use self::tools::{Project, TOOLS};
use crate::runs::Runs;
use crate::{Kind, Result, blocking};

const INSTRUCTIONS: &str = "Runs this project's Piflow workflows and flows. `list` shows them, \
    `check` finds mistakes after an edit, `start` begins a run and `get_run` follows it. When a run \
    is `awaiting-input`, show its question to the user: only a person can answer it.";

struct Handler(Arc<Project>);

/// Returns when the client closes the connection. `workspace` is canonical.
pub fn serve(workspace: &Path, budget: Budget) -> Result<()> {
    let project = Project {
        runner: Runner::new(Setup::of(workspace)?),
        runs: Runs::new(workspace, None),
        budget,
    };
    let project = Arc::new(project);
    runtime::block_on(async {
        let failed =
            |cause: String| Kind::Internal.because(format!("the MCP connection failed: {cause}"));
        let service = Handler(project.clone()).serve(rmcp::transport::stdio()).await;
        let service = service.map_err(|it| failed(it.to_string()))?;
        service.waiting().await.map(drop).map_err(|it| failed(it.to_string()))
    })
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("piflow", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(TOOLS.iter().map(tools::Tool::describe).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None);
        let tool = TOOLS.iter().find(|tool| tool.name == request.name).ok_or_else(unknown)?;
        let (project, arguments) = (self.0.clone(), request.arguments.unwrap_or_default());
        Ok(match blocking(move || (tool.call)(&project, arguments.into())).await {
            Ok(result) => CallToolResult::structured(result),
            Err(error) => CallToolResult::structured_error(json!(error)),
        }
        .into())
    }
}
