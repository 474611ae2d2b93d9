//! The routes that need the queue: what can be run, and starting, resuming and pausing it.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use piflow_core::plan::Trigger;
use piflow_engine::clock;
use piflow_engine::flow::{self, Start};
use piflow_engine::telegram::setting;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Body, Guard, Path, Query};
use crate::queue::{Accepted, Origin, Queue, order};
use crate::runs::{QUEUED, Runs};
use crate::triggers::cron;
use crate::{Kind, Result, blocking};

pub const LONGEST_DELIVERY_ID: usize = 255;

#[derive(Clone)]
pub struct Api {
    pub queue: Arc<Queue>,
    pub runs: Arc<Runs>,
    pub guard: Arc<Guard>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FlowOptions {
    dry_run: bool,
    wait: bool,
}

/// A misspelt or unsupported `dry_run` must not start the real thing.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Wait {
    wait: bool,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    version: Option<u32>,
}

pub fn routes(api: Api) -> Router {
    Router::new()
        .route("/api/flows", get(flows))
        .route("/api/flows/{name}/run", post(run_flow))
        .route("/api/flows/{name}/versions/{version}/run", post(run_flow))
        .route("/api/workflows", get(workflows))
        .route("/api/workflows/{name}/run", post(run_workflow))
        .route("/api/runs/{run}/resume", post(resume))
        .route("/api/pause", post(pause))
        .route("/api/unpause", post(unpause))
        .with_state(api)
}

async fn flows(State(Api { queue, .. }): State<Api>) -> Json<Value> {
    let (loaded, now) = (queue.catalog.current(), clock::timestamp(clock::now()));
    let listings = loaded.flows.iter().map(|source| {
        let mut listing = source.listing(queue.runner.workspace());
        let Some(flow) = source.plan.as_ref().and_then(|plan| plan.flow.as_ref()) else {
            return listing;
        };
        listing["versions"] = json!(loaded.versions.get(&source.name));
        listing["nextFiring"] = json!(cron::timetable(&flow.trigger).and_then(|it| it.after(now)));
        if let Trigger::Webhook { secret_env: Some(name), .. } = &flow.trigger
            && setting(name).is_none()
        {
            listing["problem"] = format!("{name} is not set, so every delivery is refused").into();
        }
        listing
    });
    let paused = flow::is_paused(queue.runner.workspace());
    let mut answer = json!({"flows": listings.collect::<Vec<_>>(), "paused": paused});
    queue.runner.secrets().mask_value(&mut answer);
    Json(answer)
}

async fn workflows(State(Api { queue, .. }): State<Api>) -> Json<Value> {
    let loaded = queue.catalog.current();
    let listings = loaded.workflows.iter().map(|it| it.listing(queue.runner.workspace()));
    Json(json!({"workflows": listings.collect::<Vec<_>>()}))
}

async fn run_flow(
    State(api): State<Api>,
    Path(Named { name, version }): Path<Named>,
    Query(FlowOptions { dry_run, wait }): Query<FlowOptions>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let key = delivery_id(&headers, &["idempotency-key"])?;
    let given: Map<String, Value> = body.decode()?;
    let queue = api.queue.clone();
    let accepted = blocking(move || {
        let loaded = queue.catalog.refreshed()?;
        let source = loaded.flow(&name)?;
        // A rehearsal must not use up the key of the real thing.
        let kind = if dry_run { "dry-flow" } else { "flow" };
        let delivery = key.map(|key| format!("{kind} {} {key}", source.name));
        queue.accept(Origin::Api, delivery.as_deref(), || {
            let active = source.runnable()?;
            let plan = version.map_or(Ok(active), |it| queue.catalog.version(&source.name, it))?;
            let start = order::of_flow(&queue, &plan, &order::new_id(), |flow| {
                flow.admit(flow.preset_context().into_iter().chain(given).collect())
            })?;
            Ok(Start { is_dry: dry_run, ..start })
        })
    });
    let runner = api.queue.runner.clone();
    let answer = api.answer(accepted.await?, wait).await?;
    // The state view is what a dry run is for, so it must not lag behind the answer.
    if dry_run && wait {
        blocking(move || Ok(runner.write_state_view()?)).await?;
    }
    Ok(answer)
}

async fn run_workflow(
    State(api): State<Api>,
    Path(name): Path<String>,
    Query(Wait { wait }): Query<Wait>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let (key, args) = (delivery_id(&headers, &["idempotency-key"])?, body.decode()?);
    let queue = api.queue.clone();
    let accepted = blocking(move || {
        let delivery = key.map(|key| format!("workflow {name} {key}"));
        queue.accept(Origin::Api, delivery.as_deref(), || {
            let plan = queue.catalog.refreshed()?.workflow(&name)?.runnable()?;
            order::of_workflow(&queue, &plan, &order::new_id(), &args)
        })
    });
    api.answer(accepted.await?, wait).await
}

async fn resume(
    State(api): State<Api>,
    Path(run): Path<String>,
    Query(Wait { wait }): Query<Wait>,
) -> Result<Response> {
    let Api { queue, runs, .. } = api.clone();
    let accepted = blocking(move || {
        let folder = runs.find(&run)?;
        queue.catalog.refreshed()?;
        queue.resume(&folder)?;
        Ok(Accepted { folder, is_repeat: false })
    });
    api.answer(accepted.await?, wait).await
}

async fn pause(State(Api { queue, .. }): State<Api>) -> Result<Json<Value>> {
    blocking(move || Ok(flow::pause(queue.runner.workspace())?)).await?;
    Ok(Json(json!({"paused": true})))
}

async fn unpause(State(Api { queue, .. }): State<Api>) -> Result<Json<Value>> {
    if flow::is_switched_off() {
        let message = format!("the server was started with {}=0", flow::KILL_SWITCH);
        return Err(Kind::Conflict.because(message));
    }
    blocking(move || Ok(flow::unpause(queue.runner.workspace())?)).await?;
    Ok(Json(json!({"paused": false})))
}

impl Api {
    /// 202 with the run's status, or with `wait`, 200 with the whole run once it rests.
    pub(super) async fn answer(self, accepted: Accepted, wait: bool) -> Result<Response> {
        let Accepted { folder, is_repeat } = accepted;
        let run = self.runs.address(&folder);
        let location = header::HeaderValue::try_from(format!("/api/runs/{run}"));
        let location = location.ok().map(|it| [(header::LOCATION, it)]);
        if wait {
            self.queue.rested(&folder).await;
        } else if !is_repeat {
            let answer = Json(json!({"run": run, "status": QUEUED}));
            return Ok((StatusCode::ACCEPTED, location, answer).into_response());
        }
        let report = match blocking(move || self.runs.describe(&folder)).await {
            Err(error) if error.kind == Kind::NotFound => json!({"run": run, "status": "removed"}),
            report => report?,
        };
        if wait {
            return Ok((location, Json(report)).into_response());
        }
        let answer = Json(json!({"run": run, "status": report["status"]}));
        Ok((StatusCode::ACCEPTED, location, answer).into_response())
    }
}

/// The first of these headers that the request has.
pub(super) fn delivery_id(headers: &HeaderMap, names: &[&str]) -> Result<Option<String>> {
    let Some((name, id)) = names.iter().find_map(|name| Some((name, headers.get(*name)?))) else {
        return Ok(None);
    };
    let id = id.to_str().ok().filter(|id| (1..=LONGEST_DELIVERY_ID).contains(&id.len()));
    let unfit = || {
        Kind::Malformed.because(format!("`{name}` is 1 to {LONGEST_DELIVERY_ID} ASCII characters"))
    };
    Ok(Some(id.ok_or_else(unfit)?.into()))
}
