//! The messages so far: kept within the context window, and kept for a warm retry.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use genai::chat::{ChatMessage, ChatRequest, ContentPart, MessageContent, ToolResponse};
use piflow_core::token::each_string_mut;
use serde_json::{Value, json};

use super::model::{Response, phase};
use super::tools::Tools;
use crate::agent::home::unreadable;
use crate::agent::{AgentError, failed_to};
use crate::secrets::Secrets;

/// On the low side, so that the estimate of what is not counted yet errs towards too much.
const BYTES_PER_TOKEN: usize = 3;
/// How much is left of a text that is shortened.
const STUB_BYTES: usize = 200;
const STUB_MARK: &str = "\n[The rest was dropped from this conversation to save room.]";

pub struct Conversation {
    messages: Vec<ChatMessage>,
    /// The size of the next request, as far as the provider has counted it or we can estimate.
    tokens: usize,
}

impl Conversation {
    pub fn begin(prompt: String) -> Self {
        let mut conversation = Self { messages: Vec::new(), tokens: 0 };
        conversation.add_prompt(prompt);
        conversation
    }

    pub fn restore(folder: &Path, id: &str, model: &str, prompt: &str) -> Result<Self, String> {
        let path = file(folder, id);
        let bytes = fs::read(&path).map_err(|error| unreadable(&path, error))?;
        let (signed_for, messages): (Option<String>, _) =
            serde_json::from_slice(&bytes).map_err(|error| unreadable(&path, error))?;
        let mut conversation = Self { messages, tokens: 0 };
        conversation.tokens = conversation.bytes() / BYTES_PER_TOKEN;
        if signed_for.as_deref() != Some(model) {
            conversation.forget_thinking();
            conversation.forget_phases();
        }
        conversation.add_prompt(prompt.into());
        Ok(conversation)
    }

    /// Writes the conversation with its secrets masked, and returns its id.
    pub fn keep(self, folder: &Path, model: &str, secrets: &Secrets) -> Result<String, AgentError> {
        let exact = json!(self.messages);
        let mut messages = exact.clone();
        secrets.mask_value(&mut messages);
        let signed_for = (messages == exact).then_some(model);
        let id = format!("{:016x}", fastrand::u64(..));
        let path = file(folder, &id);
        fs::create_dir_all(folder)
            .and_then(|()| File::options().write(true).create_new(true).mode(0o600).open(&path))
            .and_then(|mut file| {
                file.write_all(json!([signed_for, messages]).to_string().as_bytes())
            })
            .map_err(failed_to("write", &path))?;
        Ok(id)
    }

    pub fn add_prompt(&mut self, text: String) {
        self.add(ChatMessage::user(text));
    }

    pub fn add_results(&mut self, results: Vec<ToolResponse>) {
        self.add(ChatMessage::tool(MessageContent::from_tool_responses(results)));
    }

    pub fn add_response(&mut self, Response { mut parts, usage, .. }: Response) {
        // Providers refuse a history with blank text, an empty message or broken arguments.
        parts.retain(|part| part.as_text().is_none_or(|text| !text.trim().is_empty()));
        for part in &mut parts {
            if let ContentPart::ToolCall(call) = part {
                call.thought_signatures = None;
                if !call.fn_arguments.is_object() {
                    call.fn_arguments = json!({});
                }
            }
        }
        if parts.iter().any(|part| part.is_text() || part.is_tool_call()) {
            self.add(ChatMessage::assistant(MessageContent::from_parts(parts)));
        }
        if let Ok(counted @ 1..) = usize::try_from(usage.tokens()) {
            self.tokens = counted;
        }
    }

    pub fn request(&self, instructions: &str, tools: &Tools) -> ChatRequest {
        let messages = [ChatMessage::system(instructions)].into_iter();
        let messages = messages.chain(self.messages.iter().cloned()).collect();
        let tools = Some(tools.offered.clone()).filter(|tools| !tools.is_empty());
        ChatRequest { tools, ..ChatRequest::new(messages) }
    }

    /// Past four fifths of the window, goes back to half of it: each trim costs the prompt cache,
    /// so they should be few. Returns whether anything was shortened.
    pub fn fit(&mut self, window: Option<u64>) -> bool {
        let window = window.and_then(|it| usize::try_from(it).ok()).unwrap_or(usize::MAX);
        self.tokens > window / 5 * 4
            && self.trim((self.tokens - window / 2).saturating_mul(BYTES_PER_TOKEN))
    }

    /// For a request that was refused as too long. False once nothing is left to shorten.
    pub fn halve(&mut self) -> bool {
        self.trim(self.bytes() / 2)
    }

    /// Shortens the results and the long arguments of tool calls, oldest first. Prompts and
    /// replies stay whole.
    fn trim(&mut self, bytes: usize) -> bool {
        let mut freed = 0;
        for part in self.messages.iter_mut().flat_map(|message| message.content.iter_mut()) {
            if freed >= bytes {
                break;
            } else if let ContentPart::ToolResponse(result) = part {
                freed += shorten(&mut result.content);
            } else if let ContentPart::ToolCall(call) = part {
                freed += shorten_strings(&mut call.fn_arguments);
            }
        }
        if freed > 0 {
            self.tokens = self.tokens.saturating_sub(freed / BYTES_PER_TOKEN);
            self.forget_thinking();
        }
        freed > 0
    }

    /// Signed thinking is valid only for its model, and only after the very messages that it
    /// followed. Plain reasoning text is neither, and some servers insist on getting it back.
    fn forget_thinking(&mut self) {
        for message in self.messages.iter_mut().filter(|it| it.content.iter().any(is_signed)) {
            drop_parts(message, |part| is_signed(part) || part.is_reasoning_content());
        }
    }

    /// Another API would take them for thinking of its own.
    fn forget_phases(&mut self) {
        for message in &mut self.messages {
            drop_parts(message, |part| phase::of(part).is_some());
        }
    }

    fn add(&mut self, message: ChatMessage) {
        self.tokens = self.tokens.saturating_add(message.size() / BYTES_PER_TOKEN);
        self.messages.push(message);
    }

    fn bytes(&self) -> usize {
        self.messages.iter().map(ChatMessage::size).sum()
    }
}

fn file(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}.json"))
}

fn is_signed(part: &ContentPart) -> bool {
    part.is_thought_signature() || (part.is_custom() && phase::of(part).is_none())
}

fn drop_parts(message: &mut ChatMessage, is_dropped: impl Fn(&ContentPart) -> bool) {
    let mut parts = std::mem::take(&mut message.content).into_parts();
    parts.retain(|part| !is_dropped(part));
    message.content = MessageContent::from_parts(parts);
}

/// Returns the bytes saved.
fn shorten(text: &mut String) -> usize {
    let before = text.len();
    if before > 2 * STUB_BYTES {
        *text = format!("{}{STUB_MARK}", &text[..text.floor_char_boundary(STUB_BYTES)]);
    }
    before - text.len()
}

fn shorten_strings(value: &mut Value) -> usize {
    let mut saved = 0;
    each_string_mut(value, &mut |text| saved += shorten(text));
    saved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_takes_the_oldest_output_and_the_signatures_that_it_breaks() {
        let mut conversation = Conversation::begin("task ".repeat(200));
        for letter in ["a", "b", "c"] {
            let signed = ContentPart::ThoughtSignature("signed".into());
            let parts = vec![signed, "Looking.".into(), phase::part("commentary")];
            conversation.add(ChatMessage::assistant(parts));
            conversation.add_results(vec![ToolResponse::new(letter, letter.repeat(9000))]);
        }
        assert!(!conversation.fit(None) && !conversation.fit(Some(20_000)));
        assert!(conversation.fit(Some(10_000)));
        let left = json!(conversation.messages).to_string();
        assert_eq!(left.matches("to save room").count(), 2);
        assert!(left.contains(&"task ".repeat(200)) && left.contains(&"c".repeat(9000)));
        assert!(!left.contains("signed"));
        assert_eq!(left.matches("commentary").count(), 3);

        assert!(conversation.halve());
        assert!(!conversation.halve());
    }
}
