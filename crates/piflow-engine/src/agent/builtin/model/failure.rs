//! Why a request brought no usable response, and whether to send it again.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use piflow_core::usage::Usage;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::Model;
use crate::agent::stream::{MAX_MESSAGE_BYTES, clip};
use crate::agent::{self, Cause, Ending};
use crate::{clock, http};

/// A longer wait is left to the scheduler, where it holds no worker and uses no node's time.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// As Anthropic, OpenAI, vLLM, OpenRouter, llama.cpp, LM Studio and Ollama put it.
const TOO_LONG: [&str; 9] = [
    "prompt is too long",
    "exceed context limit",
    "request_too_large",
    "context_length_exceeded",
    "maximum context length",
    "exceeds the context window",
    "exceed_context_size_error",
    "greater than the context length",
    "prompt too long",
];

pub struct Failure {
    pub message: String,
    pub trouble: Trouble,
    /// Present if the model had begun to answer.
    pub spent: Option<Usage>,
}

#[derive(Debug, PartialEq)]
pub enum Trouble {
    Passing {
        retry_after: Option<Duration>,
    },
    /// The request does not fit the context window.
    TooLong,
    Lasting(Cause),
    /// The attempt's own limits.
    Ended(Ending),
}

pub struct Retry {
    most: u32,
    first_wait: Duration,
}

impl Retry {
    /// From `retry` in pi's settings.
    pub fn read(settings: &Value) -> Self {
        let most = settings["maxRetries"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(3);
        Self {
            most: if settings["enabled"] == false { 0 } else { most },
            first_wait: Duration::from_millis(settings["baseDelayMs"].as_u64().unwrap_or(1000)),
        }
    }

    /// The pause before another request, after `retries` of them. `None` to give up.
    pub fn wait(&self, retries: u32, asked: Option<Duration>) -> Option<Duration> {
        let doubled =
            self.first_wait.saturating_mul(2u32.saturating_pow(retries)).min(LONGEST_WAIT);
        let wait = asked.unwrap_or(doubled);
        // Nodes that were refused together should not all come back together.
        (retries < self.most && wait <= LONGEST_WAIT)
            .then(|| wait.mul_f64(1.0 + fastrand::f64() / 4.0))
    }
}

/// What the scheduler is told about passing trouble that the loop has given up on.
pub fn cause_after(retry_after: Option<Duration>) -> Cause {
    retry_after.filter(|wait| *wait > LONGEST_WAIT).map_or(Cause::Infra, |wait| {
        let wait = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
        Cause::UsageLimit { resets_at_ms: clock::now().saturating_add(wait) }
    })
}

impl Failure {
    pub fn new(message: impl Into<String>, trouble: Trouble) -> Self {
        Self { message: message.into(), trouble, spent: None }
    }

    pub fn passing(message: impl Into<String>) -> Self {
        Self::new(message, Trouble::Passing { retry_after: None })
    }

    pub fn of(error: genai::Error, model: &Model) -> Self {
        let server = http::origin(&model.url);
        match error {
            genai::Error::HttpError { status, body, headers, .. } => {
                let mut failure = Self::refusal(Some(status.as_u16().into()), &body, &headers);
                if status == reqwest::StatusCode::UNAUTHORIZED {
                    failure.message += &format!(" (check {})", model.key_source);
                } else if status == reqwest::StatusCode::NOT_FOUND {
                    failure.message +=
                        &format!(" (check the base URL, and that {server} has `{}`)", model.id);
                }
                failure
            }
            genai::Error::ChatResponse { body, .. } => {
                Self::refusal(body["code"].as_u64(), &body.to_string(), &HeaderMap::new())
            }
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => Self::of(*inner, model),
                Err(error) => {
                    let cause = error.downcast_ref().map_or_else(|| error.to_string(), http::cause);
                    Self::passing(format!("the connection to {server} failed: {cause}"))
                }
            },
            genai::Error::StreamParse { serde_error, .. } => {
                Self::passing(format!("{server} broke off its response: {serde_error}"))
            }
            other => Self::new(other.to_string(), Trouble::Lasting(Cause::Other)),
        }
    }

    /// The `error` of a failed response of the Responses API.
    pub fn of_response(error: &Value) -> Self {
        Self::refusal(None, &error.to_string(), &HeaderMap::new())
    }

    /// An error in the provider's words. One inside a stream may have no status.
    fn refusal(status: Option<u64>, body: &str, headers: &HeaderMap) -> Self {
        let parsed: Value = serde_json::from_str(body).unwrap_or_default();
        let error = parsed.get("error").unwrap_or(&parsed);
        let words = error["message"].as_str().or(error.as_str()).unwrap_or(body.trim());
        let status_of =
            |text: &str| status.map_or(text.into(), |status| format!("{status}: {text}"));
        let whole = status_of(clip(body, MAX_MESSAGE_BYTES));
        let now = Timestamp::now();
        let is_too_long = status == Some(413) || TOO_LONG.iter().any(|it| whole.contains(it));
        let cause = agent::failure::cause(&whole, now, &TimeZone::system());
        // With this header, both makers overrule what a status suggests.
        let advice = headers.get("x-should-retry").and_then(|it| it.to_str().ok()?.parse().ok());
        let trouble = match (cause, advice) {
            _ if is_too_long => Trouble::TooLong,
            (Cause::Infra, None | Some(true)) | (Cause::Other, Some(true)) => {
                Trouble::Passing { retry_after: http::retry_after(headers, now) }
            }
            (Cause::Infra, Some(false)) | (Cause::Other | Cause::UsageLimit { .. }, _) => {
                Trouble::Lasting(cause)
            }
        };
        Self::new(status_of(words), trouble)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_never_shorter_than_the_server_asked() {
        let retry = Retry::read(&Value::Null);
        let asked = Duration::from_secs(9);
        assert!(retry.wait(0, Some(asked)).unwrap() >= asked);
        assert!(retry.wait(2, None).unwrap() >= Duration::from_secs(4));
        assert_eq!((retry.wait(3, None), retry.wait(0, Some(asked * 100))), (None, None));
        assert!(matches!(cause_after(Some(asked * 100)), Cause::UsageLimit { .. }));
    }
}
