//! `piflowctl audit`

use piflow_engine::flow::audit;

use crate::error::{CommandError, CommandResult, Exit};
use crate::project::ProjectArgs;
use crate::render::format::count;
use crate::runs::typed;
use crate::terminal::{Style, complain, say};

const MOST_FAULTS_SHOWN: usize = 20;

/// Examine the project's audit log
#[derive(clap::Args)]
pub struct AuditArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Find lines that were altered, removed or added
    Verify(ProjectArgs),
}

pub fn audit(AuditArgs { action: Action::Verify(project) }: AuditArgs) -> CommandResult {
    let workspace = project.workspace()?;
    let path = audit::path(&workspace);
    let log = typed(&path);
    if path.try_exists().is_ok_and(|exists| !exists) {
        return Err(CommandError::failed(format!("there is no audit log at {log}"))
            .hint("the first run of a flow starts it; if one has run, the log was removed"));
    }
    let verified = audit::verify(&workspace)?;
    let lines = count(verified.lines, "line");
    if verified.faults.is_empty() {
        say!(
            "{}: {log} has {lines}; the last hash is {}",
            Style::Good.on_stdout("ok"),
            verified.last_hash
        );
        return Ok(Exit::Ok);
    }
    for (line, fault) in verified.faults.iter().take(MOST_FAULTS_SHOWN) {
        complain!("{log}: line {line}: {fault}");
    }
    complain!(
        "{}: {} in {lines}",
        Style::Bad.on_stderr("error"),
        count(verified.faults.len(), "fault")
    );
    Ok(Exit::Failed)
}
