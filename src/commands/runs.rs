//! `piflowctl runs`: list runs.

use std::path::PathBuf;

use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_engine::views::RunSummary;
use serde_json::{Value, json};

use crate::error::{CommandResult, Exit};
use crate::render::format::{self, one_line, table};
use crate::terminal::{Style, plain, say};

/// List runs, the most recently active first
#[derive(clap::Args)]
pub struct RunsArgs {
    /// A project, a template, or a folder of runs [default: this project]
    place: Option<PathBuf>,
    /// Only this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

pub fn runs(args: RunsArgs) -> CommandResult {
    let place = crate::runs::place(args.place.as_deref())?;
    let folders = crate::runs::all_in(&place);
    let entries = folders.iter().take(args.limit.unwrap_or(usize::MAX)).map(entry);
    let (objects, rows): (Vec<_>, Vec<_>) = entries.unzip();
    if args.json {
        say!("{:#}", json!(objects));
    } else if rows.is_empty() {
        say!("There are no runs in {}.", plain(&crate::runs::real_path(&place)?));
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
    let (summary, status) = (RunSummary::of(folder, &run), run.status());
    let style = match status {
        RunStatus::Completed if run.is_partial() => Style::Notice,
        RunStatus::Completed => Style::Good,
        RunStatus::Failed | RunStatus::Timeout => Style::Bad,
        RunStatus::Cancelled | RunStatus::Dry => Style::Faint,
        RunStatus::Running
        | RunStatus::AwaitingInput
        | RunStatus::Paused
        | RunStatus::Interrupted => Style::Notice,
    };
    let extent = if run.is_partial() { " in part" } else { "" };
    let row = vec![
        (one_line(&summary.run, 100), None),
        (one_line(&summary.source, 30), None),
        (format!("{}{extent}", status.name()), Some(style)),
        (format!("{}/{}", summary.finished, summary.nodes), None),
        (format!("{}Z", &summary.started_at[..16]), None),
        (format::cost(&run.state.history.usage), None),
        (path, None),
    ];
    (json!(summary), row)
}
