//! `piflowctl check`

use piflow_core::json;
use piflow_spec::diagnostic::Level;
use piflow_spec::template::Compiled;
use serde_json::json;

use crate::diagnostics::{self, count};
use crate::error::{CommandResult, Exit};
use crate::load::TemplateArgs;
use crate::terminal::{Style, plain, say};

/// Report every mistake in a template, without running or changing anything
#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    template: TemplateArgs,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn check(args: CheckArgs) -> CommandResult {
    let Compiled { plan, outline, mut diagnostics, omitted } = args.template.compile()?;
    if let (Some(plan), Some(outline)) = (&plan, outline) {
        diagnostics.extend(outline.staleness(&plan.folder));
    }
    let plan = plan.filter(|_| diagnostics.iter().all(|it| it.level == Level::Warning));
    if args.json {
        let diagnostics = diagnostics::with_short_paths(&diagnostics);
        let report = json!({"ok": plan.is_some(), "diagnostics": diagnostics, "omitted": omitted});
        say!("{}", json::pretty(&report).trim_end());
    } else {
        diagnostics::print(&diagnostics, omitted);
        if let Some(plan) = &plan {
            let (nodes, stages) = (count(plan.nodes.len(), "node"), plan.stages().count());
            let (ok, name) = (Style::Good.on_stdout("ok"), plain(&plan.name));
            say!("{ok}: {name} has {nodes} in {}", count(stages, "stage"));
        }
    }
    Ok(if plan.is_some() { Exit::Ok } else { Exit::Failed })
}
