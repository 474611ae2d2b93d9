//! The project that a command is about, and the workflows in it.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use piflow_engine::folder::places::{all_in, children};
use piflow_spec::flow::{self, FLOWS_FOLDER};

use crate::error::{CommandError, CommandResult};

pub const TEMPLATES_FOLDER: &str = ".piflow";
const WRITABLE_BY_ALL: u32 = 0o002;

#[derive(clap::Args)]
pub struct ProjectArgs {
    /// The project's folder [default: the nearest one, from the current folder up]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl ProjectArgs {
    pub fn workspace(&self) -> CommandResult<PathBuf> {
        workspace(self.workspace.as_deref())
    }
}

/// The folder that was named, else [`root`]. It is canonical.
pub fn workspace(named: Option<&Path>) -> CommandResult<PathBuf> {
    let chosen = named.map_or_else(root, PathBuf::from);
    chosen.canonicalize().ok().filter(|it| it.is_dir()).ok_or_else(|| {
        CommandError::usage(format!("the workspace {} is not a folder", chosen.display()))
            .hint("pass an existing folder to `--workspace`")
    })
}

/// The project that the current folder lies in, or `.` if that is the project or lies in none.
pub fn root() -> PathBuf {
    let above = env::current_dir().ok().and_then(|here| {
        enclosing(&here).filter(|_| !is_workspace_of_a_run(&here)).map(PathBuf::from)
    });
    above.unwrap_or_else(|| ".".into())
}

/// The search does not leave a repository.
fn enclosing(here: &Path) -> Option<&Path> {
    here.ancestors()
        .take_while(|folder| may_hold(folder, here))
        .find(|folder| is_project(folder) || folder.join(".git").exists())
        .filter(|folder| *folder != here && is_project(folder))
}

/// Whether `folder` can be taken for the project of `part` unasked. Its `.mcp.json` names programs
/// to run, so nobody else may have filled it. And the home folder's `.piflow` is something else.
fn may_hold(folder: &Path, part: &Path) -> bool {
    let (Ok(outer), Ok(inner)) = (folder.metadata(), part.metadata()) else { return false };
    let home = env::home_dir().and_then(|home| home.metadata().ok());
    let is_home = home.is_some_and(|it| (it.dev(), it.ino()) == (outer.dev(), outer.ino()));
    outer.uid() == inner.uid() && outer.mode() & WRITABLE_BY_ALL == 0 && !is_home
}

/// A template outside `.piflow/` works in the current folder, and leaves no other mark there.
fn is_workspace_of_a_run(folder: &Path) -> bool {
    let latest = all_in(folder).first().and_then(|run| run.read().ok());
    latest.is_some_and(|run| Path::new(run.pass().settings.project()) == folder)
}

pub fn is_project(folder: &Path) -> bool {
    is_marked(folder) || !flow::files_in(&folder.join(FLOWS_FOLDER)).is_empty()
}

fn is_marked(folder: &Path) -> bool {
    [TEMPLATES_FOLDER, ".harness", ".mcp.json"].iter().any(|it| folder.join(it).exists())
}

/// The workspace of a flow's file or of a folder of flows: the project whose `flows/` it is in, if
/// that has tools or runs of its own.
pub fn of_flows(path: &Path, named: Option<&Path>) -> CommandResult<PathBuf> {
    let path = std::path::absolute(path)?;
    let flows = path.ancestors().take(2).find(|it| it.ends_with(FLOWS_FOLDER));
    let holder = flows.and_then(|flows| flows.parent().filter(|it| may_hold(it, flows)));
    workspace(named.or(holder.filter(|it| is_marked(it) || it.join("skills").is_dir())))
}

/// Where the project keeps the template of that name.
pub fn template(project: &Path, name: &Path) -> PathBuf {
    inside(project, TEMPLATES_FOLDER).join(name).join("template")
}

/// Sorted.
pub fn templates(project: &Path) -> Vec<PathBuf> {
    let folders = children(&inside(project, TEMPLATES_FOLDER)).map(|it| it.join("template"));
    let mut templates: Vec<_> = folders.filter(|it| it.is_dir()).collect();
    templates.sort();
    templates
}

pub fn flows_folder(project: &Path) -> PathBuf {
    inside(project, FLOWS_FOLDER)
}

/// Without a leading `./`, since these paths are shown.
fn inside(project: &Path, name: &str) -> PathBuf {
    project.strip_prefix(".").unwrap_or(project).join(name)
}
