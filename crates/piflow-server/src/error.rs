//! Why something was not done, in a form that suits HTTP, a chat and an MCP client alike.

use std::fmt::Display;

use piflow_engine::error::EngineError;
use piflow_engine::folder::questions::ReplyError;
use serde::Serialize;
use serde_json::{Map, Value, json};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    #[serde(rename = "code")]
    pub kind: Kind,
    #[serde(rename = "error")]
    pub message: String,
    /// Facts for programs, such as diagnostics.
    #[serde(flatten)]
    pub details: Box<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The request cannot be read.
    Malformed,
    Unauthorized,
    NotFound,
    WrongMethod,
    TooSlow,
    /// The request does not fit the state of things.
    Conflict,
    TooLarge,
    /// The request can be read, and what it says is wrong.
    Invalid,
    RateLimited,
    QueueFull,
    Stopping,
    Internal,
}

impl Kind {
    pub fn because(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string(), details: Box::default() }
    }
}

impl Error {
    pub fn with(mut self, key: &str, detail: impl Serialize) -> Self {
        self.details.insert(key.into(), json!(detail));
        self
    }
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        let kind = match error {
            EngineError::NotARun(_) => Kind::NotFound,
            EngineError::MissingArgs(_) | EngineError::NotReady(_) => Kind::Invalid,
            EngineError::Driven(_) | EngineError::OtherWorkflow { .. } => Kind::Conflict,
            _ => Kind::Internal,
        };
        kind.because(error)
    }
}

impl From<ReplyError> for Error {
    fn from(error: ReplyError) -> Self {
        match error {
            ReplyError::NotAsked(_) | ReplyError::Outdated(_) => Kind::Conflict.because(error),
            ReplyError::Answered(ref first) => Kind::Conflict.because(&error).with("reply", first),
            ReplyError::Unfit { .. } => Kind::Invalid.because(error),
            ReplyError::Engine(error) => error.into(),
        }
    }
}
