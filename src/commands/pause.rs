//! `piflowctl pause` and `piflowctl unpause`: the kill switch.

use piflow_engine::flow::{self, KILL_SWITCH};
use piflow_engine::folder::RunStatus;

use crate::error::{CommandError, CommandResult, Exit};
use crate::project::{self, ProjectArgs};
use crate::terminal::{plain, say};
use crate::{driving, runs};

/// Let running steps finish, and hold every run of the project before its next one
#[derive(clap::Args)]
pub struct PauseArgs {
    #[command(flatten)]
    project: ProjectArgs,
}

/// Undo `pause`
#[derive(clap::Args)]
pub struct UnpauseArgs {
    #[command(flatten)]
    project: ProjectArgs,
}

pub fn pause(args: PauseArgs) -> CommandResult {
    let workspace = args.project.workspace()?;
    flow::pause(&workspace)?;
    let flag = (project::workspace(None)? != workspace)
        .then(|| format!(" --workspace {}", runs::typed(&workspace)));
    say!("Paused {}.", plain(&workspace.to_string_lossy()));
    say!("Undo it with: piflowctl unpause{}", flag.unwrap_or_default());
    Ok(Exit::Ok)
}

pub fn unpause(args: UnpauseArgs) -> CommandResult {
    let workspace = args.project.workspace()?;
    flow::unpause(&workspace)?;
    if flow::is_switched_off() {
        return Err(CommandError::failed(format!(
            "{KILL_SWITCH} still pauses what is started from here"
        ))
        .hint("unset it"));
    }
    say!("Unpaused.");
    let runs = runs::all_in(&workspace).into_iter().filter_map(|folder| folder.read().ok());
    for run in runs.filter(|run| run.status() == RunStatus::Paused) {
        say!(
            "Unless `piflowctl serve` started it, go on with: {}",
            driving::again(&run.pass().settings)
        );
    }
    Ok(Exit::Ok)
}
