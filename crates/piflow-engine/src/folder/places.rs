//! Where run folders are: choosing the place for a new one, and finding those that exist.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::RunFolder;
use crate::error::{At, Result};

const LONGEST_ID: usize = 100;

/// `$PIFLOW_HOME`, else `~/.piflow`.
pub fn piflow_home() -> PathBuf {
    let chosen = env::var_os("PIFLOW_HOME").filter(|home| !home.is_empty());
    let home =
        chosen.map_or_else(|| env::home_dir().unwrap_or_default().join(".piflow"), Into::into);
    std::path::absolute(&home).unwrap_or(home)
}

/// Holds the server's token. The jail hides it, whatever a contract grants.
pub fn server_folder() -> PathBuf {
    piflow_home().join("server")
}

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
pub fn reserve(parent: &Path) -> Result<String> {
    const ACTION: &str = "create a run in";
    fs::create_dir_all(parent).at(ACTION, parent)?;
    let day = jiff::ZonedDateTime::now().strftime("%y%m%d-").to_string();
    let numbers = children(parent)
        .filter_map(|it| it.file_name()?.to_str()?.strip_prefix(&day)?.parse().ok());
    let mut number: u64 = numbers.max().unwrap_or(0);
    loop {
        number += 1;
        let id = format!("{day}{number:02}");
        match fs::create_dir(parent.join(&id)) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created.map(|()| id).at(ACTION, parent),
        }
    }
}

/// Absolute and without links, for a path whose last parts need not exist yet.
pub fn real_path(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(path).at("find", path)?;
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(absolute.strip_prefix(known).ok()?));
    let real = absolute.ancestors().find_map(resolve).unwrap_or_else(|| absolute.clone());
    let text = real.to_str().ok_or_else(|| io::Error::other("it is not UTF-8"));
    Ok(piflow_core::scope::normalize(text.at("use", &real)?))
}

/// The folders in which a template, a folder of runs, or a project may have runs.
pub fn parents(place: &Path) -> Vec<PathBuf> {
    let workflows = children(&place.join(".piflow")).chain(children(&place.join("examples")));
    let mut parents: Vec<_> = workflows.chain(children(place)).map(|it| it.join("runs")).collect();
    parents.extend(["runs", "out", ".harness/runs", ""].map(|name| place.join(name)));
    parents.extend(beside(place));
    parents.sort();
    parents.dedup();
    parents
}

/// The runs in those folders, most recently active first.
pub fn all_in(place: &Path) -> Vec<RunFolder> {
    let dated = |root: PathBuf| {
        let run = RunFolder::at(root.strip_prefix(".").unwrap_or(&root));
        Some((run.journal().metadata().ok()?.modified().ok()?, run))
    };
    let mut runs: Vec<_> =
        parents(place).iter().flat_map(|parent| children(parent)).filter_map(dated).collect();
    runs.sort_by(|a, b| (b.0, b.1.root()).cmp(&(a.0, a.1.root())));
    runs.into_iter().map(|(_, run)| run).collect()
}

/// None for a folder that is missing or unreadable.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
