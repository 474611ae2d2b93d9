//! Where run folders are: choosing the place for a new one, and finding those that exist.

use std::fs;
use std::path::{Path, PathBuf};

use piflow_engine::folder::RunFolder;

use crate::error::{CommandError, CommandResult};

const LONGEST_ID: usize = 100;

/// A run id names a folder, so it is one plain word.
pub fn parse_id(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "._-+@".contains(c));
    if is_plain
        && text.len() <= LONGEST_ID
        && text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
    {
        return Ok(text.into());
    }
    Err(format!(
        "use up to {LONGEST_ID} letters, digits, `.`, `_` and `-`, starting with a letter or digit"
    ))
}

/// The `runs/` beside a folder named `template`.
pub fn beside(template: &Path) -> Option<PathBuf> {
    template.ends_with("template").then(|| template.with_file_name("runs"))
}

/// Claims the day's next id, `YYMMDD-NN`, by making its folder.
pub fn reserve(parent: &Path) -> CommandResult<String> {
    let cannot = |error| {
        CommandError::failed(format!("cannot create a run in {}: {error}", parent.display()))
    };
    fs::create_dir_all(parent).map_err(cannot)?;
    let day = jiff::ZonedDateTime::now().strftime("%y%m%d-").to_string();
    let numbers = children(parent)
        .filter_map(|it| it.file_name()?.to_str()?.strip_prefix(&day)?.parse().ok());
    let mut number: u64 = numbers.max().unwrap_or(0);
    loop {
        number += 1;
        let id = format!("{day}{number:02}");
        match fs::create_dir(parent.join(&id)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            created => return created.map(|()| id).map_err(cannot),
        }
    }
}

/// Absolute and without links, for a path whose last parts need not exist yet.
pub fn real_path(path: &Path) -> CommandResult<String> {
    let absolute = std::path::absolute(path)?;
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(absolute.strip_prefix(known).ok()?));
    let real = absolute.ancestors().find_map(resolve).unwrap_or_else(|| absolute.clone());
    let text = real
        .to_str()
        .ok_or_else(|| CommandError::failed(format!("{} is not UTF-8", real.display())))?;
    Ok(piflow_core::scope::normalize(text))
}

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

/// The runs of a template, of a folder of runs, or of a project, most recently active first.
pub fn all_in(place: &Path) -> Vec<RunFolder> {
    let workflows = children(&place.join(".piflow")).chain(children(&place.join("examples")));
    let mut parents: Vec<_> = workflows.chain(children(place)).map(|it| it.join("runs")).collect();
    parents.extend(["runs", "out", ".harness/runs", ""].map(|name| place.join(name)));
    parents.extend(beside(place));
    parents.sort();
    parents.dedup();
    let dated = |root: PathBuf| {
        let run = RunFolder::at(root.strip_prefix(".").unwrap_or(&root));
        Some((run.journal().metadata().ok()?.modified().ok()?, run))
    };
    let mut runs: Vec<_> =
        parents.iter().flat_map(|parent| children(parent)).filter_map(dated).collect();
    runs.sort_by(|a, b| (b.0, b.1.root()).cmp(&(a.0, a.1.root())));
    runs.into_iter().map(|(_, run)| run).collect()
}

/// A run folder as it is shortest to type.
pub fn typed(folder: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let short = folder.strip_prefix(here).unwrap_or(folder).to_string_lossy();
    crate::terminal::shell_word(if short.is_empty() { "." } else { &short })
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
