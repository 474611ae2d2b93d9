//! MCP servers are pooled: any node may use one that another defines.

use std::collections::BTreeMap;

use piflow_core::plan::{ToolAddress, Work};
use serde_json::Value;

use crate::diagnostic::{Code, Diagnostics};
use crate::source::{Cursor, Place};
use crate::template::graph::Graph;

/// Filled as nodes are read, so it also holds the servers of those that a pass removes.
#[derive(Default)]
pub struct Pool(BTreeMap<String, (Value, Place)>);

impl Pool {
    pub fn define(
        &mut self,
        name: &str,
        server: &Value,
        at: Cursor,
        diagnostics: &mut Diagnostics,
    ) {
        let (known, first) = self.0.entry(name.into()).or_insert((server.clone(), at.into()));
        if known != server {
            let message = format!("the MCP server `{name}` is defined in two different ways");
            diagnostics
                .report(Code::ConflictingServers, at, message)
                .also(&*first, "the other definition")
                .help("define it once, since all nodes share it, or rename one");
        }
    }

    /// Gives each agent the servers that its tools are on.
    pub fn share(&self, graph: &mut Graph) {
        for draft in graph.iter_mut() {
            let Work::Agent(agent) = &mut draft.node.work else { continue };
            let named = agent.tools.allow.iter().filter_map(|address| match address {
                ToolAddress::Mcp { server, .. } => self.0.get_key_value(server),
                ToolAddress::OpenClaw { .. } => self.0.get_key_value("openclaw"),
                ToolAddress::Builtin(_) | ToolAddress::SubmitResult | ToolAddress::Script(_) => {
                    None
                }
            });
            // What a skill requires is known only when the node starts.
            let used = named.chain(agent.skill.iter().flat_map(|_| &self.0));
            agent.tools.servers.extend(used.map(|(name, (it, _))| (name.clone(), it.clone())));
        }
    }
}
