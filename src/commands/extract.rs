//! `piflowctl extract`

use std::collections::HashMap;

use piflow_core::json;
use piflow_core::plan::{Node, Plan, Work};
use serde_json::{Value, json};

use crate::error::{CommandResult, Exit};
use crate::flows::Servers;
use crate::load::TemplateArgs;
use crate::render::format::count;
use crate::terminal::{plain, say};

/// Print a workflow's graph as it would run, and refresh a template's workflow.json
#[derive(clap::Args)]
pub struct ExtractArgs {
    #[command(flatten)]
    template: TemplateArgs,
    /// Print a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    mermaid: bool,
    /// Print the nodes, stages and edges as JSON
    #[arg(long)]
    json: bool,
}

pub fn extract(args: ExtractArgs) -> CommandResult {
    let workflow = args.template.located()?;
    let plan = match workflow.flow_file() {
        Some(file) => workflow.project(None)?.load(file, Servers::LeaveAlone)?,
        None => workflow.load()?.plan,
    };
    let text = if args.json {
        json::pretty(&plan.with_edges(graph(&plan)))
    } else if args.mermaid {
        mermaid(&plan)
    } else {
        stages(&plan)
    };
    say!("{}", text.trim_end());
    Ok(Exit::Ok)
}

fn ids(nodes: &[Node]) -> Vec<&str> {
    nodes.iter().map(|node| node.id.as_str()).collect()
}

fn stages(plan: &Plan) -> String {
    let (nodes, stages) = (count(plan.nodes.len(), "node"), plan.stages().count());
    let profile = plan.profile.as_ref().map(|it| format!(" (profile {it})")).unwrap_or_default();
    let title = format!("{}{profile}: {nodes} in {}", plan.name, count(stages, "stage"));
    let width = stages.to_string().len();
    let name = |node: &Node| match node.call() {
        Some(call) => format!("{} ({})", node.id, plain(&call.address)),
        None => node.id.clone(),
    };
    let line = |(index, stage): (usize, &[Node])| {
        format!(
            "  {:>width$}  {}\n",
            index + 1,
            stage.iter().map(name).collect::<Vec<_>>().join(", ")
        )
    };
    format!("{}\n{}", plain(&title), plan.stages().enumerate().map(line).collect::<String>())
}

fn graph(plan: &Plan) -> Value {
    let node = |node: &Node| {
        json!({
            "id": node.id,
            "label": node.label,
            "phase": node.phase,
            "stage": node.stage + 1,
            "kind": match node.work {
                Work::Agent(_) => "agent",
                Work::Programmatic => "programmatic",
                Work::Call(_) => "step",
            },
            "tool": node.call().map(|call| &call.address),
            "asks": node.question.is_some(),
            "runsIfFailed": node.round.as_ref().map(|round| &round.after),
            "artifacts": node.contract.artifacts,
        })
    };
    json!({
        "id": plan.id,
        "name": plan.name,
        "description": plan.description,
        "profile": plan.profile,
        "schedule": plan.schedule,
        "stages": plan.stages().map(ids).collect::<Value>(),
        "nodes": plan.nodes.iter().map(node).collect::<Value>(),
    })
}

/// Nodes are numbered because an id such as `end` is a keyword in Mermaid. Ids are slugs, so they
/// need no escaping as labels.
fn mermaid(plan: &Plan) -> String {
    let numbers: HashMap<&str, usize> = ids(&plan.nodes).into_iter().zip(1..).collect();
    let mut lines = vec!["flowchart TD".to_owned()];
    for (node, number) in plan.nodes.iter().zip(1..) {
        let (open, close) = match (&node.question, node.agent()) {
            (Some(_), _) => ("{{", "}}"),
            (None, Some(_)) => ("(", ")"),
            (None, None) => ("[", "]"),
        };
        lines.push(format!("  n{number}{open}\"{}\"{close}", node.id));
        for edge in &node.needs {
            let on_failure = node.round.as_ref().is_some_and(|round| round.after == edge.from);
            let arrow = if on_failure { "-. fails .->" } else { "-->" };
            lines.push(format!("  n{} {arrow} n{number}", numbers[edge.from.as_str()]));
        }
    }
    lines.join("\n")
}
