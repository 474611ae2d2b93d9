//! `piflowctl node`: act on one node of a run.

use std::path::{Path, PathBuf};
use std::time::Duration;

use piflow_core::record::{Redo, Settings};
use piflow_core::reuse::in_doubt;
use piflow_engine::folder::control::{self, Request};
use piflow_engine::folder::{RunFolder, Snapshot};
use piflow_engine::process::Launcher;
use piflow_engine::{clock, driver};

use crate::driving::{self, WaitArgs};
use crate::error::{CommandError, CommandResult, Exit};
use crate::load::{Place, TemplateArgs};
use crate::render::format::{count, node_named};
use crate::runs;
use crate::terminal::{plain, say};

/// Run one node again, continue its agent, take it as done, stop it, or copy out its files
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub struct NodeArgs {
    /// A run folder or id
    run: PathBuf,
    /// The node's id
    id: String,
    /// Run it afresh, and then whatever its new output affects
    #[arg(long, group = "action")]
    rerun: bool,
    /// Let its agent go on from where it was, with its files in place
    #[arg(long, group = "action")]
    resume: bool,
    /// Go on without repeating its command, which was cut off but did have its effect
    #[arg(long, group = "action")]
    done: bool,
    /// What to tell the agent
    #[arg(long, short, value_name = "TEXT", conflicts_with_all = ["rerun", "done", "stop", "export"])]
    message: Option<String>,
    /// End its running attempt, without a retry
    #[arg(long, group = "action")]
    stop: bool,
    /// Copy the files that it wrote from the record into this folder
    #[arg(long, value_name = "DIR", group = "action")]
    export: Option<PathBuf>,
    /// The attempt to export, counted from 1 [default: the latest]
    #[arg(long, value_name = "N", conflicts_with_all = ["rerun", "done", "stop", "resume"])]
    attempt: Option<u32>,
    #[command(flatten)]
    wait: WaitArgs,
}

pub fn node(args: NodeArgs) -> CommandResult {
    let _head_start = (args.rerun || args.resume || args.done).then(Launcher::anticipate);
    let folder = runs::find(Some(&args.run))?;
    let run = folder.read()?;
    let vertex = &run.pass().graph[node_named(&run.pass().graph, &args.id)?];
    let id = &*vertex.id;
    if let Some(to) = &args.export {
        return export(&folder, &run, id, args.attempt, to);
    }
    if args.stop {
        return stop(&folder, id);
    }
    if run.state.history.pinned.as_ref().is_some_and(|pinned| pinned.plan.flow.is_some()) {
        let hint =
            format!("a failed one is tried again by: {}", driving::again(&run.pass().settings));
        return Err(CommandError::failed("a flow's completed step never runs again").hint(hint));
    }
    let past = run.state.history.node(id);
    if args.resume && (vertex.config.programmatic || past.attempts.is_empty()) {
        return Err(CommandError::failed(format!("`{id}` has no conversation to continue"))
            .hint("use `--rerun`"));
    }
    let was_left_open = vertex.retry.has_effects && past.open.is_some();
    if args.done && !was_left_open && in_doubt(vertex, past).is_none() {
        return Err(CommandError::failed(format!("`{id}` has no effect that is in doubt"))
            .hint("`--done` is for a command with an effect that was cut off"));
    }
    let message =
        args.resume.then(|| args.message.unwrap_or_else(|| "Go on and finish the task.".into()));
    let claim = driving::claim(&folder)?;
    let earlier = (*run.pass().settings).clone();
    let workflow = TemplateArgs {
        folder: earlier.source.clone().into(),
        workspace: Some(earlier.project().into()),
        profile: earlier.profile.clone(),
    };
    let loaded = workflow.load_for(Place::of(earlier.worktree.is_some()))?;
    let Some(stage) = loaded.plan.node(id).map(|node| node.stage) else {
        return Err(CommandError::failed(format!("the workflow no longer has a node `{id}`")));
    };
    let mut settings = Settings {
        redo: Some(Redo {
            node: Some(id.into()),
            before: clock::now(),
            message,
            is_done: args.done,
        }),
        first_stage: earlier.first_stage.min(stage),
        ..earlier
    };
    settings.roots.run = runs::real_path(folder.root())?;
    driving::check_args(&loaded.plan, &settings)?;
    let fleet = settings.fleet.take().map(crate::fleet::connect).transpose()?;
    let mut request = driving::request(loaded.plan, settings, args.wait)?;
    request.fleet = fleet;
    driver::check_agents(&request)?;
    driving::drive(claim, &request, &driving::again(&request.settings))
}

fn stop(folder: &RunFolder, id: &str) -> CommandResult {
    let running = || {
        let run = folder.read()?;
        let open = run.pass().graph.find(id).and_then(|node| run.pass().node(node).running);
        Ok::<_, CommandError>(open.filter(|_| run.is_driven).map(|(number, _)| number))
    };
    let attempt =
        running()?.ok_or_else(|| CommandError::failed(format!("`{id}` is not running")))?;
    control::send(folder, &Request::Stop(id.into()))?;
    while running()? == Some(attempt) {
        std::thread::sleep(Duration::from_millis(50));
    }
    say!("Stopped `{id}`.");
    Ok(Exit::Ok)
}

fn export(
    folder: &RunFolder,
    run: &Snapshot,
    id: &str,
    number: Option<u32>,
    to: &Path,
) -> CommandResult {
    let past = run.state.history.node(id);
    let attempt = number.map_or(past.attempts.last(), |number| past.attempt(number));
    let attempt = attempt.ok_or_else(|| {
        CommandError::failed(format!("`{id}` has no such attempt"))
            .hint(format!("it has had {}", count(past.attempts.len(), "attempt")))
    })?;
    if to.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(CommandError::failed(format!("{} is not empty", to.display()))
            .hint("name a new folder"));
    }
    std::fs::create_dir_all(to).map_err(|error| {
        CommandError::failed(format!("cannot create {}: {error}", to.display()))
    })?;
    folder.export(attempt, to)?.iter().for_each(|key| say!("{}", plain(key)));
    Ok(Exit::Ok)
}
