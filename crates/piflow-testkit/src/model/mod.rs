//! A model server on loopback that answers from scripts.
//!
//! ```ignore
//! let server = ModelServer::start();
//! server.configure_pi(&home);
//! server.on("Write the plan", [Reply::write("plan.md", "1. Test"), Reply::text("Done.")]);
//! ```
//!
//! A request is answered by the first script whose cue occurs in the prompt and which has a reply
//! to give; with none, by a 400 that quotes the prompt. Each response reports 60 fresh and 40 cached
//! input tokens and 20 output tokens.

mod reply;
mod request;
mod wire;

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::json;

pub use self::reply::Reply;
pub use self::request::Request;
use crate::loopback::Loopback;

/// The only key that the server accepts.
pub const API_KEY: &str = "sk-invented-5f3a9c1e7b2d4086";
/// `/v1/oauth/token` trades it for [`API_KEY`], once.
pub const REFRESH_TOKEN: &str = "invented-refresh-1";
/// The provider that [`ModelServer::configure_pi`] makes pi's default. It speaks chat completions.
pub const PROVIDER: &str = "scripted";
/// Its models. The first is the default and the last has no price; a response from the others
/// costs $0.000492.
pub const MODELS: [&str; 3] = ["small", "large", "unpriced"];

/// Stops when dropped.
pub struct ModelServer {
    loopback: Loopback,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    scripts: Vec<Script>,
    requests: Vec<Request>,
    renewed: bool,
}

struct Script {
    cue: String,
    next: Box<NextReply>,
}

type NextReply = dyn FnMut(&Request) -> Option<Reply> + Send;

impl ModelServer {
    pub fn start() -> Self {
        let shared = Arc::<Mutex<Shared>>::default();
        let app = axum::Router::new()
            .route("/v1/oauth/token", post(renew))
            .route("/api/ps", get(loaded_models))
            .fallback(serve)
            .layer(DefaultBodyLimit::disable());
        Self { loopback: Loopback::serve(app.with_state(shared.clone())), shared }
    }

    /// Without `/v1`, as Anthropic's clients want it.
    pub fn origin(&self) -> String {
        format!("http://{}", self.loopback.address)
    }

    /// With `/v1`, as OpenAI's clients want it.
    pub fn base_url(&self) -> String {
        format!("{}/v1", self.origin())
    }

    /// Gives each reply once, in order. For a later attempt, list more or call this again.
    pub fn on(&self, cue: &str, replies: impl IntoIterator<Item = Reply>) -> &Self {
        let mut replies = VecDeque::from_iter(replies);
        self.answer(cue, move |_| replies.pop_front())
    }

    /// Plays the replies from the start after every prompt, also to many conversations at once.
    pub fn on_each(&self, cue: &str, replies: impl IntoIterator<Item = Reply>) -> &Self {
        let replies = Vec::from_iter(replies);
        self.answer(cue, move |request| replies.get(request.turn()).cloned())
    }

    /// Gives the same reply however often it is asked.
    pub fn always(&self, cue: &str, reply: Reply) -> &Self {
        self.answer(cue, move |_| Some(reply.clone()))
    }

    /// Computes replies; `None` leaves the request to later scripts.
    pub fn answer(
        &self,
        cue: &str,
        next: impl FnMut(&Request) -> Option<Reply> + Send + 'static,
    ) -> &Self {
        self.shared.lock().unwrap().scripts.push(Script { cue: cue.into(), next: Box::new(next) });
        self
    }

    /// The requests so far whose prompt holds `cue`; all of them for `""`.
    pub fn requests(&self, cue: &str) -> Vec<Request> {
        let shared = self.shared.lock().unwrap();
        shared.requests.iter().filter(|request| request.prompt().contains(cue)).cloned().collect()
    }

    /// Makes this server pi's default in a scratch home folder, with pi's own retries off. Two more
    /// providers serve the model `medium` over Anthropic's API, and `gpt-6` and the plain `gpt-4.1`
    /// over the Responses API.
    pub fn configure_pi(&self, home: &Path) {
        let cost = json!({"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 0});
        let priced = |id| json!({"id": id, "reasoning": true, "cost": cost});
        let [small, large, unpriced] = MODELS;
        let models = json!({"providers": {
            PROVIDER: {
                "baseUrl": self.base_url(), "api": "openai-completions", "apiKey": API_KEY,
                "models": [priced(small), priced(large), {"id": unpriced}],
            },
            "scripted-messages": {
                "baseUrl": self.origin(), "api": "anthropic-messages", "apiKey": API_KEY,
                "models": [priced("medium")],
            },
            "scripted-responses": {
                "baseUrl": self.base_url(), "api": "openai-responses", "apiKey": API_KEY,
                "models": [priced("gpt-6"), {"id": "gpt-4.1"}],
            },
        }});
        let settings = json!({
            "defaultProvider": PROVIDER, "defaultModel": small, "retry": {"enabled": false},
        });
        write(&home.join(".pi/agent/models.json"), &models.to_string());
        write(&home.join(".pi/agent/settings.json"), &settings.to_string());
    }

    /// Points Claude Code at this server in a scratch home folder, with its own retries off.
    pub fn configure_claude(&self, home: &Path) {
        let settings = json!({"env": {
            "ANTHROPIC_BASE_URL": self.origin(),
            "ANTHROPIC_API_KEY": API_KEY,
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }});
        write(&home.join(".claude/settings.json"), &settings.to_string());
    }

    /// Points Codex at this server in a scratch home folder, with its own retries off.
    pub fn configure_codex(&self, home: &Path) {
        let (url, model) = (self.base_url(), MODELS[0]);
        let config = format!(
            r#"model = "{model}"
model_provider = "{PROVIDER}"

[model_providers.{PROVIDER}]
name = "Scripted"
base_url = "{url}"
experimental_bearer_token = "{API_KEY}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"#
        );
        write(&home.join(".codex/config.toml"), &config);
    }
}

fn write(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

async fn serve(
    State(shared): State<Arc<Mutex<Shared>>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let Some(request) = Request::read(uri.path(), &headers, &body) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let (reply, number) = shared.lock().unwrap().reply_to(&request);
    reply.send(&request, number).await
}

/// As Ollama lists them.
async fn loaded_models() -> Json<serde_json::Value> {
    Json(json!({"models": [{"model": format!("{}:latest", MODELS[0]), "context_length": 4096}]}))
}

async fn renew(State(shared): State<Arc<Mutex<Shared>>>, form: String) -> Response {
    let used = std::mem::replace(&mut shared.lock().unwrap().renewed, true);
    if used || !form.contains(REFRESH_TOKEN) {
        return (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response();
    }
    let next = "invented-refresh-2";
    Json(json!({"access_token": API_KEY, "refresh_token": next, "expires_in": 3600}))
        .into_response()
}

impl Shared {
    fn reply_to(&mut self, request: &Request) -> (Reply, usize) {
        self.requests.push(request.clone());
        let prompt = request.prompt();
        let reply = if request.key() == Some(API_KEY) {
            let mut cued = self.scripts.iter_mut().filter(|script| prompt.contains(&script.cue));
            cued.find_map(|script| (script.next)(request)).unwrap_or_else(|| {
                let start: String = prompt.chars().take(200).collect();
                Reply::error(400, &format!("no scripted reply is left for {start:?}"))
            })
        } else {
            Reply::error(401, "the scripted server does not know this key")
        };
        (reply, self.requests.len())
    }
}
