//! MCP servers are pooled: any node may use one that another defines.

use std::collections::BTreeMap;

use piflow_core::plan::{ToolAddress, Work};

use crate::diagnostic::Code;
use crate::template::compiler::Compiler;
use crate::template::graph::{Draft, Graph};

pub fn pool(graph: &mut Graph, compiler: &mut Compiler<'_>) {
    let mut pool = BTreeMap::new();
    for (node, draft) in graph.iter().enumerate() {
        for (name, server) in &draft.sugar.servers {
            let (first, known) = pool.entry(name.clone()).or_insert_with(|| (node, server.clone()));
            if known != server {
                let place = |draft: &Draft| draft.at().key("mcp").key("servers").name(name);
                let message = format!("the MCP server `{name}` is defined in two different ways");
                compiler
                    .diagnostics
                    .report(Code::ConflictingServers, place(draft), message)
                    .also(place(&graph[*first]), "the other definition")
                    .help("define it once, since all nodes share it, or rename one");
            }
        }
    }
    for draft in graph.iter_mut() {
        let Work::Agent(agent) = &mut draft.node.work else { continue };
        let named = agent.tools.allow.iter().filter_map(|address| match address {
            ToolAddress::Mcp { server, .. } => pool.get_key_value(server),
            ToolAddress::OpenClaw { .. } => pool.get_key_value("openclaw"),
            ToolAddress::Builtin(_) | ToolAddress::SubmitResult | ToolAddress::Script(_) => None,
        });
        // What a skill requires is known only when the node starts.
        let for_skill = agent.skill.iter().flat_map(|_| &pool);
        let used = named.chain(for_skill).map(|(name, (_, server))| (name.clone(), server.clone()));
        agent.tools.servers.extend(used);
    }
}
