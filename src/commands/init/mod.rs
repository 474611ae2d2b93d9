//! `piflowctl init`

mod files;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use piflow_spec::authoring::{Draft, DraftError, Saved};

use crate::error::{CommandError, CommandResult, Exit};
use crate::project::TEMPLATES_FOLDER;
use crate::scaffold::{self, path_word};
use crate::terminal::{Style, say};

/// Write starter flows, skills and templates into a project
#[derive(clap::Args)]
pub struct InitArgs {
    /// Write only these, and the skills that they call [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The project's folder [default: the current one]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Replace those that exist and say something else
    #[arg(long)]
    force: bool,
}

/// A flow, a skill or a template. It is written whole or not at all, so that no file of ours ends
/// up inside a user's own skill of the same name.
struct Starter {
    /// Its file or folder, from the project.
    place: String,
    draft: Draft,
}

pub fn init(args: InitArgs) -> CommandResult {
    let project = args.workspace.unwrap_or_default();
    let starters = starters();
    let chosen = choose(&starters, &args.names)?;
    for starter in &chosen {
        starter.write(&project, args.force)?;
    }
    scaffold::ignore_runs(&project.join(TEMPLATES_FOLDER))?;
    if args.names.is_empty() {
        let cd =
            (!project.as_os_str().is_empty()).then(|| format!("cd {} && ", path_word(&project)));
        scaffold::next(&format!("{}piflowctl run morning-briefing", cd.unwrap_or_default()));
        say!("That flow and repo-report need only git. The others need a model, which");
        say!("`piflowctl doctor` checks. Each flow's first lines say how to run it.");
    }
    Ok(Exit::Ok)
}

fn starters() -> BTreeMap<&'static str, Starter> {
    let mut starters = BTreeMap::new();
    for &(path, content) in files::FILES {
        let (name, place, file) = match path.split('/').collect::<Vec<_>>()[..] {
            ["flows", file] => (file.trim_end_matches(".yaml"), path.into(), path.into()),
            ["flows", cases, ..] => {
                let name = cases.trim_end_matches(".tests");
                (name, format!("flows/{name}.yaml"), path.into())
            }
            ["skills", name, ..] => (name, format!("skills/{name}"), path.into()),
            [name, ..] => (name, format!(".piflow/{name}/template"), format!(".piflow/{path}")),
            [] => unreachable!("bug: a split gave nothing"),
        };
        let starter = starters.entry(name).or_insert(Starter { place, draft: Draft::default() });
        starter.draft.add(file, content.into());
    }
    starters
}

fn choose<'a>(
    starters: &'a BTreeMap<&str, Starter>,
    names: &[String],
) -> CommandResult<Vec<&'a Starter>> {
    if let Some(unknown) = names.iter().find(|name| !starters.contains_key(name.as_str())) {
        let known: Vec<_> = starters.keys().copied().collect();
        return Err(CommandError::usage(format!("there is no starter `{unknown}`"))
            .hint(format!("there are {}", known.join(", "))));
    }
    let is_wanted = |name: &str| {
        names.is_empty() || names.iter().any(|it| it == name || starters[it.as_str()].calls(name))
    };
    let mut chosen: Vec<_> = starters.iter().filter(|it| is_wanted(it.0)).map(|it| it.1).collect();
    chosen.sort_by_key(|starter| &starter.place);
    Ok(chosen)
}

impl Starter {
    fn calls(&self, skill: &str) -> bool {
        self.draft.files().any(|(_, content)| content.contains(&format!("tool: skill.{skill}\n")))
    }

    fn write(&self, project: &Path, force: bool) -> CommandResult<()> {
        let place = project.join(&self.place);
        let is_foreign = place.symlink_metadata().is_ok()
            && self.draft.files().any(|(file, _)| !project.join(file).exists());
        let saved = match (force || !is_foreign).then(|| self.draft.save(project, force)) {
            Some(Ok(saved)) => saved,
            Some(Err(error @ DraftError::Io { .. })) => return Err(error.into()),
            Some(Err(DraftError::WouldOverwrite(_))) | None => {
                let kept = Style::Notice.on_stdout("kept");
                say!("{kept} {}, which differs; --force replaces it", path_word(&place));
                return Ok(());
            }
        };
        let mut is_new = false;
        for (saved, (_, content)) in saved.into_iter().zip(self.draft.files()) {
            let Saved::Written(path) = saved else { continue };
            is_new = true;
            if content.starts_with("#!") {
                make_executable(&path).map_err(|source| DraftError::Io { path, source })?;
            }
        }
        if is_new {
            say!("{} {}", Style::Good.on_stdout("wrote"), path_word(&place));
        } else {
            say!("{} is up to date", path_word(&place));
        }
        Ok(())
    }
}

/// For whoever may read it, which keeps to the user's umask.
fn make_executable(path: &Path) -> std::io::Result<()> {
    let mode = path.metadata()?.permissions().mode();
    fs::set_permissions(path, fs::Permissions::from_mode(mode | ((mode & 0o444) >> 2)))
}
