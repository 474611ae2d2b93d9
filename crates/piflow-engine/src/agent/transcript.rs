//! What a line of `events.jsonl` says, whichever program printed it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::programs;
pub use super::stream::conduct::conduct;
use crate::folder::places;

/// In an attempt's folder.
pub const EVENTS_FILE: &str = "events.jsonl";

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Thinking(String),
    Reply(String),
    ToolCall {
        name: String,
        arguments: Value,
    },
    ToolResult {
        name: String,
        is_error: bool,
        text: String,
    },
    Error(String),
    Stderr(String),
    /// Output that was not an event, or a note of the built-in agent.
    Raw(String),
}

/// Empty for an event that only keeps books, and for a torn line.
pub fn entries(line: &str) -> Vec<Entry> {
    let Ok(event) = serde_json::from_str::<Value>(line) else { return Vec::new() };
    let text = || programs::text(&event["text"]);
    match event["type"].as_str() {
        Some("stderr") => vec![Entry::Stderr(text())],
        Some("raw" | "note") => vec![Entry::Raw(text())],
        // No two programs use one name for an event.
        _ => programs::ALL.iter().flat_map(|program| program.entries(&event)).collect(),
    }
}

/// The names of the files in an attempt's folder that hold its commands' output, by the position of
/// their op.
pub fn command_logs(attempt: &Path) -> BTreeMap<u32, String> {
    let numbered = |path: PathBuf| {
        let name = path.file_name()?.to_str()?.to_owned();
        Some((name.strip_prefix("op-")?.strip_suffix(".log")?.parse().ok()?, name))
    };
    places::children(attempt).filter_map(numbered).collect()
}

/// A tool call in a few words, such as "write plan.md".
pub fn describe_call(name: &str, arguments: &Value) -> String {
    let subject = ["command", "pattern", "path", "file_path"];
    let subject = subject.iter().find_map(|key| arguments[key].as_str()?.lines().next());
    subject.map_or_else(|| name.into(), |subject| format!("{name} {subject}"))
}
