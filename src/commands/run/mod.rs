//! `piflowctl run`: start a run, or continue the one with the same id.

mod flags;
mod flow;
mod followers;
mod forecast;
mod settings;
mod unused;

use std::path::Path;

use piflow_core::record::Settings;
use piflow_engine::driver;
use piflow_engine::folder::RunFolder;
use piflow_engine::process::Launcher;
use piflow_engine::worktree::Origin;

pub use self::flags::RunArgs;
use crate::error::{CommandError, CommandResult};
use crate::load::{Loaded, Place, TemplateArgs};
use crate::render::format::first_few;
use crate::terminal::{Style, complain};
use crate::values::Sandbox;
use crate::{cases, driving, runs};

pub fn run(args: RunArgs) -> CommandResult {
    let args = RunArgs { workflow: args.workflow.located()?, ..args };
    if let Some(file) = args.workflow.flow_file() {
        return flow::run(&args, file);
    }
    let _head_start = (!args.dry_run && args.sandbox == Sandbox::Local).then(Launcher::anticipate);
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
        return forecast::show(&request);
    }
    let claim = claim.map_or_else(|| driving::claim(&folder), Ok)?;
    source.map_or(Ok(()), |source| source.replay.install(&folder))?;
    origin.map_or(Ok(()), |origin| origin.branch_for(&mut request.settings, &request.home))?;
    driving::drive(claim, &request, &driving::again(&request.settings))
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
