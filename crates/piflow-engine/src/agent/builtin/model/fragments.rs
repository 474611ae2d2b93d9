//! What we read from a stream's own frames, beside the client library.
//!
//! The library joins the tool calls of chat completions by `index` alone. Servers differ there:
//! some send no index, some give every call index 0, and some start at 1. It would lose, merge or
//! double such calls. It also drops OpenRouter's cost and signed reasoning, and why a response of the
//! Responses API failed or is incomplete.

use genai::chat::{ContentPart, ToolCall};
use serde_json::{Value, json};

use crate::agent::programs::items;

#[derive(Default)]
pub struct Fragments {
    pub bytes: usize,
    pub model: Option<String>,
    pub is_ollamas: bool,
    /// As chat completions report it.
    pub usage: Value,
    /// OpenAI's two APIs send it apart from the text, and end as if all were well.
    pub refusal: String,
    /// The code and the message of a failed response.
    pub error: Option<Value>,
    pub incomplete_because: Option<String>,
    /// That of the last message, as the library joins them all into one.
    phase: Option<ContentPart>,
    calls: Vec<PartialCall>,
    reasoning: String,
    reasoning_details: Vec<Value>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
}

impl Fragments {
    pub fn take(&mut self, frame: &str) {
        self.bytes += frame.len();
        let frame: Value = serde_json::from_str(frame).unwrap_or_default();
        if self.model.is_none() {
            let holders = [&frame, &frame["message"], &frame["response"]];
            let names = holders.into_iter().filter_map(|it| it["model"].as_str());
            self.model = names.into_iter().find(|name| !name.is_empty()).map(String::from);
        }
        self.is_ollamas |= frame["system_fingerprint"] == super::ollama::FINGERPRINT;
        if frame["usage"].is_object() {
            self.usage = frame["usage"].clone();
        }
        let response = &frame["response"];
        if response["error"].is_object() {
            self.error = Some(response["error"].clone());
        }
        if let Some(reason) = response["incomplete_details"]["reason"].as_str() {
            self.incomplete_because = Some(reason.into());
        }
        if let Some(phase) = frame["item"]["phase"].as_str() {
            self.phase = Some(super::phase::part(phase));
        }
        let delta = &frame["choices"][0]["delta"];
        let is_refusal = frame["type"] == "response.refusal.delta";
        self.refusal += if is_refusal { &frame["delta"] } else { &delta["refusal"] }
            .as_str()
            .unwrap_or_default();
        self.reasoning += delta["reasoning_content"].as_str().unwrap_or_default();
        items(&delta["tool_calls"]).iter().for_each(|piece| self.take_call(piece));
        items(&delta["reasoning_details"]).iter().for_each(|piece| self.take_detail(piece));
    }

    /// The reasoning and the tool calls of a chat completion, or the phase of a response.
    pub fn into_parts(self) -> impl Iterator<Item = ContentPart> {
        let reasoning = Some(self.reasoning).filter(|text| !text.is_empty());
        let details =
            self.reasoning_details.into_iter().map(|it| ContentPart::from_custom(it, None));
        let calls = self.calls.into_iter().map(|call| ContentPart::ToolCall(call.finish()));
        let reasoning = reasoning.map(ContentPart::ReasoningContent);
        reasoning.into_iter().chain(details).chain(calls).chain(self.phase)
    }

    fn take_call(&mut self, piece: &Value) {
        let (index, function) = (piece["index"].as_u64(), &piece["function"]);
        let [id, name] =
            [&piece["id"], &function["name"]].map(|it| it.as_str().unwrap_or_default());
        let is_whole = |call: &PartialCall| serde_json::from_str::<Value>(&call.arguments).is_ok();
        let continues = |at: &usize| match (&self.calls[*at], name, id) {
            (_, "", _) => true,
            (call, _, "") => call.name.is_empty() || (call.name == name && !is_whole(call)),
            (call, _, _) => call.id == id,
        };
        let at = self.calls.iter().rposition(|call| call.index == index).filter(continues);
        let at = at.unwrap_or_else(|| {
            self.calls.push(PartialCall { index, id: id.into(), ..PartialCall::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if call.name.is_empty() {
            call.name = name.into();
        }
        match &function["arguments"] {
            Value::String(text) => call.arguments += text,
            Value::Null => {}
            whole => call.arguments = whole.to_string(),
        }
    }

    /// Text comes in pieces, and its signature with the last of them.
    fn take_detail(&mut self, piece: &Value) {
        let is_same = |last: &&mut Value| {
            piece["type"] != "reasoning.encrypted"
                && ["type", "index"].iter().all(|key| last[key] == piece[key])
        };
        let Some(fields) = piece.as_object() else { return };
        let Some(last) = self.reasoning_details.last_mut().filter(is_same) else {
            return self.reasoning_details.push(piece.clone());
        };
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            match (key.as_str(), &mut last[key], value) {
                ("text" | "summary", Value::String(text), Value::String(more)) => *text += more,
                (_, held, _) => *held = value.clone(),
            }
        }
    }
}

impl PartialCall {
    /// Arguments that are not JSON stay text, for the tool to refuse.
    fn finish(self) -> ToolCall {
        let fn_arguments = match self.arguments.trim() {
            "" => json!({}),
            text => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        };
        let invented = || std::iter::repeat_with(fastrand::alphanumeric).take(9).collect();
        let call_id = Some(self.id).filter(|id| !id.is_empty()).unwrap_or_else(invented);
        ToolCall { call_id, fn_name: self.name, fn_arguments, thought_signatures: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(key: &str, pieces: &[Value]) -> Vec<ContentPart> {
        let mut fragments = Fragments::default();
        for piece in pieces {
            fragments.take(&json!({"choices": [{"delta": {key: [piece]}}]}).to_string());
        }
        fragments.into_parts().collect()
    }

    #[test]
    fn calls_are_joined_however_a_server_numbers_them() {
        let piece = |index: Option<u8>, id: &str, name: &str, arguments: &str| json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
        let (a, b) = (r#"{"path":"a"}"#, r#"{"path":"b"}"#);
        let ((a1, a2), (b1, b2)) = (a.split_at(5), b.split_at(5));
        let (zero, one) = (Some(0), Some(1));
        for pieces in [
            vec![
                piece(zero, "x", "ls", a1),
                piece(one, "y", "ls", b1),
                piece(zero, "", "", a2),
                piece(one, "", "", b2),
            ],
            vec![piece(zero, "x", "ls", a), piece(zero, "y", "ls", b)],
            vec![piece(None, "", "ls", a), piece(None, "", "ls", b)],
            vec![
                piece(one, "x", "ls", a1),
                piece(one, "x", "ls", a2),
                piece(Some(2), "y", "ls", b),
            ],
        ] {
            let calls =
                parts("tool_calls", &pieces).into_iter().filter_map(ContentPart::into_tool_call);
            let calls: Vec<_> = calls.collect();
            let arguments: Vec<_> =
                calls.iter().map(|call| call.fn_arguments.to_string()).collect();
            assert_eq!(arguments, [a, b], "{pieces:?}");
            assert!(calls[0].call_id != calls[1].call_id && calls[1].fn_name == "ls");
        }
    }

    #[test]
    fn signed_reasoning_is_put_together_again() {
        let piece = |text: &str, signature: &str| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
        let parts =
            parts("reasoning_details", &[piece("Fi", ""), piece("rst", ""), piece("", "s")]);
        let whole: Vec<_> = parts.iter().filter_map(|part| Some(&part.as_custom()?.data)).collect();
        assert_eq!(whole, [&piece("First", "s")]);
    }
}
