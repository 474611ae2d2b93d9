//! The `oc.<plugin>:<tool>` addresses. All but `calc` go to an MCP server that the user provides.

use serde_json::{Value, json};

use super::call::{Outcome, Output};

pub(super) const SERVER: &str = "openclaw";
pub(super) const CALC: &str = "calc";

const PLUGINS: [(&str, &[&str]); 8] = [
    (CALC, &["add"]),
    ("memory-core", &["memory_get", "memory_search"]),
    ("memory-lancedb", &["memory_forget", "memory_recall", "memory_store"]),
    ("firecrawl", &["firecrawl_search", "firecrawl_scrape"]),
    ("tavily", &["tavily_search", "tavily_extract"]),
    ("file-transfer", &["file_fetch", "dir_list", "dir_fetch", "file_write"]),
    ("llm-task", &["llm-task"]),
    ("lobster", &["lobster"]),
];

pub(super) fn addresses() -> Vec<String> {
    let of_plugin = |(plugin, tools): (&'static str, &'static [&str])| {
        tools.iter().map(move |tool| format!("oc.{plugin}:{tool}"))
    };
    PLUGINS.into_iter().flat_map(of_plugin).collect()
}

pub(super) const ADD_DESCRIPTION: &str = "Adds two numbers.";

pub(super) fn add_parameters() -> Value {
    let number = json!({"type": "number"});
    json!({"type": "object", "properties": {"a": number, "b": number}, "required": ["a", "b"]})
}

pub(super) fn add(arguments: &Value) -> Outcome {
    let (Value::Number(a), Value::Number(b)) = (&arguments["a"], &arguments["b"]) else {
        return Outcome::NotExecuted("`a` and `b` must be numbers".into());
    };
    let whole = a.as_i128().zip(b.as_i128()).map(|(a, b)| (a + b).to_string());
    let real = a.as_f64().zip(b.as_f64()).map(|(a, b)| a + b).filter(|sum| sum.is_finite());
    match whole.or(real.map(|sum| sum.to_string())) {
        Some(text) => Outcome::Done(Output { text, structured: None }),
        None => Outcome::Failed("the sum is too large".into()),
    }
}
