//! `piflowctl logs`: what each node's agent and commands said.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use piflow_core::record::NodeIx;
use piflow_core::text::shorten;
use piflow_engine::agent::transcript::{self, Entry};
use piflow_engine::flow::shown_output;
use piflow_engine::folder::{RunFolder, Snapshot};

use crate::driving;
use crate::error::{CommandError, CommandResult, Exit};
use crate::render::format::node_named;
use crate::runs;
use crate::terminal::{plain, say};

/// Show what the agents and commands of a run said
#[derive(clap::Args)]
pub struct LogsArgs {
    /// A run folder or id [default: this folder, else the latest run]
    run: Option<PathBuf>,
    /// Only this node
    #[arg(long, value_name = "ID")]
    node: Option<String>,
    /// An earlier attempt of that node, counted from 1 [default: the latest]
    #[arg(long, value_name = "N", requires = "node")]
    attempt: Option<u32>,
    /// Print the agents' events as they are stored, one JSON object a line
    #[arg(long)]
    raw: bool,
}

pub fn logs(args: LogsArgs) -> CommandResult {
    let folder = runs::find(args.run.as_deref())?;
    let run = folder.read().map_err(|error| driving::explain(error, &folder))?;
    let pass = run.pass();
    let nodes = match &args.node {
        Some(name) => vec![node_named(&pass.graph, name)?],
        None => pass.selected().collect(),
    };
    for node in nodes {
        let (id, progress) = (&pass.graph[node].id, pass.node(node));
        let latest =
            progress.running.map(|it| it.0).or(progress.attempt.as_ref().map(|it| it.number));
        if let Some(number) = args.attempt
            && Some(number) != latest
            && run.state.history.node(id).attempt(number).is_none()
        {
            return Err(CommandError::failed(format!("`{id}` has no attempt {number}")));
        }
        show_calls(&folder, &run, id);
        match args.attempt.or(latest) {
            Some(number) if args.raw => {
                lines(&folder.attempt(id, number).join("events.jsonl"))
                    .for_each(|it| say!("{}", plain(&it)));
            }
            Some(number) => show(&folder, &run, node, number),
            None => {}
        }
    }
    Ok(Exit::Ok)
}

/// What a flow's step sent, and where the logs of its child runs are.
fn show_calls(folder: &RunFolder, run: &Snapshot, id: &str) {
    let step = run.state.history.pinned.as_ref().and_then(|pinned| pinned.plan.node(id)?.call());
    let Some(step) = step else { return };
    for (item, args) in run
        .state
        .history
        .node(id)
        .calls
        .iter()
        .filter_map(|(item, it)| Some((item, it.args.as_ref()?)))
    {
        let name = if step.for_each.is_some() { format!("{id}.{item}") } else { id.into() };
        say!("[{name}] > {}", plain(&format!("{} {args}", step.address)));
        if step.tool.is_child_run() {
            say!("[{name}] see: piflowctl logs {}", runs::typed(&folder.root().join(&name)));
        }
    }
}

fn show(folder: &RunFolder, run: &Snapshot, node: NodeIx, number: u32) {
    let id = &run.pass().graph[node].id;
    let print = |text: &str| plain(text).lines().for_each(|line| say!("[{id}] {line}"));
    let record = folder.attempt(id, number);
    for entry in lines(&record.join("events.jsonl")).flat_map(|line| transcript::entries(&line)) {
        match entry {
            Entry::Thinking(text) => print(&format!("thinking: {text}")),
            Entry::Reply(text) | Entry::Raw(text) => print(&text),
            Entry::ToolCall { name, arguments } => {
                print(&format!("> {}", transcript::describe_call(&name, &arguments)))
            }
            Entry::ToolResult { name, is_error: true, text } => {
                print(&format!("{name} failed: {}", shorten(&text, 600)))
            }
            Entry::ToolResult { is_error: false, .. } => {}
            Entry::Error(text) => print(&format!("error: {text}")),
            Entry::Stderr(text) => print(&format!("stderr: {text}")),
        }
    }
    let Some(attempt) = run.state.history.node(id).attempt(number) else { return };
    for (step, log) in attempt.steps.iter().filter_map(|step| Some((step, step.log.as_ref()?))) {
        print(&format!("$ {}", step.name));
        lines(&record.join(log)).for_each(|line| print(&line));
    }
    if let Some(output) = shown_output(attempt).filter(|_| attempt.agent.is_none()) {
        print(&format!("output: {output:#}"));
    }
    attempt.issues.iter().for_each(|issue| print(&format!("issue: {issue}")));
    print(&format!("attempt {number}: {}", driving::word(&attempt.verdict)));
}

/// A record has a file only where there was something to write.
fn lines(path: &Path) -> impl Iterator<Item = String> + use<> {
    let lines = File::open(path).into_iter().flat_map(|file| BufReader::new(file).split(b'\n'));
    lines
        .map_while(Result::ok)
        .map(|line| String::from_utf8_lossy(line.trim_ascii_end()).into_owned())
}
