//! `piflowctl status`: where each node of a run stands, checked against the disk.

use std::path::PathBuf;
use std::time::Duration;

use piflow_core::record::{Artifact, NodeIx, Roots};
use piflow_core::scheduler::{Phase, Status};
use piflow_engine::clock;
use piflow_engine::folder::questions::Marker;
use piflow_engine::folder::{RunFolder, RunStatus, Snapshot};
use piflow_engine::secrets::Secrets;
use piflow_engine::views::{node_status, run_json};

use crate::driving;
use crate::error::CommandResult;
use crate::following;
use crate::render::ending;
use crate::render::format::{self, one_line, status_style, table};
use crate::runs;
use crate::terminal::{Style, plain, plain_json, say};
use crate::values::parse_seconds;

/// Show where each node of a run stands
#[derive(clap::Args)]
pub struct StatusArgs {
    /// A run folder or id [default: this folder, else the latest run]
    run: Option<PathBuf>,
    /// Print the run as `run.json` describes it
    #[arg(long)]
    json: bool,
    /// Show it again at this interval, until the run stops
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    every: Option<Duration>,
}

pub fn status(args: StatusArgs) -> CommandResult {
    let secrets = Secrets::from_environment();
    following::show(args.run.as_deref(), args.every, |folder, run| {
        if !args.json {
            return show(folder, run);
        }
        say!("{}", plain_json(run_json(&run.state, run.is_driven, &secrets).trim_end()));
        Ok(())
    })
}

fn show(folder: &RunFolder, run: &Snapshot) -> CommandResult<()> {
    let (pass, status) = (run.pass(), run.status());
    let mut settings = (*pass.settings).clone();
    settings.roots.run = runs::real_path(folder.root())?;
    let jail = settings.unjailed.then(|| "no jail (danger-full-access)".into());
    let facts = [status.name().into()]
        .into_iter()
        .chain(run.is_partial().then(|| "stopped by --until".into()))
        .chain(format::spending(&run.state.history.usage))
        .chain(settings.replay.as_ref().map(|_| "a replay: no agent or tool was called".into()))
        .chain(settings.worktree.as_ref().map(|it| format!("on the branch {}", it.branch)))
        .chain(jail);
    say!(
        "{} {}: {}",
        plain(&settings.name),
        plain(&settings.run),
        facts.collect::<Vec<String>>().join("; ")
    );

    let rows: Vec<_> = pass.selected().map(|node| row(run, &settings.roots, node)).collect();
    table(&["NODE", "LABEL", "STATUS", "ARTIFACTS", "TIME", "COST", "NOTE"], &rows);

    if let Some(error) = &pass.error {
        say!("{}: {}", Style::Bad.on_stdout("error"), plain(&error.message));
    }
    for marker in Marker::open_in(run) {
        match marker.waiting_reply(folder) {
            Some(reply) => {
                say!("`{}` has its answer: {}", marker.node_id, plain(&reply.value.to_string()))
            }
            None => {
                let command = ending::reply_command(&marker, &runs::typed(folder.root()));
                say!("{}\n    answer with: {command}", ending::question(&marker));
                if let Some(why) = marker.undelivered(folder) {
                    say!("    not posted to Telegram: {}", plain(&why));
                }
            }
        }
    }
    let is_whole = matches!(status, RunStatus::Completed | RunStatus::Dry) && !run.is_partial();
    if !run.is_driven && pass.closed.is_none() && settings.fleet.is_some() {
        say!("It goes on at Temporal, unseen from here. To attach: {}", driving::again(&settings));
    } else if !run.is_driven && !is_whole {
        say!("Go on from there: {}", driving::again(&settings));
    }
    Ok(())
}

fn row(run: &Snapshot, roots: &Roots, node: NodeIx) -> Vec<(String, Option<Style>)> {
    let (pass, history) = (run.pass(), &run.state.history);
    let (vertex, progress) = (&pass.graph[node], pass.node(node));
    let attempt = progress.attempt.as_deref().filter(|_| progress.running.is_none());
    let written: Vec<_> =
        attempt.iter().flat_map(|it| &it.artifacts).filter(|it| it.exists).collect();
    // A later node may have deleted it, which is that node's doing.
    let is_gone = |artifact: &&&Artifact| {
        history
            .files
            .get(&artifact.path)
            .is_none_or(|it| it.current.is_some() || it.writer.as_ref() == Some(&vertex.id))
            && std::fs::symlink_metadata(roots.path(&artifact.path)).is_err()
    };
    let gone: Vec<_> = written.iter().filter(is_gone).collect();

    let status = node_status(&run.state, node);
    let (status, word, note) = match (progress.phase, gone.first()) {
        (Phase::Passed, Some(gone)) => {
            (Status::Blocked, None, format!("`{}` is missing", gone.path))
        }
        (Phase::Dispatched, _) if status == Status::Running && !run.is_driven => {
            (Status::Error, Some("interrupted"), String::new())
        }
        (Phase::Rerouted, _) => {
            (Status::Gap, Some("blocked"), format!("rerouted: {}", progress.issues().join("; ")))
        }
        (Phase::Skipped, _) => (status, None, "this round was not needed".into()),
        (Phase::Held, _) => (status, None, "held by the budget".into()),
        (Phase::Sleeping(until), _) => {
            (status, None, format!("tries again at {}", clock::iso(until)))
        }
        _ => {
            let issue = attempt.and_then(|_| progress.issues().into_iter().next());
            let summary = || attempt.and_then(|attempt| attempt.summary.clone());
            (
                status,
                None,
                issue.or_else(|| progress.reason.clone()).or_else(summary).unwrap_or_default(),
            )
        }
    };
    let until = if run.is_driven { clock::now() } else { pass.updated_at };
    let span = progress
        .running
        .map(|(_, since)| (since, until))
        .or(attempt.map(|it| (it.started_at, it.ended_at)));
    let declared = if progress.phase == Phase::Skipped { 0 } else { vertex.artifacts.len() };
    let artifacts = (declared > 0).then(|| format!("{}/{declared}", written.len() - gone.len()));
    let note = if vertex.config.full_access { format!("full access {note}") } else { note };
    vec![
        (vertex.id.to_string(), None),
        (
            if *vertex.label == *vertex.id { String::new() } else { one_line(&vertex.label, 40) },
            None,
        ),
        (word.unwrap_or(status.name()).into(), Some(status_style(status))),
        (artifacts.unwrap_or_default(), None),
        (
            span.map(|(from, to)| format::duration(to.saturating_sub(from))).unwrap_or_default(),
            None,
        ),
        (format::cost(&history.node(&vertex.id).usage), None),
        (one_line(&note, 100), None),
    ]
}
