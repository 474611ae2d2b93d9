//! A response as the server-sent events of each API.

use serde_json::{Value, json};

use super::request::Api;

pub struct Message<'a> {
    pub id: String,
    pub model: &'a str,
    pub blocks: Vec<Block>,
    pub out_of_tokens: bool,
}

pub enum Block {
    Text(String),
    Call {
        id: String,
        namespace: Option<String>,
        name: String,
        arguments: String,
    },
    /// A call of Codex's `exec`, which only the Responses API can carry.
    Script {
        id: String,
        source: String,
    },
}

/// The events that carry the content, and those that close the response.
pub fn events(api: Api, message: &Message) -> (String, String) {
    match api {
        Api::ChatCompletions => chat_completions(message),
        Api::Messages => messages(message),
        Api::Responses => responses(message),
    }
}

impl Message<'_> {
    fn stop_reason(&self, [limit, calls, end]: [&'static str; 3]) -> &'static str {
        let calls_tools = self.blocks.iter().any(|block| matches!(block, Block::Call { .. }));
        match (self.out_of_tokens, calls_tools) {
            (true, _) => limit,
            (false, true) => calls,
            (false, false) => end,
        }
    }
}

fn chat_completions(message: &Message) -> (String, String) {
    let chunk = |choices: Value, usage: Value| {
        let chunk = json!({
            "id": message.id, "object": "chat.completion.chunk", "created": 0,
            "model": message.model, "choices": choices, "usage": usage,
        });
        format!("data: {chunk}\n\n")
    };
    let delta = |delta: Value, finish: Option<&str>| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish}]), Value::Null)
    };
    let mut content = delta(json!({"role": "assistant", "content": ""}), None);
    let mut calls = 0;
    for block in &message.blocks {
        match block {
            Block::Text(text) => {
                content.extend(halves(text).map(|half| delta(json!({"content": half}), None)));
            }
            Block::Call { id, name, arguments, .. } => {
                let [head, tail] = halves(arguments);
                let function = json!({"name": name, "arguments": head});
                let first =
                    json!({"index": calls, "id": id, "type": "function", "function": function});
                let rest = json!({"index": calls, "function": {"arguments": tail}});
                content.extend([first, rest].map(|it| delta(json!({"tool_calls": [it]}), None)));
                calls += 1;
            }
            Block::Script { .. } => unreachable!(),
        }
    }
    let usage = json!({
        "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 40},
    });
    let finish = delta(json!({}), Some(message.stop_reason(["length", "tool_calls", "stop"])));
    (content, finish + &chunk(json!([]), usage) + "data: [DONE]\n\n")
}

fn messages(message: &Message) -> (String, String) {
    let usage = json!({
        "input_tokens": 60, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 0,
        "output_tokens": 1,
    });
    let mut content = named(json!({"type": "message_start", "message": {
        "id": message.id, "type": "message", "role": "assistant", "model": message.model,
        "content": [], "stop_reason": null, "usage": usage,
    }}));
    for (index, block) in message.blocks.iter().enumerate() {
        let (start, deltas) = match block {
            Block::Text(text) => (
                json!({"type": "text", "text": ""}),
                halves(text).map(|half| json!({"type": "text_delta", "text": half})),
            ),
            Block::Call { id, name, arguments, .. } => (
                json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
                halves(arguments).map(|it| json!({"type": "input_json_delta", "partial_json": it})),
            ),
            Block::Script { .. } => unreachable!(),
        };
        content +=
            &named(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            content +=
                &named(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
        content += &named(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": message.stop_reason(["max_tokens", "tool_use", "end_turn"])});
    let end = json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 20}});
    (content, named(end) + &named(json!({"type": "message_stop"})))
}

fn responses(message: &Message) -> (String, String) {
    let mut response = json!({"id": message.id, "object": "response", "model": message.model});
    let mut content = named(json!({"type": "response.created", "response": response}));
    for (index, block) in message.blocks.iter().enumerate() {
        let item = match block {
            Block::Text(text) => json!({
                "type": "message", "id": format!("{}_{index}", message.id), "role": "assistant",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            Block::Call { id, namespace, name, arguments } => json!({
                "type": "function_call", "id": format!("fc_{id}"), "call_id": id,
                "namespace": namespace, "name": name, "arguments": arguments,
            }),
            Block::Script { id, source } => json!({
                "type": "custom_tool_call", "id": format!("ctc_{id}"), "call_id": id,
                "name": "exec", "input": source,
            }),
        };
        for kind in ["response.output_item.added", "response.output_item.done"] {
            content += &named(json!({"type": kind, "output_index": index, "item": item}));
        }
    }
    let status = message.stop_reason(["incomplete", "completed", "completed"]);
    response["status"] = json!(status);
    if message.out_of_tokens {
        response["incomplete_details"] = json!({"reason": "max_output_tokens"});
    }
    response["usage"] = json!({
        "input_tokens": 100, "input_tokens_details": {"cached_tokens": 40},
        "output_tokens": 20, "output_tokens_details": {"reasoning_tokens": 0}, "total_tokens": 120,
    });
    (content, named(json!({"type": format!("response.{status}"), "response": response})))
}

pub fn named(event: Value) -> String {
    format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())
}

/// Everything is sent in two pieces, so that a client must join them.
fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
