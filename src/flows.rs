//! What every command that takes a flow does first.

use std::path::Path;
use std::sync::Arc;

use piflow_core::plan::{Flow, Plan};
use piflow_engine::flow::{Listeners, Runner, Setup};
use piflow_spec::flow::{self, Compiled, FLOWS_FOLDER};
use piflow_spec::template::Options;
use serde_json::{Map, Value};

use crate::error::{CommandError, CommandResult};
use crate::load::TemplateArgs;
use crate::project::{self, ProjectArgs};
use crate::render::diagnostics;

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
    pub fn open(&self) -> CommandResult<Project> {
        Project::open(&self.workspace()?, None)
    }
}

impl TemplateArgs {
    pub fn project(&self, listeners: Option<Arc<dyn Listeners>>) -> CommandResult<Project> {
        if self.profile.is_some() {
            return Err(CommandError::usage(
                "`--profile` is for templates; a flow has no profiles",
            ));
        }
        Project::open(&project::of_flows(&self.folder, self.workspace.as_deref())?, listeners)
    }
}

impl Project {
    fn open(workspace: &Path, listeners: Option<Arc<dyn Listeners>>) -> CommandResult<Self> {
        let setup = Setup { listeners, ..Setup::of(workspace)? };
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
