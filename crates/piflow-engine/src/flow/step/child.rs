//! A call that is a run of its own: a workflow, another flow, or an agent that follows a skill.
//!
//! The child's folder lies in its parent's and is named for the call, so a resume finds it again
//! and it repeats nothing. Its questions are asked by the parent, and the answers handed down.

use std::time::{Duration, Instant};

use piflow_core::plan::{SKILL_INPUT, Tool};
use piflow_core::record::{About, CallEnd, Outcome, Parked, Posed, Settings};
use piflow_core::scheduler::{CallHistory, Phase, Stage, State};
use piflow_core::token::render;
use serde_json::{Map, Value, json};

use super::call::{Advanced, Item, Standing};
use crate::driver::{Claim, Notice, check_agents};
use crate::error::{EngineError, Result};
use crate::files::names::to_text;
use crate::flow::Start;
use crate::folder::RunFolder;
use crate::folder::questions::{self, Marker, MarkerStatus, ReplyError, Typed};

impl Item<'_> {
    /// A child that exists keeps its own arguments, and goes on from where it failed.
    pub fn start_child(&self, args: Value, shown: Value) -> Advanced {
        let Value::Object(args) = args else {
            unreachable!("bug: a step's arguments are an object")
        };
        let mut start = self.child_start();
        match &start.plan.flow {
            Some(flow) => {
                let context = &self.step.session.pinned.context;
                let inherited = flow
                    .supplied_keys()
                    .filter_map(|key| Some((key.into(), context.get(key)?.clone())));
                match flow.admit(inherited.chain(args).collect()) {
                    Ok(context) => start.context = context,
                    Err(mistakes) => return self.end(CallEnd::Refused(mistakes.join("; "))),
                }
            }
            None if self.step.call.tool == Tool::AgentSkill => {
                start.settings.args.insert(SKILL_INPUT.into(), format!("{:#}", Value::from(args)));
            }
            None => {
                start.settings.args.insert("run".into(), start.settings.run.clone());
                start
                    .settings
                    .args
                    .extend(args.iter().map(|(key, it)| (key.clone(), render(it).into())));
            }
        }
        let claim = self.step.session.runner.create(start)?;
        self.note_sent(shown)?;
        self.drive_child(claim)
    }

    pub fn rejoin_child(&self, history: &CallHistory) -> Advanced {
        let folder = self.child_folder();
        history.questions().iter().try_for_each(|posed| hand_down(&folder, posed))?;
        let is_unanswered = |posed: &Posed| {
            let is_open = |it: &Marker| {
                it.status == MarkerStatus::Pending && it.waiting_reply(&folder).is_none()
            };
            posed.answer.is_none()
                && Marker::all(&folder).iter().any(|it| it.hash == posed.hash && is_open(it))
        };
        let is_asking = matches!(history.stage, Stage::Asking(_));
        if (is_asking && history.questions().iter().all(is_unanswered)) || self.must_wait() {
            return Ok(Some(Standing::Waiting(None)));
        }
        let claim = Claim::take(&folder)?;
        match claim.state().pass.as_ref().map(|pass| pass.closed) {
            None => return Err(EngineError::NotARun(folder.root().into())),
            // It failed just before a crash, and driving it again would be a retry.
            Some(Some(Outcome::Failed | Outcome::TimedOut)) => {
                return self.conclude_child(claim.state());
            }
            Some(_) if self.is_half_done(claim.state()) => {
                return self.end(CallEnd::Unknown("its agent was cut off at work".into()));
            }
            Some(_) => {}
        }
        for posed in history.questions().iter().filter(|posed| posed.answer.is_none()) {
            questions::withdraw(&self.step.run.folder, &posed.id)?;
        }
        self.note_sent(history.args.clone().unwrap_or_default())?;
        self.drive_child(claim)
    }

    /// A skill's agent would start from the beginning, and do again what its tools have done.
    fn is_half_done(&self, child: &State) -> bool {
        let pass = child.pass();
        let was_cut_off = |node| match pass.closed {
            None => pass.node(node).phase != Phase::Passed,
            Some(Outcome::Interrupted | Outcome::Parked(Parked::Budget | Parked::UnknownCost)) => {
                pass.node(node).attempt.as_ref().is_some_and(|attempt| !attempt.passed())
            }
            Some(_) => false,
        };
        self.step.call.tool == Tool::AgentSkill
            && pass.selected().any(was_cut_off)
            && !self.is_repeatable()
    }

    pub fn child_folder(&self) -> RunFolder {
        RunFolder::at(self.step.run.folder.root().join(self.name()))
    }

    fn child_start(&self) -> Start {
        let (session, parent) = (self.step.session, &*self.step.run.settings);
        let plan = session.flow.children[&self.step.call.address].clone();
        let mut start = session.runner.start(plan, &format!("{}.{}", parent.run, self.name()));
        start.settings.roots.run = to_text(self.child_folder().root());
        start.settings = Settings {
            provider: parent.provider.clone(),
            model: parent.model.clone(),
            thinking: parent.thinking,
            executor: parent.executor,
            unjailed: parent.unjailed,
            max_concurrent: parent.max_concurrent,
            stall_ms: parent.stall_ms,
            ..start.settings
        };
        (start.depth, start.parent) = (session.pinned.depth, Some(parent.run.clone()));
        start.fed_by(&self.step.run.plan)
    }

    fn drive_child(&self, claim: Claim) -> Advanced {
        let (step, book) = (self.step, &self.step.run.book);
        let unpinned = || EngineError::NotARun(self.child_folder().root().into());
        let mut request = step.session.runner.request(claim.state()).ok_or_else(unpinned)?;
        // Its own journal has the paths of whichever worker began it.
        let Start { plan, settings, .. } = self.child_start();
        request.plan = plan;
        request.settings = Settings { args: request.settings.args, ..settings };
        request.unattended = step.session.unattended;
        if let Err(problems) = check_agents(&request) {
            return self.end(CallEnd::Refused(problems.to_string()));
        }
        // The child may have effects, and its journal may be lost with its worker.
        book.flush()?;
        let deadline =
            step.call.timeout_ms.map(|limit| Instant::now() + Duration::from_millis(limit));
        let is_overdue = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let spent_before = claim.state().history.usage;
        request.settings.budget = step.run.settings.budget;
        request.purse = Some(step.run.purse.clone());
        let state = claim.drive_until(
            &request,
            &|| step.stop.is_raised() || is_overdue(),
            &mut |notice| match notice {
                Notice::Activity { text, .. } => {
                    book.announce(Notice::Activity { node: step.node, text })
                }
                Notice::Note(_) => book.announce(notice),
                Notice::Opened { .. } | Notice::Changed { .. } | Notice::Asked(_) => {}
            },
        )?;
        step.note_spending(state.history.usage.since(&spent_before))?;
        if state.pass().closed == Some(Outcome::Interrupted) && is_overdue() {
            let end = if self.is_half_done(&state) { CallEnd::Unknown } else { CallEnd::Failed };
            return self.end(end("it ran for longer than `timeout_seconds`".into()));
        }
        self.conclude_child(&state)
    }

    fn conclude_child(&self, state: &State) -> Advanced {
        let pass = state.pass();
        let failed = |why: &str| {
            self.end(CallEnd::Failed(format!("the run in {} {why}", pass.settings.roots.run)))
        };
        match pass.closed {
            Some(Outcome::Ok | Outcome::Dry) => self.succeed(self.child_output(state)),
            Some(Outcome::Parked(Parked::Question)) => {
                let markers = Marker::open_anywhere(state).into_iter();
                let mirror = |marker: Marker| {
                    let id = format!("{}.{}", self.name(), marker.node_id);
                    marker.posed_as(id)
                };
                self.pose(markers.map(mirror).collect()).map(|()| Some(Standing::Waiting(None)))
            }
            Some(Outcome::Parked(Parked::UsageLimit(until))) => {
                Ok(Some(Standing::Waiting(Some(until))))
            }
            Some(Outcome::Parked(Parked::Paused)) => {
                self.step.run.book.wind_down(Outcome::Parked(Parked::Paused));
                Ok(Some(Standing::Waiting(None)))
            }
            Some(Outcome::Interrupted | Outcome::Superseded) | None if self.must_wait() => {
                Ok(Some(Standing::Waiting(None)))
            }
            Some(Outcome::Interrupted | Outcome::Superseded) | None => failed("was interrupted"),
            Some(Outcome::Parked(Parked::Budget | Parked::UnknownCost)) => {
                self.step.park_for_budget();
                Ok(Some(Standing::Waiting(None)))
            }
            Some(Outcome::Cancelled) => self.end(CallEnd::Refused("its run was cancelled".into())),
            Some(Outcome::TimedOut) => failed("used up its `max_runtime_minutes`"),
            Some(Outcome::Failed) => {
                let fatal = pass.selected().find(|&node| pass.is_fatal(node));
                let issue = fatal.map(|node| {
                    format!("`{}`: {}", pass.graph[node].id, pass.node(node).issues().join("; "))
                });
                let issue = issue
                    .or(pass.error.as_ref().map(|error| error.message.clone()))
                    .unwrap_or_default();
                // A retry would only ask the person again.
                match fatal.is_some_and(|node| was_refused(state, node)) {
                    true => self.end(CallEnd::Refused(issue)),
                    false => self
                        .end(CallEnd::Failed(format!("{issue} (in {})", pass.settings.roots.run))),
                }
            }
        }
    }

    fn child_output(&self, state: &State) -> Value {
        let pass = state.pass();
        let passed = pass.selected().filter(|&node| pass.node(node).phase == Phase::Passed);
        let mut attempts = passed
            .filter_map(|node| Some((&pass.graph[node].id, pass.node(node).attempt.as_ref()?)));
        match self.step.call.tool {
            Tool::AgentSkill => {
                attempts.next().and_then(|(_, it)| it.returned.clone()).unwrap_or_default()
            }
            Tool::Flow => attempts
                .filter_map(|(id, it)| Some((id.to_string(), it.returned.clone()?)))
                .collect::<Map<_, _>>()
                .into(),
            _ => {
                let artifacts = attempts.flat_map(|(_, attempt)| &attempt.artifacts);
                let paths: indexmap::IndexSet<_> =
                    artifacts.map(|it| pass.settings.roots.path(&it.path)).collect();
                json!({"run": pass.settings.run, "state": pass.state(), "artifacts": paths})
            }
        }
    }
}

fn was_refused(state: &State, node: piflow_core::record::NodeIx) -> bool {
    use piflow_core::record::FailureClass::{Halt, Setup};
    let progress = state.pass().node(node);
    let class = progress.attempt.as_ref().and_then(|attempt| attempt.class());
    progress.refusal().is_some() || matches!(class, Some(Halt | Setup))
}

/// Without a value nobody answered, which the child finds out by itself.
fn hand_down(child: &RunFolder, posed: &Posed) -> Result<()> {
    let (About::Child(id), Some(answer)) = (&posed.about, &posed.answer) else { return Ok(()) };
    let text = match &answer.value {
        None => return Ok(()),
        Some(Value::Bool(yes)) => if *yes { "yes" } else { "no" }.into(),
        Some(value) => render(value),
    };
    let typed = Typed {
        id,
        text: &text,
        reason: answer.reason.clone(),
        by: answer.by.clone(),
        hash: Some(&posed.hash),
    };
    match questions::reply(child, typed) {
        Err(ReplyError::Engine(error)) => Err(error),
        // The first answer wins, and a child that still lacks one asks again.
        Ok(_) | Err(_) => Ok(()),
    }
}
