//! The web monitor: its page, and the routes that the page reads. None of them writes.

mod alone;
mod bounds;
mod files;
mod findings;
mod graph;
mod inbox;
mod node;
mod page;
mod records;
mod steps;

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use piflow_core::record::NodeIx;
use piflow_engine::folder::{RunFolder, Snapshot};
use piflow_engine::secrets::Secrets;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::alone::serve_alone;
pub use self::page::page;
use crate::http::{Path, Query};
use crate::runs::Runs;
use crate::{Kind, Result, blocking};

const ATTEMPT: &str = "/api/runs/{run}/nodes/{node}/attempts/{attempt}";
/// Joins a run's address and the name of one of its child runs. No id has it.
const CHILD_MARK: char = '~';

#[derive(Clone)]
struct Monitor {
    runs: Arc<Runs>,
}

/// A run as one request finds it.
struct Run {
    address: String,
    /// The address of the run whose step this one is.
    parent: Option<String>,
    status: &'static str,
    /// Why the server could not drive it.
    trouble: Option<String>,
    folder: RunFolder,
    snapshot: Arc<Snapshot>,
    secrets: Secrets,
}

/// An attempt that the journal knows, whether or not it has ended.
struct Place<'a> {
    run: &'a Run,
    id: &'a str,
    number: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoQuery {}

/// They belong behind the token.
pub fn routes(runs: Arc<Runs>) -> Router {
    Router::new()
        .route("/api/inbox", get(inbox))
        .route("/api/runs/{run}/graph", of_run(graph::of))
        .route("/api/runs/{run}/findings", of_run(findings::of))
        .route("/api/runs/{run}/file", get(current_file))
        .route("/api/runs/{run}/nodes/{node}", get(node))
        .route(&format!("{ATTEMPT}/prompt"), of_attempt(|place, NoQuery {}| records::prompt(place)))
        .route(&format!("{ATTEMPT}/output"), of_attempt(|place, NoQuery {}| records::output(place)))
        .route(&format!("{ATTEMPT}/transcript"), of_attempt(records::transcript))
        .route(&format!("{ATTEMPT}/file"), of_attempt(files::written))
        .route(&format!("{ATTEMPT}/diff"), of_attempt(files::diff))
        .with_state(Monitor { runs })
}

async fn inbox(State(monitor): State<Monitor>) -> Result<Json<Value>> {
    blocking(move || Ok(inbox::all(&monitor))).await.map(Json)
}

async fn current_file(
    State(monitor): State<Monitor>,
    Path(run): Path<String>,
    Query(query): Query<files::Named>,
) -> Result<Json<Value>> {
    blocking(move || files::current(&monitor.open(&run)?, query)).await.map(Json)
}

async fn node(
    State(monitor): State<Monitor>,
    Path((run, id)): Path<(String, String)>,
) -> Result<Json<Value>> {
    let describe = move || {
        let run = monitor.open(&run)?;
        Ok(node::describe(&run, run.node(&id)?))
    };
    blocking(describe).await.map(Json)
}

fn of_run(read: fn(&Run) -> Value) -> MethodRouter<Monitor> {
    get(move |State(monitor): State<Monitor>, Path(run): Path<String>| async move {
        blocking(move || Ok(read(&monitor.open(&run)?))).await.map(Json)
    })
}

fn of_attempt<Q: DeserializeOwned + Send + 'static>(
    read: fn(&Place<'_>, Q) -> Result<Value>,
) -> MethodRouter<Monitor> {
    get(
        move |State(monitor): State<Monitor>,
              Path((run, id, number)): Path<(String, String, u32)>,
              Query(query): Query<Q>| async move {
            blocking(move || read(&monitor.open(&run)?.place(&id, number)?, query)).await.map(Json)
        },
    )
}

impl Monitor {
    fn open(&self, address: &str) -> Result<Run> {
        let id_start = address.rfind(':').unwrap_or(0);
        let end = address[id_start..].find(CHILD_MARK).map_or(address.len(), |at| id_start + at);
        let outermost = self.read(self.runs.find(&address[..end])?)?;
        address[end..].split(CHILD_MARK).skip(1).try_fold(outermost, |run, name| run.child(name))
    }

    fn read(&self, folder: RunFolder) -> Result<Run> {
        let (snapshot, status) = self.runs.read(&folder)?;
        Ok(Run {
            address: self.runs.address(&folder),
            parent: None,
            status,
            trouble: self.runs.trouble(&folder),
            secrets: self.runs.secrets().clone(),
            folder,
            snapshot,
        })
    }
}

impl Run {
    fn node(&self, id: &str) -> Result<NodeIx> {
        let node = self.snapshot.pass().graph.find(id);
        node.ok_or_else(|| Kind::NotFound.because(format!("the run has no node `{id}`")))
    }

    fn place(&self, id: &str, number: u32) -> Result<Place<'_>> {
        let id = &self.snapshot.pass().graph[self.node(id)?].id;
        let past = self.snapshot.state.history.node(id);
        let is_open = past.open.as_ref().is_some_and(|open| open.number == number);
        if !is_open && past.attempt(number).is_none() {
            return Err(Kind::NotFound.because(format!("`{id}` has no attempt {number}")));
        }
        Ok(Place { run: self, id, number })
    }
}

impl Place<'_> {
    /// Absent while it is running.
    fn attempt(&self) -> Option<&piflow_core::record::Attempt> {
        self.run.snapshot.state.history.node(self.id).attempt(self.number).map(Arc::as_ref)
    }
}
