//! Puts the protocol library's errors into words, and says whether the request can have run.

use rmcp::ErrorData;
use rmcp::model::ErrorCode;
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::http;
use crate::tools::call::{Interrupted, MAX_RESULT_BYTES};

/// rmcp reports these two losses as if the server had sent an internal error.
const LOST_SESSION: [&str; 2] = [
    "streamable HTTP session was re-initialized before the response arrived",
    "Session expired (HTTP 404)",
];

/// What the official SDKs say of a request of their own that got no answer. A server that passes
/// calls on to another sends that back as its error.
const LOST_BEHIND: [&str; 3] =
    ["request timed out", "timed out while waiting", "connection closed"];

pub(super) struct Failure {
    pub kind: Kind,
    /// Goes after the server's name.
    pub words: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The server answered with an error.
    Answered,
    /// The server answered with JSON-RPC's internal error, which does not say how far it got.
    Faulted,
    /// The request reached the server and was turned away before any work.
    Refused,
    /// The request did not reach the server.
    NotSent,
    /// The connection ended after the request was sent.
    Lost,
    /// No usable answer came, though the connection may still work.
    Unanswered,
}

impl Failure {
    pub fn new(kind: Kind, words: impl Into<String>) -> Self {
        Self { kind, words: words.into() }
    }

    fn closed() -> Self {
        Self::new(Kind::Lost, "closed the connection without answering")
    }

    fn too_large() -> Self {
        let words = format!("sent an answer of more than {} MiB", MAX_RESULT_BYTES >> 20);
        Self::new(Kind::Unanswered, words)
    }

    fn unreadable(error: impl std::fmt::Display) -> Self {
        Self::new(Kind::Unanswered, format!("gave no usable answer: {error}"))
    }
}

impl From<Interrupted> for Failure {
    fn from(interrupted: Interrupted) -> Self {
        Self::new(Kind::Unanswered, format!("had not answered when {interrupted}"))
    }
}

impl From<ErrorData> for Failure {
    fn from(ErrorData { code, message, .. }: ErrorData) -> Self {
        if code == ErrorCode::INTERNAL_ERROR && LOST_SESSION.contains(&&*message) {
            return Self::new(Kind::Unanswered, "ended the session without answering");
        }
        let kind = match code {
            _ if LOST_BEHIND.iter().any(|it| message.to_lowercase().contains(it)) => {
                Kind::Unanswered
            }
            ErrorCode::INTERNAL_ERROR => Kind::Faulted,
            _ => Kind::Answered,
        };
        Self::new(kind, format!("answered with error {}: {message}", code.0))
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::closed(),
            ServiceError::ResponseTooLarge { .. } => Self::too_large(),
            other => Self::unreadable(other),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::closed(),
            ClientInitializeError::ResponseTooLarge { .. } => Self::too_large(),
            error @ ClientInitializeError::UncorrelatedErrorResponse { .. } => {
                Self::new(Kind::Refused, format!("refused the handshake: {error}"))
            }
            other => Self::unreadable(other),
        }
    }
}

impl From<DynamicTransportError> for Failure {
    fn from(error: DynamicTransportError) -> Self {
        match error.error.downcast::<StreamableHttpError<reqwest::Error>>() {
            Ok(error) => (*error).into(),
            // A write to a pipe failed, so the line that carries the request was never finished.
            Err(_) => Self::new(Kind::NotSent, "is no longer reading its stdin"),
        }
    }
}

impl From<StreamableHttpError<reqwest::Error>> for Failure {
    fn from(error: StreamableHttpError<reqwest::Error>) -> Self {
        use StreamableHttpError as Http;
        let denied = |status| {
            Self::new(Kind::Refused, format!("answered HTTP {status}: check its `headers`"))
        };
        match error {
            Http::Client(error) if error.is_connect() => {
                Self::new(Kind::NotSent, format!("cannot be reached: {}", http::cause(&error)))
            }
            Http::Client(error) => {
                Self::new(Kind::Lost, format!("dropped the connection: {}", http::cause(&error)))
            }
            Http::AuthRequired(_) => denied("401 Unauthorized"),
            Http::InsufficientScope(_) => denied("403 Forbidden"),
            Http::HttpStatus(error) => {
                // A gateway may answer 5xx after it has passed the request on.
                let kind = if error.status == 429 { Kind::Refused } else { Kind::Unanswered };
                Self::new(kind, format!("answered {error}"))
            }
            // The body is left out because error pages repeat the path, which may be a credential.
            Http::UnexpectedServerResponse(text) if text.starts_with("HTTP ") => {
                let status = text.split(':').next().unwrap_or_default();
                let refused = status.starts_with("HTTP 4") && !status.starts_with("HTTP 408");
                let kind = if refused { Kind::Refused } else { Kind::Unanswered };
                Self::new(kind, format!("answered {status}: check its `url` and `headers`"))
            }
            Http::SessionExpired | Http::ReinitializationFailed(_) => {
                Self::new(Kind::Refused, "ended the session and did not keep a new one")
            }
            Http::ReservedHeaderConflict(name) => {
                Self::new(Kind::NotSent, format!("sets the header {name}, which MCP reserves"))
            }
            Http::ResponseBodyTooLarge { .. } => Self::too_large(),
            Http::TransportChannelClosed => Self::closed(),
            other => Self::unreadable(other),
        }
    }
}
