//! Run folders as a person names them.

use std::path::{Path, PathBuf};

use piflow_engine::folder::RunFolder;
pub use piflow_engine::folder::places::{all_in, beside, parse_id, real_path, reserve};
use piflow_spec::diagnostic::closest;

use crate::error::{CommandError, CommandResult};
use crate::project;

/// The run that a person means: a folder, an id in this project, or the latest in a template or a
/// folder of runs. With no name, the current folder if it is a run, else the latest around it.
pub fn find(named: Option<&Path>) -> CommandResult<RunFolder> {
    let here = Path::new(".");
    let run = RunFolder::at(named.unwrap_or(here));
    if run.exists() {
        return Ok(run);
    }
    let Some(name) = named else {
        return all_in(&place(None)?).into_iter().next().ok_or_else(|| {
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
    let latest = |place: &Path| all_in(place).into_iter().next();
    let run = found.into_iter().next().cloned().or_else(|| latest(name));
    run.or_else(|| latest(&project::template(&root, name))).ok_or_else(|| {
        let ids = all.iter().filter_map(|run| run.root().file_name()?.to_str());
        let meant =
            closest(&name.to_string_lossy(), ids).map(|id| format!("did you mean `{id}`? "));
        let hint = format!("{}`piflowctl runs` lists them", meant.unwrap_or_default());
        CommandError::failed(format!("there is no run `{}`", name.display())).hint(hint)
    })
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
