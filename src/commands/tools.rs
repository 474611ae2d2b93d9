//! `piflowctl tools`

use piflow_core::flow::{Catalog, Listing, Signature};
use piflow_core::json;
use piflow_spec::diagnostic::Diagnostics;
use piflow_spec::flow::skills::{self, Skill};
use piflow_spec::{flow, template};
use serde_json::{Value, json};

use crate::error::{CommandError, CommandResult, Exit};
use crate::flows::Project;
use crate::project::ProjectArgs;
use crate::render::diagnostics;
use crate::render::format::one_line;
use crate::terminal::{Style, complain, plain, say};

/// List the tools that a flow can call, with their arguments; this starts the MCP servers
#[derive(clap::Args)]
pub struct ToolsArgs {
    /// Only addresses that start with this, such as `skill` or `mcp.github`
    prefix: Option<String>,
    #[command(flatten)]
    project: ProjectArgs,
    /// Print them as JSON, with their whole schemas
    #[arg(long)]
    json: bool,
}

/// The tools so far, and whether something kept others from being listed.
struct Inventory<'a> {
    prefix: &'a str,
    tools: Vec<(String, Signature)>,
    is_incomplete: bool,
}

pub fn tools(args: ToolsArgs) -> CommandResult {
    let project = args.project.open()?;
    let prefix = args.prefix.as_deref().unwrap_or_default();
    let mut inventory = Inventory { prefix, tools: Vec::new(), is_incomplete: false };
    inventory.add_servers(&project);
    inventory.add_skills(&project);
    inventory.add_runs(&project);
    let Inventory { mut tools, is_incomplete, .. } = inventory;
    tools.retain(|(address, _)| address.starts_with(prefix));
    if tools.is_empty() && !is_incomplete {
        return Err(CommandError::failed(format!("no tool's address starts with `{prefix}`")));
    }
    if args.json {
        let describe = |(address, it): &(String, Signature)| json!({"address": address, "description": it.description, "input": it.input, "output": it.output});
        say!("{}", json::pretty(&tools.iter().map(describe).collect::<Value>()).trim_end());
    } else {
        tools.iter().for_each(|(address, signature)| show(address, signature));
    }
    Ok(if is_incomplete { Exit::Failed } else { Exit::Ok })
}

impl Inventory<'_> {
    fn wants(&self, start: &str) -> bool {
        start.starts_with(self.prefix) || self.prefix.starts_with(start)
    }

    fn lacks(&mut self, why: &str) {
        self.is_incomplete = true;
        complain!("{}: {}", Style::Bad.on_stderr("error"), plain(why));
    }

    fn add_servers(&mut self, project: &Project) {
        let names = project.runner.registry().names().map_err(|cause| self.lacks(&cause));
        let catalog = project.runner.catalog(true);
        for server in names.unwrap_or_default() {
            let start = format!("mcp.{server}.");
            match self.wants(&start).then(|| catalog.mcp_tools(&server)) {
                Some(Listing::Tools(tools)) => self
                    .tools
                    .extend(tools.into_iter().map(|it| (format!("{start}{}", it.name), it))),
                Some(Listing::Unreachable(why) | Listing::Undefined(why)) => self.lacks(&why),
                Some(Listing::NotAsked) | None => {}
            }
        }
    }

    fn add_skills(&mut self, project: &Project) {
        let mut found = Diagnostics::default();
        let folders = skills::folders(&project.options)
            .into_iter()
            .filter(|(name, _)| self.wants(&format!("skill.{name}")));
        let read = folders.filter_map(|(name, folder)| {
            Some(Skill::read(&name, &folder, &mut found)?.signature())
        });
        let signatures: Vec<_> = read.chain([skills::review_signature()]).collect();
        self.tools.extend(signatures.into_iter().map(|it| (format!("skill.{}", it.name), it)));
        self.is_incomplete |= found.errors() > 0;
        let (found, omitted) = found.finish();
        diagnostics::print(&found, omitted);
    }

    /// One with mistakes is no tool; `check` shows them.
    fn add_runs(&mut self, project: &Project) {
        for (name, folder) in flow::workflows(&project.options) {
            let address = format!("workflow.{name}");
            let plan =
                self.wants(&address).then(|| template::compile(&folder, &project.options).plan);
            self.tools
                .extend(plan.flatten().map(|plan| (address, flow::workflow_signature(&plan))));
        }
        let plans = self
            .wants("flow.")
            .then(|| project.flows())
            .into_iter()
            .flatten()
            .filter_map(|it| it.plan);
        self.tools
            .extend(plans.map(|plan| (format!("flow.{}", plan.name), flow::flow_signature(&plan))));
    }
}

fn show(address: &str, Signature { description, input, output, .. }: &Signature) {
    say!(
        "{}",
        format!("{}  {}", Style::Good.on_stdout(&plain(address)), one_line(description, 100))
            .trim_end()
    );
    let fields = |schema: &Option<Value>| {
        schema.as_ref().and_then(|it| it["properties"].as_object().cloned())
    };
    for (name, field) in fields(input).unwrap_or_default() {
        let required = input
            .as_ref()
            .and_then(|it| it["required"].as_array())
            .is_some_and(|it| it.iter().any(|it| *it == name));
        let kinds = field.get("enum").or(field.get("type")).unwrap_or(&Value::Null);
        let kinds = kinds
            .as_array()
            .map_or(std::slice::from_ref(kinds), Vec::as_slice)
            .iter()
            .filter(|it| !it.is_null());
        let kinds: Vec<_> = kinds.map(piflow_core::token::render).collect();
        let kind = if kinds.is_empty() { "any".into() } else { kinds.join("|") };
        let line = format!("{name}{}: {kind}", if required { "" } else { "?" });
        let about = one_line(field["description"].as_str().unwrap_or_default(), 80);
        say!("{}", format!("    {}  {about}", plain(&line)).trim_end());
    }
    if let Some(fields) = fields(output).filter(|fields| !fields.is_empty()) {
        say!("    -> {}", plain(&fields.keys().cloned().collect::<Vec<_>>().join(", ")));
    }
}
