//! `piflowctl doctor`

use piflow_engine::doctor::{self, Finding, Health};

use crate::error::{CommandResult, Exit};
use crate::load::piflow_home;
use crate::project::ProjectArgs;
use crate::render::format::table;
use crate::terminal::{Style, plain};

/// Check the jail, agents, keys, tiers and MCP servers, and say how to mend what is wrong
#[derive(clap::Args)]
pub struct DoctorArgs {
    #[command(flatten)]
    project: ProjectArgs,
}

pub fn doctor(args: DoctorArgs) -> CommandResult {
    let workspace = args.project.workspace()?;
    let findings = doctor::examine(std::env::current_exe()?, &workspace, &piflow_home());
    let row = |Finding { subject, health, words }: &Finding| {
        let (word, style) = match health {
            Health::Good => ("ok", Style::Good),
            Health::Absent => ("absent", Style::Faint),
            Health::Broken => ("broken", Style::Bad),
        };
        vec![(plain(subject).into(), None), (word.into(), Some(style)), (plain(words).into(), None)]
    };
    table(&["CHECK", "STATE", "DETAIL"], &findings.iter().map(row).collect::<Vec<_>>());
    Ok(if findings.iter().any(|it| it.health == Health::Broken) { Exit::Failed } else { Exit::Ok })
}
