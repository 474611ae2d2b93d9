//! Claude Code.

use indexmap::IndexSet;
use jiff::Timestamp;
use piflow_core::plan::Thinking;
use piflow_core::usage::{Usage, to_nano_usd};
use serde_json::{Value, json};

use super::facts::Price;
use super::setup::matches_any;
use super::{
    Facts, Invocation, Program, Setup, Verdict, arguments, count, items, level, spoken, string,
    text,
};
use crate::agent::bridge::SERVER;
use crate::agent::home::{self, LoginFormat, pick, read_json};
use crate::agent::stream::abridge_result;
use crate::agent::transcript::Entry;
use crate::agent::{Progress, SUBMIT_TOOL, Setback};

const FOLDER_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
/// The model of a reply that the program made up itself.
const SYNTHETIC: &str = "<synthetic>";
const MCP_FILE: &str = "mcp.json";
const TOOLS: [(&str, &str); 7] = [
    ("read", "Read"),
    ("write", "Write"),
    ("edit", "Edit"),
    ("grep", "Grep"),
    ("find", "Glob"),
    ("ls", "Glob"),
    ("bash", "Bash"),
];
/// The user's variables that say how to reach the model.
const PROVIDER_VARIABLES: &[&str] = &[
    "ANTHROPIC_*",
    "API_TIMEOUT_MS",
    "CLAUDE_CODE_MAX_*",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "CLAUDE_CODE_SKIP_*",
    "CLAUDE_CODE_USE_*",
];
/// Those that go along when a cloud serves it.
const CLOUD_VARIABLES: [(&str, &[&str]); 4] = [
    ("CLAUDE_CODE_USE_ANTHROPIC_AWS", &["AWS_*"]),
    ("CLAUDE_CODE_USE_BEDROCK", &["AWS_*"]),
    ("CLAUDE_CODE_USE_MANTLE", &["AWS_*"]),
    ("CLAUDE_CODE_USE_VERTEX", &["CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS", "VERTEX_*"]),
];

pub struct ClaudeCode;

impl Program for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn package(&self) -> &'static str {
        "@anthropic-ai/claude-code"
    }

    fn folder(&self) -> &'static str {
        ".claude"
    }

    fn conversations(&self) -> &'static str {
        "projects"
    }

    fn prepare(&self, setup: &mut Setup) -> Result<(), Setback> {
        let user = home::user_folder(FOLDER_VARIABLE, self.folder());
        let settings_file = user.join("settings.json");
        let settings = read_json(&settings_file)?;
        // Its own ten retries take three minutes, even for a wrong key.
        setup.set("CLAUDE_CODE_MAX_RETRIES", "3");
        pass_variables(PROVIDER_VARIABLES, &settings, setup);
        for (switch, variables) in CLOUD_VARIABLES {
            if setup.env.get(switch).is_some_and(|value| is_on(value)) {
                pass_variables(variables, &settings, setup);
            }
        }
        if let Some(command) = settings["apiKeyHelper"].as_str() {
            let key = setup.fetch_key(command, &settings_file)?;
            setup.set("ANTHROPIC_API_KEY", &key);
        }
        setup.set(FOLDER_VARIABLE, &setup.invocation.folder.to_string_lossy());
        setup.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        setup.set("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
        // It promises the model word of a background job's end, and then exits without it.
        setup.set("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1");
        // `@path` in a prompt, which quotes other nodes' text, would pull that file in.
        setup.set("CLAUDE_CODE_DISABLE_FILE_MENTIONS", "1");
        // Otherwise the bridge's tools may be hidden behind a search tool.
        setup.set("ENABLE_TOOL_SEARCH", "false");
        // It gives up on a tool after half an hour of silence, though the node may have longer.
        setup.set("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", "0");
        setup.write("settings.json", pick(&settings, &["model", "effortLevel"]))?;
        if let Some(server) = setup.mcp_server()? {
            setup.write(MCP_FILE, json!({"mcpServers": {SERVER: server}}))?;
        }
        setup.facts.price = Price::AtTheEnd;

        let renewed = ["accessToken", "refreshToken", "expiresAt"];
        let format = LoginFormat {
            file: ".credentials.json",
            keys: &["claudeAiOauth"],
            renewed: renewed.map(|field| format!("/claudeAiOauth/{field}")).into(),
            expiry: &|it| {
                Timestamp::from_millisecond(it["claudeAiOauth"]["expiresAt"].as_i64()?).ok()
            },
        };
        setup.lend_login(&user, format)
    }

    fn arguments(&self, invocation: &Invocation) -> Vec<String> {
        let own = TOOLS.iter().filter(|(name, _)| invocation.allows(name));
        let own: IndexSet<_> = own.map(|(_, tool)| tool.to_string()).collect();
        let own = Vec::from_iter(own);
        let bridged: Vec<_> = invocation.bridged().map(bridged_name).collect();
        let allowed = [own.as_slice(), &bridged].concat().join(",");
        arguments(
            "-p --output-format stream-json --verbose --include-partial-messages \
             --setting-sources user --strict-mcp-config --disable-slash-commands \
             --permission-mode dontAsk",
            [
                ("--model", invocation.route.model.clone()),
                ("--effort", invocation.route.thinking.map(|it| level(it, Thinking::Low))),
                ("--tools", Some(own.join(","))),
                ("--allowedTools", Some(allowed).filter(|it| !it.is_empty())),
                ("--mcp-config", bridged.first().map(|_| invocation.file(MCP_FILE))),
                ("--resume", invocation.resume.map(String::from)),
            ],
        )
    }

    fn observe(&self, event: &Value, facts: &mut Facts) {
        let blocks = items(&event["message"]["content"]);
        match event["type"].as_str().unwrap_or_default() {
            "system" if event["subtype"] == "init" => {
                facts.session_id = string(&event["session_id"]);
                facts.model = string(&event["model"]);
            }
            "stream_event" => observe_stream(&event["event"], facts),
            "assistant" => {
                facts.responded |= event["message"]["model"] != SYNTHETIC;
                let submits = blocks.iter().filter(|it| it["name"] == bridged_name(SUBMIT_TOOL));
                facts.submitting.extend(submits.map(|it| (it["id"].clone(), it["input"].clone())));
            }
            "user" => {
                for result in blocks {
                    let answered = |(id, _): &mut (Value, Value)| *id == result["tool_use_id"];
                    let call = facts.submitting.extract_if(.., answered).last();
                    let accepted = call.filter(|_| result["is_error"] != true);
                    facts.submitted = accepted.map(|(_, it)| it).or(facts.submitted.take());
                }
            }
            "rate_limit_event" => {
                let limit = &event["rate_limit_info"];
                let stops = limit["status"] == "rejected" && limit["isUsingOverage"] != true;
                let reset = limit["resetsAt"].as_i64().filter(|_| stops);
                facts.resets_at = reset.and_then(|second| Timestamp::from_second(second).ok());
            }
            "result" => observe_result(event, facts),
            _ => {}
        }
    }

    fn is_noise(&self, event: &Value) -> bool {
        event["type"] == "stream_event"
    }

    fn abridge(&self, event: &mut Value) {
        let blocks = event.pointer_mut("/message/content").and_then(Value::as_array_mut);
        for result in blocks.into_iter().flatten().filter(|it| it["type"] == "tool_result") {
            let words = text(&result["content"]);
            abridge_result(&mut result["content"], &words);
        }
        if let Some(fields) = event.as_object_mut() {
            fields.shift_remove("tool_use_result");
        }
    }

    fn entries(&self, event: &Value) -> Vec<Entry> {
        let blocks = items(&event["message"]["content"]).iter();
        match event["type"].as_str().unwrap_or_default() {
            // An error is also dressed up as a reply, which the `result` event repeats.
            "assistant" if event["message"]["model"] != SYNTHETIC => {
                let call = |block: &Value| {
                    let name = block["name"].as_str()?;
                    let name = name.strip_prefix(&bridged_name("")).unwrap_or(name).into();
                    Some(Entry::ToolCall { name, arguments: block["input"].clone() })
                };
                blocks.filter_map(|block| spoken(block).or_else(|| call(block))).collect()
            }
            "user" => {
                let result = |block: &Value| Entry::ToolResult {
                    // The event has only the call's id.
                    name: "tool".into(),
                    is_error: block["is_error"] == true,
                    text: text(&block["content"]),
                };
                blocks.filter(|block| block["type"] == "tool_result").map(result).collect()
            }
            "result" => failure(event).map(Entry::Error).into_iter().collect(),
            "system" if event["subtype"] == "api_retry" => {
                vec![Entry::Error(text(&event["error"]))]
            }
            _ => Vec::new(),
        }
    }

    /// An alias such as `opus` is a part of the full name.
    fn is_same_model(&self, asked: &str, used: &str) -> bool {
        used.contains(asked.trim_end_matches("[1m]"))
    }
}

/// From the environment, and then from the settings' `env`, which wins as it does in Claude Code.
fn pass_variables(patterns: &[&str], settings: &Value, setup: &mut Setup) {
    setup.pass(patterns);
    let set = settings["env"].as_object().into_iter().flatten();
    for (name, value) in set.filter(|(name, _)| matches_any(name, patterns)) {
        setup.set(name, &string(value).unwrap_or_else(|| value.to_string()));
    }
}

/// As Claude Code reads a switch.
fn is_on(value: &str) -> bool {
    ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str())
}

fn bridged_name(tool: &str) -> String {
    format!("mcp__{SERVER}__{tool}")
}

/// The provider's own events are the only ones that count a response's tokens as it ends.
fn observe_stream(event: &Value, facts: &mut Facts) {
    let tokens = |usage: &Value, least: Usage| Usage {
        input_tokens: count(&usage["input_tokens"]).max(least.input_tokens),
        output_tokens: count(&usage["output_tokens"]).max(least.output_tokens),
        cache_read: count(&usage["cache_read_input_tokens"]).max(least.cache_read),
        cache_creation: count(&usage["cache_creation_input_tokens"]).max(least.cache_creation),
        responses: 1,
        ..Usage::default()
    };
    if event["type"] == "message_start" {
        facts.responded = true;
        facts.opening_usage = tokens(&event["message"]["usage"], Usage::default());
    } else if event["type"] == "message_delta" {
        let usage = tokens(&event["usage"], facts.opening_usage);
        let continues = event["delta"]["stop_reason"] == "tool_use";
        facts.spent = Some(Progress::Spent { usage, continues });
    }
}

fn observe_result(event: &Value, facts: &mut Facts) {
    let models = || event["modelUsage"].as_object().into_iter().flat_map(|it| it.values());
    // For a model that it does not know, it makes up a price.
    let is_guess = models().any(|model| model["costBasis"] == "unknown");
    let cost = event["total_cost_usd"].as_f64().filter(|cost| *cost > 0.0 && !is_guess);
    facts.conversation_total =
        cost.map(|cost| Usage { nano_usd: to_nano_usd(cost), ..Usage::default() });
    facts.context_window = models().filter_map(|model| model["contextWindow"].as_u64()).max();
    // It also reports success for what it has handled without a model, such as its own commands.
    let unasked = (!facts.responded).then(|| "claude ended without asking the model".into());
    facts.verdict = failure(event).or(unasked).map_or(Verdict::Done, Verdict::Failed);
    facts.final_text = string(&event["result"]);
    facts.stop_reason = string(&event["stop_reason"]);
    facts.settled = true;
}

/// `subtype` alone will not do: it is `success` after an error from the API too.
fn failure(result: &Value) -> Option<String> {
    let words = || {
        let said = [&result["result"], &result["errors"][0], &result["subtype"]];
        said.into_iter().filter_map(string).find(|it| !it.is_empty()).unwrap_or_default()
    };
    (result["is_error"] != false || result["subtype"] != "success").then(words)
}
