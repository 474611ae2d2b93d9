//! Run folders as a person names them.

use std::path::Path;

use piflow_engine::folder::RunFolder;
pub use piflow_engine::folder::places::{all_in, beside, parse_id, real_path, reserve};

use crate::error::{CommandError, CommandResult};

/// The run that a person means: a folder, or an id in this project; with neither, the current
/// folder if it is a run, else the project's latest.
pub fn find(named: Option<&Path>) -> CommandResult<RunFolder> {
    let place = named.unwrap_or(Path::new("."));
    if RunFolder::at(place).exists() {
        return Ok(RunFolder::at(place));
    }
    let mut found = if named.is_some() { all_in(Path::new(".")) } else { Vec::new() };
    found.retain(|run| run.root().file_name() == Some(place.as_os_str()));
    if found.len() > 1 {
        let folders: Vec<_> = found.iter().map(|run| run.root().display().to_string()).collect();
        let message = format!("several runs are called `{}`", place.display());
        return Err(
            CommandError::failed(message).hint(format!("name one of: {}", folders.join(", ")))
        );
    }
    found.pop().or_else(|| all_in(place).into_iter().next()).ok_or_else(|| {
        CommandError::failed(format!("there is no run at {}", place.display()))
            .hint("name a run folder or a run id; `piflowctl runs` lists them")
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
