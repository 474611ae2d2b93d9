//! What the threads of one pass over a flow share, and what that pass tells the project.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};

use piflow_core::plan::Flow;
use piflow_core::record::{Answer, Millis, Pinned};
use piflow_core::scheduler::State;
use serde_json::{Value, json};

use super::Runner;
use super::audit::Audit;
use super::report::{report, status_name};
use super::state_view::StateView;
use crate::driver::Request;
use crate::error::{EngineError, Result};
use crate::folder::RunStatus;
use crate::jail::Sandbox;
use crate::mcp::Server;
use crate::process::Launcher;
use crate::secrets::Secrets;
use crate::sync::lock;

pub(crate) struct Session {
    pub(super) runner: Arc<Runner>,
    pub(super) pinned: Arc<Pinned>,
    pub(super) flow: Arc<Flow>,
    pub(super) unattended: bool,
    run: String,
    servers: Mutex<HashMap<String, Arc<Server>>>,
    /// Made for the first script, since most flows start no process.
    launcher: OnceLock<Result<Launcher, String>>,
    sandbox: Sandbox,
    run_lock: Mutex<Option<OwnedFd>>,
}

impl Session {
    pub fn new(
        request: &Request,
        flow: &Arc<Flow>,
        state: &State,
        run_lock: OwnedFd,
    ) -> Result<Self> {
        let unpinned = || EngineError::NotARun(request.settings.roots.run.as_str().into());
        let (runner, pinned) =
            request.runner.clone().zip(state.history.pinned.clone()).ok_or_else(unpinned)?;
        runner.secrets().add_values_of(&flow.env);
        let unjailed = request.settings.unjailed;
        Ok(Self {
            flow: flow.clone(),
            unattended: request.unattended,
            run: request.settings.run.clone(),
            servers: Mutex::default(),
            launcher: OnceLock::new(),
            sandbox: if unjailed { Sandbox::DangerFullAccess } else { Sandbox::Local },
            run_lock: Mutex::new(Some(run_lock)),
            runner,
            pinned,
        })
    }

    pub fn is_dry(&self) -> bool {
        self.pinned.is_dry
    }

    pub fn is_out_of_time(&self, state: &State, now: Millis) -> bool {
        let pass = state.pass();
        let used = state.history.busy_ms + now.saturating_sub(pass.updated_at);
        pass.is_busy() && self.flow.max_runtime_ms.is_some_and(|limit| used >= limit)
    }

    pub fn note_opening(&self, state: &State) -> Result<()> {
        let Pinned { plan, context, is_dry, parent, .. } = &*self.pinned;
        if state.history.nodes().next().is_some() {
            return self.audit("flow_resume", json!({"name": plan.name}));
        }
        let mut details = json!({
            "name": plan.name, "version": self.flow.version, "dry_run": is_dry, "parent": parent,
            "context_keys": context.keys().collect::<Vec<_>>(),
        });
        if let Some(replay) = state.pass.as_ref().and_then(|pass| pass.settings.replay.as_ref()) {
            details["replay"] = replay.source.as_str().into();
        }
        self.audit("flow_start", details)
    }

    pub fn note_progress(&self, state: &State) {
        show(&self.runner.view, state, self.runner.secrets());
    }

    pub fn note_decision(&self, step: &str, question: &str, answer: &Answer) -> Result<()> {
        let Answer { value, by, reason, .. } = answer;
        let details = json!({"step_id": step, "question": question, "answer": value, "by": by, "reason": reason});
        self.audit("decision", details)
    }

    pub fn note_closing(&self, state: &State) -> Result<()> {
        log_closing(&self.runner.audit, state)
    }

    pub(super) fn audit(&self, kind: &str, details: Value) -> Result<()> {
        self.runner.audit(kind, &self.run, details)
    }

    /// The definition is read once in a pass.
    pub(super) fn server(&self, name: &str) -> Result<Arc<Server>, String> {
        let mut servers = lock(&self.servers);
        if let Some(known) = servers.get(name) {
            return Ok(known.clone());
        }
        let server = self.runner.server(self.runner.registry().find(name)?)?;
        servers.insert(name.into(), server.clone());
        Ok(server)
    }

    pub(super) fn launcher(&self) -> Result<Launcher, String> {
        let new = || {
            Launcher::new(
                self.runner.setup.program.clone(),
                self.sandbox,
                lock(&self.run_lock).take(),
            )
        };
        self.launcher.get_or_init(|| new().map_err(|error| error.to_string())).clone()
    }
}

/// For a flow that is cancelled while nobody drives it.
pub(crate) fn note_cancellation(state: &State) -> Result<()> {
    let Some(flow) = state.history.pinned.as_ref().and_then(|it| it.plan.flow.as_ref()) else {
        return Ok(());
    };
    let workspace = state.pass().settings.roots.workspace.as_ref();
    let (view, secrets) = (StateView::of(workspace), Secrets::from_environment());
    secrets.add_values_of(&flow.env);
    show(&view, state, &secrets);
    log_closing(&Audit::of(workspace), state).and(view.write())
}

/// A child run shows as the output of its parent's step.
fn show(view: &StateView, state: &State, secrets: &Secrets) {
    if state.history.pinned.as_ref().is_some_and(|pinned| pinned.parent.is_none()) {
        view.update(&state.pass().settings.run, &report(state, secrets));
    }
}

fn log_closing(audit: &Audit, state: &State) -> Result<()> {
    let status = RunStatus::of(state.pass(), false);
    let kind = if status.is_finished() { "flow_end" } else { "flow_parked" };
    audit.append(kind, Some(&state.pass().settings.run), json!({"status": status_name(status)}))
}
