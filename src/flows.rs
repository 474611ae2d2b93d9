//! What every command that takes a flow does first.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use piflow_core::plan::{Flow, Plan};
use piflow_engine::flow::{Listeners, Runner, Setup};
use piflow_spec::flow::{self, Compiled, FLOWS_FOLDER};
use piflow_spec::template::Options;
use serde_json::{Map, Value};

use crate::error::{CommandError, CommandResult};
use crate::load::{TemplateArgs, workspace_of};
use crate::render::diagnostics;

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// The project's folder [default: the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

/// Whether to start the MCP servers that flows name, in order to check their tools.
#[derive(Clone, Copy, PartialEq)]
pub enum Servers {
    Ask,
    LeaveAlone,
}

pub struct Project {
    pub options: Options,
    pub runner: Arc<Runner>,
}

impl ProjectArgs {
    pub fn workspace(&self) -> CommandResult<PathBuf> {
        workspace_of(Path::new("."), self.workspace.as_deref())
    }

    pub fn open(&self) -> CommandResult<Project> {
        Project::open(self.workspace.as_deref(), None)
    }
}

impl TemplateArgs {
    /// The flow that the argument means: a file, or else the name of one in `flows/`.
    pub fn flow_file(&self) -> Option<PathBuf> {
        if flow::is_flow_file(&self.folder) {
            return Some(self.folder.clone());
        }
        let name = self.folder.to_str().filter(|_| !self.folder.join("meta.json").exists())?;
        flow::by_name(&self.workspace.clone().unwrap_or_default().join(FLOWS_FOLDER)).remove(name)
    }

    /// Whether the argument is a folder of flows, and not a template.
    pub fn is_flow_folder(&self) -> bool {
        let is_template = ["meta.json", "nodes"].iter().any(|it| self.folder.join(it).exists());
        !is_template && !flow::files_in(&self.folder).is_empty()
    }

    pub fn project(&self, listeners: Option<Arc<dyn Listeners>>) -> CommandResult<Project> {
        if self.profile.is_some() {
            return Err(CommandError::usage(
                "`--profile` is for templates; a flow has no profiles",
            ));
        }
        Project::open(self.workspace.as_deref(), listeners)
    }
}

impl Project {
    fn open(
        workspace: Option<&Path>,
        listeners: Option<Arc<dyn Listeners>>,
    ) -> CommandResult<Self> {
        let setup = Setup { listeners, ..Setup::of(&workspace_of(Path::new("."), workspace)?)? };
        let options =
            Options { home: setup.home.clone(), workspace: setup.workspace.clone(), profile: None };
        Ok(Self { options, runner: Runner::new(setup) })
    }

    pub fn compile(&self, file: &Path, servers: Servers) -> Compiled {
        flow::compile(file, &self.options, &self.runner.catalog(servers == Servers::Ask))
    }

    pub fn compile_folder(&self, folder: &Path, servers: Servers) -> Vec<Compiled> {
        flow::compile_folder(folder, &self.options, &self.runner.catalog(servers == Servers::Ask))
    }

    /// Those in `flows/`, without starting a server.
    pub fn flows(&self) -> Vec<Compiled> {
        self.compile_folder(&self.options.workspace.join(FLOWS_FOLDER), Servers::LeaveAlone)
    }

    /// Compiles a flow and prints its diagnostics.
    pub fn load(&self, file: &Path, servers: Servers) -> CommandResult<Plan> {
        let compiled = self.compile(file, servers);
        diagnostics::print(&compiled.diagnostics, compiled.omitted);
        compiled.plan.ok_or(CommandError::already_shown())
    }
}

pub fn admit(
    flow: &Flow,
    given: impl Iterator<Item = (String, String)>,
) -> CommandResult<Map<String, Value>> {
    let preset = flow.preset_context().into_iter();
    let preset = preset.map(|(key, it)| (key, piflow_core::token::render(&it).into()));
    flow.admit_texts(preset.chain(given))
        .map_err(|mistakes| CommandError::usage(mistakes.join("\n")))
}
