//! A recorded request, read alike whichever API it used.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub(super) api: Api,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Api {
    ChatCompletions,
    Messages,
    Responses,
}

/// A tool on offer. The Responses API may group tools in a namespace.
pub(super) struct Offer<'a> {
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    schema: &'a Value,
}

enum Part {
    Prompt(String),
    Response,
    ToolResult(String),
}

impl Request {
    pub(super) fn read(path: &str, headers: &HeaderMap, body: &[u8]) -> Option<Self> {
        let api = match path.rsplit('/').next()? {
            "completions" => Api::ChatCompletions,
            "messages" => Api::Messages,
            "responses" => Api::Responses,
            _ => return None,
        };
        let headers = headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Some(Self { api, headers: headers.collect(), body: serde_json::from_slice(body).ok()? })
    }

    pub fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    pub fn key(&self) -> Option<&str> {
        let bearer = || self.headers.get("authorization")?.strip_prefix("Bearer ");
        self.headers.get("x-api-key").map(String::as_str).or_else(bearer)
    }

    /// All that the user said in this conversation.
    pub fn prompt(&self) -> String {
        let said = self.parts().into_iter().filter_map(|part| match part {
            Part::Prompt(text) => Some(text),
            Part::Response | Part::ToolResult(_) => None,
        });
        said.collect::<Vec<_>>().join("\n")
    }

    /// How many responses the model has given since the user last spoke.
    pub fn turn(&self) -> usize {
        let parts = self.parts();
        let latest = parts.rsplit(|part| matches!(part, Part::Prompt(_))).next().unwrap_or(&[]);
        let is_response = |part: &Part| matches!(part, Part::Response);
        let runs = latest.chunk_by(|a, b| is_response(a) == is_response(b));
        runs.filter(|run| is_response(&run[0])).count()
    }

    /// What the tools have answered in this conversation, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let results = self.parts().into_iter().filter_map(|part| match part {
            Part::ToolResult(text) => Some(text),
            Part::Prompt(_) | Part::Response => None,
        });
        results.collect()
    }

    /// The names of the tools on offer, sorted.
    pub fn tools(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.offers().into_iter().map(|offer| offer.name).collect();
        names.sort_unstable();
        names
    }

    /// The parameter schema of a tool on offer.
    pub fn tool_schema(&self, name: &str) -> Option<&Value> {
        self.offer(name).map(|offer| offer.schema)
    }

    /// Whether `text` occurs anywhere in the request, the system prompt included.
    pub fn mentions(&self, text: &str) -> bool {
        let quoted = Value::from(text).to_string();
        self.body.to_string().contains(&quoted[1..quoted.len() - 1])
    }

    /// Finds a tool by its own name, also behind the prefix that MCP clients add.
    pub(super) fn offer(&self, name: &str) -> Option<Offer<'_>> {
        let suffix = format!("__{name}");
        self.offers().into_iter().find(|offer| offer.name == name || offer.name.ends_with(&suffix))
    }

    fn offers(&self) -> Vec<Offer<'_>> {
        let mut offers = Vec::new();
        let added = items(&self.body["input"]).iter().flat_map(|item| items(&item["tools"]));
        for tool in items(&self.body["tools"]).iter().chain(added) {
            let (namespace, tools) = match tool["tools"].as_array() {
                Some(grouped) => (tool["name"].as_str(), grouped.as_slice()),
                None => (None, std::slice::from_ref(tool.get("function").unwrap_or(tool))),
            };
            offers.extend(tools.iter().map(|tool| Offer {
                namespace,
                name: tool["name"].as_str().or(tool["type"].as_str()).unwrap_or_default(),
                schema: tool.get("input_schema").unwrap_or(&tool["parameters"]),
            }));
        }
        offers
    }

    fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        for message in items(self.body.get("messages").unwrap_or(&self.body["input"])) {
            let content = &message["content"];
            let results = items(content).iter().filter(|block| block["type"] == "tool_result");
            let results: Vec<_> =
                results.map(|it| Part::ToolResult(text(&it["content"]))).collect();
            match message["role"].as_str().or(message["type"].as_str()) {
                Some("user") if results.is_empty() => parts.push(Part::Prompt(text(content))),
                Some("user") => {
                    // A prompt that follows a tool's answer may share a message with it.
                    parts.extend(results);
                    parts.extend(Some(text(content)).filter(|it| !it.is_empty()).map(Part::Prompt));
                }
                Some("tool") => parts.push(Part::ToolResult(text(content))),
                Some("function_call_output" | "custom_tool_call_output") => {
                    parts.push(Part::ToolResult(text(&message["output"])));
                }
                Some("assistant" | "function_call" | "custom_tool_call") => {
                    parts.push(Part::Response)
                }
                _ => {}
            }
        }
        parts
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(content: &Value) -> String {
    let blocks = || items(content).iter().filter_map(|block| block["text"].as_str());
    content.as_str().map_or_else(|| blocks().collect::<Vec<_>>().join("\n"), String::from)
}
