//! `node.json`, apart from its ops, checks and gates.

use indexmap::IndexMap;
use piflow_core::plan::{Executor, ReturnMode, Thinking};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Checkpoint, Checks, Gate, Hooks, JudgeGate, NonEmpty, Op, Policy};

/// `nodes/<id>/node.json`: one unit of work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeFile {
    /// The JSON Schema that an editor should use. Piflow ignores it.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    pub editor_schema: Option<String>,
    /// The node's name. Runs use it in lower case, with `-` for anything but letters and digits.
    pub id: NonEmpty,
    /// A tag for display. It does not affect the order of work.
    pub phase: NonEmpty,
    /// The ids of the nodes that must finish first.
    #[schemars(extend("uniqueItems" = true))]
    pub deps: Vec<NonEmpty>,
    /// A comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The agent's task. Required unless the node is `programmatic`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Prompt>,
    /// Start no agent: the ops and checks are the whole node.
    #[schemars(extend("const" = true))]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub programmatic: bool,
    /// A preset, whose role text goes before the prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_type: Option<NonEmpty>,
    /// The agent program. The default is `pi` if it is on `PATH`, else `builtin`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executor: Option<Executor>,
    /// A model id. It wins over `tier`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<NonEmpty>,
    /// The provider that serves the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<NonEmpty>,
    /// A name in the tier map, such as `fast`, `balanced` or `deep`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<NonEmpty>,
    /// How much the model may reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    /// The time limit for one attempt, in milliseconds. The default is 30 minutes.
    #[schemars(range(min = 1000))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// On Temporal, the queue of the workers that may run it. A local run ignores it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<NonEmpty>,
    /// Attempts after the first, each with the same prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// The tools that the agent gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Tools>,
    /// MCP servers for `mcp.` tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp: Option<Mcp>,
    /// Files whose content is put in the prompt. They must lie inside `contract.readScope`.
    #[schemars(extend("uniqueItems" = true))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inject: Vec<NonEmpty>,
    /// What the node may touch and must leave behind.
    pub contract: Contract,
    /// Tests on files, before and after the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Checks>,
    /// What a failed check does to the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Policy>,
    /// Shorthand for common ops. It cannot be used beside `op`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hooks: Option<Hooks>,
    /// Steps that the engine runs around the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<Vec<Op>>,
    /// Commands, a judge and a person that must accept the work, in that order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<Gate>,
    /// The same as one `agentic` entry in `gates`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge_gate: Option<JudgeGate>,
    /// A question for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    /// A JSON Schema that the agent's return must fit.
    #[serde(rename = "return", skip_serializing_if = "Option::is_none")]
    pub return_schema: Option<Map<String, Value>>,
    /// Have several agents attempt the task, and one more settle the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fusion: Option<Fusion>,
    /// Replace this node with the nodes of another template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subworkflow: Option<Subworkflow>,
    /// Settings for tools that tune templates. Runs ignore them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optimize: Option<Optimize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Prompt {
    /// The file with the task in prose, relative to the node's folder.
    pub file: NonEmpty,
    /// A skill for the agent: a folder under the workspace, or the id of an installed one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skill: Option<NonEmpty>,
}

/// Relative paths are under the run folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Contract {
    /// The files or folders that the node must write. No globs.
    pub artifacts: Vec<NonEmpty>,
    /// Paths or globs where the node may write.
    pub owns: Vec<NonEmpty>,
    /// Paths that the node may read.
    pub read_scope: Vec<NonEmpty>,
    /// Paths that may be written but are never verified or kept, such as build folders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scratch: Vec<NonEmpty>,
    /// The names of environment variables to pass to the node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<NonEmpty>,
    /// A JSON Schema file that every artifact must fit, under the run folder or the workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<NonEmpty>,
    /// Whether the agent must end with a return. By default it must if there are no artifacts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub return_mode: Option<ReturnMode>,
    /// Text that must not remain in any artifact, such as `<FILL:`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fill_sentinel: Option<String>,
    /// The agent's working directory. The default is the run folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exec_cwd: Option<NonEmpty>,
    /// More paths that the node may read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exec_reads: Vec<NonEmpty>,
    /// Run this node outside the jail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub full_access: bool,
    /// Accepted and unused: nodes work in the run folder itself, so nothing is copied back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<NonEmpty>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tools {
    /// Tool addresses, such as `read`, `submit_result`, `mcp.<server>:<tool>` or `tool:<name>`.
    /// Absent or empty, it means the seven file and shell tools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allow: Vec<NonEmpty>,
    /// Addresses to withhold. It wins over `allow`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deny: Vec<NonEmpty>,
    /// The folders of script tools, by `tool:<name>`. The default is `tools/<name>`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub defs: IndexMap<String, ToolDef>,
}

/// The folder that holds a script tool's `tool.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ToolDef {
    Path(NonEmpty),
    Folder(ToolFolder),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ToolFolder {
    /// The folder.
    pub path: NonEmpty,
    /// Go on without the tool if the folder is missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mcp {
    /// Servers by name: `{"transport": "stdio", "command", "args", "env", "cwd"}` or
    /// `{"transport": "http", "url", "headers"}`. Write secrets as `${VAR}`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub servers: IndexMap<String, Map<String, Value>>,
    /// Accepted and unused.
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<Value>,
}

/// Keys other than `mode` default to those of `fusion.json` in the home folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Fusion {
    /// How the candidates are made and settled.
    pub mode: FusionMode,
    /// For `best-of-n`, the number of candidates. The default is 3.
    #[schemars(range(min = 1))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub n: Option<u32>,
    /// For `moa`, a tier or model for each candidate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub panel: Option<Vec<NonEmpty>>,
    /// The tier or model of the final agent. The default is the node's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<NonEmpty>,
    /// Have one more agent list what a complete answer must cover.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub obligations: Option<bool>,
    /// Ask the final agent to review and revise its work. The default is `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FusionMode {
    /// One candidate for each panel entry; the final agent combines them.
    Moa,
    /// Several candidates on one model; the final agent picks one and mends it.
    BestOfN,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Subworkflow {
    /// The other template's folder, relative to the top-level template.
    #[serde(rename = "ref")]
    pub reference: NonEmpty,
    /// What the child reads, mapped to what it gets here: a path or folder, `state.<channel>`, or
    /// `arg.<key>` with the text to use.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub inputs: IndexMap<String, NonEmpty>,
    /// What the child makes, mapped to its name here: a path or folder, or `state.<channel>`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub outputs: IndexMap<String, NonEmpty>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Optimize {
    /// Ops that measure the node's output.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub measure: Vec<Op>,
    /// A file with the criteria for a good result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub criteria: Option<NonEmpty>,
    /// Another name for `criteria`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub judge: Option<NonEmpty>,
    /// How a change to the node is to be verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify_default: Option<VerifyDefault>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum VerifyDefault {
    None,
    Rerun,
    Full,
}
