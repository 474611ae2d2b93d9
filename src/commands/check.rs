//! `piflowctl check`

use piflow_core::json;
use piflow_core::plan::Plan;
use piflow_spec::diagnostic::{Diagnostic, Level};
use piflow_spec::template::Compiled;
use serde_json::json;

use crate::error::{CommandResult, Exit};
use crate::flows::Servers;
use crate::load::TemplateArgs;
use crate::render::diagnostics;
use crate::render::format::count;
use crate::terminal::{Style, plain, say};

/// Report every mistake in a template, a flow or a folder of flows, without running or changing anything
#[derive(clap::Args)]
pub struct CheckArgs {
    #[command(flatten)]
    template: TemplateArgs,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Do not start a flow's MCP servers to check its tools and their arguments
    #[arg(long)]
    offline: bool,
}

pub fn check(args: CheckArgs) -> CommandResult {
    let (target, servers) =
        (&args.template, if args.offline { Servers::LeaveAlone } else { Servers::Ask });
    let flows = match target.flow_file() {
        _ if target.is_flow_folder() => {
            target.project(None)?.compile_folder(&target.folder, servers)
        }
        Some(file) => vec![target.project(None)?.compile(&file, servers)],
        None => return check_template(&args),
    };
    let diagnostics: Vec<_> = flows.iter().flat_map(|it| it.diagnostics.iter().cloned()).collect();
    let plans: Vec<_> = flows.iter().map(|it| it.plan.as_ref()).collect();
    Ok(report(&plans, &diagnostics, flows.iter().map(|it| it.omitted).sum(), &args))
}

fn check_template(args: &CheckArgs) -> CommandResult {
    let Compiled { plan, outline, mut diagnostics, omitted } = args.template.compile()?;
    if let (Some(plan), Some(outline)) = (&plan, outline) {
        diagnostics.extend(outline.staleness(&plan.folder));
    }
    let plan = plan.filter(|_| diagnostics.iter().all(|it| it.level == Level::Warning));
    Ok(report(&[plan.as_ref()], &diagnostics, omitted, args))
}

/// A plan is absent where its source was refused.
fn report(
    plans: &[Option<&Plan>],
    diagnostics: &[Diagnostic],
    omitted: usize,
    args: &CheckArgs,
) -> Exit {
    let is_ok = plans.iter().all(Option::is_some);
    if args.json {
        let diagnostics = diagnostics::with_short_paths(diagnostics);
        let report = json!({"ok": is_ok, "diagnostics": diagnostics, "omitted": omitted});
        say!("{}", json::pretty(&report).trim_end());
    } else {
        diagnostics::print(diagnostics, omitted);
        for plan in plans.iter().flatten() {
            let nodes = count(plan.nodes.len(), if plan.flow.is_some() { "step" } else { "node" });
            let (ok, name) = (Style::Good.on_stdout("ok"), plain(&plan.name));
            say!("{ok}: {name} has {nodes} in {}", count(plan.stages().count(), "stage"));
        }
    }
    if is_ok { Exit::Ok } else { Exit::Failed }
}
