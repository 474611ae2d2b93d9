//! The agent of a node: its task, its model and its tools.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::token::Text;

/// The file and shell tools, by the names that an agent sees.
pub const BUILTIN_TOOLS: [&str; 7] = ["read", "write", "edit", "grep", "find", "ls", "bash"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    /// The preset's role text, if any, and then the prose.
    pub prompt: Text,
    pub agent_type: Option<String>,
    /// A path under the workspace, or a bare id.
    pub skill: Option<Text>,
    pub executor: Option<Executor>,
    pub provider: Option<String>,
    pub model: ModelChoice,
    pub thinking: Option<Thinking>,
    pub tools: Tools,
    /// For a judge, the id of the node whose model it must not share.
    pub judges: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Executor {
    Pi,
    ClaudeCode,
    Codex,
    Builtin,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ModelChoice {
    /// The run's model, else the agent program's own default.
    #[default]
    Default,
    Model(String),
    Tier(String),
    /// A tier if it is a usual one or the tier map has the name, else a model id.
    TierOrModel(String),
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Thinking {
    Off,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tools {
    /// Never empty by default: an absent or empty authored list has become the seven builtins.
    /// Denied entries are already removed.
    pub allow: Vec<ToolAddress>,
    /// Kept so that a skill's `requires` cannot bring a denied tool back.
    pub deny: Vec<ToolAddress>,
    /// Script tool folders by tool name; the default is `tools/<name>` in the template.
    pub scripts: BTreeMap<String, ScriptFolder>,
    /// `mcp.servers` as authored, with variables unexpanded. It also holds the servers that this
    /// node uses and another node defines.
    pub servers: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScriptFolder {
    pub path: Text,
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ToolAddress {
    /// One of [`BUILTIN_TOOLS`].
    Builtin(String),
    SubmitResult,
    Mcp {
        server: String,
        tool: String,
    },
    OpenClaw {
        plugin: String,
        tool: String,
    },
    Script(String),
}

impl ToolAddress {
    /// Reads any spelling of an address, such as `read`, `fs:read` or `mcp.github:search`.
    pub fn parse(address: &str) -> Option<Self> {
        let (space, name) = address.split_once(':').unwrap_or(("", address));
        let named = |prefix| space.strip_prefix(prefix).filter(|rest: &&str| !rest.is_empty());
        match (space, name) {
            (_, "") => None,
            ("" | "contract", "submit_result") => Some(Self::SubmitResult),
            ("" | "sh", "bash") => Some(Self::Builtin(name.into())),
            ("" | "fs", _) if name != "bash" && BUILTIN_TOOLS.contains(&name) => {
                Some(Self::Builtin(name.into()))
            }
            ("tool", _) => Some(Self::Script(name.into())),
            _ => named("mcp.")
                .map(|server| Self::Mcp { server: server.into(), tool: name.into() })
                .or_else(|| {
                    named("oc.").map(|it| Self::OpenClaw { plugin: it.into(), tool: name.into() })
                }),
        }
    }
}

impl std::fmt::Display for ToolAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Builtin(name) => f.write_str(name),
            Self::SubmitResult => f.write_str("submit_result"),
            Self::Mcp { server, tool } => write!(f, "mcp.{server}:{tool}"),
            Self::OpenClaw { plugin, tool } => write!(f, "oc.{plugin}:{tool}"),
            Self::Script(name) => write!(f, "tool:{name}"),
        }
    }
}

impl Agent {
    pub(super) fn each_text(&self, visit: &mut dyn FnMut(&str)) {
        let folders = self.tools.scripts.values().map(|folder| &folder.path);
        [&self.prompt].into_iter().chain(&self.skill).chain(folders).for_each(|text| visit(text));
    }
}
