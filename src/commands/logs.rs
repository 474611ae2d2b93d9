//! `piflowctl logs`: what each node's agent and commands said.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use piflow_core::record::{CallEvent, Event, NodeIx, Record};
use piflow_core::scheduler::State;
use piflow_engine::agent::transcript::{self, EVENTS_FILE, Entry};
use piflow_engine::folder::{RunFolder, Snapshot, Tail};
use piflow_engine::secrets::Secrets;
use piflow_engine::telemetry::{AnomalyKind, Background, Telemetry};

use super::telemetry::details;
use crate::error::{CommandError, CommandResult, Exit};
use crate::render::format::{self, node_named, one_line};
use crate::render::transcript::{Cursor, Printer};
use crate::{driving, following, stdout};

/// Show what the agents and commands of a run said
#[derive(clap::Args)]
pub struct LogsArgs {
    /// A run folder or id [default: this folder, else the latest run]
    run: Option<PathBuf>,
    /// Only this node
    #[arg(long, value_name = "ID")]
    node: Option<String>,
    /// One attempt of that node, counted from 1 [default: the latest]
    #[arg(long, value_name = "N", requires = "node", conflicts_with_all = ["all_attempts", "follow"])]
    attempt: Option<u32>,
    /// Every attempt, and not only the latest
    #[arg(long)]
    all_attempts: bool,
    /// Go on printing until the run stops
    #[arg(short, long)]
    follow: bool,
    /// How often to look while following
    #[arg(long, value_name = "MS", default_value = "200")]
    poll: NonZeroU64,
    /// Print the agents' events as they are stored, one JSON object a line
    #[arg(long)]
    raw: bool,
    /// Print a short diagnosis of each node instead
    #[arg(long, conflicts_with_all = ["attempt", "all_attempts", "follow", "raw"])]
    summary: bool,
}

pub fn logs(args: LogsArgs) -> CommandResult {
    if args.follow {
        return follow(&args);
    }
    following::show(args.run.as_deref(), None, |folder, run| {
        let printer = args.printer(folder);
        if args.summary {
            return summarize(&args, run, &printer);
        }
        for mut cursor in cursors(&args, run, &printer)? {
            printer.advance(&mut cursor, &run.state);
        }
        Ok(())
    })
}

fn follow(args: &LogsArgs) -> CommandResult {
    let (folder, mut follower) = following::attach(args.run.as_deref())?;
    let (printer, explain) = (args.printer(&folder), |error| driving::explain(error, &folder));
    let advance = |open: &mut Vec<Cursor>, state: &State| {
        open.retain_mut(|cursor| printer.advance(cursor, state));
    };
    let run = follower.poll().map_err(explain)?;
    let only = args.only(run)?.map(|node| run.pass().graph[node].id.clone());
    let mut open = cursors(args, run, &printer)?;
    advance(&mut open, &run.state);
    loop {
        let mut visit = |record: &Record, state: &State| {
            let (node, number) = match &record.event {
                Event::Began { node, number, .. } => (*node, *number),
                Event::Call { node, event: CallEvent::Sent(_), .. } => {
                    (*node, state.history.node(&state.pass().graph[*node].id).next_number())
                }
                Event::Ended { node, attempt } => (*node, attempt.number),
                _ => return,
            };
            let id = &state.pass().graph[node].id;
            let is_open = open.iter().any(|it| it.id == *id && it.number == number);
            if !is_open && only.as_ref().is_none_or(|only| only == id) {
                open.push(printer.cursor(state, node, number));
            }
            if matches!(record.event, Event::Ended { .. }) {
                advance(&mut open, state);
            }
        };
        let run = follower.poll_with(&mut visit).map_err(explain)?;
        advance(&mut open, &run.state);
        if !run.is_driven || stdout::is_lost() {
            return Ok(Exit::Ok);
        }
        std::thread::sleep(Duration::from_millis(args.poll.get()));
    }
}

impl LogsArgs {
    fn only(&self, run: &Snapshot) -> CommandResult<Option<NodeIx>> {
        self.node.as_ref().map(|name| node_named(&run.pass().graph, name)).transpose()
    }

    fn printer(&self, folder: &RunFolder) -> Printer {
        Printer { folder: folder.clone(), is_raw: self.raw, secrets: Secrets::from_environment() }
    }
}

/// One for each attempt that was asked for.
fn cursors(args: &LogsArgs, run: &Snapshot, printer: &Printer) -> CommandResult<Vec<Cursor>> {
    let (pass, only) = (run.pass(), args.only(run)?);
    let mut cursors = Vec::new();
    for (node, vertex) in pass.graph.iter().filter(|it| only.is_none_or(|only| only == it.0)) {
        let (id, progress) = (&vertex.id, pass.node(node));
        let history = run.state.history.node(id);
        // A step that waits in the middle of its calls neither runs nor has ended.
        let is_suspended = progress.attempt.is_none() && !history.calls.is_empty();
        let open = (progress.running.is_some() || is_suspended).then(|| history.next_number());
        let mut numbers: Vec<_> = history.attempts.iter().map(|it| it.number).chain(open).collect();
        if let Some(wanted) = args.attempt {
            if !numbers.contains(&wanted) {
                return Err(CommandError::failed(format!("`{id}` has no attempt {wanted}"))
                    .hint(format!("it has had {}", format::count(numbers.len(), "attempt"))));
            }
            numbers = vec![wanted];
        } else if !args.all_attempts {
            let latest = open.or(progress.attempt.as_ref().map(|attempt| attempt.number));
            numbers.retain(|number| Some(*number) == latest);
        }
        cursors.extend(numbers.into_iter().map(|number| printer.cursor(&run.state, node, number)));
    }
    Ok(cursors)
}

fn summarize(args: &LogsArgs, run: &Snapshot, printer: &Printer) -> CommandResult<()> {
    let folder = &printer.folder;
    let only = args.only(run)?;
    let mut background = Background::default();
    background.look_at_running(folder, run);
    let digest = Telemetry::of(run, &background, &printer.secrets);
    for node in digest.nodes.iter().filter(|it| only.is_none_or(|only| only == it.index)) {
        let facts = [
            Some(node.outcome.name().into()),
            node.duration_ms.map(format::duration),
            (node.attempts > 1).then(|| format!("{} attempts", node.attempts)),
            format::spending(&node.spending.usage),
        ];
        let mut lines = vec![facts.into_iter().flatten().collect::<Vec<String>>().join("; ")];
        lines.extend(details(node));
        if !node.anomalies.is_empty() {
            let own = digest.anomalies.iter().filter(|it| it.node_id == node.id);
            let others = own.filter(|it| it.kind != AnomalyKind::Failed);
            lines.extend(others.map(|it| format!("{}: {}", format::word(&it.kind), it.detail)));
        }
        if let Some(attempt) = &run.pass().node(node.index).attempt {
            let mut log = Tail::new(folder.attempt(&node.id, attempt.number).join(EVENTS_FILE));
            let entries = log.lines().flat_map(|line| transcript::entries(&line));
            let reply = |entry| if let Entry::Reply(text) = entry { Some(text) } else { None };
            let last = entries.filter_map(reply).last();
            lines.extend(last.map(|text| format!("last reply: {}", one_line(&text, 300))));
        }
        printer.line(&node.id, &lines.join("\n  "));
    }
    Ok(())
}
