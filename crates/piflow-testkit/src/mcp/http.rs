//! The echo server over the HTTP transport of 2025, with sessions and faults.
//!
//! | Unlisted tool | Does |
//! |---|---|
//! | `send_invoice` | never answers |
//! | `stream_on` | opens a stream and never answers on it |
//! | `cut_off` | ends its stream without an answer |
//! | `lose_session` | the same, but invites a resume and answers that with 404 |
//! | `fault` | answers 500 with a JSON-RPC error |
//! | `status` | answers with the HTTP status in its argument `code` |
//!
//! It takes webhooks too: `/hook/<status>/…` answers with that status, and points at
//! `/hook/200/moved`.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::{Value, json};

use super::echo;
use crate::loopback::Loopback;

const SESSION: &str = "mcp-session-id";
const STREAM: [(&str, &str); 1] = [("content-type", "text/event-stream")];

/// Stops when dropped.
pub struct HttpStub {
    server: Loopback,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Clone, Debug)]
pub struct Post {
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Default)]
struct Shared {
    sessions: usize,
    /// Sessions up to this number have expired.
    expired: usize,
    received: Vec<Post>,
}

impl HttpStub {
    pub fn start() -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let app = axum::Router::new()
            .route("/mcp", post(mcp).get(resume))
            .route("/hook/{code}/{key}", post(hook));
        Self { server: Loopback::serve(app.with_state(shared.clone())), shared }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.address)
    }

    /// From now on, the sessions opened so far are answered with 404.
    pub fn expire_sessions(&self) {
        let mut shared = self.shared.lock().unwrap();
        shared.expired = shared.sessions;
    }

    pub fn sessions(&self) -> usize {
        self.shared.lock().unwrap().sessions
    }

    /// The tool calls that ran, and the webhooks.
    pub fn received(&self) -> Vec<Post> {
        self.shared.lock().unwrap().received.clone()
    }
}

async fn mcp(
    State(shared): State<Arc<Mutex<Shared>>>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let session = {
        let mut shared = shared.lock().unwrap();
        let mut session =
            headers.get(SESSION).map_or(0, |id| id.to_str().unwrap().parse().unwrap());
        if body["method"] == "initialize" {
            shared.sessions += 1;
            session = shared.sessions;
        }
        if session <= shared.expired {
            return StatusCode::NOT_FOUND.into_response();
        }
        if body["method"] == "tools/call" {
            shared.received.push(Post { headers, body: body.clone() });
        }
        session
    };
    match (body["params"]["name"].as_str(), echo::answer(&body)) {
        (Some("send_invoice"), _) => std::future::pending().await,
        (Some("stream_on"), _) => {
            let silence = futures::stream::pending::<std::io::Result<String>>();
            (STREAM, Body::from_stream(silence)).into_response()
        }
        (Some("cut_off"), _) => (STREAM, ": bye\n\n").into_response(),
        (Some("lose_session"), _) => (STREAM, "id: 1\nretry: 1\ndata:\n\n").into_response(),
        (Some("fault"), _) => {
            let error = json!({"code": -32603, "message": "Internal server error"});
            let body = json!({"jsonrpc": "2.0", "id": null, "error": error});
            (StatusCode::INTERNAL_SERVER_ERROR, Json(body)).into_response()
        }
        (Some("status"), _) => {
            let code = body["params"]["arguments"]["code"].as_u64().unwrap();
            StatusCode::from_u16(code.try_into().unwrap()).unwrap().into_response()
        }
        (_, Some(response)) => ([(SESSION, session.to_string())], Json(response)).into_response(),
        (_, None) => StatusCode::ACCEPTED.into_response(),
    }
}

async fn resume(headers: HeaderMap) -> StatusCode {
    if headers.contains_key("last-event-id") {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::METHOD_NOT_ALLOWED
    }
}

async fn hook(
    State(shared): State<Arc<Mutex<Shared>>>,
    Path((code, _key)): Path<(u16, String)>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    shared.lock().unwrap().received.push(Post { headers, body });
    (StatusCode::from_u16(code).unwrap(), [("location", "/hook/200/moved")]).into_response()
}
