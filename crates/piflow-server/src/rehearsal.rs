//! The readers of what strangers send, without a server, for fuzzing.

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use piflow_core::plan::Flow;

use crate::telegram::words;
use crate::triggers::signature;

/// Whether a delivery, as lines of `name:value` and then its body, would pass at the time 0.
pub fn is_signed(secret: &str, delivery: &str) -> bool {
    let (head, body) = delivery.split_once("\n\n").unwrap_or((delivery, ""));
    let header = |line: &str| {
        let (name, value) = line.split_once(':')?;
        HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
    };
    let headers: HeaderMap = head.lines().filter_map(header).collect();
    signature::verify(secret, &headers, body.as_bytes(), 0).is_ok()
}

/// The arguments that a chat message would give the flow.
pub fn chat_arguments(flow: &Flow, message: &str) -> Option<Vec<(String, String)>> {
    words::arguments(flow, words::command(message, "bot")?.1).ok()
}
