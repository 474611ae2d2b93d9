//! One attempt's logs as lines, printed piece by piece as they grow.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use piflow_core::record::{Attempt, NodeIx};
use piflow_core::scheduler::State;
use piflow_core::text::shorten;
use piflow_engine::agent::transcript::{self, EVENTS_FILE, Entry};
use piflow_engine::flow::shown_output;
use piflow_engine::folder::{RunFolder, Tail};
use piflow_engine::secrets::Secrets;

use super::format::word;
use crate::runs;
use crate::terminal::{plain, plain_json, say};

pub struct Printer {
    pub folder: RunFolder,
    /// Only the agents' events, as they are stored.
    pub is_raw: bool,
    pub secrets: Secrets,
}

/// How far an attempt has been printed.
pub struct Cursor {
    pub id: Arc<str>,
    pub number: u32,
    /// Only a step of a flow goes by this, since its graph never changes.
    node: NodeIx,
    record: PathBuf,
    events: Tail,
    /// The output of its commands, by the position of their op.
    commands: BTreeMap<u32, Tail>,
    /// The items of a step whose call has been shown.
    calls: BTreeSet<u32>,
}

impl Printer {
    pub fn cursor(&self, state: &State, node: NodeIx, number: u32) -> Cursor {
        let id = state.pass().graph[node].id.clone();
        let record = self.folder.attempt(&id, number);
        let events = Tail::new(record.join(EVENTS_FILE));
        let (commands, calls) = Default::default();
        Cursor { id, number, node, record, events, commands, calls }
    }

    pub fn line(&self, id: &str, text: &str) {
        plain(&self.secrets.mask(text)).lines().for_each(|line| say!("[{id}] {line}"));
    }

    /// Prints what is new, and returns whether the attempt goes on.
    pub fn advance(&self, cursor: &mut Cursor, state: &State) -> bool {
        let ended = state.history.node(&cursor.id).attempt(cursor.number);
        if self.is_raw {
            cursor.events.lines().for_each(|line| say!("{}", plain_json(&line)));
            return ended.is_none();
        }
        self.calls(cursor, state);
        for entry in cursor.events.lines().flat_map(|line| transcript::entries(&line)) {
            describe(entry).iter().for_each(|text| self.line(&cursor.id, text));
        }
        self.commands(cursor, ended.map(|attempt| &**attempt));
        let Some(attempt) = ended else { return true };
        let id = &cursor.id;
        if let Some(output) = shown_output(attempt).filter(|_| attempt.agent.is_none()) {
            self.line(id, &format!("output: {output:#}"));
        }
        attempt.issues.iter().for_each(|issue| self.line(id, &format!("issue: {issue}")));
        self.line(id, &format!("attempt {}: {}", attempt.number, word(&attempt.verdict)));
        false
    }

    /// What a flow's step sent, and where the logs of its child runs are.
    fn calls(&self, cursor: &mut Cursor, state: &State) {
        let (id, history) = (&cursor.id, state.history.node(&cursor.id));
        // Only the arguments of the latest try are kept.
        let is_latest = cursor.number + 1 >= history.next_number();
        let Some(step) = state.step(cursor.node).filter(|_| is_latest) else { return };
        for (item, call) in &history.calls {
            let Some(args) = call.args.as_ref().filter(|_| cursor.calls.insert(*item)) else {
                continue;
            };
            let name = step.name(id, *item);
            self.line(&name, &format!("> {} {args}", step.address));
            if step.tool.is_child_run() {
                let child = runs::typed(&self.folder.root().join(&name));
                self.line(&name, &format!("see: piflowctl logs {child}"));
            }
        }
    }

    /// The journal names a command only once its attempt has ended.
    fn commands(&self, cursor: &mut Cursor, ended: Option<&Attempt>) {
        let Cursor { id, record, commands, .. } = cursor;
        let logs = transcript::command_logs(record);
        let latest = logs.keys().next_back().copied();
        for (position, name) in logs {
            let tail = commands.entry(position).or_insert_with(|| {
                let mut steps = ended.iter().flat_map(|attempt| &attempt.steps);
                match steps.find(|step| step.log.as_ref() == Some(&name)) {
                    Some(step) => self.line(id, &format!("$ {}", step.name)),
                    None => self.line(id, &format!("$ {}", name.trim_end_matches(".log"))),
                }
                Tail::new(record.join(&name))
            });
            if ended.is_some() || Some(position) != latest {
                tail.rest().for_each(|line| self.line(id, &line));
            } else {
                tail.lines().for_each(|line| self.line(id, &line));
            }
        }
    }
}

fn describe(entry: Entry) -> Option<String> {
    Some(match entry {
        Entry::Thinking(text) => format!("thinking: {text}"),
        Entry::Reply(text) | Entry::Raw(text) => text,
        Entry::ToolCall { name, arguments } => {
            format!("> {}", transcript::describe_call(&name, &arguments))
        }
        Entry::ToolResult { name, is_error: true, text } => {
            format!("{name} failed: {}", shorten(&text, 600))
        }
        Entry::ToolResult { is_error: false, .. } => return None,
        Entry::Error(text) => format!("error: {text}"),
        Entry::Stderr(text) => format!("stderr: {text}"),
    })
}
