//! `piflowctl run` for a flow.

use std::path::Path;
use std::sync::Arc;

use piflow_core::digest::Digest;
use piflow_core::plan::{Flow, Plan};
use piflow_core::record::Settings;
use piflow_engine::driver::remote::Fleet;
use piflow_engine::driver::{self, Claim, Request};
use piflow_engine::flow::Runner;
use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_spec::source::Source;
use serde_json::Map;

use super::RunArgs;
use super::followers::Followers;
use crate::error::{CommandError, CommandResult, Exit};
use crate::flows::{Project, Servers};
use crate::terminal::{Style, complain, say};
use crate::{cases, driving, runs};

pub(super) fn run(args: &RunArgs, file: &Path) -> CommandResult {
    refuse_template_flags(args)?;
    let fleet = if args.dry_run { None } else { args.fleet.connect()? };
    let followers = Arc::new(Followers::default());
    let project = Arc::new(args.workflow.project(Some(followers.clone()))?);
    followers.join(&project);
    let runner = &project.runner;

    let existing = args.run.as_ref().map(|id| runner.folder(id)).filter(RunFolder::exists);
    let earlier = existing.map(|folder| rejoin(&folder, args, file)).transpose()?.flatten();
    let (claim, source) = match earlier {
        Some(claim) => {
            let pinned = claim.state().history.pinned.as_ref();
            let source = pinned.map(|it| find_replay(runner, args, file, &it.plan)).transpose()?;
            (claim, source.flatten())
        }
        None => create(&project, args, file, &fleet)?,
    };
    followers.take_up(runner, &claim)?;
    let mut exit = drive(runner, claim, args, source.as_ref(), &fleet)?;
    while let Some(folder) = followers.next().filter(|_| exit != Exit::Interrupted) {
        say!();
        let own = drive(runner, driving::claim(&folder)?, args, None, &fleet)?;
        exit = if exit == Exit::Ok || own == Exit::Interrupted { own } else { exit };
    }
    Ok(exit)
}

fn refuse_template_flags(
    RunArgs { out, worktree, scheduling, reuse, .. }: &RunArgs,
) -> CommandResult<()> {
    let flags = [
        ("--out", out.is_some()),
        ("--worktree", *worktree),
        ("--schedule", scheduling.schedule.is_some()),
        ("--keep-going", scheduling.keep_going),
        ("--from", reuse.from.is_some()),
        ("--until", reuse.until.is_some()),
        ("--no-resume", reuse.no_resume),
        ("--baseline", reuse.baseline.is_some()),
    ];
    match flags.into_iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => {
            Err(CommandError::usage(format!("`{flag}` is for templates, and this is a flow")))
        }
        None => Ok(()),
    }
}

fn find_replay(
    runner: &Runner,
    args: &RunArgs,
    file: &Path,
    plan: &Plan,
) -> CommandResult<Option<cases::Source>> {
    let find = |name| cases::Source::find(name, file, plan, &runner.runs());
    args.replay.as_deref().map(find).transpose()
}

fn create(
    project: &Project,
    args: &RunArgs,
    file: &Path,
    fleet: &Option<Arc<dyn Fleet>>,
) -> CommandResult<(Claim, Option<cases::Source>)> {
    let runner = &project.runner;
    let may_start_servers = !args.dry_run && !piflow_engine::flow::is_paused(runner.workspace());
    let plan = Arc::new(match args.replay {
        Some(_) => cases::load_flow(project, file)?,
        None if may_start_servers => project.load(file, Servers::Ask)?,
        None => project.load(file, Servers::LeaveAlone)?,
    });
    let source = find_replay(runner, args, file, &plan)?;
    let replayed = source.iter().flat_map(|source| source.args.clone());
    let given = replayed.chain(args.arg.iter().cloned());
    let context = plan.flow.as_deref().map_or(Ok(Map::new()), |flow| {
        crate::flows::admit(flow, given)
            .map_err(|error| error.hint("pass each as `--arg KEY=VALUE`"))
    })?;
    let settings = args.settings(&plan, runner.workspace(), None, source.as_ref())?;
    let replay = settings.replay.clone();
    if !args.dry_run {
        driver::check_agents(&Request {
            fleet: fleet.clone(),
            ..Request::new(plan.clone(), settings)?
        })?;
    }
    let id = args.run.clone().map_or_else(|| runs::reserve(&runner.runs()), Ok)?;
    let mut start = runner.start(plan, &id);
    (start.context, start.is_dry) = (context, args.dry_run);
    start.settings.replay = replay;
    let claim =
        runner.create(start).map_err(|error| driving::explain(error, &runner.folder(&id)))?;
    Ok((claim, source))
}

/// Absent when the folder held only a dry run, which gives way.
fn rejoin(folder: &RunFolder, args: &RunArgs, file: &Path) -> CommandResult<Option<Claim>> {
    if folder.read().is_ok_and(|run| run.status() == RunStatus::Dry)
        && folder.remove_if_finished()?
    {
        return Ok(None);
    }
    let claim = driving::claim(folder)?;
    let Some(pinned) =
        claim.state().history.pinned.as_ref().filter(|_| claim.state().pass.is_some())
    else {
        return Ok(None);
    };
    let another_id =
        |message: String| Err(CommandError::usage(message).hint("choose another id with `--run`"));
    let (name, folder) = (&pinned.plan.name, runs::typed(folder.root()));
    let is_same = |flow: &&Arc<Flow>| {
        flow.file.file_name() == file.canonicalize().unwrap_or(file.into()).file_name()
    };
    let Some(flow) = pinned.plan.flow.as_ref().filter(is_same) else {
        return another_id(format!("the run in {folder} belongs to `{name}`"));
    };
    if args.dry_run {
        return another_id(format!("the run in {folder} has begun, so it cannot be a dry run"));
    }
    for (key, text) in &args.arg {
        let given =
            flow.field(key).and_then(|field| field.kind.read(text)).unwrap_or(text.as_str().into());
        if pinned
            .context
            .get(key)
            .is_none_or(|kept| *kept != given && piflow_core::token::render(kept) != *text)
        {
            return another_id(format!(
                "the run in {folder} keeps the `{key}` that it started with"
            ));
        }
    }
    if Source::read(file).ok().map(|source| Digest::of(&source.text)) != flow.digest {
        let note = Style::Notice.on_stderr("note");
        complain!(
            "{note}: the file has changed; this run keeps the definition that it started with"
        );
    }
    Ok(Some(claim))
}

fn drive(
    runner: &Arc<Runner>,
    claim: Claim,
    args: &RunArgs,
    replayed: Option<&cases::Source>,
    fleet: &Option<Arc<dyn Fleet>>,
) -> CommandResult {
    let mut request = runner
        .request(claim.state())
        .ok_or_else(|| CommandError::failed("the run is not a flow's"))?;
    let earlier = Some(&request.settings);
    let chosen = args.settings(&request.plan, runner.workspace(), earlier, replayed)?;
    let Settings { run, roots, source, pid, .. } = request.settings;
    request.settings = Settings { run, roots, source, pid, args: Default::default(), ..chosen };
    request.fleet = fleet.clone();
    (request.park, request.unattended) = (args.wait.no_wait, args.wait.detach);
    let folder = RunFolder::at(&request.settings.roots.run);
    claim.check(&request).map_err(|error| driving::explain(error, &folder))?;
    replayed.map_or(Ok(()), |source| source.replay.install(&folder))?;
    let exit = driving::drive(claim, &request, &driving::again(&request.settings));
    runner.write_state_view()?;
    exit
}
