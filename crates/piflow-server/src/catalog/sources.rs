//! The flows and templates of a project, as its files have them now.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use piflow_core::plan::Plan;
use piflow_engine::flow::Runner;
use piflow_engine::folder::places::{children, piflow_home};
use piflow_spec::diagnostic::{Diagnostic, Level};
use piflow_spec::{flow, template};
use serde_json::{Value, json};

use crate::{Error, Kind, Result};

/// Deep enough for a node's scripts.
const TEMPLATE_DEPTH: usize = 4;

#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    /// A flow's file, or a template's folder.
    pub path: PathBuf,
    /// Absent if it cannot run.
    pub plan: Option<Arc<Plan>>,
    pub diagnostics: Vec<Diagnostic>,
    /// The event that its file listens for, known even if it cannot run.
    pub event: Option<String>,
}

pub fn options(workspace: &Path) -> template::Options {
    template::Options { home: piflow_home(), workspace: workspace.into(), profile: None }
}

/// With `connect`, the MCP servers that they use are asked for their tools.
pub fn flows(runner: &Runner, connect: bool) -> Vec<Source> {
    let (folder, options) = (runner.workspace().join("flows"), options(runner.workspace()));
    let source = |it: flow::Compiled| Source {
        name: it.name,
        path: it.file,
        plan: it.plan.map(Arc::new),
        diagnostics: it.diagnostics,
        event: it.event,
    };
    flow::compile_folder(&folder, &options, &runner.catalog(connect))
        .into_iter()
        .map(source)
        .collect()
}

pub fn workflows(workspace: &Path) -> Vec<Source> {
    let options = options(workspace);
    flow::workflows(&options).values().map(|folder| workflow(folder, &options)).collect()
}

/// It is named after the folder that holds `template`.
pub fn workflow(folder: &Path, options: &template::Options) -> Source {
    let compiled = template::compile(folder, options);
    let name = folder.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
    let (plan, diagnostics) = (compiled.plan.map(Arc::new), compiled.diagnostics);
    Source { name: name.into(), path: folder.into(), plan, diagnostics, event: None }
}

/// Changes when a file changes that loading reads.
pub fn stamp(workspace: &Path) -> u64 {
    let (options, mut hasher) = (options(workspace), DefaultHasher::new());
    let mut add = |path: PathBuf, depth| add_tree(&path, depth, &mut hasher);
    add(workspace.join("flows"), 1);
    [".mcp.json", ".piflow/config.json"].into_iter().for_each(|it| add(workspace.join(it), 0));
    flow::skills::libraries(&options).into_iter().for_each(|it| add(it, 2));
    flow::workflows(&options).into_values().for_each(|it| add(it, TEMPLATE_DEPTH));
    hasher.finish()
}

fn add_tree(path: &Path, depth: usize, hasher: &mut DefaultHasher) {
    let Ok(found) = path.metadata() else { return };
    if !found.is_dir() {
        (path, found.ino(), found.len(), found.ctime(), found.ctime_nsec()).hash(hasher);
    } else if depth > 0 {
        children(path).for_each(|child| add_tree(&child, depth - 1, hasher));
    }
}

/// The one called `name`, else the flow in a file with that stem. One that can run comes first.
pub fn named<'s>(sources: &'s [Source], name: &str) -> Option<&'s Source> {
    let has_stem = |it: &&Source| it.path.file_stem() == Some(name.as_ref()) && it.path.is_file();
    let called = sources.iter().filter(|it| it.name == name).min_by_key(|it| it.plan.is_none());
    called.or_else(|| sources.iter().find(has_stem))
}

impl Source {
    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|it| it.level == Level::Error)
    }

    pub fn runnable(&self) -> Result<Arc<Plan>> {
        self.plan.clone().ok_or_else(|| self.refusal())
    }

    /// What a list of flows or workflows says about it.
    pub fn listing(&self, workspace: &Path) -> Value {
        let path = self.path.strip_prefix(workspace).unwrap_or(&self.path).to_string_lossy();
        let mut listing = json!({
            "name": self.name, "path": path, "runnable": self.plan.is_some(),
            "description": self.plan.as_ref().map(|plan| &plan.description),
            "diagnostics": self.diagnostics,
        });
        let Some(plan) = &self.plan else { return listing };
        let signature =
            if plan.flow.is_some() { flow::flow_signature } else { flow::workflow_signature };
        listing["input"] = signature(plan).input.into();
        if let Some(flow) = &plan.flow {
            (listing["version"], listing["trigger"]) = (flow.version.into(), json!(flow.trigger));
        }
        listing
    }

    fn refusal(&self) -> Error {
        let cause = self.errors().next().map(Diagnostic::to_string).unwrap_or_default();
        let error = Kind::Invalid.because(format!("`{}` does not load: {cause}", self.name));
        error.with("diagnostics", &self.diagnostics)
    }
}
