//! Which model a node talks to, and the talking.

mod catalog;
mod client;
mod failure;
mod fragments;
mod ollama;
pub mod phase;

use genai::chat::{ContentPart, ToolCall};
use piflow_core::usage::Usage;

pub use self::catalog::{Model, choose_model, moved_to};
pub use self::client::Client;
pub use self::failure::{Failure, Trouble, cause_after};
pub use self::fragments::Fragments;

/// A response that arrived whole and ended by the model's own choice.
pub struct Response {
    /// As they go back to the provider in the next request.
    pub parts: Vec<ContentPart>,
    pub thinking: String,
    /// As the provider names it.
    pub model: String,
    pub usage: Usage,
}

impl Response {
    pub fn text(&self) -> String {
        self.parts.iter().filter_map(ContentPart::as_text).collect()
    }

    pub fn calls(&self) -> Vec<ToolCall> {
        self.parts.iter().filter_map(ContentPart::as_tool_call).cloned().collect()
    }
}
