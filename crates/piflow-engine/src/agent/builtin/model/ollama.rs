//! Ollama cuts a conversation that outgrows its context, task included, and reports no error. That
//! context is a setting of the server, and often far below what the model could take.

use std::time::Duration;

use serde_json::Value;

use super::Model;
use crate::agent::programs::items;
use crate::http;

/// The `system_fingerprint` of its responses.
pub const FINGERPRINT: &str = "fp_ollama";
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// Of a model that has just answered, and so is loaded. `None` behind a proxy that hides the list.
pub async fn context_window(model: &Model) -> Option<u64> {
    let request = http::client(&model.url).ok()?.get(model.url.join("../api/ps").ok()?);
    let loaded: Value = request.timeout(TIME_LIMIT).send().await.ok()?.json().await.ok()?;
    let names = [model.id.clone(), format!("{}:latest", model.id)];
    let is_it = |it: &&Value| names.iter().any(|name| it["model"] == *name);
    items(&loaded["models"]).iter().find(is_it)?["context_length"].as_u64().filter(|it| *it > 0)
}

pub fn overflow(window: u64) -> String {
    format!(
        "the conversation has filled Ollama's context of {window} tokens, past which it drops the \
         start; restart Ollama with a larger OLLAMA_CONTEXT_LENGTH"
    )
}
