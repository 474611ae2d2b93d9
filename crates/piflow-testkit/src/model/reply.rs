//! What the server can do with one request.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use futures::StreamExt;
use futures::stream;
use serde_json::{Value, json};

use super::request::Request;
use super::wire::{self, Block, Message};

#[derive(Clone, Debug, Default)]
pub struct Reply {
    steps: Vec<Step>,
    delivery: Delivery,
    headers: Vec<(String, String)>,
    delay: Duration,
}

#[derive(Clone, Debug)]
enum Step {
    Text(String),
    Call { name: String, arguments: Value },
    Write { path: String, content: String },
    Bash(String),
}

#[derive(Clone, Debug, Default)]
enum Delivery {
    #[default]
    Whole,
    OutOfTokens,
    Cut,
    Stalled,
    Silence,
    Status(u16, String),
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self::of(Step::Text(text.into()))
    }

    /// A final text that is a fenced return.
    pub fn returning(value: Value) -> Self {
        Self::text(format!("```json\n{value}\n```"))
    }

    /// Calls a tool by its own name; the prefix that an MCP client gave it is added.
    pub fn call(name: &str, arguments: Value) -> Self {
        Self::of(Step::Call { name: name.into(), arguments })
    }

    pub fn submit(value: Value) -> Self {
        Self::call("submit_result", value)
    }

    /// Writes a file with whichever tool the agent has for that.
    pub fn write(path: impl Into<String>, content: impl Into<String>) -> Self {
        Self::of(Step::Write { path: path.into(), content: content.into() })
    }

    /// Runs a command with whichever shell tool the agent has.
    pub fn bash(command: impl Into<String>) -> Self {
        Self::of(Step::Bash(command.into()))
    }

    /// An HTTP error in the shape that both OpenAI's and Anthropic's clients read.
    pub fn error(status: u16, message: &str) -> Self {
        let kind = match status {
            401 => "authentication_error",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        Self::status(status, json!({"type": "error", "error": {"type": kind, "message": message}}))
    }

    /// An HTTP error, or with 200 a stream, with exactly this body.
    pub fn status(status: u16, body: impl ToString) -> Self {
        Self { delivery: Delivery::Status(status, body.to_string()), ..Self::default() }
    }

    /// A stream of exactly these events, each named by its `type`.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::status(200, events.into_iter().map(wire::named).collect::<String>())
    }

    /// Never answers.
    pub fn silence() -> Self {
        Self { delivery: Delivery::Silence, ..Self::default() }
    }

    /// Adds the text or calls of `other` to the same response.
    pub fn and(mut self, other: Self) -> Self {
        self.steps.extend(other.steps);
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Closes the stream before its closing events.
    pub fn cut(self) -> Self {
        Self { delivery: Delivery::Cut, ..self }
    }

    /// Keeps the stream open in place of its closing events.
    pub fn stalled(self) -> Self {
        Self { delivery: Delivery::Stalled, ..self }
    }

    /// Ends because the output limit was reached.
    pub fn out_of_tokens(self) -> Self {
        Self { delivery: Delivery::OutOfTokens, ..self }
    }

    fn of(step: Step) -> Self {
        Self { steps: vec![step], ..Self::default() }
    }

    pub(super) async fn send(self, request: &Request, number: usize) -> Response {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let blocks = self.steps.into_iter().enumerate();
        let blocks = blocks.map(|(at, step)| step.block(request, format!("call_{number}_{at}")));
        let message = Message {
            id: format!("msg_{number}"),
            model: request.model(),
            blocks: blocks.collect(),
            out_of_tokens: matches!(self.delivery, Delivery::OutOfTokens),
        };
        let (content, closing) = wire::events(request.api, &message);
        let streamed = |body| (200, "text/event-stream", body);
        let (status, content_type, body) = match self.delivery {
            Delivery::Whole | Delivery::OutOfTokens => streamed(Body::from(content + &closing)),
            Delivery::Cut => streamed(Body::from(content)),
            Delivery::Stalled => {
                let start = stream::iter([Ok::<_, Infallible>(content)]);
                streamed(Body::from_stream(start.chain(stream::pending())))
            }
            Delivery::Silence => std::future::pending().await,
            Delivery::Status(200, events) => streamed(Body::from(events)),
            Delivery::Status(status, body) => (status, "application/json", Body::from(body)),
        };
        let response = Response::builder().status(status).header("content-type", content_type);
        let response = self.headers.iter().fold(response, |to, (name, it)| to.header(name, it));
        response.body(body).unwrap()
    }
}

impl Step {
    fn block(self, request: &Request, id: String) -> Block {
        let has = |tool| request.offer(tool).is_some();
        // With its newer models, Codex has every tool called from a script.
        let scripted = has("exec");
        let (name, arguments) = match self {
            Self::Text(text) => return Block::Text(text),
            Self::Call { name, arguments } => (name, arguments),
            Self::Write { path, content } if has("Write") => {
                ("Write".into(), json!({"file_path": path, "content": content}))
            }
            Self::Write { path, content } if scripted || has("exec_command") => {
                let command = format!("printf %s {} > {}", quote(&content), quote(&path));
                return Self::Bash(command).block(request, id);
            }
            Self::Write { path, content } => {
                ("write".into(), json!({"path": path, "content": content}))
            }
            Self::Bash(command) if scripted || has("exec_command") => {
                ("exec_command".into(), json!({"cmd": command}))
            }
            Self::Bash(command) => {
                (if has("Bash") { "Bash" } else { "bash" }.into(), json!({"command": command}))
            }
        };
        let offer = request.offer(&name);
        if scripted && offer.is_none() {
            let tool = format!("ALL_TOOLS.find(tool => tool.name.endsWith({name:?})).name");
            return Block::Script { id, source: format!("text(await tools[{tool}]({arguments}))") };
        }
        Block::Call {
            id,
            namespace: offer.as_ref().and_then(|offer| offer.namespace).map(String::from),
            name: offer.map_or(name, |offer| offer.name.into()),
            arguments: arguments.to_string(),
        }
    }
}

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
