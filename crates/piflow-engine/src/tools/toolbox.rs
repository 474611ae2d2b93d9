//! The tools of one agent, bound before any model starts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use piflow_core::plan::{ToolAddress, Tools};
use serde_json::{Value, json};

use super::call::{Limit, Outcome};
use super::script::Script;
use super::{Host, names, openclaw, suggest};
use crate::jail::Confinement;
use crate::mcp::{self, Definition, Pool, Registry, Server};
use crate::process::{Launcher, StopSignal};
use crate::secrets::Secrets;
use crate::skill::Skill;

/// A longer reply would crowd the task out of a model's context.
pub(crate) const MAX_REPLY_BYTES: usize = 100 << 10;

pub struct BindRequest<'a> {
    /// With the tokens in script paths resolved.
    pub tools: &'a Tools,
    pub skill: Option<&'a Skill>,
    pub template: &'a Path,
    pub workspace: &'a Path,
    /// Piflow's home folder.
    pub home: &'a Path,
    pub cwd: &'a Path,
    pub launcher: &'a Launcher,
    pub confinement: &'a Confinement,
    pub secrets: &'a Secrets,
    pub stop: &'a StopSignal,
    pub deadline: Instant,
    pub log_folder: &'a Path,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolDefinition {
    /// As the agent sees it.
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolReply {
    pub text: String,
    pub is_error: bool,
}

/// Dropping it stops its servers.
pub struct Toolbox {
    builtins: Vec<String>,
    offers_submit: bool,
    hosted: Vec<ToolDefinition>,
    backends: BTreeMap<String, Backend>,
    host: Arc<Host>,
    deadline: Instant,
}

enum Backend {
    Mcp { server: Arc<Server>, tool: String },
    Script(Box<Script>),
    Add,
}

type Servers<'a> = BTreeMap<&'a str, (Arc<Server>, Arc<[mcp::Tool]>)>;

impl Toolbox {
    /// Starts the servers that the node's tools need, and finds each tool. `Err` says why the
    /// node is blocked.
    pub fn bind(request: BindRequest) -> Result<Self, String> {
        let tools = names::with_skill(request.tools, request.skill)?;
        let names = names::assign(&tools.allow)?;
        let host = Arc::new(Host {
            launcher: request.launcher.clone(),
            confinement: request.confinement.clone(),
            cwd: request.cwd.into(),
            secrets: request.secrets.clone(),
            log_folder: request.log_folder.into(),
        });
        let servers = start_servers(&tools, &request, &host)?;
        let mut toolbox = Self {
            builtins: Vec::new(),
            offers_submit: false,
            hosted: Vec::new(),
            backends: BTreeMap::new(),
            host,
            deadline: request.deadline,
        };
        for (address, name) in tools.allow.iter().zip(names) {
            let added = toolbox.add(address, name, &request, &servers);
            added.map_err(|cause| cannot_bind(address, &cause))?;
        }
        Ok(toolbox)
    }

    /// The file and shell tools, which the agent program itself provides.
    pub fn builtins(&self) -> &[String] {
        &self.builtins
    }

    pub fn offers_submit(&self) -> bool {
        self.offers_submit
    }

    /// The tools that [`Self::call`] runs.
    pub fn hosted(&self) -> &[ToolDefinition] {
        &self.hosted
    }

    pub fn names(&self) -> Vec<String> {
        let hosted = self.hosted.iter().map(|tool| tool.name.clone());
        let submit = self.offers_submit.then(|| names::SUBMIT.into());
        self.builtins.iter().cloned().chain(hosted).chain(submit).collect()
    }

    /// Runs a hosted tool until it answers, `stop` is raised or the node's time is up.
    pub fn call(&self, name: &str, arguments: Value, stop: &StopSignal) -> ToolReply {
        let limit = Limit { deadline: self.deadline, stop };
        match self.backends.get(name) {
            Some(Backend::Mcp { server, tool }) => {
                reply(server.call(tool, arguments, limit), Some(server.credentials()))
            }
            Some(Backend::Script(script)) => reply(script.call(arguments, &self.host, limit), None),
            Some(Backend::Add) => reply(openclaw::add(&arguments), None),
            None => reply(Outcome::NotExecuted(format!("this node has no tool `{name}`")), None),
        }
    }

    fn add(
        &mut self,
        address: &ToolAddress,
        name: String,
        request: &BindRequest,
        servers: &Servers,
    ) -> Result<(), String> {
        let (backend, description, parameters) = match address {
            ToolAddress::Builtin(_) => {
                self.builtins.push(name);
                return Ok(());
            }
            ToolAddress::SubmitResult => {
                self.offers_submit = true;
                return Ok(());
            }
            ToolAddress::Script(script) => {
                let tools = request.tools;
                let folder = script_folder(script, tools, request.template, request.workspace);
                if tools.scripts.get(script).is_some_and(|it| it.optional) && !folder.exists() {
                    return Ok(());
                }
                let script = Box::new(Script::load(&folder, script)?);
                let (description, schema) = (script.description.clone(), script.parameters.clone());
                (Backend::Script(script), description, schema)
            }
            ToolAddress::Mcp { tool, .. } | ToolAddress::OpenClaw { tool, .. } => {
                match server_of(address)? {
                    Some(server) => served(server, tool, servers)?,
                    None => {
                        (Backend::Add, openclaw::ADD_DESCRIPTION.into(), openclaw::add_parameters())
                    }
                }
            }
        };
        self.backends.insert(name.clone(), backend);
        self.hosted.push(ToolDefinition { name, description, parameters });
        Ok(())
    }
}

/// The folders of the allowed script tools, whose content belongs in the node's reuse key.
pub fn script_folders(tools: &Tools, template: &Path, workspace: &Path) -> Vec<PathBuf> {
    let folder = |address: &ToolAddress| {
        let ToolAddress::Script(name) = address else { return None };
        Some(script_folder(name, tools, template, workspace))
    };
    tools.allow.iter().filter_map(folder).collect()
}

fn script_folder(name: &str, tools: &Tools, template: &Path, workspace: &Path) -> PathBuf {
    match tools.scripts.get(name) {
        Some(folder) => workspace.join(&folder.path.0),
        None => template.join("tools").join(name),
    }
}

fn server_of(address: &ToolAddress) -> Result<Option<&str>, String> {
    match address {
        ToolAddress::Mcp { server, .. } => Ok(Some(server)),
        ToolAddress::OpenClaw { plugin, .. } => {
            let (address, known) = (address.to_string(), openclaw::addresses());
            if !known.contains(&address) {
                return Err(format!("OpenClaw has no such tool. {}", suggest(&address, &known)));
            }
            Ok((plugin != openclaw::CALC).then_some(openclaw::SERVER))
        }
        ToolAddress::Builtin(_) | ToolAddress::SubmitResult | ToolAddress::Script(_) => Ok(None),
    }
}

/// Starts the servers side by side, once all of them are known to be defined.
fn start_servers<'t>(
    tools: &'t Tools,
    request: &BindRequest,
    host: &Arc<Host>,
) -> Result<Servers<'t>, String> {
    let registry = Registry::new(request.workspace, request.home);
    let pool = Pool::new(host.clone());
    let mut wanted = BTreeMap::new();
    for address in &tools.allow {
        let blocked = |cause: String| cannot_bind(address, &cause);
        let Some(name) = server_of(address).map_err(blocked)? else { continue };
        if !wanted.contains_key(name) {
            let definition = match tools.servers.get(name) {
                Some(authored) => Definition::from_template(name, authored),
                None => registry.find(name),
            };
            wanted.insert(name, pool.server(definition.map_err(blocked)?));
        }
    }
    let limit = Limit { deadline: request.deadline, stop: request.stop };
    std::thread::scope(|scope| {
        let start = |(name, server): (&'t str, Arc<Server>)| {
            scope.spawn(move || server.tools(limit).map(|tools| (name, (server, tools))))
        };
        let starting: Vec<_> = wanted.into_iter().map(start).collect();
        starting.into_iter().map(|it| it.join().expect("a bug in the MCP client")).collect()
    })
}

fn served(name: &str, tool: &str, servers: &Servers) -> Result<(Backend, String, Value), String> {
    let (server, offered) = &servers[name];
    let found = mcp::Tool::find(offered, name, tool)?;
    let mut parameters = found.input_schema.clone();
    // Some providers refuse an object schema without this key.
    parameters.entry("properties").or_insert(json!({}));
    let backend = Backend::Mcp { server: server.clone(), tool: tool.into() };
    Ok((backend, found.description.clone(), parameters.into()))
}

fn cannot_bind(address: &ToolAddress, cause: &str) -> String {
    format!("cannot bind `{address}`: {cause}")
}

fn reply(outcome: Outcome, credentials: Option<&Secrets>) -> ToolReply {
    let (mut text, is_error) = match outcome {
        Outcome::Done(output) => (output.into_text(), false),
        Outcome::Failed(reason) | Outcome::NotExecuted(reason) => (reason, true),
        Outcome::Unknown(reason) => {
            (format!("{reason}\nThe call may have taken effect. Check before repeating it."), true)
        }
    };
    if let Some(credentials) = credentials {
        text = credentials.mask(&text).into_owned();
    }
    let length = text.len();
    if length > MAX_REPLY_BYTES {
        text.truncate(text.floor_char_boundary(MAX_REPLY_BYTES));
        text += &format!("\n[Cut here: the whole result has {length} bytes. Ask for less.]");
    }
    ToolReply { text, is_error }
}
