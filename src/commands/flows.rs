//! `piflowctl flows`

use piflow_core::json;
use piflow_core::plan::{ContextField, Trigger};
use piflow_spec::diagnostic::Level;
use piflow_spec::flow::Compiled;
use serde_json::{Value, json};

use crate::error::{CommandResult, Exit};
use crate::project::ProjectArgs;
use crate::render::diagnostics;
use crate::render::format::{one_line, table};
use crate::terminal::{Style, say};

/// List the flows in the project's flows/ folder
#[derive(clap::Args)]
pub struct FlowsArgs {
    #[command(flatten)]
    project: ProjectArgs,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

pub fn flows(args: FlowsArgs) -> CommandResult {
    let flows = args.project.open()?.flows();
    if args.json {
        say!("{}", json::pretty(&flows.iter().map(describe).collect::<Value>()).trim_end());
    } else if flows.is_empty() {
        say!("There are no flows in flows/. `piflowctl init` writes some to start from.");
    } else {
        table(
            &["FLOW", "VERSION", "TRIGGER", "CONTEXT", "ABOUT"],
            &flows.iter().map(row).collect::<Vec<_>>(),
        );
    }
    Ok(Exit::Ok)
}

fn describe(compiled: &Compiled) -> Value {
    let plan = compiled.plan.as_ref();
    let flow = plan.and_then(|plan| plan.flow.as_ref());
    json!({
        "name": compiled.name,
        "file": compiled.file,
        "ok": plan.is_some(),
        "description": plan.map(|plan| &plan.description),
        "version": flow.map(|flow| flow.version),
        "trigger": flow.map(|flow| &flow.trigger),
        "context": flow.map(|flow| &flow.context),
        "diagnostics": diagnostics::with_short_paths(&compiled.diagnostics),
    })
}

fn row(compiled: &Compiled) -> Vec<(String, Option<Style>)> {
    let name = (one_line(&compiled.name, 64), None);
    let Some((plan, flow)) =
        compiled.plan.as_ref().and_then(|plan| Some((plan, plan.flow.as_ref()?)))
    else {
        let errors = diagnostics::with_short_paths(&compiled.diagnostics);
        let error = errors.iter().find(|it| it.level == Level::Error).map(|it| {
            format!(
                "{}:{}: {}",
                it.location.file.display(),
                it.location.line.unwrap_or(1),
                it.message
            )
        });
        let refused = ("refused".into(), Some(Style::Bad));
        return vec![
            name,
            Default::default(),
            refused,
            Default::default(),
            (one_line(&error.unwrap_or_default(), 160), None),
        ];
    };
    let detail = match &flow.trigger {
        Trigger::Manual => "",
        Trigger::Telegram { command: detail }
        | Trigger::Cron { cron: detail, .. }
        | Trigger::Webhook { path: detail, .. }
        | Trigger::Event { event: detail } => detail,
    };
    let key = |field: &ContextField| match field.required && field.default.is_none() {
        true => field.name.clone(),
        false => format!("[{}]", field.name),
    };
    let context: Vec<_> = flow.context.iter().map(key).collect();
    let cells = [
        flow.version.to_string(),
        format!("{} {detail}", flow.trigger.name()),
        context.join(" "),
        plan.description.clone(),
    ];
    [name].into_iter().chain(cells.map(|cell| (one_line(&cell, 60), None))).collect()
}
