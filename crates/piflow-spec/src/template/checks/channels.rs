//! Each `notify` action names a channel that exists.

use std::collections::BTreeMap;

use piflow_core::plan::Channel;

use crate::diagnostic::{Code, closest};
use crate::template::authoring::ProjectConfig;
use crate::template::compiler::Compiler;
use crate::template::graph::Graph;

const BUILT_IN: &str = "stderr";
const CONFIG_FILE: &str = ".piflow/config.json";
/// Built in too, unless the project defines a channel of this name.
const TELEGRAM: &str = "telegram";

/// The project's channels that some node uses.
pub fn resolve(graph: &Graph, compiler: &mut Compiler<'_>) -> BTreeMap<String, Channel> {
    let mut used = BTreeMap::new();
    let mut users = graph
        .iter()
        .filter_map(|draft| Some((draft, &draft.node.recovery.notify.as_ref()?.channel)))
        .filter(|(_, name)| *name != BUILT_IN)
        .peekable();
    if users.peek().is_none() {
        return used;
    }
    let path = compiler.options.workspace.join(CONFIG_FILE);
    let errors = compiler.diagnostics.errors();
    let config = compiler.optional_file::<ProjectConfig>(&path).ok().flatten();
    let known = config.map(|(config, _)| config.notify).unwrap_or_default();
    let config_is_whole = compiler.diagnostics.errors() == errors;
    for (draft, name) in users {
        if let Some(channel) = known.get(name) {
            used.insert(name.clone(), channel.clone());
        } else if config_is_whole && name != TELEGRAM {
            let message = format!("there is no channel `{name}`");
            let names = known.keys().map(String::as_str).chain([BUILT_IN, TELEGRAM]);
            let help = match closest(name, names) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("use `stderr`, or define it under `notify` in `{CONFIG_FILE}`"),
            };
            let place = draft.place_of("op", name);
            compiler.diagnostics.report(Code::UnknownChannel, place, message).help(help);
        }
    }
    used
}
