//! What a flow adds to a plan: how it is started, and nodes whose work is a tool call.
//!
//! A run pins its plan in the journal, so these types are a released format too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Plan;
use crate::record::is_default;

/// How deep flows may call flows, and how often an event may lead to another.
pub const FLOW_DEPTH: u32 = 8;
/// The argument that carries a step's arguments, as JSON, into the plan of an agent skill.
pub const SKILL_INPUT: &str = "input";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flow {
    pub version: u32,
    /// Absolute.
    pub file: PathBuf,
    /// The text of the file. A run needs only what it compiled to.
    #[serde(skip)]
    pub source: String,
    /// Of that text.
    pub digest: Option<crate::digest::Digest>,
    pub trigger: Trigger,
    pub context: Vec<ContextField>,
    /// For `{{date}}`; absent for the machine's.
    pub timezone: Option<String>,
    /// Time spent parked does not count.
    pub max_runtime_ms: Option<u64>,
    /// The environment variables that it quotes, those of its sub-flows included. A run adds those
    /// of the flow that started it.
    pub env: BTreeSet<String>,
    /// The plans of the tools that run as a child run, by address.
    pub children: BTreeMap<String, Arc<Plan>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Trigger {
    #[default]
    Manual,
    /// In lower case, with its slash.
    Telegram {
        command: String,
    },
    Cron {
        cron: String,
        timezone: Option<String>,
        context: Map<String, Value>,
    },
    /// Without a slash at either end.
    Webhook {
        path: String,
        secret_env: Option<String>,
    },
    Event {
        event: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContextField {
    pub name: String,
    pub kind: ContextType,
    pub required: bool,
    pub default: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ContextType {
    String,
    Int,
    Number,
    Bool,
    List,
    Object,
    Enum(Vec<String>),
}

/// The work of a flow's step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// As authored, such as `mcp.github.search`.
    pub address: String,
    pub tool: Tool,
    /// An object, with its tokens unresolved.
    pub args: Value,
    /// The steps whose outputs its arguments, condition or list use.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quotes: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_error: OnError,
    #[serde(default, skip_serializing_if = "is_default")]
    pub idempotent: bool,
    /// For each call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_ms: Option<u64>,
    /// A CEL expression.
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub for_each: Option<ForEach>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub emit: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Tool {
    Mcp {
        server: String,
        tool: String,
    },
    Script {
        name: String,
        folder: PathBuf,
        access: Access,
    },
    /// Sends a draft once a person has approved it.
    Review,
    /// This and the next two run the plan in [`Flow::children`] under the call's address.
    AgentSkill,
    Workflow,
    Flow,
}

/// What a skill may touch besides its own folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    /// Files and folders to read, relative to the project.
    pub read: Vec<String>,
    /// Folders to write, relative to the project.
    pub write: Vec<String>,
    /// Environment variables to pass on.
    pub env: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    /// The run fails.
    #[default]
    Abort,
    /// Later steps run; one that quotes this step's output fails in turn.
    LogAndContinue,
    /// Three more tries, with growing pauses; then the run fails.
    #[serde(rename = "retry_3x")]
    Retry3x,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ForEach {
    /// A list, or a token that stands for one.
    pub items: Value,
    pub max_concurrent: usize,
}

impl Call {
    /// Of one call of the step `id`: its questions and its child run go by it.
    pub fn name(&self, id: &str, item: u32) -> String {
        if self.for_each.is_some() { format!("{id}.{item}") } else { id.into() }
    }
}

impl Tool {
    /// Whether it is a run of its own, which resumes where a plain call would be in doubt.
    pub fn is_child_run(&self) -> bool {
        match self {
            Self::AgentSkill | Self::Workflow | Self::Flow => true,
            Self::Mcp { .. } | Self::Script { .. } | Self::Review => false,
        }
    }
}

impl Trigger {
    /// As a flow file spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Manual => "manual",
            Self::Telegram { .. } => "telegram_command",
            Self::Cron { .. } => "cron",
            Self::Webhook { .. } => "webhook",
            Self::Event { .. } => "event",
        }
    }
}
