//! `piflowctl check`

use std::path::{Path, PathBuf};

use piflow_core::json;
use piflow_core::plan::Plan;
use piflow_spec::diagnostic::{Diagnostic, Level};
use piflow_spec::flow;
use piflow_spec::template::Compiled;
use serde_json::json;

use crate::error::{CommandError, CommandResult, Exit};
use crate::flows::Servers;
use crate::load::TemplateArgs;
use crate::render::diagnostics;
use crate::render::format::count;
use crate::runs::typed;
use crate::terminal::{Style, plain, say};
use crate::{project, workflows};

/// Report every mistake in templates and flows, without running or changing anything
#[derive(clap::Args)]
pub struct CheckArgs {
    /// Templates, flows, folders of flows or projects [default: this project]
    #[arg(value_name = "WORKFLOW")]
    workflows: Vec<PathBuf>,
    /// The project's folder, and the one that {{WORKSPACE}} stands for [default: as for `run`]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Apply one of the template's profiles
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Do not start a flow's MCP servers to check its tools and their arguments
    #[arg(long)]
    offline: bool,
}

#[derive(Default)]
struct Findings {
    /// A plan is absent where its source was refused.
    plans: Vec<Option<Plan>>,
    diagnostics: Vec<Diagnostic>,
    omitted: usize,
}

pub fn check(args: CheckArgs) -> CommandResult {
    let servers = if args.offline { Servers::LeaveAlone } else { Servers::Ask };
    let mut findings = Findings::default();
    for target in args.targets()? {
        let path = &target.folder;
        if flow::is_flow_file(path) {
            findings.add_flow(target.project(None)?.compile(path, servers));
        } else if !workflows::is_template(path) && has_flows(path) {
            let flows = target.project(None)?.compile_folder(path, servers);
            flows.into_iter().for_each(|it| findings.add_flow(it));
        } else {
            findings.add_template(target.compile()?);
        }
    }
    Ok(findings.report(args.json))
}

fn has_flows(folder: &Path) -> bool {
    !flow::files_in(folder).is_empty()
}

impl CheckArgs {
    fn targets(&self) -> CommandResult<Vec<TemplateArgs>> {
        if self.workflows.is_empty() {
            return self.all_in(&self.workspace.clone().unwrap_or_else(project::root));
        }
        let mut targets = Vec::new();
        for name in &self.workflows {
            if project::is_project(name) && !workflows::is_template(name) {
                targets.extend(self.all_in(name)?);
                continue;
            }
            let folder = match workflows::find(name, self.workspace.as_deref()) {
                // A program expects its answer as a diagnostic, which the loader gives.
                Err(_) if self.json => name.clone(),
                found => found?,
            };
            targets.push(self.target(folder, self.workspace.as_deref()));
        }
        Ok(targets)
    }

    /// To find nothing is an error, so that CI cannot pass by a slip.
    fn all_in(&self, root: &Path) -> CommandResult<Vec<TemplateArgs>> {
        let mut folders = project::templates(root);
        folders.extend(Some(project::flows_folder(root)).filter(|it| has_flows(it)));
        if folders.is_empty() {
            let root = typed(&project::workspace(Some(root))?);
            let place = if root == "." { "here".into() } else { format!("in {root}") };
            return Err(CommandError::failed(format!("there is nothing to check {place}"))
                .hint("name a template or a flow that is not under .piflow/ or flows/"));
        }
        let workspace = self.workspace.as_deref().unwrap_or(root);
        Ok(folders.into_iter().map(|folder| self.target(folder, Some(workspace))).collect())
    }

    fn target(&self, folder: PathBuf, workspace: Option<&Path>) -> TemplateArgs {
        TemplateArgs { folder, workspace: workspace.map(Into::into), profile: self.profile.clone() }
    }
}

impl Findings {
    fn add_flow(&mut self, compiled: flow::Compiled) {
        self.plans.push(compiled.plan);
        self.diagnostics.extend(compiled.diagnostics);
        self.omitted += compiled.omitted;
    }

    fn add_template(&mut self, Compiled { plan, outline, mut diagnostics, omitted }: Compiled) {
        if let (Some(plan), Some(outline)) = (&plan, outline) {
            diagnostics.extend(outline.staleness(&plan.folder));
        }
        self.plans.push(plan.filter(|_| diagnostics.iter().all(|it| it.level == Level::Warning)));
        self.diagnostics.extend(diagnostics);
        self.omitted += omitted;
    }

    fn report(&self, as_json: bool) -> Exit {
        let is_ok = self.plans.iter().all(Option::is_some);
        if as_json {
            let diagnostics = diagnostics::with_short_paths(&self.diagnostics);
            let report = json!({"ok": is_ok, "diagnostics": diagnostics, "omitted": self.omitted});
            say!("{}", json::pretty(&report).trim_end());
        } else {
            for plan in self.plans.iter().flatten() {
                let unit = if plan.flow.is_some() { "step" } else { "node" };
                let (nodes, stages) = (count(plan.nodes.len(), unit), plan.stages().count());
                let (ok, name) = (Style::Good.on_stdout("ok"), plain(&plan.name));
                say!("{ok}: {name} has {nodes} in {}", count(stages, "stage"));
            }
            diagnostics::print(&self.diagnostics, self.omitted);
        }
        if is_ok { Exit::Ok } else { Exit::Failed }
    }
}
