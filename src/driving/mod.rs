//! Driving a run from a terminal: signals, progress, questions and the ending.

mod ask;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use piflow_core::plan::Executor;
use piflow_core::plan::Plan;
use piflow_core::record::Settings;
use piflow_core::scheduler::Phase;
use piflow_engine::driver::{self, Claim, Notice, Request};
use piflow_engine::error::EngineError;
use piflow_engine::folder::RunFolder;
use piflow_engine::worktree::Worktree;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::ask::Asker;
use crate::error::{CommandError, CommandResult, Exit};
use crate::fleet;
use crate::render::ending;
use crate::render::format::word;
use crate::render::progress::Display;
use crate::runs::typed;
use crate::terminal::{complain, say, shell_word};

/// What to do when the run can only wait.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct WaitArgs {
    /// Exit with code 3 rather than wait for an answer or a usage limit; the same command goes on
    #[arg(long)]
    pub no_wait: bool,
    /// Nobody will answer: take each question's default, and fail where there is none
    #[arg(long, alias = "unattended", conflicts_with = "no_wait")]
    pub detach: bool,
}

pub fn request(plan: Plan, settings: Settings, wait: WaitArgs) -> CommandResult<Request> {
    Ok(Request { park: wait.no_wait, unattended: wait.detach, ..Request::new(plan, settings)? })
}

pub fn claim(folder: &RunFolder) -> CommandResult<Claim> {
    Claim::take(folder).map_err(|error| explain(error, folder))
}

/// Stops the command if a selected node uses an argument that was not given.
pub fn check_args(plan: &Plan, settings: &Settings) -> CommandResult<()> {
    driver::check_args(plan, settings).map_err(|error| {
        let EngineError::MissingArgs(missing) = &error else { return error.into() };
        let flag = |name: &String| {
            if name == "run" { "--run ID".into() } else { format!("--arg {name}=VALUE") }
        };
        let flags: Vec<_> = missing.keys().map(flag).collect();
        CommandError::usage(&error).hint(format!("pass {}", flags.join(" ")))
    })
}

/// Set by Ctrl-C and the like.
pub fn interrupt_flag() -> CommandResult<Arc<AtomicBool>> {
    let interrupt = Arc::new(AtomicBool::new(false));
    // A second Ctrl-C does not wait for the nodes; their reapers still end them.
    signal_hook::flag::register_conditional_shutdown(
        SIGINT,
        Exit::Interrupted as i32,
        interrupt.clone(),
    )?;
    // Under `nohup` a hang-up is ignored, and has to stay so.
    let hang_up = std::io::IsTerminal::is_terminal(&std::io::stdout()).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM].into_iter().chain(hang_up) {
        signal_hook::flag::register(signal, interrupt.clone())?;
    }
    Ok(interrupt)
}

/// `again` is the command that would continue the run.
pub fn drive(claim: Claim, request: &Request, again: &str) -> CommandResult {
    let interrupt = interrupt_flag()?;
    let folder = RunFolder::at(&request.settings.roots.run);
    match piflow_engine::driver::implied_executor(request) {
        Some(Executor::Builtin) => {
            say!("Agents run on the builtin executor, as pi is not on PATH.")
        }
        Some(Executor::Pi) => say!("Agents run on pi, found on PATH."),
        Some(Executor::ClaudeCode | Executor::Codex) | None => {}
    }
    let mut display = Display::default();
    let mut asker = Asker::on_terminal(&folder).filter(|_| !request.park);
    let mut graph = Arc::default();
    // A baseline gives a run a history before its first pass opens.
    let mut is_new = claim.state().history.nodes().next().is_none();
    let driven = claim.drive(request, &interrupt, &mut |notice| match notice {
        Notice::Opened { graph: opened, settings, is_resumed } => {
            graph = Arc::clone(&opened);
            display.open(opened, &settings, !std::mem::take(&mut is_new) && is_resumed);
        }
        Notice::Changed { node, progress } => {
            display.changed(node, &progress);
            let policy = graph[node].question.as_ref().filter(|_| progress.phase != Phase::Asking);
            if let (Some(asker), Some(policy)) = (&mut asker, policy)
                && asker.withdraw(&policy.asked_as)
            {
                display.go_live();
            }
        }
        Notice::Activity { node, text } => display.activity(node, &text),
        Notice::Note(text) => display.note(&text),
        Notice::Asked(marker) => {
            display.go_plain();
            match &mut asker {
                Some(asker) => asker.ask(*marker),
                None => {
                    let command = ending::reply_command(&marker, &typed(folder.root()));
                    say!("{}\n    answer with: {command}", ending::question(&marker));
                }
            }
        }
    });
    display.go_plain();
    let state = driven.map_err(|error| explain(error, &folder))?;
    let flags = request.fleet.iter().map(|it| format!(" {}", fleet::flags(it.address())));
    let again = format!("{again}{}", flags.collect::<String>());
    if state.pass().closed.is_none() {
        complain!("\nThe run goes on without this command. To attach again: {again}");
        complain!("To stop it: piflowctl cancel {}", typed(folder.root()));
        return Ok(Exit::Interrupted);
    }
    let exit = ending::report(&state, &again);
    let settings = &request.settings;
    if let Some((checkout, worktree)) = settings.worktree.as_ref().zip(Worktree::of(settings)) {
        ending::branch(checkout, &worktree.published()?);
    }
    Ok(exit)
}

/// The `run` command that continues a run with these settings. Its arguments and budget are
/// remembered, so they are left out.
pub fn again(settings: &Settings) -> String {
    let source = std::path::Path::new(&settings.source);
    let folder = std::path::Path::new(&settings.roots.run);
    let mut words =
        vec!["piflowctl run".into(), typed(source), "--run".into(), shell_word(&settings.run)];
    let mut flag =
        |name: &str, value: Option<String>| words.extend(value.map(|it| format!("--{name} {it}")));
    let usual =
        crate::runs::beside(source).or_else(|| Some(std::env::current_dir().ok()?.join("out")));
    let is_flow = piflow_spec::flow::is_flow_file(source);
    flag("out", (!is_flow && usual.as_deref() != folder.parent()).then(|| typed(folder)));
    let workspace = std::path::Path::new(settings.project());
    let is_usual = crate::load::workspace_of(source, None).is_ok_and(|usual| usual == workspace);
    flag("workspace", (!is_usual).then(|| typed(workspace)));
    flag("profile", settings.profile.as_deref().map(shell_word));
    flag("replay", settings.replay.as_ref().map(|replay| typed(replay.source.as_ref())));
    flag("provider", settings.provider.as_deref().map(shell_word));
    flag("model", settings.model.as_deref().map(shell_word));
    flag("thinking", settings.thinking.map(|it| word(&it)));
    flag("executor", settings.executor.map(|it| word(&it)));
    for (id, executor) in &settings.node_executors {
        flag("executor", Some(format!("{id}={}", word(executor))));
    }
    flag("sandbox", settings.unjailed.then(|| "danger-full-access".into()));
    flag("schedule", settings.is_schedule_chosen.then(|| word(&settings.schedule)));
    words.extend(settings.worktree.as_ref().map(|_| "--worktree".into()));
    words.extend(settings.fleet.as_ref().map(fleet::flags));
    words.join(" ")
}

pub fn explain(error: EngineError, folder: &RunFolder) -> CommandError {
    let name = typed(folder.root());
    let hint = match &error {
        EngineError::HoldsItsSource(_) => {
            return CommandError::usage(error).hint("give the run a folder of its own");
        }
        EngineError::OtherKind { .. } => {
            return CommandError::usage(error).hint(
                "continue it with the flags that began it, or choose another id with `--run`",
            );
        }
        EngineError::Driven(_) => {
            Some(format!("wait for it, or stop it with `piflowctl cancel {name}`"))
        }
        EngineError::OtherWorkflow { .. } => Some("choose another id with `--run`".into()),
        EngineError::Elsewhere { address, .. } => Some(format!(
            "attach to it with `{}`, or stop it with `piflowctl cancel {name}`",
            fleet::flags(address)
        )),
        EngineError::Storage { .. } => {
            Some("make room or mend the permissions, then run the same command".into())
        }
        EngineError::Corrupt { line, .. } => Some(format!(
            "restore the journal from a copy; or keep only its first {} lines, and later work is done again",
            line - 1
        )),
        _ => None,
    };
    hint.into_iter().fold(CommandError::failed(error), CommandError::hint)
}
