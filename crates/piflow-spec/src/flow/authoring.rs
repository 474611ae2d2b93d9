//! A flow file and a skill's manifest as their authors write them.
//!
//! These types are the format's schema, and their doc comments are shown to users.

use indexmap::IndexMap;
use piflow_core::plan::{Access, OnError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::template::authoring::NonEmpty;

/// A flow: steps that call MCP tools, skills, workflows and other flows.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FlowFile {
    /// For editors.
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    pub flow: FlowSpec,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FlowSpec {
    /// Letters, digits, `-` and `_`. The default is the file's name without its extension.
    pub name: Option<NonEmpty>,
    /// The default is 1.
    pub version: Option<u32>,
    pub description: Option<String>,
    pub trigger: Option<TriggerKind>,
    pub trigger_config: Option<TriggerConfig>,
    /// The values that a run is started with.
    pub context_schema: Option<Vec<ContextSpec>>,
    /// The address of every tool that the flow or its sub-flows may call.
    pub tool_allowlist: Option<Vec<NonEmpty>>,
    /// May be fractional. Time spent waiting for a person or paused does not count.
    pub max_runtime_minutes: Option<f64>,
    /// Start each step as soon as its `depends_on` and the steps that it quotes are done.
    #[serde(default)]
    pub parallel: bool,
    #[schemars(length(min = 1))]
    pub steps: Vec<StepSpec>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TriggerKind {
    #[default]
    Manual,
    TelegramCommand,
    Cron,
    Webhook,
    Event,
}

/// Only the keys of the flow's own trigger count, and `timezone`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TriggerConfig {
    /// For `telegram_command`, such as `/scan`.
    pub command: Option<String>,
    /// For `cron`: minute, hour, day, month and weekday.
    pub cron: Option<String>,
    /// An IANA name, for `cron` and `{{date}}`. The default is the machine's.
    pub timezone: Option<String>,
    /// For `cron`: the context of each run.
    pub context: Option<IndexMap<String, Value>>,
    /// For `webhook`: what follows `/webhooks/` in the URL.
    pub webhook_path: Option<String>,
    /// For `webhook`: the environment variable that holds the signing secret.
    pub secret_env: Option<String>,
    /// For `event`: the name that a step of another flow gives as `emit`.
    pub event: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContextSpec {
    pub name: NonEmpty,
    /// `string` (the default), `int`, `number`, `bool`, `list`, `object` or `enum[a,b]`.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    #[serde(default)]
    pub required: bool,
    pub default: Option<Value>,
    pub description: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepSpec {
    /// Letters, digits, `-` and `_`.
    pub id: NonEmpty,
    /// `mcp.<server>.<tool>`, `skill.<name>`, `workflow.<name>` or `flow.<name>`.
    pub tool: NonEmpty,
    pub description: Option<String>,
    /// Strings may hold tokens.
    pub args: Option<IndexMap<String, Value>>,
    pub depends_on: Option<Vec<NonEmpty>>,
    #[serde(default)]
    pub on_error: OnError,
    /// A second call does no harm, so one whose outcome is unknown is repeated without asking.
    #[serde(default)]
    pub idempotent: bool,
    /// For each call. The default is 30 minutes, and no limit for a workflow or a flow.
    pub timeout_seconds: Option<f64>,
    /// On Temporal, the queue of the workers that may run it. A local run ignores it.
    pub queue: Option<NonEmpty>,
    /// A CEL expression. If it is false, the step and those that quote it are skipped.
    pub when: Option<NonEmpty>,
    /// A list, or one token that stands for a list. The tool is called once for each `{{item}}`.
    pub for_each: Option<Value>,
    /// How many items are at work at once. The default is 1.
    #[schemars(range(min = 1, max = 64))]
    pub max_concurrent: Option<u32>,
    /// An event, which starts the flows that listen for it with this step's output.
    pub emit: Option<NonEmpty>,
}

/// What a flow reads of a script's `tool.json`, or of the `skill.json` beside a `SKILL.md`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct SkillManifest {
    pub description: Option<String>,
    /// A JSON Schema of the arguments.
    pub parameters: Option<Value>,
    /// A JSON Schema of the output.
    pub returns: Option<Value>,
    #[serde(default)]
    pub access: Access,
    /// For an agent: its tools. The default is the file and shell tools.
    pub tools: Option<Vec<NonEmpty>>,
}
