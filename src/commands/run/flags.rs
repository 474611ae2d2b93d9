//! The command line of `piflowctl run`.

use std::path::PathBuf;

use piflow_core::plan::{Executor, Schedule, Thinking};
use piflow_engine::driver;

use crate::driving::WaitArgs;
use crate::fleet::FleetArgs;
use crate::load::TemplateArgs;
use crate::runs;
use crate::values::{Cap, Sandbox, parse_cap, parse_positive, parse_sandbox, parse_word};

/// Run a workflow or a flow, or continue the run with the same id and pay only for what changed
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct RunArgs {
    #[command(flatten)]
    pub(super) workflow: TemplateArgs,
    /// The run's id [default: YYMMDD-NN]
    #[arg(long, alias = "id", value_name = "ID", value_parser = runs::parse_id)]
    pub(super) run: Option<String>,
    /// The run folder, unless the template's is named `template` [default: out/ID]
    #[arg(long, alias = "out-dir", value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// The value of {{arg.KEY}}, or of a flow's {{ctx.KEY}}; a run remembers its arguments
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_arg)]
    pub(super) arg: Vec<(String, String)>,
    /// Say what would run and why, and start nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// `local` jails every node; `danger-full-access` gives them all your rights
    #[arg(long, value_name = "KIND", default_value = "local", value_parser = parse_sandbox)]
    pub(super) sandbox: Sandbox,
    /// Take the results of agents and tools from an earlier run or a test case, and call none
    #[arg(long, value_name = "RUN|CASE", conflicts_with = "temporal")]
    pub(super) replay: Option<PathBuf>,
    /// Work in a git worktree, on a new branch, and leave the checkout as it is
    #[arg(long, conflicts_with = "temporal")]
    pub(super) worktree: bool,
    #[command(flatten)]
    pub(super) wait: WaitArgs,
    #[command(flatten, next_help_heading = "Agents")]
    pub(super) agents: AgentArgs,
    #[command(flatten, next_help_heading = "Scheduling")]
    pub(super) scheduling: SchedulingArgs,
    #[command(flatten, next_help_heading = "Reuse")]
    pub(super) reuse: ReuseArgs,
    #[command(flatten, next_help_heading = "Other machines")]
    pub(super) fleet: FleetArgs,
}

#[derive(clap::Args)]
pub(super) struct AgentArgs {
    /// The provider for nodes that name none
    #[arg(long)]
    pub(super) provider: Option<String>,
    /// The model for nodes that name neither a model nor a tier; a run remembers it, like the
    /// provider, the thinking level and the executor
    #[arg(long)]
    pub(super) model: Option<String>,
    /// off, minimal, low, medium, high or xhigh
    #[arg(long, value_name = "LEVEL", value_parser = parse_word::<Thinking>)]
    pub(super) thinking: Option<Thinking>,
    /// pi, claude-code, codex or builtin, for all nodes or for one
    #[arg(long, value_name = "[ID=]NAME", value_parser = parse_executor)]
    pub(super) executor: Vec<(Option<String>, Executor)>,
    /// Stop an agent that prints nothing for this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_positive)]
    pub(super) stall_timeout: Option<f64>,
    /// Start no agent once the run has cost this much; it is remembered, and `none` lifts it
    #[arg(long, value_name = "DOLLARS", value_parser = parse_cap)]
    pub(super) budget_usd: Option<Cap>,
    /// The same in tokens
    #[arg(long, value_name = "TOKENS", value_parser = parse_cap)]
    pub(super) budget_tokens: Option<Cap>,
}

#[derive(clap::Args)]
pub(super) struct SchedulingArgs {
    /// `stages` waits for each stage to finish; `eager` starts a node as soon as it can
    #[arg(long, value_parser = parse_word::<Schedule>)]
    pub(super) schedule: Option<Schedule>,
    /// The most nodes that run a process at once
    #[arg(long, value_name = "N", default_value_t = driver::DEFAULT_MAX_CONCURRENT)]
    pub(super) max_concurrent: std::num::NonZeroUsize,
    /// After a failure, go on with the nodes that do not depend on it
    #[arg(long)]
    pub(super) keep_going: bool,
}

#[derive(clap::Args)]
pub(super) struct ReuseArgs {
    /// Take the stages before this node or phase as they stand
    #[arg(long, value_name = "NAME")]
    pub(super) from: Option<String>,
    /// Leave out the stages after this node or phase
    #[arg(long, value_name = "NAME")]
    pub(super) until: Option<String>,
    /// Run every node again; earlier results stay in the record
    #[arg(long)]
    pub(super) no_resume: bool,
    /// Reuse the results of another run where nothing has changed
    #[arg(long, value_name = "RUN")]
    pub(super) baseline: Option<PathBuf>,
}

fn parse_arg(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if piflow_core::token::is_key(key) => Ok((key.into(), value.into())),
        _ => Err("write KEY=VALUE, with a key of letters, digits and `_`".into()),
    }
}

fn parse_executor(text: &str) -> Result<(Option<String>, Executor), String> {
    let (id, name) =
        text.split_once('=').map_or((None, text), |(id, name)| (Some(id.into()), name));
    Ok((id, parse_word(name)?))
}
