//! `piflowctl watch`: wait for a run in silence, and say in one line how it went.

use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use piflow_core::record::Outcome;
use piflow_engine::folder::questions::Marker;
use piflow_engine::folder::{RunFolder, Snapshot, places};
use piflow_engine::secrets::Secrets;
use piflow_engine::telemetry::has_failed;

use crate::error::{CommandResult, Exit};
use crate::render::ending;
use crate::render::format::{self, one_line};
use crate::terminal::{complain, ring_bell, say};
use crate::values::parse_seconds;
use crate::{driving, following, runs};

/// Wait until a run ends or a node fails, print one line, and exit as the run does
#[derive(clap::Args)]
pub struct WatchArgs {
    /// A run folder or id [default: this folder, else the latest run]
    run: Option<PathBuf>,
    /// How often to look
    #[arg(long, value_name = "SECONDS", default_value = "0.2", value_parser = parse_seconds)]
    poll: Duration,
    /// Ring the terminal's bell at the end
    #[arg(long)]
    notify: bool,
    /// Say so on stderr when nodes run and nothing is recorded for this long
    #[arg(long, value_name = "SECONDS", default_value = "600", value_parser = parse_seconds)]
    dead_stall: Duration,
}

pub fn watch(args: WatchArgs) -> CommandResult {
    let (folder, mut follower) = following::attach(args.run.as_deref())?;
    let secrets = Secrets::from_environment();
    let (mut announced, mut written, mut quiet_since) = (HashSet::new(), 0, None);
    loop {
        let run = follower.poll().map_err(|error| driving::explain(error, &folder))?;
        let settings = &run.pass().settings;
        let name = one_line(&format!("{} {}", settings.name, settings.run), 200);
        if let Some((exit, line)) = verdict(run) {
            say!("{name}: {}", one_line(&secrets.mask(&line), 400));
            if args.notify && std::io::stderr().is_terminal() {
                ring_bell();
            }
            return Ok(exit);
        }
        // Whoever waits here may be the one who has to answer.
        for marker in
            Marker::open_in(run).into_iter().filter(|it| announced.insert(it.hash.clone()))
        {
            let command = ending::reply_command(&marker, &runs::typed(folder.root()));
            complain!("{name}: waits for an answer: {command}");
        }
        let now_written = bytes_written(&folder, run);
        if now_written != written || !run.pass().is_busy() {
            (written, quiet_since) = (now_written, Some(Instant::now()));
        } else if quiet_since.take_if(|since| since.elapsed() >= args.dead_stall).is_some() {
            complain!("{name}: stalled: no progress for {:?}", args.dead_stall);
        }
        std::thread::sleep(args.poll);
    }
}

/// Absent while the run can still end well.
fn verdict(run: &Snapshot) -> Option<(Exit, String)> {
    let pass = run.pass();
    // A driver that holds a closed pass is about to leave, or to open the next.
    if run.is_driven && pass.closed.is_some() {
        return None;
    }
    let is_doomed = matches!(pass.closed, Some(Outcome::Failed)) || run.is_driven;
    if let Some(node) =
        pass.selected().find(|&node| is_doomed && pass.is_fatal(node) && has_failed(run, node))
    {
        let (id, progress) = (&pass.graph[node].id, pass.node(node));
        let (status, issues) = (progress.status().name(), progress.issues().join("; "));
        return Some((Exit::Failed, format!("failed at `{id}` ({status}): {issues}")));
    }
    if let Some(error) = &pass.error {
        return Some((Exit::Failed, format!("failed: {}", error.message)));
    }
    let took = format::duration(pass.updated_at.saturating_sub(pass.opened_at));
    let spent = format::spending(&run.state.history.usage).map(|it| format!("; {it}"));
    let line = format!("{} after {took}{}", run.status().name(), spent.unwrap_or_default());
    (!run.is_driven).then(|| (pass.closed.map_or(Exit::Interrupted, ending::exit_of), line))
}

/// Changes whenever the journal or the log of a running attempt does.
fn bytes_written(folder: &RunFolder, run: &Snapshot) -> u64 {
    let pass = run.pass();
    let record = |node| Some(folder.attempt(&pass.graph[node].id, pass.node(node).running?.0));
    let logs = pass.selected().filter_map(record).flat_map(|record| places::children(&record));
    logs.chain([folder.journal()]).filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}
