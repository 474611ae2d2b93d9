//! The agent programs, and what the engine needs to know of each.

mod claude;
mod codex;
mod facts;
mod pi;
mod setup;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use piflow_core::plan::{BUILTIN_TOOLS, Executor, Thinking};
use serde_json::Value;

pub use self::facts::{Facts, Verdict};
pub use self::pi::PiConfig;
pub use self::setup::Setup;
use super::transcript::Entry;
use super::{Route, Setback};

pub const ALL: [&dyn Program; 3] = [&pi::Pi, &claude::ClaudeCode, &codex::Codex];

pub trait Program: Sync {
    /// The command on `PATH`.
    fn name(&self) -> &'static str;

    /// The npm package that provides it.
    fn package(&self) -> &'static str;

    /// Its settings folder, relative to a home folder.
    fn folder(&self) -> &'static str;

    /// Where in that folder it writes conversations.
    fn conversations(&self) -> &'static str;

    /// Refuses an installation that cannot work, without starting it.
    fn check_version(&self, _program: &Path) -> Result<(), String> {
        Ok(())
    }

    /// Whether the bridge has to serve the node's file tools. Never so if it has `bash`.
    fn lacks_file_tools(&self, _invocation: &Invocation) -> bool {
        false
    }

    /// Fills the private settings folder and the environment.
    fn prepare(&self, setup: &mut Setup) -> Result<(), Setback>;

    /// The prompt is not among them: it goes to standard input.
    fn arguments(&self, invocation: &Invocation) -> Vec<String>;

    fn loads_skill(&self, _invocation: &Invocation) -> bool {
        false
    }

    /// Notes what an event says about the attempt. Standard error arrives as `stderr` events.
    fn observe(&self, event: &Value, facts: &mut Facts);

    /// Whether an event is left out of the log, because a later one repeats it.
    fn is_noise(&self, event: &Value) -> bool;

    /// Cuts an event down for the log. `entries` must still understand it.
    fn abridge(&self, event: &mut Value);

    fn entries(&self, event: &Value) -> Vec<Entry>;

    /// The next step, if the standard error of a failed start suggests one.
    fn advice(&self, _stderr: &str) -> Option<&'static str> {
        None
    }

    fn is_same_model(&self, asked: &str, used: &str) -> bool {
        asked == used
    }
}

pub struct Invocation<'a> {
    pub route: &'a Route,
    /// Every tool, by the name that the workflow gives it.
    pub tools: &'a [String],
    pub skill: Option<&'a Path>,
    /// The private settings folder.
    pub folder: &'a Path,
    pub resume: Option<&'a str>,
}

/// `None` for the executor that is part of Piflow.
pub fn of(executor: Executor) -> Option<&'static dyn Program> {
    match executor {
        Executor::Pi => Some(&pi::Pi),
        Executor::ClaudeCode => Some(&claude::ClaudeCode),
        Executor::Codex => Some(&codex::Codex),
        Executor::Builtin => None,
    }
}

pub fn check_installed(program: &dyn Program) -> Result<(), String> {
    let (name, package) = (program.name(), program.package());
    let missing = || format!("`{name}` is not on PATH; install it with `npm install -g {package}`");
    program.check_version(&find_on_path(name).ok_or_else(missing)?)
}

pub fn find_on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join(name));
    candidates.find(|it| crate::jail::is_executable(it))
}

/// The text of a string, of a list of content blocks, or of a tool result, abridged or not.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            blocks.iter().filter_map(|block| block["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        Value::Object(_) => text(value.get("preview").unwrap_or(&value["content"])),
        Value::Null | Value::Bool(_) | Value::Number(_) => String::new(),
    }
}

impl Invocation<'_> {
    fn allows(&self, tool: &str) -> bool {
        self.tools.iter().any(|name| name == tool)
    }

    /// The tools that come over the bridge.
    fn bridged(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(String::as_str).filter(|name| !BUILTIN_TOOLS.contains(name))
    }

    fn file(&self, name: &str) -> String {
        self.folder.join(name).to_string_lossy().into()
    }
}

/// A command line's fixed words, then each option that has a value.
fn arguments<const N: usize>(fixed: &str, options: [(&str, Option<String>); N]) -> Vec<String> {
    let options = options.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?]));
    fixed.split_whitespace().map(String::from).chain(options.flatten()).collect()
}

/// The name of a thinking level, for a program that has none below `lowest`.
fn level(thinking: Thinking, lowest: Thinking) -> String {
    string(&serde_json::json!(thinking.max(lowest))).unwrap_or_default()
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

pub fn keys(object: &Value) -> impl Iterator<Item = &str> {
    object.as_object().into_iter().flat_map(|fields| fields.keys().map(String::as_str))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// What a block of an assistant's message says. pi and Claude Code use the same shape.
fn spoken(block: &Value) -> Option<Entry> {
    match block["type"].as_str()? {
        "text" => string(&block["text"]).map(Entry::Reply),
        "thinking" => string(&block["thinking"]).map(Entry::Thinking),
        _ => None,
    }
}
