//! The Responses API labels a reply as commentary or as the final answer, and wants the label back:
//! without it, newer models take their own commentary for an answer. The library has no place for
//! it, so it travels as a part of the message, and the request's `input` is written here.

use genai::chat::{ChatMessage, ChatRole, ContentPart};
use serde_json::{Value, json};

pub fn part(phase: &str) -> ContentPart {
    ContentPart::from_custom(json!({"type": "phase", "phase": phase}), None)
}

pub fn of(part: &ContentPart) -> Option<&Value> {
    let ContentPart::Custom(custom) = part else { return None };
    (custom.typ() == Some("phase")).then(|| &custom.data["phase"])
}

pub(super) fn input(messages: &[ChatMessage]) -> Value {
    messages.iter().flat_map(items).collect()
}

fn items(message: &ChatMessage) -> impl Iterator<Item = Value> {
    message.content.iter().filter_map(|part| match part {
        ContentPart::Text(text) => Some(text_item(message, text)),
        ContentPart::ThoughtSignature(sealed) => {
            Some(json!({"type": "reasoning", "summary": [], "encrypted_content": sealed}))
        }
        ContentPart::ToolCall(call) => Some(json!({
            "type": "function_call", "call_id": call.call_id, "name": call.fn_name,
            "arguments": call.fn_arguments.to_string(),
        })),
        ContentPart::ToolResponse(result) => Some(json!({
            "type": "function_call_output", "call_id": result.call_id, "output": result.content,
        })),
        ContentPart::Binary(_) | ContentPart::ReasoningContent(_) | ContentPart::Custom(_) => None,
    })
}

fn text_item(message: &ChatMessage, text: &str) -> Value {
    match message.role {
        ChatRole::System => json!({"role": "system", "content": text}),
        ChatRole::User | ChatRole::Tool => json!({"role": "user", "content": text}),
        ChatRole::Assistant => {
            let content = [json!({"type": "output_text", "text": text})];
            let mut item = json!({"type": "message", "role": "assistant", "content": content});
            if let Some(phase) = message.content.iter().find_map(of) {
                item["phase"] = phase.clone();
            }
            item
        }
    }
}
