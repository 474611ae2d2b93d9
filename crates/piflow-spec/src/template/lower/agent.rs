//! The agent of a node: its prompt, its model and its tools.

use std::collections::HashSet;

use piflow_core::plan::{
    Agent, BUILTIN_TOOLS, ModelChoice, ScriptFolder, ToolAddress, Tools, Work,
};
use serde_json::Value;

use super::Lowering;
use crate::diagnostic::Code;
use crate::preset::{self, PresetError};
use crate::source::{Cursor, Source};
use crate::template::authoring::{self, NonEmpty, Prompt, ToolDef};
use crate::template::checks::secrets;

impl Lowering<'_, '_> {
    pub(super) fn agent(&mut self) {
        let spec = self.spec;
        let (role, tools) = (self.role(), self.tools());
        let prompt = match (&spec.prompt, spec.programmatic) {
            (Some(prompt), false) => prompt,
            (Some(_), true) => {
                let message = "a programmatic node has no agent to read its prompt";
                self.report(Code::NoEffect, self.at.name("prompt"), message)
                    .help("remove `prompt`, or `programmatic`");
                return;
            }
            (None, true) => return,
            (None, false) => {
                let help = r#"add `"prompt": {"file": "prompt.md"}`, or `"programmatic": true`"#;
                return self.lacks(self.at, "the node lacks `prompt`".into(), help);
            }
        };
        let prose = self.prose(prompt);
        self.draft.node.work = Work::Agent(Box::new(Agent {
            prompt: role.map(|role| format!("{role}\n\n{prose}")).unwrap_or(prose).into(),
            agent_type: spec.agent_type.as_ref().map(|it| it.0.clone()),
            skill: prompt.skill.as_ref().map(NonEmpty::text),
            executor: spec.executor,
            provider: spec.provider.as_ref().map(|it| it.0.clone()),
            model: model_choice(&spec.model, &spec.tier).unwrap_or_default(),
            thinking: spec.thinking,
            tools,
            judges: None,
        }));
    }

    fn prose(&mut self, prompt: &Prompt) -> String {
        if self.compiler.is_full() {
            return String::new();
        }
        match Source::read(&self.draft.node.origin.folder.join(&*prompt.file)) {
            Ok(source) => {
                self.compiler.may_grow(source.text.len(), self.at.key("prompt"));
                self.draft.prose.insert(source).text.clone()
            }
            Err(error) => {
                let (at, what) = (self.at.key("prompt").key("file"), format!("`{}`", prompt.file));
                let help = "write the node's task in that file, beside its `node.json`";
                error.report(at, &what, help, &mut self.compiler.diagnostics);
                String::new()
            }
        }
    }

    fn role(&mut self) -> Option<String> {
        let id = self.spec.agent_type.as_ref()?;
        let compiler = &mut *self.compiler;
        let home = &compiler.options.home;
        let error =
            match compiler.presets.entry(id.0.clone()).or_insert_with(|| preset::find(id, home)) {
                Ok(preset) => {
                    let role = preset.role.clone();
                    let fits = compiler.may_grow(role.len(), self.at.key("agentType"));
                    return (fits && !role.is_empty()).then_some(role);
                }
                Err(error) => error,
            };
        let at = self.at.key("agentType");
        let reported = compiler.diagnostics.report(Code::UnknownPreset, at, error.to_string());
        match error {
            PresetError::Unknown(_) => reported
                .suggest(id, preset::ids(home))
                .help(format!("write it to `agents/{id}.md` in Piflow's home folder")),
            PresetError::Unusable { .. } => reported.help("mend that file"),
        };
        None
    }

    fn tools(&mut self) -> Tools {
        let none = authoring::Tools::default();
        let (spec, at) = (self.spec.tools.as_ref().unwrap_or(&none), self.at.key("tools"));
        let deny = self.addresses(&spec.deny, at.key("deny"));
        let mut allow = self.addresses(&spec.allow, at.key("allow"));
        if spec.allow.is_empty() {
            allow = builtin_tools();
        }
        let denied: HashSet<&ToolAddress> = deny.iter().collect();
        allow.retain(|address| !denied.contains(address));
        let mut tools = Tools { allow, deny, ..Tools::default() };
        for (address, def) in &spec.defs {
            let Some(ToolAddress::Script(name)) = ToolAddress::parse(address) else {
                let message = format!("`{address}` is not the address of a script tool");
                self.report(Code::UnknownTool, at.key("defs").name(address), message)
                    .help(format!("write `tool:{address}`"));
                continue;
            };
            let (path, optional) = match def {
                ToolDef::Path(path) => (path, false),
                ToolDef::Folder(folder) => (&folder.path, folder.optional),
            };
            tools.scripts.insert(name, ScriptFolder { path: path.text(), optional });
        }
        if let Some(mcp) = self.spec.mcp.as_ref().filter(|mcp| !mcp.servers.is_empty()) {
            let (at, compiler) = (self.at.key("mcp").key("servers"), &mut *self.compiler);
            secrets::check(at, &mut compiler.diagnostics);
            for ((name, server), (_, at)) in mcp.servers.iter().zip(at.children()) {
                let server = Value::Object(server.clone());
                compiler.servers.define(name, &server, at, &mut compiler.diagnostics);
                tools.servers.insert(name.clone(), server);
            }
        }
        tools
    }

    fn addresses(&mut self, written: &[NonEmpty], at: Cursor<'_>) -> Vec<ToolAddress> {
        // Two spellings of one tool both stay: binding refuses them.
        let mut addresses = indexmap::IndexMap::new();
        for (text, at) in at.zip(written) {
            if let Some(address) = ToolAddress::parse(text) {
                addresses.insert(&**text, address);
                continue;
            }
            let reported = self.report(Code::UnknownTool, at, format!("there is no tool `{text}`"));
            match text.split_once(':').unwrap_or(("", text)) {
                ("" | "fs" | "sh" | "contract", name) if !name.contains('.') => {
                    reported.suggest(name, BUILTIN_TOOLS.into_iter().chain(["submit_result"]))
                }
                _ => reported
                    .help("write `mcp.<server>:<tool>`, `oc.<plugin>:<tool>` or `tool:<name>`"),
            };
        }
        addresses.into_values().collect()
    }
}

pub fn builtin_tools() -> Vec<ToolAddress> {
    BUILTIN_TOOLS.map(|name| ToolAddress::Builtin(name.into())).into()
}

pub(super) fn model_choice(
    model: &Option<NonEmpty>,
    tier: &Option<NonEmpty>,
) -> Option<ModelChoice> {
    let tier = || tier.as_ref().map(|tier| ModelChoice::Tier(tier.0.clone()));
    model.as_ref().map(|model| ModelChoice::Model(model.0.clone())).or_else(tier)
}
