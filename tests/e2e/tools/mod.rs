//! MCP servers, script tools and webhooks, with the real binary as their reaper.

mod agents;
mod binding;
mod http;
pub mod real_servers;
mod scripts;
mod stdio;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use piflow_core::plan::{ToolAddress, Tools};
use piflow_engine::jail::{Confinement, Sandbox};
use piflow_engine::mcp::{Pool, Registry, Server, Tool};
use piflow_engine::process::{Launcher, StopSignal};
use piflow_engine::secrets::Secrets;
use piflow_engine::tools::call::{Limit, Outcome};
use piflow_engine::tools::{BindRequest, Host, Toolbox};
use piflow_testkit::mcp::StdioStub;
use serde_json::{Value, json};

use crate::project::{BINARY, Project, TEMPLATE};

const TOKEN: &str = "invented-token-4c1d9e";

/// A project whose node may write `work/`, where the stub server lies.
struct Bench {
    pool: Pool,
    host: Arc<Host>,
    stop: StopSignal,
    stub: StdioStub,
    work: PathBuf,
    project: Project,
}

impl Bench {
    fn new() -> Self {
        let project = Project::new();
        let work = project.root.join("work");
        let stub = StdioStub::install(&work);
        let host = Arc::new(Host {
            launcher: Launcher::new(BINARY.into(), Sandbox::Local, None).unwrap(),
            confinement: Confinement { write: vec![work.clone()], ..Confinement::default() },
            cwd: work.clone(),
            secrets: Secrets::default(),
            log_folder: project.root.join("logs"),
        });
        Self {
            pool: Pool::new(host.clone()),
            host,
            stop: StopSignal::default(),
            stub,
            work,
            project,
        }
    }

    /// The deadline only ends a hung test.
    fn limit(&self) -> Limit<'_> {
        Limit { deadline: Instant::now() + Duration::from_secs(120), stop: &self.stop }
    }

    /// Defines the server `stub` in the project's `.mcp.json`.
    fn server(&self, definition: Value) -> Arc<Server> {
        self.project.write(".mcp.json", json!({"mcpServers": {"stub": definition}}).to_string());
        let registry = Registry::new(&self.project.root, &self.project.home);
        self.pool.server(registry.find("stub").unwrap())
    }

    fn stub(&self, mode: &str) -> Arc<Server> {
        self.server(self.stub.definition(mode))
    }

    fn tools(&self, server: &Server) -> Result<Arc<[Tool]>, String> {
        server.tools(self.limit())
    }

    #[track_caller]
    fn value(&self, server: &Server, tool: &str, arguments: Value) -> Value {
        done(server.call(tool, arguments, self.limit()))
    }

    fn bind(&self, tools: &Tools) -> Result<Toolbox, String> {
        Toolbox::bind(BindRequest {
            tools,
            skill: None,
            template: &self.project.root.join(TEMPLATE),
            workspace: &self.project.root,
            home: &self.project.home,
            cwd: &self.work,
            launcher: &self.host.launcher,
            confinement: &self.host.confinement,
            secrets: &self.host.secrets,
            stop: &self.stop,
            deadline: self.limit().deadline,
            log_folder: &self.host.log_folder,
        })
    }
}

fn allowing(addresses: &[&str]) -> Tools {
    let allow = addresses.iter().map(|address| ToolAddress::parse(address).unwrap()).collect();
    Tools { allow, ..Tools::default() }
}

/// Writes a script tool into the template. `manifest` adds to `tool.json`, and `exec` to its `exec`.
pub fn script_tool(project: &Project, name: &str, script: &str, mut manifest: Value) -> PathBuf {
    manifest["name"] = json!(name);
    manifest["exec"]["cmd"] = json!("sh");
    manifest["exec"]["argv"] = json!(["{{toolDir}}/run.sh"]);
    let folder = Path::new(TEMPLATE).join("tools").join(name);
    project.write(folder.join("tool.json"), manifest.to_string());
    project.write(folder.join("run.sh"), script);
    project.root.join(folder)
}

#[track_caller]
fn done(outcome: Outcome) -> Value {
    let Outcome::Done(output) = outcome else { panic!("{outcome:?}") };
    output.into_value()
}

#[track_caller]
fn unknown(outcome: Outcome) -> String {
    let Outcome::Unknown(reason) = outcome else { panic!("{outcome:?}") };
    reason
}

#[track_caller]
fn not_executed(outcome: Outcome) -> String {
    let Outcome::NotExecuted(reason) = outcome else { panic!("{outcome:?}") };
    reason
}

#[track_caller]
fn mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "not all of {parts:?} in {text:?}");
}
