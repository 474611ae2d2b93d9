//! The tools that answer a call directly: MCP tools, scripts, and the sending of a draft.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use piflow_core::plan::{Access, DEFAULT_TIMEOUT_MS, Node, Tool, ToolAddress};
use serde_json::Value;

use super::call::Item;
use crate::folder::RECORD_FOLDER;
use crate::jail::Confinement;
use crate::mcp::{self, Server};
use crate::tools::Host;
use crate::tools::call::{Limit, Outcome};
use crate::tools::script::Script;

/// The folder in a run that its scripts start in and may write. No step's id has a dot in front.
const FILES_FOLDER: &str = ".files";
const READING_TOOLS: [&str; 4] = ["read", "grep", "find", "ls"];

/// A tool for which nothing is left to do but call it.
pub(super) enum Ready<'a> {
    Mcp(Arc<Server>, &'a str),
    Script(Box<Script>, Host),
    Draft(&'a Item<'a>),
}

/// An [`Outcome`] whose result is data.
pub(super) enum Reply {
    Done(Value),
    Failed(String),
    NotExecuted(String),
    Unknown(String),
}

impl<'a> Item<'a> {
    pub fn limit(&self) -> Limit<'a> {
        let time = Duration::from_millis(self.step.call.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
        Limit { deadline: Instant::now() + time, stop: self.step.stop }
    }

    /// Does all that can fail without a side effect, so that little can once the intent is recorded.
    pub fn prepare(&'a self, limit: Limit) -> Result<Ready<'a>, String> {
        match &self.step.call.tool {
            Tool::Mcp { server, tool } => {
                let running = self.step.session.server(server)?;
                mcp::Tool::find(&running.tools(limit)?, server, tool)?;
                Ok(Ready::Mcp(running, tool))
            }
            Tool::Script { name, folder, access } => {
                let workspace = self.step.session.runner.workspace();
                let script = Script::load(folder, name)?.for_project(workspace);
                Ok(Ready::Script(script.into(), self.host(folder, access)?))
            }
            Tool::Review => Ok(Ready::Draft(self)),
            Tool::AgentSkill | Tool::Workflow | Tool::Flow => {
                unreachable!("bug: a child run is not called")
            }
        }
    }

    /// Whether the step or the tool says that a second call does no harm.
    pub fn is_repeatable(&self) -> bool {
        let is_annotated = || {
            let Tool::Mcp { server, tool } = &self.step.call.tool else { return None };
            let tools = self.step.session.server(server).ok()?.tools(self.limit()).ok()?;
            mcp::Tool::find(&tools, server, tool).ok().map(|it| it.read_only || it.idempotent)
        };
        self.step.call.idempotent || self.is_reading_agent() || is_annotated() == Some(true)
    }

    fn is_reading_agent(&self) -> bool {
        let only_reads = |tool: &ToolAddress| match tool {
            ToolAddress::Builtin(name) => READING_TOOLS.contains(&name.as_str()),
            other => *other == ToolAddress::SubmitResult,
        };
        let call = self.step.call;
        call.tool == Tool::AgentSkill && {
            let nodes = self.step.session.flow.children[&call.address].nodes.iter();
            nodes.filter_map(Node::agent).flat_map(|agent| &agent.tools.allow).all(only_reads)
        }
    }

    fn host(&self, folder: &Path, access: &Access) -> Result<Host, String> {
        let run = self.step.run;
        let workspace = self.step.session.runner.workspace();
        let cwd = run.folder.root().join(FILES_FOLDER);
        let write: Vec<_> =
            access.write.iter().map(|it| workspace.join(it)).chain([cwd.clone()]).collect();
        for path in write.iter().filter(|path| !path.exists()) {
            std::fs::create_dir_all(path)
                .map_err(|error| format!("cannot create {}: {error}", path.display()))?;
        }
        let confinement = Confinement {
            read: access.read.iter().map(|path| workspace.join(path)).collect(),
            write,
            protected: vec![
                run.folder.root().join(RECORD_FOLDER),
                folder.into(),
                run.plan.folder.clone(),
                run.home.clone(),
            ],
            fenced: run.folder.root().parent().map(Into::into).into_iter().collect(),
            env: access.env.clone(),
            ..Confinement::default()
        };
        Ok(Host {
            launcher: self.step.session.launcher()?,
            secrets: run.secrets.clone(),
            log_folder: run.folder.node(self.step.id),
            confinement,
            cwd,
        })
    }
}

impl Ready<'_> {
    pub fn call(self, args: Value, limit: Limit) -> Reply {
        let outcome = match self {
            Self::Mcp(server, tool) => server.call(tool, args, limit),
            Self::Script(script, host) => script.call(args, &host, limit),
            Self::Draft(item) => return item.send_draft(args),
        };
        match outcome {
            Outcome::Done(output) => Reply::Done(output.into_value()),
            Outcome::Failed(why) => Reply::Failed(why),
            Outcome::NotExecuted(why) => Reply::NotExecuted(why),
            Outcome::Unknown(why) => Reply::Unknown(why),
        }
    }
}
