//! The routes about runs that exist. They drive nothing, so they need no queue.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Body, Path, Query};
use crate::runs::{Feed, Filter, Page, Runs};
use crate::{Error, Kind, Result, blocking};

const FEED_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct After {
    after: Option<usize>,
}

pub fn routes(runs: Arc<Runs>) -> Router {
    Router::new()
        .route("/api/runs", get(list))
        .route("/api/runs/{run}", get(one))
        .route("/api/runs/{run}/events", get(events))
        .route("/api/runs/{run}/reply", post(reply))
        .route("/api/runs/{run}/cancel", post(cancel))
        .with_state(runs)
}

async fn list(State(runs): State<Arc<Runs>>, Query(filter): Query<Filter>) -> Result<Json<Page>> {
    blocking(move || runs.list(&filter)).await.map(Json)
}

async fn one(State(runs): State<Arc<Runs>>, Path(run): Path<String>) -> Result<Json<Value>> {
    blocking(move || runs.describe(&runs.find(&run)?)).await.map(Json)
}

async fn reply(
    State(runs): State<Arc<Runs>>,
    Path(run): Path<String>,
    body: Body,
) -> Result<Json<Value>> {
    let answer = body.decode()?;
    blocking(move || runs.reply(&runs.find(&run)?, answer)).await.map(|it| Json(json!(it)))
}

async fn cancel(State(runs): State<Arc<Runs>>, Path(run): Path<String>) -> Result<Json<Value>> {
    blocking(move || runs.cancel(&runs.find(&run)?)).await.map(Json)
}

async fn events(
    State(runs): State<Arc<Runs>>,
    Path(run): Path<String>,
    Query(After { after }): Query<After>,
    headers: HeaderMap,
) -> Result<impl IntoResponse> {
    let last_id = headers.get("last-event-id").map(|id| {
        let id = id.to_str().ok().and_then(|id| id.parse().ok());
        id.ok_or_else(|| Kind::Malformed.because("`Last-Event-ID` is not the id of an event"))
    });
    let after = last_id.transpose()?.or(after).unwrap_or(0);
    let feed = blocking(move || Ok(Feed::new(runs.find(&run)?, runs, after))).await?;
    let batches = stream::unfold((Some(feed), Duration::ZERO), async |(feed, pause)| {
        let mut feed = feed?;
        tokio::time::sleep(pause).await;
        let (batch, feed) = match blocking(move || Ok((feed.poll()?, feed))).await {
            Ok((batch, feed)) => {
                let event = |(id, data): (usize, Value)| {
                    Event::default().id(id.to_string()).data(data.to_string())
                };
                (batch.into_iter().map(event).collect(), Some(feed).filter(|it| !it.has_ended()))
            }
            Err(error) => (vec![failure(&error)], None),
        };
        Some((stream::iter(batch), (feed, FEED_INTERVAL)))
    });
    Ok(Sse::new(batches.flatten().map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new()))
}

fn failure(error: &Error) -> Event {
    Event::default().data(json!({"type": "error", "error": error.message}).to_string())
}
