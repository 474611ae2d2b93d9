//! A case as its author writes it. The doc comments are shown to users.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::template::authoring::NonEmpty;

/// A test case for a workflow.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaseFile {
    /// The JSON Schema that an editor should use. Piflow ignores it.
    #[serde(rename = "$schema")]
    pub editor_schema: Option<String>,
    /// What the case shows.
    pub description: Option<String>,
    /// The values of `--arg`, or a flow's context.
    #[serde(default)]
    pub args: IndexMap<String, Value>,
    /// The value of `--profile`.
    pub profile: Option<NonEmpty>,
    /// A folder to copy as the workspace, relative to this file. Without it, that starts empty.
    pub workspace: Option<NonEmpty>,
    /// Files that are there before the run starts.
    #[serde(default)]
    pub files: IndexMap<String, Value>,
    /// Makes the workspace a git repository with one commit.
    pub git: Option<Git>,
    /// A run folder, relative to this file, with the results that `results` leaves out.
    pub recording: Option<NonEmpty>,
    /// By node id, what its agent or its tool comes to: once, or in each attempt. `step.0` is
    /// the first item of a step with `for_each`.
    #[serde(default)]
    pub results: IndexMap<String, Each<Stub>>,
    /// By question, what a person types: once, or each time that it is asked.
    #[serde(default)]
    pub answers: IndexMap<String, Each<Typed>>,
    pub expect: Expected,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Git {
    Repository,
    /// And runs as with `--worktree`.
    Worktree,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Each<T> {
    // First, because a struct can be read from a list too.
    Many(Vec<T>),
    One(T),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Typed {
    Flag(bool),
    Text(String),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stub {
    /// What the agent writes: text, other JSON, or null to delete the file.
    #[serde(default)]
    pub files: IndexMap<String, Value>,
    /// What the agent or the tool returns.
    #[serde(rename = "return")]
    pub returned: Option<Value>,
    /// Makes it fail with this message.
    pub error: Option<NonEmpty>,
}

/// What has to be true when the run has ended.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expected {
    /// How the run ends. The default is `completed`.
    pub status: Option<Ending>,
    /// By node id.
    #[serde(default)]
    pub nodes: IndexMap<String, ExpectedNode>,
    /// By path: whether the file exists, its whole text, or something about its content.
    #[serde(default)]
    pub files: IndexMap<String, ExpectedFile>,
    /// The values of state channels.
    #[serde(default)]
    pub state: IndexMap<String, Value>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Completed,
    Failed,
    AwaitingInput,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ExpectedNode {
    Status(NodeStatus),
    Details(NodeDetails),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NodeStatus {
    Ok,
    Gap,
    Blocked,
    Error,
    AwaitingInput,
    /// Its round was not needed, or its condition was false.
    Skipped,
    /// The run ended before it.
    Pending,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeDetails {
    pub status: Option<NodeStatus>,
    /// How many attempts it makes.
    pub attempts: Option<u32>,
    /// Text that one of its issues contains.
    pub issue: Option<NonEmpty>,
    /// The arguments that a flow's step calls its tool with; a list for `for_each`.
    pub args: Option<Value>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum ExpectedFile {
    Exists(bool),
    Text(String),
    Content(Content),
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Content {
    /// Text that the file contains.
    pub contains: Option<NonEmpty>,
    /// The value that it holds, however that is laid out.
    pub json: Option<Value>,
}

impl<T> Each<T> {
    pub fn as_slice(&self) -> &[T] {
        match self {
            Self::Many(all) => all,
            Self::One(one) => std::slice::from_ref(one),
        }
    }
}

impl Typed {
    pub fn text(&self) -> &str {
        match self {
            Self::Flag(true) => "yes",
            Self::Flag(false) => "no",
            Self::Text(text) => text,
        }
    }
}

impl ExpectedNode {
    pub fn details(&self) -> NodeDetails {
        match self {
            Self::Status(status) => NodeDetails { status: Some(*status), ..NodeDetails::default() },
            Self::Details(details) => details.clone(),
        }
    }
}
