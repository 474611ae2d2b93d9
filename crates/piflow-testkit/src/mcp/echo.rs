//! A server whose one tool, `echo`, returns its arguments. It does as little as a server can, so
//! that a benchmark measures the client.

use serde_json::{Value, json};

/// The response to `message`; a notification has none.
pub fn answer(message: &Value) -> Option<Value> {
    let (id, params) = (message.get("id")?, &message["params"]);
    let result = match message["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "echo", "version": "1"},
        }),
        "ping" => json!({}),
        "tools/list" => json!({"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]}),
        "tools/call" if params["name"] == "echo" => {
            let arguments = params.get("arguments").cloned().unwrap_or(json!({}));
            let text = json!({"type": "text", "text": arguments.to_string()});
            json!({"content": [text], "structuredContent": arguments})
        }
        _ => {
            let error = json!({"code": -32601, "message": "not supported"});
            return Some(json!({"jsonrpc": "2.0", "id": id, "error": error}));
        }
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}
