//! `piflowctl telemetry`: a run's cost, anomalies, root causes and critical path.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use piflow_core::text::shorten;
use piflow_engine::folder::RunFolder;
use piflow_engine::secrets::Secrets;
use piflow_engine::telemetry::{Background, NodeTelemetry, Telemetry};

use crate::error::CommandResult;
use crate::render::format::{
    self, count, duration, node_named, one_line, status_style, table, word,
};
use crate::terminal::{Style, plain, plain_json, say};
use crate::{following, runs};

const INTERVAL: Duration = Duration::from_secs(1);
/// How long a list may be without `--verbose`.
const MOST_SHOWN: usize = 20;

/// Show what a run cost, what looks wrong, where a failure began and what took the time
#[derive(clap::Args)]
pub struct TelemetryArgs {
    /// A run folder or id [default: this folder, else the latest run]
    run: Option<PathBuf>,
    /// Only this node
    #[arg(value_name = "ID")]
    node: Option<String>,
    /// Print the digest as JSON; with --watch, one a line
    #[arg(long)]
    json: bool,
    /// Show it again every second, until the run stops
    #[arg(short, long)]
    watch: bool,
    /// List every node, with its tools and issues
    #[arg(short, long)]
    verbose: bool,
}

pub fn telemetry(args: TelemetryArgs) -> CommandResult {
    let (secrets, mut background) = (Secrets::from_environment(), None);
    following::show(args.run.as_deref(), args.watch.then_some(INTERVAL), |folder, run| {
        let background = background.get_or_insert_with(|| Background::of(folder, run));
        background.look_at_running(folder, run);
        let mut digest = Telemetry::of(run, background, &secrets);
        if let Some(name) = &args.node {
            let graph = &run.pass().graph;
            let id = &graph[node_named(graph, name)?].id;
            digest.nodes.retain(|node| node.id == *id);
            digest.anomalies.retain(|anomaly| anomaly.node_id == *id);
            digest.root_causes.retain(|cause| cause.chain.contains(id));
        }
        match (args.json, args.watch) {
            (true, true) => say!("{}", plain_json(&serde_json::to_string(&digest)?)),
            (true, false) => say!("{}", plain_json(&serde_json::to_string_pretty(&digest)?)),
            (false, _) => show(folder, &digest, args.verbose || args.node.is_some()),
        }
        Ok(())
    })
}

fn show(folder: &RunFolder, digest: &Telemetry, is_verbose: bool) {
    let limit = if is_verbose { usize::MAX } else { MOST_SHOWN };
    let totals = &digest.totals;
    let (status, took) = (digest.status.name(), duration(digest.duration_ms));
    say!("{} {}: {status} after {took}", plain(&digest.source), plain(&digest.run));
    say!("{}, {} ok, {} failed", count(totals.nodes, "node"), totals.ok, totals.failed);
    if let Some(spent) = format::spending(&totals.spending.usage) {
        let responses = count(totals.spending.usage.responses as usize, "model call");
        say!("{spent}, {responses}, {}", count(totals.tool_calls as usize, "tool call"));
    }
    if let Some(error) = &digest.error {
        say!("{}: {}", Style::Bad.on_stdout("error"), plain(error));
    }

    let issues: HashMap<_, _> =
        digest.nodes.iter().filter_map(|node| Some((&node.id, node.issues.first()?))).collect();
    let indented = |text: &str| plain(&shorten(text.trim(), 2000)).replace('\n', "\n      ");
    let causes = digest.root_causes.iter().map(|cause| {
        // The last round of a loop need not fail as the first did.
        let last = issues.get(&cause.failed).filter(|issue| ***issue != cause.reason);
        format!(
            "{}: {}{}\n    see: piflowctl logs {} --node {}",
            cause.chain.join(" > "),
            indented(&cause.reason),
            last.map_or(String::new(), |it| format!(
                "\n    then {}: {}",
                cause.failed,
                indented(it)
            )),
            runs::typed(folder.root()),
            cause.earliest_upstream
        )
    });
    section("Root causes", causes, limit);
    let anomalies = digest
        .anomalies
        .iter()
        .map(|it| format!("{:<16}  {}: {}", word(&it.kind), it.node_id, one_line(&it.detail, 120)));
    section("Anomalies", anomalies, limit);

    let path = &digest.critical_path;
    let mut ids: Vec<_> = path.nodes.iter().map(|id| &**id).collect();
    if ids.len() > limit {
        ids.splice(limit / 2..ids.len() - limit / 2, ["…"]);
    }
    let heading = format!("Critical path, {}", duration(path.duration_ms));
    section(&heading, (!ids.is_empty()).then(|| ids.join(" > ")).into_iter(), 1);

    let mut nodes: Vec<_> = digest.nodes.iter().collect();
    say!();
    if nodes.len() > limit {
        nodes.sort_by_key(|it| Reverse((it.spending.usage.nano_usd, it.duration_ms)));
        nodes.truncate(limit);
        say!("The {limit} dearest and slowest nodes; --verbose lists all.");
    }
    let critical: HashSet<_> = path.nodes.iter().collect();
    let rows: Vec<_> = nodes.iter().map(|node| row(node, critical.contains(&node.id))).collect();
    table(
        &[
            "NODE", "OUTCOME", "ATTEMPTS", "TIME", "USUAL", "MODEL", "TOKENS", "COST", "CONTEXT",
            "TOOLS", "PATH",
        ],
        &rows,
    );
    for node in nodes.iter().filter(|_| is_verbose) {
        section(&node.id, details(node).into_iter(), limit);
    }
}

fn section(heading: &str, lines: impl ExactSizeIterator<Item = String>, limit: usize) {
    let total = lines.len();
    if total > 0 {
        say!("\n{}", Style::Notice.on_stdout(heading));
    }
    lines.take(limit).for_each(|line| say!("  {line}"));
    if total > limit {
        say!("  and {} more; --verbose lists all", total - limit);
    }
}

fn row(node: &NodeTelemetry, is_critical: bool) -> Vec<(String, Option<Style>)> {
    let usage = &node.spending.usage;
    let above = |floor: u64, number: u64| (number > floor).then(|| number.to_string());
    let figures = [
        above(1, node.attempts as u64),
        node.duration_ms.map(duration),
        node.expected_ms.map(duration),
        node.model.as_ref().map(|model| one_line(model, 40)),
        above(0, usage.tokens()),
        Some(format::cost(usage)),
        node.context_pct.map(|share| format!("{:.0}%", share * 100.0)),
        above(0, node.tool_calls),
        is_critical.then(|| "critical".into()),
    ];
    [(node.id.to_string(), None), (node.outcome.name().into(), Some(status_style(node.outcome)))]
        .into_iter()
        .chain(figures.map(|figure| (figure.unwrap_or_default(), None)))
        .collect()
}

/// What does not fit in a table.
pub fn details(node: &NodeTelemetry) -> Vec<String> {
    let tools: Vec<_> =
        node.top_tools.iter().map(|(name, calls)| format!("{name} {calls}")).collect();
    let facts = [
        ("tools", tools.join(", ")),
        ("stop reason", node.stop_reason.clone().unwrap_or_default()),
        ("missing", node.missing.join(", ")),
    ];
    (facts.into_iter().chain(node.issues.iter().map(|issue| ("issue", issue.clone()))))
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| format!("{name}: {}", one_line(&text, 600)))
        .collect()
}
