//! Agents: which program and model a node gets, and one attempt of that program in a cell.
//!
//! A file in `programs` says how one program is set up and started and what its events mean.
//! `builtin` is the agent that needs no program. Everything else here is shared by all of them.

mod bridge;
mod builtin;
mod checkup;
mod failure;
mod home;
mod offer;
mod programs;
mod rehearsal;
mod routing;
mod stream;
pub mod transcript;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use piflow_core::usage::Usage;
use serde_json::Value;

use self::bridge::Bridge;
pub use self::bridge::relay_main;
pub(crate) use self::checkup::checkup;
use self::home::{Conversations, PrivateFolder};
use self::programs::{Invocation, Program, Setup};
#[doc(hidden)]
pub use self::rehearsal::rehearse;
pub use self::routing::{Defaults, Route, RouteError, Router, Tiers, TiersError};
use self::stream::Watch;
use crate::process::{Cell, Launch, ProcessError, StopSignal};
use crate::secrets::Secrets;
use crate::tools::Toolbox;

const SUBMIT_TOOL: &str = "submit_result";

pub struct Call<'a> {
    pub route: &'a Route,
    pub prompt: &'a str,
    pub cwd: &'a Path,
    pub tools: &'a Toolbox,
    pub submit_parameters: &'a Value,
    /// The folder that holds `SKILL.md`.
    pub skill: Option<&'a Path>,
    /// This attempt's folder, which exists. `events.jsonl` goes here.
    pub record: &'a Path,
    /// Keeps the node's conversations between attempts. Made on demand; the agent needs no access.
    pub session: &'a Path,
    /// The `session_id` of an earlier outcome, for a warm retry.
    pub resume: Option<&'a str>,
    pub deadline: Instant,
    pub stall: Option<Duration>,
    pub stop: &'a StopSignal,
    pub secrets: &'a Secrets,
    /// Says what is wrong with each artifact that would not count if the agent stopped now.
    pub missing_artifacts: &'a dyn Fn() -> Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// One line, such as "write plan.md".
    Activity(String),
    /// To be added to what came before. Most are one response, but a program may name its cost or
    /// its tokens only at the end. `continues` says that more model turns will follow.
    Spent { usage: Usage, continues: bool },
}

/// Secrets are masked in all of it but `final_text` and `submitted`, which are the node's return.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub ending: Ending,
    pub exit_code: Option<i32>,
    /// Only of an agent that finished, so an error's text is never taken for an answer.
    pub final_text: Option<String>,
    pub submitted: Option<Value>,
    /// Present if the conversation was kept and can be resumed.
    pub session_id: Option<String>,
    pub command: String,
    /// As the events name it.
    pub model: Option<String>,
    pub stop_reason: Option<String>,
    pub context_window: Option<u64>,
    pub ttft_ms: Option<u64>,
    pub stderr_tail: String,
    /// The latest tool errors, which may show a denied path.
    pub denials: String,
    /// For the node's issues.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Finished,
    /// `message` is in the provider's words where it gave any.
    Failed {
        message: String,
        cause: Cause,
    },
    TimedOut,
    Stalled,
    ToolLoop {
        tool: String,
    },
    /// The `progress` callback asked for it.
    Stopped,
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A rate limit, a server error or the network: worth trying again after a pause.
    Infra,
    UsageLimit {
        resets_at_ms: u64,
    },
    Other,
}

/// The engine could not do its part. An agent that fails is an [`Outcome`].
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error(transparent)]
    Process(#[from] ProcessError),
}

/// Why an attempt has no outcome from its agent.
#[derive(Debug)]
enum Setback {
    /// Something that the user can mend, in words.
    Refused(String),
    Engine(AgentError),
}

/// Runs one attempt. `progress` returns false to stop the agent.
pub fn run(
    cell: &mut Cell,
    call: Call,
    progress: &mut dyn FnMut(Progress) -> bool,
) -> Result<Outcome, AgentError> {
    let attempted = match programs::of(call.route.executor) {
        Some(program) => attempt(program, cell, &call, progress),
        None => builtin::attempt(cell, &call, progress),
    };
    match attempted {
        Ok(outcome) => Ok(outcome),
        Err(Setback::Refused(message)) => {
            let message = call.secrets.mask(&message).into_owned();
            let ending = Ending::Failed { message, cause: Cause::Other };
            Ok(Outcome { ending, ..Outcome::default() })
        }
        Err(Setback::Engine(error)) => Err(error),
    }
}

/// The command that an attempt would run, with its private folder shown as `~`. Starts nothing.
pub fn command_line(route: &Route, tool_names: &[String], skill: Option<&Path>) -> String {
    let Some(program) = programs::of(route.executor) else {
        return builtin::command_line(route, tool_names);
    };
    let folder = Path::new("~").join(program.folder());
    let tools = tool_names;
    let invocation = Invocation { route, tools, skill, folder: &folder, resume: None };
    shown(program, &program.arguments(&invocation))
}

fn attempt(
    program: &'static dyn Program,
    cell: &mut Cell,
    call: &Call,
    progress: &mut dyn FnMut(Progress) -> bool,
) -> Result<Outcome, Setback> {
    let private = PrivateFolder::make(cell.home(), program.folder())?;
    let folder = private.path.as_path();
    let conversations = Conversations::new(call.session, folder, program.conversations());
    let spent_before = call.resume.map(|id| conversations.restore(id)).transpose()?;

    let tools = call.tools.names();
    let (route, skill, resume) = (call.route, call.skill, call.resume);
    let invocation = Invocation { route, tools: &tools, skill, folder, resume };
    let bridge = Bridge::open(cell, call, program.lacks_file_tools(&invocation))?;
    let mut setup = Setup::new(&invocation, call, bridge.as_ref());
    program.prepare(&mut setup)?;
    let Setup { env, mut reads, login, facts, .. } = setup;
    reads.extend(skill.map(Path::to_path_buf));

    let arguments = program.arguments(&invocation);
    let command = shown(program, &arguments);
    let launch = Launch {
        program: program.name().into(),
        args: arguments.into_iter().map(Into::into).collect(),
        cwd: call.cwd.into(),
        env: env.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
        stdin: prompt(program, &invocation, call.prompt)?.into_bytes(),
        extra_reads: reads,
        deadline: Some(call.deadline),
        stall: call.stall,
        ..Launch::default()
    };
    let mut watch = Watch::new(program, call, facts, login, progress)?;
    let start = || cell.run(launch, call.stop, &mut |stream, bytes| watch.take(stream, bytes));
    let exit = match &bridge {
        Some(bridge) => bridge.serve_during(start).map_err(failed_to("serve", &bridge.socket))?,
        None => start(),
    };
    let exit = exit.map_err(AgentError::from)?;

    let (mut outcome, spent) = watch.finish(exit, spent_before.unwrap_or_default())?;
    if let Some(id) = outcome.session_id.take() {
        outcome.session_id = conversations.keep(&id, spent, call.secrets)?.then_some(id);
    }
    Ok(Outcome { command, ..outcome })
}

/// A program that would not offer the skill by itself gets its text after the task.
fn prompt(program: &dyn Program, invocation: &Invocation, task: &str) -> Result<String, Setback> {
    let embeds = invocation.resume.is_none() && !program.loads_skill(invocation);
    // The programs take a prompt that starts with a slash for one of their commands.
    let heading = if task.trim_start().starts_with('/') { "Your task:\n\n" } else { "" };
    with_skill(&format!("{heading}{task}"), invocation.skill.filter(|_| embeds))
}

fn with_skill(task: &str, skill: Option<&Path>) -> Result<String, Setback> {
    let Some(folder) = skill else { return Ok(task.into()) };
    let file = folder.join("SKILL.md");
    let skill = fs::read(&file).map_err(|error| home::unreadable(&file, error))?;
    let (folder, skill) = (folder.display(), String::from_utf8_lossy(&skill));
    Ok(format!("{task}\n\nFollow this skill. Its files are in {folder}.\n\n{skill}"))
}

fn shown(program: &dyn Program, arguments: &[String]) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_,./:=~".contains(c);
    let words = arguments.iter().map(|word| match word.as_str() {
        word if !word.is_empty() && word.chars().all(plain) => word.into(),
        word => shlex::try_quote(word).unwrap_or(word.into()),
    });
    [program.name().into()].into_iter().chain(words).collect::<Vec<_>>().join(" ")
}

fn failed_to(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> AgentError {
    move |source| AgentError::File { action, path: path.into(), source }
}

impl From<AgentError> for Setback {
    fn from(error: AgentError) -> Self {
        Self::Engine(error)
    }
}

impl From<String> for Setback {
    fn from(message: String) -> Self {
        Self::Refused(message)
    }
}
