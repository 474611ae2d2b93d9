//! The agent's turn: its tools, its skill, its prompt, and what its outcome means for the attempt.

use std::convert::Infallible;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use piflow_core::plan::{Agent, Executor, Session, Tools, VerdictRule};
use piflow_core::record::{AgentResult, Event, FailureClass, Kill};
use piflow_core::returned;
use piflow_core::token::{self, Token};
use piflow_core::usage::Usage;
use serde_json::{Value, json};

use super::Trial;
use crate::agent::{self, Call, Cause, Ending, Outcome, Progress, Route};
use crate::attempt::Bound;
use crate::driver::Notice;
use crate::error::{At, Result};
use crate::files::names::{to_path, to_text};
use crate::folder::attempt_name;
use crate::skill::{self, Skill};
use crate::tools::{BindRequest, Toolbox};

pub(in crate::attempt) fn find_skill(
    bound: &Bound,
    agent: &Agent,
) -> Result<Option<Skill>, String> {
    let Some(reference) = &agent.skill else { return Ok(None) };
    skill::find(&bound.text(reference), Path::new(bound.run.settings.project()), &bound.run.home)
}

/// The agent's tools, with the tokens in script folders and servers resolved.
pub(in crate::attempt) fn tools(bound: &Bound, agent: &Agent) -> Tools {
    let mut tools = agent.tools.clone();
    tools.scripts.values_mut().for_each(|folder| folder.path = bound.text(&folder.path).into());
    // Only the two folders: `$NAME` is expanded later, and must not be read in an agent's words.
    let roots = &bound.run.settings.roots;
    let root = |name: &str| match Token::parse(name) {
        Some(Token::Run) => Ok::<_, Infallible>(Some(roots.run.as_str().into())),
        Some(Token::Workspace) => Ok(Some(roots.workspace.as_str().into())),
        Some(Token::State(_) | Token::Arg(_)) | None => Ok(None),
    };
    for server in tools.servers.values_mut() {
        token::each_string_mut(server, &mut |text| {
            let Ok(resolved) = token::substitute(text, root);
            *text = resolved;
        });
    }
    tools
}

impl Trial<'_> {
    pub(super) fn working_folder(&self) -> String {
        self.bound.path(self.bound.node.contract.exec_cwd.as_deref().unwrap_or_default())
    }

    pub(super) fn converse(&mut self, agent: &Agent) -> Result<()> {
        let (bound, run, node) = (self.bound, self.bound.run, self.bound.node);
        let escalation = node.recovery.escalate.as_ref().filter(|_| self.attempt.tries.escalated);
        let route = match run.router.route(&node.id, agent, escalation.map(|it| &it.model)) {
            Ok(route) => route,
            Err(error) => {
                self.break_off(FailureClass::Setup, error.to_string());
                return Ok(());
            }
        };
        let skill = match find_skill(bound, agent) {
            Ok(skill) => skill,
            Err(issue) => {
                self.findings.unbound = Some(issue);
                return Ok(());
            }
        };
        if let (Some(reference), None) = (&agent.skill, &skill) {
            self.attempt
                .issues
                .push(format!("the skill `{}` was not found", bound.text(reference)));
        }
        let staged = skill.as_ref().map(|skill| run.stage_skill(skill)).transpose()?;
        self.extra_reads.extend(staged.clone());

        let (record, stop, deadline) = (self.record(), self.stop, self.deadline);
        let cwd = to_path(&self.working_folder()).into_owned();
        let Some(cell) = self.cell()? else { return Ok(()) };
        let bound_tools = Toolbox::bind(BindRequest {
            tools: &tools(bound, agent),
            skill: skill.as_ref(),
            template: &node.origin.template,
            workspace: Path::new(run.settings.project()),
            home: &run.home,
            cwd: &cwd,
            launcher: run.launcher(),
            confinement: cell.confinement(),
            secrets: &run.secrets,
            stop,
            deadline,
            log_folder: &record,
        });
        let toolbox = match bound_tools {
            Ok(toolbox) => toolbox,
            Err(_) if stop.is_raised() => {
                self.cancel();
                return Ok(());
            }
            Err(issue) => {
                self.findings.unbound = Some(issue);
                return Ok(());
            }
        };

        let resume = self.warm_session();
        let prompt = if resume.is_some() { self.follow_up() } else { self.prompt(agent, &toolbox) };
        self.write_prompt(&record, &prompt)?;
        self.cell()?;
        let Some(mut cell) = self.cell.take() else { return Ok(()) };
        let call = Call {
            route: &route,
            prompt: &prompt,
            cwd: &cwd,
            tools: &toolbox,
            submit_parameters: &submit_parameters(bound),
            skill: staged.as_deref(),
            record: &record,
            session: &run.folder.record("sessions").join(&node.id),
            resume: resume.as_deref(),
            deadline,
            stall: run.settings.stall_ms.map(Duration::from_millis),
            stop,
            secrets: &run.secrets,
            missing_artifacts: &|| self.missing_artifacts(),
        };
        let (mut usage, mut recorded) = (Usage::default(), Ok(()));
        let mut context_peak = None;
        let outcome = agent::run(&mut cell, call, &mut |progress| match progress {
            Progress::Activity(text) => {
                run.book.announce(Notice::Activity { node: bound.index, text });
                true
            }
            Progress::Spent { usage: spent, continues } => {
                usage += spent;
                // Codex reports only the sum of all its exchanges.
                if spent.responses == 1 && route.executor != Executor::Codex {
                    context_peak = context_peak.max(Some(spent.tokens()));
                }
                recorded = run.book.record(Event::Spent { node: bound.index, usage: spent });
                run.purse.spend(spent);
                recorded.is_ok() && !(continues && run.purse.is_overrun())
            }
        })?;
        self.cell = Some(cell);
        recorded?;
        self.take_outcome(outcome, &route, usage, context_peak);
        Ok(())
    }

    /// The conversation that a warm retry continues, if the last attempt left one.
    fn warm_session(&self) -> Option<String> {
        let is_warm = self.footing.retry.feedback == Some(Session::Warm);
        self.footing.previous.as_ref().filter(|_| is_warm)?.agent.as_ref()?.session_id.clone()
    }

    /// The node's own `prompt.md` and `events.jsonl` lead to those of its latest attempt.
    fn write_prompt(&self, record: &Path, prompt: &str) -> Result<()> {
        let run = self.bound.run;
        fs::create_dir_all(record).at("create", record)?;
        let path = record.join("prompt.md");
        fs::write(&path, &*run.secrets.mask(prompt)).at("write", &path)?;
        for name in ["prompt.md", "events.jsonl"] {
            let link = run.folder.node(&self.bound.node.id).join(name);
            let target = PathBuf::from(attempt_name(self.attempt.number)).join(name);
            let _ = fs::remove_file(&link);
            symlink(target, &link).at("write", to_text(&link))?;
        }
        Ok(())
    }

    fn take_outcome(
        &mut self,
        outcome: Outcome,
        route: &Route,
        usage: Usage,
        context_peak: Option<u64>,
    ) {
        match outcome.ending {
            Ending::Finished => {
                let found = || returned::find(outcome.final_text.as_deref()?);
                let returned = outcome.submitted.or_else(found);
                match returned.iter().try_for_each(piflow_core::json::check_recordable) {
                    Ok(()) => self.attempt.returned = returned,
                    Err(why) => self.break_off(
                        FailureClass::QualityGap,
                        format!("its return is refused: {why}"),
                    ),
                }
            }
            Ending::Failed { message, cause } => {
                let class = match cause {
                    Cause::Infra => FailureClass::Infra,
                    Cause::UsageLimit { resets_at_ms } => FailureClass::UsageLimit(resets_at_ms),
                    Cause::Other => FailureClass::QualityGap,
                };
                self.break_off(class, message);
            }
            Ending::TimedOut => self.time_out("the agent"),
            Ending::Stalled => {
                self.attempt.killed = Some(Kill::Stall);
                let limit = self.bound.run.settings.stall_ms.unwrap_or_default();
                self.break_off(
                    FailureClass::QualityGap,
                    format!("the agent stalled: no output for {limit} ms"),
                );
            }
            Ending::ToolLoop { tool } => {
                self.attempt.killed = Some(Kill::ToolLoop);
                let issue = format!("the agent kept calling `{tool}` with the same arguments");
                self.break_off(FailureClass::QualityGap, issue);
            }
            Ending::Stopped => {
                self.break_off(
                    FailureClass::OverBudget,
                    "stopped, far past the run's budget".into(),
                );
            }
            Ending::Cancelled => self.cancel(),
        }
        if self.findings.broken.is_some() && !outcome.stderr_tail.trim().is_empty() {
            self.findings
                .details
                .push(format!("The end of the agent's stderr:\n\n{}", outcome.stderr_tail));
        }
        self.denials = outcome.denials;
        self.attempt.issues.extend(outcome.notes);
        self.attempt.agent = Some(Box::new(AgentResult {
            executor: json!(route.executor).as_str().unwrap_or_default().into(),
            provider: route.provider.clone(),
            model: outcome.model.or_else(|| route.model.clone()),
            command: outcome.command,
            exit_code: outcome.exit_code,
            session_id: outcome.session_id,
            stop_reason: outcome.stop_reason,
            context_window: outcome.context_window,
            ttft_ms: outcome.ttft_ms,
            usage,
            context_peak,
            conduct: agent::transcript::conduct(&self.record()),
            ..AgentResult::default()
        }));
    }
}

fn submit_parameters(bound: &Bound) -> Value {
    let mut parameters = returned::submit_parameters(bound.node.contract.return_schema.as_ref());
    let is_open =
        parameters["properties"].is_object() && parameters["properties"].get("verdict").is_none();
    if bound.node.verdict == VerdictRule::Required
        && bound.node.contract.return_schema.is_none()
        && is_open
    {
        parameters["properties"]["verdict"] = json!({"type": "string", "enum": ["pass", "fail"]});
        if let Some(required) = parameters["required"].as_array_mut() {
            required.push("verdict".into());
        }
    }
    parameters
}
