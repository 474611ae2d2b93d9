//! Run folders as a person names them.

use std::path::{Path, PathBuf};

pub use piflow_engine::folder::places::{all_in, beside, parse_id, real_path, reserve};
use piflow_engine::folder::{RunFolder, Snapshot};
use piflow_spec::diagnostic::closest;

use crate::error::{CommandError, CommandResult};
use crate::{project, workflows};

/// The run that a person means: a folder, an id in this project, or the latest of a workflow or a
/// folder of runs. With no name, the current folder if it is a run, else the latest around it.
pub fn find(named: Option<&Path>) -> CommandResult<RunFolder> {
    let here = Path::new(".");
    let run = RunFolder::at(named.unwrap_or(here));
    if run.exists() {
        return Ok(run);
    }
    let Some(name) = named else {
        return latest_in(&place(None)?).ok_or_else(|| {
            CommandError::failed("there are no runs here")
                .hint("start one with `piflowctl run`, or name the folder of one")
        });
    };
    let root = project::root();
    let is_named = |run: &&RunFolder| run.root().file_name() == Some(name.as_os_str());
    let mut all = all_in(here);
    if root != here && !all.iter().any(|run| is_named(&run)) {
        all = all_in(&root);
    }
    let found: Vec<_> = all.iter().filter(is_named).collect();
    if found.len() > 1 {
        let folders: Vec<_> = found.iter().map(|run| typed(run.root())).collect();
        let message = format!("several runs are called `{}`", name.display());
        return Err(
            CommandError::failed(message).hint(format!("name one of: {}", folders.join(", ")))
        );
    }
    if let Some(run) = found.into_iter().next().cloned().or_else(|| latest_in(name)) {
        return Ok(run);
    }
    if let Some(workflow) = workflows::named(name, &root) {
        return latest_of(&workflow, &root).ok_or_else(|| {
            CommandError::failed(format!("`{}` has no run yet", name.display()))
                .hint(format!("start one with: piflowctl run {}", typed(name)))
        });
    }
    let ids = all.iter().filter_map(|run| run.root().file_name()?.to_str());
    let meant = closest(&name.to_string_lossy(), ids).map(|id| format!("did you mean `{id}`? "));
    let hint = format!("{}`piflowctl runs` lists them", meant.unwrap_or_default());
    Err(CommandError::failed(format!("there is no run `{}`", name.display())).hint(hint))
}

fn latest_in(place: &Path) -> Option<RunFolder> {
    all_in(place).into_iter().next()
}

/// Flows share their folder of runs, and so do templates that run in `out/`.
fn latest_of(workflow: &Path, project: &Path) -> Option<RunFolder> {
    if beside(workflow).is_some() {
        return latest_in(workflow);
    }
    let source = workflow.canonicalize().ok()?;
    let is_its = |run: Snapshot| source == Path::new(&run.pass().settings.source);
    all_in(project).into_iter().find(|folder| folder.read().is_ok_and(is_its))
}

/// The folder whose runs a person means. By default that is the current one if it has any, and
/// else the project.
pub fn place(named: Option<&Path>) -> CommandResult<PathBuf> {
    let Some(name) = named else {
        let (here, root) = (Path::new("."), project::root());
        return Ok(if root == here || all_in(here).is_empty() { root } else { here.into() });
    };
    let places = [name.into(), project::template(&project::root(), name)];
    places.into_iter().find(|it| it.is_dir()).ok_or_else(|| {
        CommandError::failed(format!("{} is not a folder", name.display()))
            .hint("name a project, a template or a folder of runs")
    })
}

/// The same, but an id means first of all a run in `siblings`.
pub fn find_near(name: &Path, siblings: &Path) -> CommandResult<RunFolder> {
    let sibling = RunFolder::at(siblings.join(name));
    if sibling.exists() { Ok(sibling) } else { find(Some(name)) }
}

/// A run folder as it is shortest to type.
pub fn typed(folder: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = folder.strip_prefix(here).unwrap_or(folder).to_string_lossy();
    crate::terminal::shell_word(if short.is_empty() { "." } else { &short })
}
