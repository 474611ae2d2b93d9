//! `piflowctl runs`: list runs.

use std::path::PathBuf;

use piflow_core::scheduler::Phase;
use piflow_engine::clock;
use piflow_engine::folder::{RunFolder, RunStatus};
use serde_json::{Value, json};

use crate::error::{CommandError, CommandResult, Exit};
use crate::render::format::{self, one_line, table};
use crate::terminal::{Style, say};

/// List runs, the most recently active first
#[derive(clap::Args)]
pub struct RunsArgs {
    /// A project, a template, or a folder of runs
    #[arg(default_value = ".")]
    place: PathBuf,
    /// Only this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[arg(long)]
    json: bool,
}

pub fn runs(args: RunsArgs) -> CommandResult {
    if !args.place.is_dir() {
        return Err(CommandError::failed(format!("{} is not a folder", args.place.display())));
    }
    let folders = crate::runs::all_in(&args.place);
    let entries = folders.iter().take(args.limit.unwrap_or(usize::MAX)).map(entry);
    let (objects, rows): (Vec<_>, Vec<_>) = entries.unzip();
    if args.json {
        say!("{:#}", json!(objects));
    } else if rows.is_empty() {
        say!("There are no runs in {}.", crate::runs::typed(&args.place));
    } else {
        table(&["RUN", "WORKFLOW", "STATUS", "NODES", "STARTED", "COST", "FOLDER"], &rows);
    }
    Ok(Exit::Ok)
}

/// One unreadable run must not hide the others.
fn entry(folder: &RunFolder) -> (Value, Vec<(String, Option<Style>)>) {
    let path = crate::runs::typed(folder.root());
    let run = match folder.read() {
        Ok(run) => run,
        Err(error) => {
            let mut row = vec![(String::new(), None); 7];
            (row[2], row[6].0) = (("unreadable".into(), Some(Style::Bad)), path);
            return (
                json!({"folder": folder.root().to_string_lossy(), "error": error.to_string()}),
                row,
            );
        }
    };
    let (pass, history, status) = (run.pass(), &run.state.history, run.status());
    let is_done = |&node: &_| {
        matches!(pass.node(node).phase, Phase::Passed | Phase::Skipped | Phase::Rerouted)
    };
    let (done, nodes) = (pass.selected().filter(is_done).count(), pass.selected().count());
    let started_at = clock::iso(history.started_at.unwrap_or(pass.opened_at));
    let object = json!({
        "run": pass.settings.run, "source": pass.settings.name, "status": status,
        "folder": folder.root().to_string_lossy(), "nodes": nodes, "finished": done,
        "startedAt": started_at, "updatedAt": clock::iso(pass.updated_at),
        "tokens": history.usage.tokens(), "cost": history.usage.cost(),
    });
    let style = match status {
        RunStatus::Completed => Style::Good,
        RunStatus::Failed => Style::Bad,
        RunStatus::Cancelled | RunStatus::Dry => Style::Faint,
        RunStatus::Running
        | RunStatus::AwaitingInput
        | RunStatus::Paused
        | RunStatus::Interrupted => Style::Notice,
    };
    let row = vec![
        (one_line(&pass.settings.run, 100), None),
        (one_line(&pass.settings.name, 30), None),
        (status.name().into(), Some(style)),
        (format!("{done}/{nodes}"), None),
        (format!("{}Z", &started_at[..16]), None),
        (format::cost(&history.usage), None),
        (path, None),
    ];
    (object, row)
}
