//! Numbers, statuses and tables as people read them.

use piflow_core::record::{Graph, NodeIx};
use piflow_core::scheduler::Status;
use piflow_core::usage::{Usage, to_usd};

use crate::error::{CommandError, CommandResult};
use crate::terminal::{Style, plain, say};

/// "1 node", "2 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The name of a variant, as flags and files spell it.
pub fn word(variant: &impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}

pub fn duration(millis: u64) -> String {
    match millis {
        0..1_000 => format!("{millis}ms"),
        1_000..60_000 => format!("{:.1}s", millis as f64 / 1e3),
        60_000..3_600_000 => format!("{}m{:02}s", millis / 60_000, millis / 1_000 % 60),
        _ => format!("{}h{:02}m", millis / 3_600_000, millis / 60_000 % 60),
    }
}

pub fn dollars(nano_usd: u64) -> String {
    let usd = to_usd(nano_usd);
    if usd > 0.0 && usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// Empty when no model was called.
pub fn cost(usage: &Usage) -> String {
    match (usage.unpriced, usage.nano_usd) {
        _ if *usage == Usage::default() => String::new(),
        (0, known) => dollars(known),
        (_, 0) => "unknown".into(),
        (_, known) => format!("{} + unknown", dollars(known)),
    }
}

pub fn spending(usage: &Usage) -> Option<String> {
    (*usage != Usage::default()).then(|| format!("{} tokens, cost {}", usage.tokens(), cost(usage)))
}

pub fn status_style(status: Status) -> Style {
    match status {
        Status::Ok => Style::Good,
        Status::Blocked | Status::Error => Style::Bad,
        Status::Gap | Status::Running | Status::AwaitingInput => Style::Notice,
        Status::Pending | Status::Reused | Status::Skipped | Status::Dry => Style::Faint,
    }
}

/// Somebody's text, cut to fit in one line of a list.
pub fn one_line(text: &str, width: usize) -> String {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    piflow_core::text::shorten(&plain(&words), width).into_owned()
}

/// Prints aligned columns, leaving out those that are empty in every row.
pub fn table(headings: &[&str], rows: &[Vec<(String, Option<Style>)>]) {
    let longest = |column: usize| rows.iter().map(|row| row[column].0.chars().count()).max();
    let shown = (0..headings.len()).filter_map(|column| {
        Some((column, longest(column).filter(|width| *width > 0)?.max(headings[column].len())))
    });
    let shown: Vec<_> = shown.collect();
    let heading: Vec<_> = headings.iter().map(|it| (it.to_string(), Some(Style::Faint))).collect();
    let line = |row: &Vec<(String, Option<Style>)>| {
        let cell = |&(column, width): &(usize, usize)| {
            let (text, style) = &row[column];
            let padding = " ".repeat(width + 2 - text.chars().count());
            style.map_or(text.clone(), |style| style.on_stdout(text)) + &padding
        };
        shown.iter().map(cell).collect::<String>().trim_end().to_owned()
    };
    say!("{}", [&heading].into_iter().chain(rows).map(line).collect::<Vec<_>>().join("\n"));
}

/// The node that a person named, by its id or its label.
pub fn node_named(graph: &Graph, name: &str) -> CommandResult<NodeIx> {
    let labelled =
        || graph.iter().find(|(_, it)| it.label.eq_ignore_ascii_case(name)).map(|it| it.0);
    graph.find(name).or_else(labelled).ok_or_else(|| {
        CommandError::failed(format!("the run has no node `{name}`"))
            .suggest(name, graph.0.iter().map(|it| &*it.id))
    })
}

/// The start of a list that may be long.
pub fn first_few(names: &[String]) -> String {
    let (shown, rest) = names.split_at(names.len().min(5));
    let more = (!rest.is_empty()).then(|| format!(" and {} more", rest.len()));
    format!("{}{}", one_line(&shown.join(", "), 400), more.unwrap_or_default())
}
