//! `piflowctl run`: start a run, or continue the one with the same id.

mod flow;
mod unused;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use piflow_core::plan::{Executor, Plan, Schedule, Thinking};
use piflow_core::record::{Budget, Redo, Settings};
use piflow_core::usage::to_nano_usd;
use piflow_engine::clock;
use piflow_engine::driver::{self, Forecast, Request};
use piflow_engine::folder::RunFolder;
use piflow_engine::worktree::Origin;

use crate::driving::{self, WaitArgs};
use crate::error::{CommandError, CommandResult, Exit};
use crate::fleet::FleetArgs;
use crate::load::{Loaded, Place, TemplateArgs};
use crate::render::format::{first_few, table};
use crate::terminal::{Style, complain, plain, say};
use crate::{cases, runs};

/// Run a workflow or a flow, or continue the run with the same id and pay only for what changed
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct RunArgs {
    #[command(flatten)]
    workflow: TemplateArgs,
    /// The run's id [default: YYMMDD-NN]
    #[arg(long, alias = "id", value_name = "ID", value_parser = runs::parse_id)]
    run: Option<String>,
    /// The run folder, unless the template's is named `template` [default: out/ID]
    #[arg(long, alias = "out-dir", value_name = "DIR")]
    out: Option<PathBuf>,
    /// The value of {{arg.KEY}}, or of a flow's {{ctx.KEY}}; a run remembers its arguments
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_arg)]
    arg: Vec<(String, String)>,
    /// Say what would run and why, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// `local` jails every node; `danger-full-access` gives them all your rights
    #[arg(long, value_name = "KIND", default_value = "local", value_parser = parse_sandbox)]
    sandbox: Sandbox,
    /// Take the results of agents and tools from an earlier run or a test case, and call none
    #[arg(long, value_name = "RUN|CASE", conflicts_with = "temporal")]
    replay: Option<PathBuf>,
    /// Work in a git worktree, on a new branch, and leave the checkout as it is
    #[arg(long, conflicts_with = "temporal")]
    worktree: bool,
    #[command(flatten)]
    wait: WaitArgs,
    #[command(flatten, next_help_heading = "Agents")]
    agents: AgentArgs,
    #[command(flatten, next_help_heading = "Scheduling")]
    scheduling: SchedulingArgs,
    #[command(flatten, next_help_heading = "Reuse")]
    reuse: ReuseArgs,
    #[command(flatten, next_help_heading = "Other machines")]
    fleet: FleetArgs,
}

#[derive(clap::Args)]
struct AgentArgs {
    /// The provider for nodes that name none
    #[arg(long)]
    provider: Option<String>,
    /// The model for nodes that name neither a model nor a tier
    #[arg(long)]
    model: Option<String>,
    /// off, minimal, low, medium, high or xhigh
    #[arg(long, value_name = "LEVEL", value_parser = parse_word::<Thinking>)]
    thinking: Option<Thinking>,
    /// The agent program, for all nodes or for one
    #[arg(long, value_name = "[ID=]NAME", value_parser = parse_executor)]
    executor: Vec<(Option<String>, Executor)>,
    /// Stop an agent that prints nothing for this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_positive)]
    stall_timeout: Option<f64>,
    /// Start no agent once the run has cost this much; it is remembered, and `none` lifts it
    #[arg(long, value_name = "DOLLARS", value_parser = parse_cap)]
    budget_usd: Option<Cap>,
    /// The same in tokens
    #[arg(long, value_name = "TOKENS", value_parser = parse_cap)]
    budget_tokens: Option<Cap>,
}

#[derive(clap::Args)]
struct SchedulingArgs {
    /// `stages` waits for each stage to finish; `eager` starts a node as soon as it can
    #[arg(long, value_parser = parse_word::<Schedule>)]
    schedule: Option<Schedule>,
    /// The most nodes that run a process at once
    #[arg(long, value_name = "N", default_value_t = driver::DEFAULT_MAX_CONCURRENT)]
    max_concurrent: std::num::NonZeroUsize,
    /// After a failure, go on with the nodes that do not depend on it
    #[arg(long)]
    keep_going: bool,
}

#[derive(clap::Args)]
struct ReuseArgs {
    /// Take the stages before this node or phase as they stand
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Leave out the stages after this node or phase
    #[arg(long, value_name = "NAME")]
    until: Option<String>,
    /// Run every node again; earlier results stay in the record
    #[arg(long)]
    no_resume: bool,
    /// Reuse the results of another run where nothing has changed
    #[arg(long, value_name = "RUN")]
    baseline: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sandbox {
    Local,
    FullAccess,
}

/// Absent for `none`.
#[derive(Clone, Copy)]
pub struct Cap(Option<f64>);

impl Cap {
    pub fn nano_usd(self) -> Option<u64> {
        self.0.map(to_nano_usd)
    }

    pub fn tokens(self) -> Option<u64> {
        self.0.map(|it| it as u64)
    }
}

pub fn run(args: RunArgs) -> CommandResult {
    if let Some(file) = args.workflow.flow_file() {
        return flow::run(&args, &file);
    }
    if !args.dry_run && args.sandbox == Sandbox::Local {
        piflow_engine::process::Launcher::anticipate();
    }
    let Loaded { mut plan, workspace } = args.workflow.load_for(Place::of(args.worktree))?;
    let beside = runs::beside(&plan.folder);
    if let (Some(runs), Some(_)) = (&beside, &args.out) {
        let note = Style::Notice.on_stderr("warning");
        complain!(
            "{note}: `--out` is ignored: a folder named `template` runs in {}",
            runs::typed(runs)
        );
    }
    let out = args.out.clone().filter(|_| beside.is_none());
    let parent = beside.unwrap_or_else(|| "out".into());
    let chosen = out.or_else(|| Some(parent.join(args.run.as_ref()?))).map(RunFolder::at);

    // An existing run is claimed first, for what it remembers. A new one gets its folder only
    // when nothing can refuse it any more.
    let existing = chosen.as_ref().filter(|folder| folder.exists());
    let claim = existing.filter(|_| !args.dry_run).map(driving::claim).transpose()?;
    let earlier = match &claim {
        Some(claim) => claim.state().pass.as_ref().map(|pass| pass.settings.clone()),
        None => {
            existing.and_then(|folder| folder.read().ok()).map(|run| run.pass().settings.clone())
        }
    };
    // Left out, a profile would take its gates with it.
    let remembered = earlier.as_ref().and_then(|earlier| earlier.profile.clone());
    if args.workflow.profile.is_none() && remembered.is_some() && remembered != plan.profile {
        let workflow = TemplateArgs { profile: remembered, ..args.workflow.clone() };
        plan = workflow.load_for(Place::of(args.worktree))?.plan;
    }
    let find = |name| cases::Source::find(name, &plan.folder, &plan, &parent);
    let source = args.replay.as_deref().map(find).transpose()?;
    let settings = args.settings(&plan, &workspace, earlier.as_deref(), source.as_ref())?;
    // Work that was done on a branch is not replayed into the checkout.
    let fresh_replay = source.as_ref().filter(|_| earlier.is_none());
    let wants_worktree = args.worktree || fresh_replay.is_some_and(|it| it.has_worktree);
    let is_branching = wants_worktree && settings.worktree.is_none();
    if let Some(earlier) = earlier.as_ref().filter(|_| is_branching) {
        return Err(CommandError::usage(format!("`{}` began without a worktree", earlier.run))
            .hint("choose another id with `--run`"));
    }
    let origin = is_branching.then(|| find_origin(&settings)).transpose()?;
    if let Some(source) = fresh_replay.filter(|_| !is_branching) {
        source.spare_files_in(&settings.roots.workspace)?;
    }
    driving::check_args(&plan, &settings)?;
    unused::check(&plan, &settings, &args.arg)?;
    let mut request = driving::request(plan, settings, args.wait)?;
    request.baseline =
        args.reuse.baseline.as_deref().map(|name| find_baseline(name, &parent)).transpose()?;
    if let Some((claim, folder)) = claim.as_ref().zip(existing) {
        claim.check(&request).map_err(|error| driving::explain(error, folder))?;
    }
    if !args.dry_run {
        request.fleet = args.fleet.connect()?;
        driver::check_agents(&request)?;
    }

    let folder = match chosen {
        Some(folder) => folder,
        None => RunFolder::at(parent.join(runs::reserve(&parent)?)),
    };
    request.place(&folder).map_err(|error| driving::explain(error, &folder))?;
    if args.dry_run {
        return show_forecast(&request);
    }
    let claim = claim.map_or_else(|| driving::claim(&folder), Ok)?;
    source.map_or(Ok(()), |source| source.replay.install(&folder))?;
    origin.map_or(Ok(()), |origin| origin.branch_for(&mut request.settings, &request.home))?;
    driving::drive(claim, &request, &driving::again(&request.settings))
}

impl RunArgs {
    fn settings(
        &self,
        plan: &Plan,
        workspace: &Path,
        earlier: Option<&Settings>,
        replayed: Option<&cases::Source>,
    ) -> CommandResult<Settings> {
        let Self { agents, scheduling, reuse, .. } = self;
        let mut args: BTreeMap<_, _> = replayed.iter().flat_map(|it| it.args.clone()).collect();
        args.extend(earlier.iter().flat_map(|earlier| earlier.args.clone()));
        args.extend(
            self.run.iter().map(|id| ("run".into(), id.clone())).chain(self.arg.iter().cloned()),
        );
        let budget = earlier.map(|earlier| earlier.budget).unwrap_or_default();
        let first_stage =
            reuse.from.as_deref().map(|name| stages_matching(plan, "--from", name)).transpose()?;
        let last_stage = reuse
            .until
            .as_deref()
            .map(|name| stages_matching(plan, "--until", name))
            .transpose()?;
        let (first_stage, last_stage) =
            (first_stage.map_or(0, |it| it.0), last_stage.map(|it| it.1));
        if last_stage.is_some_and(|last| last < first_stage) {
            return Err(CommandError::usage("`--from` names a later stage than `--until`"));
        }
        let named =
            agents.executor.iter().filter_map(|(id, executor)| Some((id.clone()?, *executor)));
        if let Some((id, _)) = named.clone().find(|(id, _)| plan.node(id).is_none()) {
            return Err(CommandError::usage(format!(
                "`--executor` names `{id}`, which is not a node"
            )));
        }
        let mut settings = Settings {
            run: self
                .run
                .clone()
                .or(earlier.map(|earlier| earlier.run.clone()))
                .unwrap_or_default(),
            args,
            provider: agents.provider.clone(),
            model: agents.model.clone(),
            thinking: agents.thinking,
            executor: agents.executor.iter().rfind(|(id, _)| id.is_none()).map(|it| it.1),
            node_executors: named.collect(),
            unjailed: self.sandbox == Sandbox::FullAccess,
            schedule: scheduling.schedule.unwrap_or(plan.schedule),
            is_schedule_chosen: scheduling.schedule.is_some(),
            max_concurrent: scheduling.max_concurrent.get(),
            keep_going: scheduling.keep_going,
            stall_ms: agents.stall_timeout.map(|seconds| (seconds * 1e3).ceil() as u64),
            budget: Budget {
                nano_usd: agents.budget_usd.map_or(budget.nano_usd, Cap::nano_usd),
                tokens: agents.budget_tokens.map_or(budget.tokens, Cap::tokens),
            },
            first_stage,
            last_stage,
            redo: reuse.no_resume.then(|| Redo { node: None, before: clock::now(), message: None }),
            replay: replayed.map(cases::Source::describe),
            ..driver::default_settings(plan, workspace)?
        };
        // Without its worktree, the rest of the run would write to the user's checkout.
        if let Some(checkout) = earlier.and_then(|earlier| earlier.worktree.clone()) {
            settings.set_worktree(checkout);
        }
        Ok(settings)
    }
}

fn find_baseline(name: &Path, siblings: &Path) -> CommandResult<RunFolder> {
    let folder = runs::find_near(name, siblings)?;
    if folder.read()?.pass().settings.replay.is_some() {
        let message = format!("`{}` is a replay, so it is no baseline", name.display());
        return Err(CommandError::usage(message).hint("name a run whose agents really ran"));
    }
    Ok(folder)
}

fn find_origin(settings: &Settings) -> CommandResult<Origin> {
    let origin = Origin::of(settings.project()).map_err(|error| {
        CommandError::failed(error)
            .hint("a worktree needs git, and a workspace in a repository with a commit")
    })?;
    if !origin.uncommitted.is_empty() {
        let (note, files) = (Style::Notice.on_stderr("warning"), first_few(&origin.uncommitted));
        complain!(
            "{note}: the worktree starts from HEAD, without your uncommitted changes: {files}"
        );
    }
    Ok(origin)
}

/// The first and last stage with a node of that name or phase; failing that, with one that
/// contains it.
fn stages_matching(plan: &Plan, flag: &str, name: &str) -> CommandResult<(u32, u32)> {
    let wanted = name.to_lowercase();
    let range = |matches: &dyn Fn(String) -> bool| {
        let is_match = |it: &&piflow_core::plan::Node| {
            [&it.id, &it.label, &it.phase].into_iter().any(|text| matches(text.to_lowercase()))
        };
        Some((plan.nodes.iter().find(is_match)?.stage, plan.nodes.iter().rfind(is_match)?.stage))
    };
    let found = range(&|text| text == wanted).or_else(|| range(&|text| text.contains(&wanted)));
    found.filter(|_| !name.is_empty()).ok_or_else(|| {
        let nearest =
            plan.nodes.iter().map(|it| &it.id).min_by_key(|id| strsim::levenshtein(id, name));
        let error = CommandError::usage(format!("`{flag} {name}` matches no node or phase"));
        nearest.into_iter().fold(error, |error, id| error.hint(format!("did you mean `{id}`?")))
    })
}

fn show_forecast(request: &Request) -> CommandResult {
    let folder = RunFolder::at(&request.settings.roots.run);
    let predictions = driver::predict(request).map_err(|error| driving::explain(error, &folder))?;
    say!(
        "Dry run of {} as {}: nothing is started.",
        plain(&request.plan.name),
        request.settings.run
    );
    let row = |prediction: &driver::Prediction| {
        let (word, style, why) = match &prediction.forecast {
            Forecast::Reused => ("reuse", Style::Faint, String::new()),
            Forecast::ReusedUnless(id) => {
                ("reuse", Style::Notice, format!("unless the output of `{id}` changes"))
            }
            Forecast::Rechecked => ("check", Style::Notice, "only its gates run".into()),
            Forecast::Runs(reason) => ("run", Style::Good, reason.clone().unwrap_or_default()),
            Forecast::RunsAfterFailure(id) => {
                ("run", Style::Notice, format!("only if `{id}` fails"))
            }
            Forecast::Refused(cause) => ("refuse", Style::Bad, cause.clone()),
        };
        vec![(prediction.id.clone(), None), (word.into(), Some(style)), (plain(&why).into(), None)]
    };
    table(&["NODE", "WOULD", "WHY"], &predictions.iter().map(row).collect::<Vec<_>>());
    for prediction in predictions.iter().filter(|it| it.forecast != Forecast::Reused) {
        prediction
            .command
            .iter()
            .for_each(|command| say!("[{}] {}", prediction.id, plain(command)));
    }
    let is_refused = predictions.iter().any(|it| matches!(it.forecast, Forecast::Refused(_)));
    Ok(if is_refused { Exit::Failed } else { Exit::Ok })
}

fn parse_arg(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if piflow_core::token::is_key(key) => Ok((key.into(), value.into())),
        _ => Err("write KEY=VALUE, with a key of letters, digits and `_`".into()),
    }
}

pub fn parse_word<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_value(text.to_lowercase().into()).map_err(|error| error.to_string())
}

fn parse_executor(text: &str) -> Result<(Option<String>, Executor), String> {
    let (id, name) =
        text.split_once('=').map_or((None, text), |(id, name)| (Some(id.into()), name));
    Ok((id, parse_word(name)?))
}

pub fn parse_sandbox(text: &str) -> Result<Sandbox, String> {
    match text.to_lowercase().as_str() {
        "local" | "inmemory" => Ok(Sandbox::Local),
        "danger-full-access" => Ok(Sandbox::FullAccess),
        "docker" | "daytona" | "e2b" => Err(format!(
            "the `{text}` sandbox is not supported; `local` jails each node on this machine"
        )),
        _ => Err("expected `local` or `danger-full-access`".into()),
    }
}

pub fn parse_positive(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|it: &f64| *it > 0.0 && *it < 1e9)
        .ok_or_else(|| "expected a number above 0".into())
}

pub fn parse_cap(text: &str) -> Result<Cap, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Cap(None));
    }
    let amount =
        text.trim_start_matches('$').parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
    amount.map(|amount| Cap(Some(amount))).ok_or_else(|| "expected an amount, or `none`".into())
}
