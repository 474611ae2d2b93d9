//! The runs of a project, whoever started them, as their folders tell them.

mod address;
mod feed;
mod list;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use piflow_engine::error::EngineError;
use piflow_engine::folder::control::{self, Cancellation};
use piflow_engine::folder::questions::{self, Marker, Reply, Typed};
use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_engine::secrets::Secrets;
use piflow_engine::views::{RunSummary, run_json};
use serde::Deserialize;
use serde_json::{Value, json};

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
}

/// What drives runs in this process, and so knows things that their folders do not tell.
pub trait Host: Send + Sync {
    /// The accepted runs that have no journal, or just this one.
    fn unstarted(&self, only: Option<&RunFolder>) -> Result<Vec<Unstarted>>;
    fn is_queued(&self, folder: &RunFolder) -> bool;
    /// Whether it is queued or being driven here.
    fn is_in_hand(&self, folder: &RunFolder) -> bool;
    /// Cancels a run that has no journal. Returns false if it has one.
    fn withdraw(&self, folder: &RunFolder) -> Result<bool>;
    /// Something was written to the run's folder.
    fn nudge(&self, folder: &RunFolder);
}

pub struct Unstarted {
    pub summary: RunSummary,
    /// Why it could not start.
    pub error: Option<String>,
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
        let (secrets, cache) = (Secrets::from_environment(), Mutex::default());
        Arc::new(Self { workspace: workspace.into(), secrets, host, cache })
    }

    pub fn address(&self, folder: &RunFolder) -> String {
        address::of(&self.workspace, folder)
    }

    pub fn find(&self, address: &str) -> Result<RunFolder> {
        // In this order, a run that gets its journal meanwhile is still found.
        address::find(&self.workspace, address, |folder| {
            self.is_in_hand(folder)
                || folder.exists()
                || self.unstarted(folder).is_ok_and(|it| it.is_some())
        })
    }

    /// `run.json` as of now, with the run's address and its open questions.
    pub fn describe(&self, folder: &RunFolder) -> Result<Value> {
        let is_queued = self.host().is_some_and(|host| host.is_queued(folder));
        let run = match folder.read() {
            Err(EngineError::NotARun(_)) => match self.unstarted(folder)? {
                Some(unstarted) => return Ok(unstarted.describe()),
                None => folder.read()?,
            },
            read => read?,
        };
        let text = run_json(&run.state, run.is_driven, &self.secrets);
        let mut report: Value = serde_json::from_str(&text).expect("bug: a view is not JSON");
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
        if is_queued {
            (report["status"], report["done"]) = (QUEUED.into(), false.into());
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
        let typed = Typed { id: &id, text: &text, reason, by, hash: hash.as_deref() };
        let reply = questions::reply(folder, typed)?;
        self.host().into_iter().for_each(|host| host.nudge(folder));
        Ok(reply)
    }

    /// Returns once the run's processes are gone.
    pub fn cancel(&self, folder: &RunFolder) -> Result<Value> {
        if !self.host().map_or(Ok(false), |host| host.withdraw(folder))? {
            match control::cancel(folder)? {
                Cancellation::Done | Cancellation::TooLate(RunStatus::Cancelled) => {}
                Cancellation::TooLate(status) => return Err(ended(status)),
            }
            self.host().into_iter().for_each(|host| host.nudge(folder));
        }
        Ok(json!({"run": self.address(folder), "status": RunStatus::Cancelled}))
    }

    fn is_in_hand(&self, folder: &RunFolder) -> bool {
        self.host().is_some_and(|host| host.is_in_hand(folder))
    }

    fn unstarted(&self, folder: &RunFolder) -> Result<Option<Unstarted>> {
        self.host().map_or(Ok(None), |host| Ok(host.unstarted(Some(folder))?.pop()))
    }

    fn host(&self) -> Option<&dyn Host> {
        self.host.as_deref()
    }
}

impl Unstarted {
    fn describe(self) -> Value {
        let RunSummary { run, source, status, folder, started_at, updated_at, .. } = self.summary;
        let mut report = json!({
            "run": run, "source": source, "status": status, "done": status != QUEUED,
            "startedAt": started_at, "updatedAt": updated_at, "folder": folder,
            "nodes": {}, "questions": [],
        });
        if let Some(message) = self.error {
            report["error"] = json!({"kind": "start", "message": message});
        }
        report
    }
}

fn ended(status: RunStatus) -> crate::Error {
    Kind::Conflict.because(format!("the run has ended: {}", status.name())).with("status", status)
}
