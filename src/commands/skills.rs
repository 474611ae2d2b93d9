//! `piflowctl skills`: what a coding agent needs to know to drive this tool.

use std::path::PathBuf;

use piflow_spec::authoring::Draft;

use crate::error::{CommandError, CommandResult, Exit};
use crate::scaffold::{self, Overwrite};

const FOLDER: &str = ".claude/skills";

macro_rules! skills {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../skills/", $name, "/SKILL.md")))),*]
    };
}

const SKILLS: [(&str, &str); 5] = skills!(
    "piflow-init",
    "piflow-maintenance",
    "piflow-start",
    "piflow-inspect",
    "piflow-enhance"
);

/// Give a coding agent the skills to write, run, inspect and improve workflows
#[derive(clap::Args)]
pub struct SkillsArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the five skills to .claude/skills/
    Install {
        /// The project; your home folder serves every project
        #[arg(value_name = "DIR", default_value = ".")]
        project: PathBuf,
        #[command(flatten)]
        overwrite: Overwrite,
    },
}

pub fn skills(args: SkillsArgs) -> CommandResult {
    let Action::Install { project, overwrite } = args.action;
    if !project.is_dir() {
        return Err(CommandError::usage(format!("{} is not a folder", project.display())));
    }
    let mut draft = Draft::default();
    for (name, text) in SKILLS {
        draft.add(format!("{name}/SKILL.md"), text.into());
    }
    let folder = project.join(FOLDER);
    scaffold::save(&draft, folder.strip_prefix(".").unwrap_or(&folder), &overwrite)?;
    Ok(Exit::Ok)
}
