//! The runs of a project, whoever started them, as their folders tell them.

mod address;
mod feed;
mod list;
mod recent;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use piflow_core::plan::Flow;
use piflow_core::record::{Millis, Outcome, Parked};
use piflow_core::scheduler::State;
use piflow_engine::flow::status_name;
use piflow_engine::folder::control::{self, Cancellation};
use piflow_engine::folder::questions::{self, Marker, Reply, Typed};
use piflow_engine::folder::{RunFolder, RunStatus, Snapshot};
use piflow_engine::secrets::Secrets;
use piflow_engine::views::run_json;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::address::of as address_of;
pub use self::feed::Feed;
pub use self::list::{Filter, LARGEST_PAGE, Page, USUAL_PAGE};
use crate::{Kind, Result};

/// The status of a run that waits for a worker.
pub const QUEUED: &str = "queued";

/// Its methods block.
pub struct Runs {
    workspace: PathBuf,
    secrets: Secrets,
    host: Option<Arc<dyn Host>>,
    cache: Mutex<list::Cache>,
    recent: recent::Recent,
}

/// What drives runs in this process, and so knows things that their folders do not tell.
pub trait Host: Send + Sync {
    /// They include the variables of the MCP servers that it has started.
    fn secrets(&self) -> Secrets;
    fn in_hand(&self, folder: &RunFolder) -> Option<InHand>;
    /// Why the run could not be driven when that was last tried.
    fn trouble(&self, folder: &RunFolder) -> Option<String>;
    /// Something was written to the run's folder.
    fn nudge(&self, folder: &RunFolder);
}

/// A run that waits for a worker, or has one.
#[derive(Clone, Copy)]
pub struct InHand {
    pub is_queued: bool,
    /// The time of the journal's last record when somebody asked the run to go on.
    pub resume_past: Option<Millis>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    /// The node that asks. It may be left out while only one does.
    pub id: Option<String>,
    pub value: Value,
    pub reason: Option<String>,
    pub by: Option<String>,
    /// That of the question which the person saw.
    pub hash: Option<String>,
}

impl Runs {
    /// `workspace` is canonical.
    pub fn new(workspace: &Path, host: Option<Arc<dyn Host>>) -> Arc<Self> {
        let secrets = host.as_ref().map_or_else(Secrets::from_environment, |it| it.secrets());
        let (cache, recent) = Default::default();
        Arc::new(Self { workspace: workspace.into(), secrets, host, cache, recent })
    }

    pub fn address(&self, folder: &RunFolder) -> String {
        address::of(&self.workspace, folder)
    }

    pub fn find(&self, address: &str) -> Result<RunFolder> {
        address::find(&self.workspace, address)
    }

    /// The run, and the status to show for it. It learns the secrets that a flow quotes.
    pub(crate) fn read(&self, folder: &RunFolder) -> Result<(Arc<Snapshot>, &'static str)> {
        let (in_hand, run) = (self.in_hand(folder), self.recent.read(folder)?);
        self.secrets.add_values_of(flow_of(&run).into_iter().flat_map(|flow| &flow.env));
        let overruled = in_hand.and_then(|it| it.overrule(run.status(), run.pass().updated_at));
        let status = overruled.unwrap_or(status_name(run.status()));
        Ok((run, status))
    }

    pub(crate) fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    /// Why the server could not drive the run when it last tried.
    pub(crate) fn trouble(&self, folder: &RunFolder) -> Option<String> {
        Some(self.secrets.mask(&self.host()?.trouble(folder)?).into())
    }

    /// `run.json` as of now, with the run's address, its open questions and a flow's values.
    pub fn describe(&self, folder: &RunFolder) -> Result<Value> {
        let (run, status) = self.read(folder)?;
        let text = run_json(&run.state, run.is_driven, &self.secrets);
        let mut report: Value = serde_json::from_str(&text).expect("bug: a view is not JSON");
        if flow_of(&run).is_some() {
            let mut values = piflow_engine::flow::report(&run.state, &self.secrets);
            let keys = [
                ("version", "version"),
                ("dryRun", "dry_run"),
                ("context", "context"),
                ("steps", "step_state"),
            ];
            keys.into_iter().for_each(|(ours, theirs)| report[ours] = values[theirs].take());
        }
        let question = |marker: &Marker| {
            let mut question = json!(marker);
            question["reply"] = json!(marker.waiting_reply(folder));
            question["undelivered"] = json!(marker.undelivered(folder));
            question
        };
        report["questions"] = Marker::open_in(&run).iter().map(question).collect();
        self.secrets.mask_value(&mut report["questions"]);
        report["run"] = self.address(folder).into();
        report["folder"] = folder.root().to_string_lossy().into();
        report["status"] = status.into();
        if status != status_name(run.status()) {
            (report["done"], report["ok"]) = (false.into(), Value::Null);
        }
        let over_budget = budget_trouble(&run.state).filter(|_| status == run.status().name());
        if let Some(trouble) = self.trouble(folder).or(over_budget.map(Into::into)) {
            report["trouble"] = trouble.into();
        }
        Ok(report)
    }

    /// The first answer to a question wins, wherever it is given.
    pub fn reply(&self, folder: &RunFolder, answer: Answer) -> Result<Reply> {
        let text = match &answer.value {
            Value::String(text) => text.clone(),
            value @ (Value::Bool(_) | Value::Number(_)) => value.to_string(),
            Value::Null | Value::Array(_) | Value::Object(_) => {
                return Err(Kind::Invalid.because("`value` is text, true or false"));
            }
        };
        let run = folder.read()?;
        let open = Marker::open_in(&run);
        let id = match (answer.id, &open[..]) {
            (Some(id), _) => id,
            (None, [only]) => only.node_id.clone(),
            (None, []) => return Err(Kind::Conflict.because("the run has no open question")),
            (None, several) => {
                let ids: Vec<_> = several.iter().map(|it| it.node_id.as_str()).collect();
                let message = format!("that is ambiguous; set `id` to one of: {}", ids.join(", "));
                return Err(Kind::Invalid.because(message));
            }
        };
        let is_unanswered = |it: &Marker| it.node_id == id && it.reply.is_none();
        if run.status().is_finished() && Marker::all(folder).iter().any(is_unanswered) {
            return Err(ended(run.status()));
        }
        let Answer { reason, by, hash, .. } = answer;
        let by = by.or(Some("api".into()));
        let hash = hash.as_deref().or(Marker::hash_among(&open, &id));
        let typed = Typed { id: &id, text: &text, reason, by, hash };
        let reply = questions::reply(folder, typed)?;
        self.host().into_iter().for_each(|host| host.nudge(folder));
        Ok(reply)
    }

    /// Returns once the run's processes are gone.
    pub fn cancel(&self, folder: &RunFolder) -> Result<Value> {
        match control::cancel(folder)? {
            Cancellation::Done | Cancellation::TooLate(RunStatus::Cancelled) => {}
            Cancellation::TooLate(status) => return Err(ended(status)),
        }
        self.host().into_iter().for_each(|host| host.nudge(folder));
        Ok(json!({"run": self.address(folder), "status": RunStatus::Cancelled}))
    }

    fn in_hand(&self, folder: &RunFolder) -> Option<InHand> {
        self.host()?.in_hand(folder)
    }

    fn host(&self) -> Option<&dyn Host> {
        self.host.as_deref()
    }
}

impl InHand {
    /// The status to show in place of the journal's, which cannot tell a run that is about to be
    /// driven from one that has stopped. The host has to be asked before the journal is read.
    fn overrule(self, status: RunStatus, updated_at: Millis) -> Option<&'static str> {
        let is_due = status == RunStatus::Interrupted || self.resume_past == Some(updated_at);
        match self.is_queued {
            true => (is_due || !status.is_finished()).then_some(QUEUED),
            false => is_due.then_some(RunStatus::Running.name()),
        }
    }
}

/// Why its budget holds the run, which its status does not tell from a pause.
pub(crate) fn budget_trouble(state: &State) -> Option<&'static str> {
    match state.pass().closed? {
        Outcome::Parked(Parked::Budget) => Some("its budget is spent"),
        Outcome::Parked(Parked::UnknownCost) => {
            Some("a model has no price, so only a budget in tokens can be kept")
        }
        _ => None,
    }
}

fn flow_of(run: &Snapshot) -> Option<&Flow> {
    run.state.history.pinned.as_ref()?.plan.flow.as_deref()
}

fn ended(status: RunStatus) -> crate::Error {
    Kind::Conflict.because(format!("the run has ended: {}", status.name())).with("status", status)
}
