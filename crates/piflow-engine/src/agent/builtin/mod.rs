//! The built-in agent: a loop of model responses and tool calls inside the driver.
//!
//! The driver talks to the model, so the key never enters the jail. Each tool call does.

mod conversation;
mod events;
mod model;
mod tools;

use std::path::Path;

use genai::chat::{ToolCall, ToolResponse};
use piflow_core::returned;
use piflow_core::usage::Usage;
use serde_json::Value;

use self::conversation::Conversation;
use self::events::Events;
use self::model::{Client, Failure, Response, Trouble};
pub use self::model::{Fragments, Model, choose_model, moved_to};
use self::tools::Tools;
pub use self::tools::{own_tool, use_file_tool};
use super::programs::PiConfig;
use super::{AgentError, Call, Cause, Ending, Outcome, Progress, Route, SUBMIT_TOOL, Setback};
use crate::process::{Cell, ProcessError};
use crate::tools::call::{Interrupted, Limit};

const MAX_TURNS: usize = 500;

struct Agent<'a> {
    call: &'a Call<'a>,
    client: Client,
    tools: Tools<'a>,
    conversation: Conversation,
    events: Events<'a>,
    submitted: Option<Value>,
    /// The return from before the reminder, which stands unless the model gives another.
    earlier: Option<Value>,
    final_text: Option<String>,
}

/// Why the loop ends before the model has finished.
enum Halt {
    Ended(Ending),
    Engine(AgentError),
}

pub(super) fn attempt(
    cell: &mut Cell,
    call: &Call,
    progress: &mut dyn FnMut(Progress) -> bool,
) -> Result<Outcome, Setback> {
    let client = Client::new(Model::find(&PiConfig::read()?, call.route)?, call)?;
    let conversation = match call.resume {
        Some(id) => Conversation::restore(call.session, id, &client.model.id, call.prompt)?,
        None => Conversation::begin(super::with_skill(call.prompt, call.skill)?),
    };
    let mut agent = Agent {
        call,
        tools: Tools::new(cell, call, client.credentials.clone()),
        events: Events::new(call, progress)?,
        client,
        conversation,
        submitted: None,
        earlier: None,
        final_text: None,
    };
    let ending = match agent.converse() {
        Ok(()) => Ending::Finished,
        Err(Halt::Ended(ending)) => ending,
        Err(Halt::Engine(error)) => return Err(error.into()),
    };
    let finished = ending == Ending::Finished;
    let returned = agent.take_return().or(agent.earlier.take());
    let model = &agent.client.model;
    Ok(Outcome {
        ending,
        submitted: returned.filter(|_| finished),
        session_id: Some(agent.conversation.keep(call.session, &model.id, call.secrets)?),
        command: command_line(call.route, &call.tools.names()),
        context_window: agent.client.context_window(),
        ..agent.events.close()?
    })
}

/// What stands in the record where other executors have a command.
pub(super) fn command_line(route: &Route, tools: &[String]) -> String {
    let model = route.model.as_ref().or(route.default_model.as_ref());
    let names: Vec<_> = route.provider.iter().chain(model).map(String::as_str).collect();
    let model = if names.is_empty() { "no model".into() } else { names.join("/") };
    format!("builtin: {model} with {}", tools.join(","))
}

impl Agent<'_> {
    fn converse(&mut self) -> Result<(), Halt> {
        let mut was_reminded = false;
        for _ in 0..MAX_TURNS {
            let response = self.ask()?;
            let (calls, text) = (response.calls(), response.text());
            self.conversation.add_response(response);
            if calls.is_empty() {
                self.final_text = Some(text);
            } else if !self.use_tools(&calls)? {
                continue;
            }
            let missing = if was_reminded { Vec::new() } else { (self.call.missing_artifacts)() };
            if missing.is_empty() {
                return Ok(());
            }
            was_reminded = true;
            self.earlier = self.take_return();
            let reminder = reminder(&missing);
            self.events.note("reminder", &reminder)?;
            self.conversation.add_prompt(reminder);
        }
        Err(failed(format!("the agent did not finish within {MAX_TURNS} responses"), Cause::Other))
    }

    fn take_return(&mut self) -> Option<Value> {
        let text = self.final_text.take();
        self.submitted.take().or_else(|| returned::find(&text?))
    }

    /// One whole response. Only requests are repeated here, never a tool call.
    fn ask(&mut self) -> Result<Response, Halt> {
        let limit = Limit { deadline: self.call.deadline, stop: self.call.stop };
        if self.conversation.fit(self.client.context_window()) {
            self.events.note("trim", "Shortened old tool output to fit the context window.")?;
        }
        let mut retries = 0;
        loop {
            limit.reached().map_or(Ok(()), Err)?;
            let request = self.conversation.request(&instructions(self.call.cwd), &self.tools);
            let asking = self.client.ask(request, &mut || self.events.began_answering());
            let Failure { message, trouble, spent } = match asking {
                Ok(response) => {
                    self.events.response(&response)?;
                    return Ok(response);
                }
                Err(failure) => failure,
            };
            let message = self.events.failure(&message, spent)?;
            match trouble {
                Trouble::Ended(ending) => return Err(Halt::Ended(ending)),
                Trouble::Lasting(cause) => return Err(failed(message, cause)),
                Trouble::TooLong if self.conversation.halve() => {
                    self.events.note("trim", "Shortened tool output, and asked again.")?;
                }
                Trouble::TooLong => return Err(failed(message, Cause::Other)),
                Trouble::Passing { retry_after } => {
                    let Some(wait) = self.client.model.retry.wait(retries, retry_after) else {
                        return Err(failed(message, model::cause_after(retry_after)));
                    };
                    retries += 1;
                    self.events.waiting(wait)?;
                    let until = limit.at_most(wait).deadline;
                    limit.stop.sleep(until.saturating_duration_since(std::time::Instant::now()));
                }
            }
        }
    }

    /// Runs the calls in order. True if they only handed in the result.
    fn use_tools(&mut self, calls: &[ToolCall]) -> Result<bool, Halt> {
        let (mut results, mut is_over) = (Vec::new(), true);
        let mut use_tool = |call: &ToolCall| {
            self.events.tool_call(call)?;
            let reply = self.tools.call(&call.fn_name, &call.fn_arguments)?;
            if call.fn_name == SUBMIT_TOOL && !reply.is_error {
                self.submitted = Some(call.fn_arguments.clone());
            } else {
                is_over = false;
            }
            let mark = if reply.is_error { "Error: " } else { "" };
            results.push(ToolResponse::from_tool_call(call, format!("{mark}{}", reply.text)));
            self.events.tool_result(call, &reply)
        };
        let used = calls.iter().try_for_each(&mut use_tool);
        // A conversation can be continued only if every call has an answer.
        let unanswered = calls[results.len()..].iter();
        let excuse = "Error: the attempt ended before this call had a result.";
        results.extend(unanswered.map(|call| ToolResponse::from_tool_call(call, excuse)));
        self.conversation.add_results(results);
        used.map(|()| is_over)
    }
}

fn instructions(cwd: &Path) -> String {
    format!(
        "You carry out one step of an automated workflow, using your tools. Nobody will answer a \
         question, so decide for yourself and keep going until the task is done. A file exists \
         only once a tool has written it. Read a file before you change it. If a path is denied, \
         do not look for a way round: report that you are blocked, and why.\n\n\
         Relative paths start at {}",
        cwd.display()
    )
}

fn reminder(missing: &[String]) -> String {
    format!(
        "You stopped, but the task is not done:\n- {}\n\nMend that with your tools, and then \
         report again. If you cannot, report that you are blocked, and why.",
        missing.join("\n- ")
    )
}

fn failed(message: String, cause: Cause) -> Halt {
    Halt::Ended(Ending::Failed { message, cause })
}

/// One response whose cost is not known.
fn unpriced() -> Usage {
    Usage { responses: 1, unpriced: 1, ..Usage::default() }
}

impl From<Interrupted> for Ending {
    fn from(interrupted: Interrupted) -> Self {
        match interrupted {
            Interrupted::TimedOut => Self::TimedOut,
            Interrupted::Cancelled => Self::Cancelled,
        }
    }
}

impl From<Interrupted> for Halt {
    fn from(interrupted: Interrupted) -> Self {
        Self::Ended(interrupted.into())
    }
}

impl From<AgentError> for Halt {
    fn from(error: AgentError) -> Self {
        Self::Engine(error)
    }
}

impl From<ProcessError> for Halt {
    fn from(error: ProcessError) -> Self {
        Self::Engine(error.into())
    }
}
