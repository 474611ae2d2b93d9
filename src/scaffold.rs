//! What the commands that write a template share.

use std::path::Path;

use piflow_spec::authoring::{self, Draft, DraftError, FileFormat, Saved};
use serde_json::Value;

use crate::error::{CommandError, CommandResult};
use crate::project::TEMPLATES_FOLDER;
use crate::terminal::{Style, say, shell_word};

#[derive(clap::Args)]
pub struct Overwrite {
    /// Replace files that exist and say something else
    #[arg(long)]
    force: bool,
}

/// Refuses flags that add up to a file which the loader would refuse.
pub fn verify<T: FileFormat>(file: &Value) -> CommandResult<()> {
    let problems = authoring::problems::<T>(file);
    if problems.is_empty() { Ok(()) } else { Err(CommandError::usage(problems.join("\n"))) }
}

pub fn save(draft: &Draft, template: &Path, overwrite: &Overwrite) -> CommandResult<()> {
    let saved = draft.save(template, overwrite.force).map_err(|error| match error {
        DraftError::WouldOverwrite(_) => CommandError::failed(error).hint("pass --force to do so"),
        DraftError::Io { .. } => error.into(),
    })?;
    for file in saved {
        match file {
            Saved::Written(path) => say!("{} {}", Style::Good.on_stdout("wrote"), path_word(&path)),
            Saved::Unchanged(path) => say!("{} is up to date", path_word(&path)),
        }
    }
    let holder = template.ancestors().nth(2).filter(|it| it.ends_with(TEMPLATES_FOLDER));
    holder.filter(|_| template.ends_with("template")).map_or(Ok(()), ignore_runs)
}

/// Keeps the runs of the templates in a `.piflow/` out of git, unless it has rules already.
pub fn ignore_runs(templates: &Path) -> CommandResult<()> {
    let mut draft = Draft::default();
    draft.add(".gitignore", "/*/runs/\n".into());
    match draft.save(templates, false) {
        Ok(_) | Err(DraftError::WouldOverwrite(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn path_word(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

pub fn next(step: &str) {
    say!("{} {step}", Style::Faint.on_stdout("next:"));
}

/// The name of the template's folder, or of its parent if that is `template`.
pub fn default_id(template: &Path) -> CommandResult<String> {
    let folder = template.canonicalize().or_else(|_| std::path::absolute(template))?;
    let named = if folder.ends_with("template") { folder.parent() } else { Some(&*folder) };
    let name = named.and_then(Path::file_name).unwrap_or("workflow".as_ref());
    Ok(name.to_string_lossy().into())
}
