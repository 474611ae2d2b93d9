//! From an address to the tool, its signature and, for a child run, its plan.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use piflow_core::flow::{Listing, Signature};
use piflow_core::plan::{FLOW_DEPTH, Plan, Tool};
use piflow_core::token::Token;
use serde_json::{Map, Value, json};

use super::skills::{self, REVIEW, Skill};
use super::{Compiler, FLOWS_FOLDER, folder};
use crate::diagnostic::Code;
use crate::limits;
use crate::source::Cursor;
use crate::template::{self, Options};

const KINDS: &str =
    "write `mcp.<server>.<tool>`, `skill.<name>`, `workflow.<name>` or `flow.<name>`";

pub(super) struct Resolved {
    pub tool: Tool,
    pub signature: Signature,
    pub child: Option<Arc<Plan>>,
    /// What the allowlist of a caller must have too.
    pub inner_tools: BTreeSet<String>,
    /// How many flows deep it goes.
    depth: u32,
    weight: Weight,
}

#[derive(Clone, Copy, Default)]
struct Weight {
    nodes: usize,
    bytes: usize,
}

/// The template of each workflow in the project, by name.
pub fn workflows(options: &Options) -> std::collections::BTreeMap<String, PathBuf> {
    let entries =
        std::fs::read_dir(options.workspace.join(".piflow")).into_iter().flatten().flatten();
    let named = entries
        .filter_map(|it| Some((it.file_name().into_string().ok()?, it.path().join("template"))));
    named.filter(|(_, template)| template.is_dir()).collect()
}

/// A workflow takes the arguments that its nodes quote.
pub fn workflow_signature(plan: &Plan) -> Signature {
    let mut names = BTreeSet::new();
    for node in &plan.nodes {
        node.each_token(&mut |token| match token {
            Token::Arg(name) if name != "run" => drop(names.insert(name.to_owned())),
            Token::Arg(_) | Token::Run | Token::Workspace | Token::State(_) => {}
        });
    }
    let text = json!({"type": ["string", "array", "object"]});
    let properties: Map<_, _> = names.iter().map(|name| (name.clone(), text.clone())).collect();
    Signature {
        name: plan.name.clone(),
        description: plan.description.clone(),
        input: Some(
            json!({"properties": properties, "required": names, "additionalProperties": false}),
        ),
        output: Some(
            json!({"properties": {"run": {"type": "string"}, "state": {}, "artifacts": {"type": "array"}}}),
        ),
    }
}

/// A flow takes its context, and gives the output of each step.
pub fn flow_signature(plan: &Plan) -> Signature {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    if let Some(flow) = &plan.flow {
        properties
            .extend(flow.context.iter().map(|field| (field.name.clone(), field.kind.schema())));
        let needed = flow.context.iter().filter(|field| field.required && field.default.is_none());
        required.extend(
            needed
                .map(|it| it.name.as_str())
                .filter(|name| !flow.supplied_keys().any(|it| it == *name)),
        );
        properties.extend(flow.supplied_keys().map(|key| (key.into(), json!({}))));
    }
    let steps: Map<_, _> =
        plan.nodes.iter().map(|node| (node.id.clone(), Value::Bool(true))).collect();
    Signature {
        name: plan.name.clone(),
        description: plan.description.clone(),
        input: Some(
            json!({"properties": properties, "required": required, "additionalProperties": false}),
        ),
        output: Some(json!({"properties": steps})),
    }
}

impl Weight {
    /// Without the plans that it calls.
    fn of(plan: &Plan) -> Self {
        let source = plan.flow.as_ref().map_or(0, |flow| flow.source.len());
        Self { nodes: plan.nodes.len(), bytes: source + piflow_core::json::size(&plan.nodes) }
    }
}

impl Resolved {
    fn new(tool: Tool, signature: Signature, child: Option<Plan>) -> Self {
        Self {
            tool,
            signature,
            weight: child.as_ref().map(Weight::of).unwrap_or_default(),
            child: child.map(Arc::new),
            inner_tools: BTreeSet::new(),
            depth: 0,
        }
    }
}

impl Compiler<'_> {
    /// A tool that cannot be used is reported where it is first named.
    pub(super) fn resolve(&mut self, address: &str, at: Cursor<'_>) -> Option<Rc<Resolved>> {
        if let Some(known) = self.tools.get(address) {
            return known.clone();
        }
        let resolved = match address.split_once('.') {
            Some(("mcp", rest)) if rest.contains('.') => self.mcp_tool(rest, at),
            Some(("skill", REVIEW)) => {
                Some(Resolved::new(Tool::Review, skills::review_signature(), None))
            }
            Some(("skill", name)) => self.skill(name, at),
            Some(("workflow", name)) => self.workflow(name, at),
            Some(("flow", name)) => self.sub_flow(name, at),
            _ => {
                let message = format!("`{address}` is not the address of a tool");
                self.diagnostics.report(Code::UnknownTool, at, message).help(KINDS);
                None
            }
        };
        self.tools.entry(address.into()).or_insert(resolved.map(Rc::new)).clone()
    }

    fn mcp_tool(&mut self, address: &str, at: Cursor<'_>) -> Option<Resolved> {
        // Both names may have dots, so the first split that names a server is taken.
        let mut splits = address.match_indices('.').map(|(dot, _)| {
            (&address[..dot], &address[dot + 1..], self.catalog.mcp_tools(&address[..dot]))
        });
        let first = splits.next()?;
        let is_defined = |it: &(_, _, Listing)| !matches!(it.2, Listing::Undefined(_));
        let (server, tool, listing) =
            if is_defined(&first) { first } else { splits.find(is_defined).unwrap_or(first) };
        let signature = match listing {
            Listing::NotAsked => Signature::default(),
            Listing::Unreachable(cause) => {
                let message = format!("`mcp.{address}` could not be checked: {cause}");
                self.diagnostics
                    .report(Code::Unchecked, at, message)
                    .help("the step fails unless the server works by then");
                Signature::default()
            }
            Listing::Undefined(cause) => {
                self.diagnostics
                    .report(Code::UnknownTool, at, cause)
                    .help("`piflowctl tools` lists what there is");
                return None;
            }
            Listing::Tools(tools) => {
                let Some(found) = tools.iter().find(|it| it.name == tool) else {
                    let problem = if tools.is_empty() {
                        "lists no tools".into()
                    } else {
                        format!("has no tool `{tool}`")
                    };
                    self.refuse_name(
                        format!("MCP server `{server}` {problem}"),
                        tool,
                        tools.iter().map(|it| &it.name),
                        at,
                    );
                    return None;
                };
                found.clone()
            }
        };
        Some(Resolved::new(Tool::Mcp { server: server.into(), tool: tool.into() }, signature, None))
    }

    fn skill(&mut self, name: &str, at: Cursor<'_>) -> Option<Resolved> {
        let folders = skills::folders(self.options);
        let Some(folder) = folders.get(name) else {
            let message = format!(
                "there is no skill `{name}`: no folder `skills/{name}` has a `tool.json` or a `SKILL.md`"
            );
            self.refuse_name(message, name, folders.keys().map(String::as_str).chain([REVIEW]), at);
            return None;
        };
        let skill = Skill::read(name, folder, &mut self.diagnostics)?;
        if !skill.is_script {
            return Some(Resolved::new(
                Tool::AgentSkill,
                skill.signature(),
                Some(skill.plan(&mut self.diagnostics)?),
            ));
        }
        if let Err(cause) = self.catalog.check_script(folder, name) {
            self.diagnostics
                .report(Code::UnknownTool, at, cause)
                .help("mend the skill's `tool.json`");
        }
        let tool = Tool::Script {
            name: name.into(),
            folder: folder.clone(),
            access: skill.manifest.access.clone(),
        };
        Some(Resolved::new(tool, skill.signature(), None))
    }

    fn workflow(&mut self, name: &str, at: Cursor<'_>) -> Option<Resolved> {
        let templates = workflows(self.options);
        let Some(folder) = templates.get(name) else {
            self.refuse_name(
                format!("there is no template `.piflow/{name}/template`"),
                name,
                templates.keys(),
                at,
            );
            return None;
        };
        let Some(plan) =
            template::compile(folder, &Options { profile: None, ..self.options.clone() }).plan
        else {
            self.diagnostics
                .report(Code::UnknownTool, at, format!("the workflow `{name}` has mistakes"))
                .help(format!("`piflowctl check .piflow/{name}/template` shows them"));
            return None;
        };
        Some(Resolved::new(Tool::Workflow, workflow_signature(&plan), Some(plan)))
    }

    fn sub_flow(&mut self, name: &str, at: Cursor<'_>) -> Option<Resolved> {
        if let Some(first) = self.callers.iter().position(|caller| caller == name) {
            let message = format!(
                "flows call each other in a cycle: {} → {name}",
                self.callers[first..].join(" → ")
            );
            self.diagnostics.report(Code::Cycle, at, message).help("remove one of the calls");
            return None;
        }
        let project = self.options.workspace.join(FLOWS_FOLDER);
        let files = self.flows.get_or_init(|| folder::by_name(&project));
        let Some(file) = files.get(name).cloned() else {
            let names: BTreeSet<_> = files.keys().cloned().collect();
            self.refuse_name(format!("`{FLOWS_FOLDER}/` has no flow `{name}`"), name, names, at);
            return None;
        };
        let too_deep = |compiler: &mut Self| {
            let message = format!("`{name}` leads more than {FLOW_DEPTH} flows deep");
            compiler
                .diagnostics
                .report(Code::Limit, at, message)
                .help("call fewer flows from flows");
            None
        };
        if self.callers.len() > FLOW_DEPTH as usize {
            return too_deep(self);
        }
        let document = self.read(&file)?;
        let plan = self.build(document)?;
        let used: BTreeSet<_> =
            plan.nodes.iter().filter_map(|node| Some(node.call()?.address.clone())).collect();
        let (weight, signature) = (self.weigh(&plan), flow_signature(&plan));
        let mut resolved = Resolved { weight, ..Resolved::new(Tool::Flow, signature, Some(plan)) };
        for inner in used.iter().filter_map(|address| self.tools.get(address)?.as_ref()) {
            resolved.inner_tools.extend(inner.inner_tools.iter().cloned());
            resolved.depth = resolved.depth.max(inner.depth);
        }
        resolved.inner_tools.extend(used);
        resolved.depth += 1;
        if resolved.depth > FLOW_DEPTH { too_deep(self) } else { Some(resolved) }
    }

    /// A flow's plan holds a copy of each plan that it calls, and each of those holds its own.
    fn weigh(&self, plan: &Plan) -> Weight {
        let addresses = plan.flow.iter().flat_map(|flow| flow.children.keys());
        let called =
            addresses.filter_map(|address| Some(self.tools.get(address)?.as_ref()?.weight));
        called.fold(Weight::of(plan), |sum, it| Weight {
            nodes: sum.nodes + it.nodes,
            bytes: sum.bytes + it.bytes,
        })
    }

    /// Reports a flow that is too large.
    pub(super) fn fits(&mut self, plan: &Plan, at: Cursor<'_>) -> bool {
        let Weight { nodes, bytes } = self.weigh(plan);
        let fits = nodes <= limits::NODES && bytes <= limits::PLAN_BYTES;
        if !fits {
            let (nodes, size) = (limits::NODES, limits::PLAN_BYTES >> 20);
            let message =
                format!("with all that it calls, the flow has over {nodes} nodes or {size} MiB");
            self.diagnostics.report(Code::Limit, at, message).help("split it, or use `for_each`");
        }
        fits
    }

    fn refuse_name<S: AsRef<str>>(
        &mut self,
        message: String,
        name: &str,
        known: impl IntoIterator<Item = S>,
        at: Cursor<'_>,
    ) {
        self.diagnostics
            .report(Code::UnknownTool, at, message)
            .suggest(name, known)
            .help("`piflowctl tools` lists what there is");
    }
}
