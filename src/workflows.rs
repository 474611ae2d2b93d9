//! Templates and flows as a person names them.

use std::path::{Path, PathBuf};

use piflow_engine::folder::RunFolder;
use piflow_spec::flow;
use piflow_spec::template::OUTLINE_FILE;

use crate::error::{CommandError, CommandResult};
use crate::runs::{self, typed};
use crate::{driving, project};

/// A template's folder or a flow's file, from its path or from its name in the project. A path
/// that is neither comes back as it is, for the loader to say what it lacks.
pub fn find(name: &Path, workspace: Option<&Path>) -> CommandResult<PathBuf> {
    if let Some(template) = template_around(name) {
        return Err(CommandError::usage(format!("{} is only a part of a template", typed(name)))
            .hint(format!("name its folder, {}", typed(template))));
    }
    if flow::is_flow_file(name) || name.join("meta.json").exists() {
        return Ok(name.into());
    }
    let root = workspace.map_or_else(project::root, PathBuf::from);
    if let Some(found) = named(name, &root) {
        return Ok(found);
    }
    let is_unknown_word = name.components().count() == 1 && !name.exists();
    let run = if is_unknown_word { runs::find(Some(name)).ok() } else { Some(RunFolder::at(name)) };
    if let Some(run) = run.and_then(|folder| folder.read().ok()) {
        return Err(CommandError::usage(format!("{} is a run, not a workflow", typed(name)))
            .hint(format!("to continue it: {}", driving::again(&run.pass().settings))));
    }
    if !is_unknown_word {
        return Ok(name.into());
    }
    let (templates, flows) =
        (project::templates(&root), flow::by_name(&project::flows_folder(&root)));
    let templates = templates.iter().filter_map(|it| it.parent()?.file_name()?.to_str());
    let mut names: Vec<_> = templates.chain(flows.keys().map(String::as_str)).collect();
    names.sort_unstable();
    let name = name.to_string_lossy();
    Err(CommandError::failed(format!("there is no template or flow `{name}`"))
        .hint("`piflowctl init` writes some to start from, and `piflowctl new` starts a template")
        .suggest(&name, names.into_iter()))
}

/// The workflow that exists at that path, or under that name in the project.
pub fn named(name: &Path, project: &Path) -> Option<PathBuf> {
    if name.join("meta.json").exists() || (flow::is_flow_file(name) && name.exists()) {
        return Some(name.into());
    }
    let flow =
        name.to_str().and_then(|it| flow::by_name(&project::flows_folder(project)).remove(it));
    let templates = [name.join("template"), project::template(project, name)];
    flow.or_else(|| templates.into_iter().find(|it| is_template(it)))
}

/// A folder with either part counts, so that the loader can name the other as missing.
pub fn is_template(folder: &Path) -> bool {
    ["meta.json", "nodes"].iter().any(|it| folder.join(it).exists())
}

/// These files would otherwise be read as flows.
fn template_around(file: &Path) -> Option<&Path> {
    let is_part = ["meta.json", "node.json", OUTLINE_FILE].iter().any(|it| file.ends_with(it));
    let is_whole = |it: &&Path| it.join("meta.json").is_file() && it.join("nodes").is_dir();
    file.ancestors().skip(1).take(3).filter(|_| is_part).find(is_whole)
}
