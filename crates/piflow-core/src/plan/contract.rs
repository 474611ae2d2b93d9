//! What a node may touch and must leave behind.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::token::Text;

/// Feeds the static checks, the jail, the verdict and the reuse key. Relative paths are under the
/// run folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    pub artifacts: Vec<Text>,
    pub owns: Vec<Text>,
    /// Writable, but never verified, hashed or kept.
    pub scratch: Vec<Text>,
    pub read_scope: Vec<Text>,
    pub exec_cwd: Option<Text>,
    pub exec_reads: Vec<Text>,
    /// Environment variables passed through to the node.
    pub env: Vec<String>,
    /// A JSON Schema file for every artifact; if relative, under the run folder or the workspace.
    pub schema: Option<Text>,
    pub fill_sentinel: Option<String>,
    /// As authored; see [`Contract::requires_return`].
    pub return_mode: Option<ReturnMode>,
    /// Absent when the authored schema is empty.
    pub return_schema: Option<Value>,
    pub full_access: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReturnMode {
    Optional,
    Required,
}

impl Contract {
    /// Whether an agent has to end with a return.
    pub fn requires_return(&self) -> bool {
        self.return_mode.map_or(self.artifacts.is_empty(), |mode| mode == ReturnMode::Required)
    }

    pub(super) fn each_text(&self, visit: &mut dyn FnMut(&str)) {
        let lists =
            [&self.artifacts, &self.owns, &self.scratch, &self.read_scope, &self.exec_reads];
        lists
            .into_iter()
            .flatten()
            .chain(&self.exec_cwd)
            .chain(&self.schema)
            .for_each(|t| visit(t));
    }
}
