//! Codex.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Instant;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use piflow_core::plan::Thinking;
use piflow_core::usage::Usage;
use serde_json::{Value, json};

use super::facts::Price;
use super::{Facts, Invocation, Program, Setup, Verdict, arguments, count, level, string, text};
use crate::agent::bridge::{LONGEST_REPLY, SERVER};
use crate::agent::home::{self, LoginFormat, pick};
use crate::agent::stream::abridge_result;
use crate::agent::transcript::Entry;
use crate::agent::{SUBMIT_TOOL, Setback, with_skill};

const FOLDER_VARIABLE: &str = "CODEX_HOME";
const SHARED_SETTINGS: &[&str] = &[
    "chatgpt_base_url",
    "model",
    "model_auto_compact_token_limit",
    "model_context_window",
    "model_provider",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "openai_base_url",
    "service_tier",
];
/// Each adds tools that the node was not given, reaches out by itself, or never gives up.
const FEATURES_OFF: &[&str] = &[
    "apps",
    "browser_use",
    "computer_use",
    "goals",
    "hooks",
    "image_generation",
    "model_catalog_lookup",
    "plugins",
    "sleep_tool",
    "tool_suggest",
    "unbounded_connection_retries",
];

pub struct Codex;

impl Program for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn package(&self) -> &'static str {
        "@openai/codex"
    }

    fn folder(&self) -> &'static str {
        ".codex"
    }

    fn conversations(&self) -> &'static str {
        "sessions"
    }

    /// Codex reads and writes files through its shell.
    fn lacks_file_tools(&self, invocation: &Invocation) -> bool {
        !invocation.allows("bash")
    }

    fn prepare(&self, setup: &mut Setup) -> Result<(), Setback> {
        let invocation = setup.invocation;
        let user = home::user_folder(FOLDER_VARIABLE, self.folder());
        let file = user.join("config.toml");
        let own: Value = toml::from_str(&home::read_text(&file)?)
            .map_err(|error| home::unreadable(&file, error.message()))?;
        let mut config = pick(&own, SHARED_SETTINGS);
        if let Some(provider) = &invocation.route.provider {
            config["model_provider"] = json!(provider);
        }
        if let Some(thinking) = invocation.route.thinking {
            config["model_reasoning_effort"] = json!(level(thinking, Thinking::Low));
        }
        let provider = config["model_provider"].as_str().unwrap_or("openai").to_owned();
        config["model_providers"] = pick(&own["model_providers"], &[&provider]);
        lend_key(&provider, &own["model_providers"][&provider], &user, setup)?;

        // Its own sandbox cannot start inside the jail, and would fail every command silently.
        // Without a shell, the read-only mode is what holds back its patch tool.
        let has_shell = invocation.allows("bash");
        config["sandbox_mode"] = json!(if has_shell { "danger-full-access" } else { "read-only" });
        if !has_shell && !setup.call.tools.builtins().is_empty() {
            config["developer_instructions"] = json!(format!(
                "Work on files with the `{SERVER}` tools. The read-only sandbox does not bind them."
            ));
        }
        config["agents"] = json!({"enabled": false});
        config["approval_policy"] = json!("never");
        config["web_search"] = json!("disabled");
        config["analytics"] = json!({"enabled": false});
        // As for the other programs, no `AGENTS.md` steers a node.
        config["project_doc_max_bytes"] = json!(0);
        config["skills"] = no_skills(&with_skill(setup.call.prompt, setup.call.skill)?);
        config["tools"] = json!({"experimental_request_user_input": {"enabled": false}});
        config["features"] = FEATURES_OFF.iter().map(|feature| (*feature, false)).collect();
        config["features"]["shell_tool"] = json!(has_shell);
        config["features"]["view_image"] = json!(invocation.allows("read"));
        if let Some(mut server) = setup.mcp_server()? {
            let time = setup.call.deadline.saturating_duration_since(Instant::now());
            server["required"] = json!(true);
            // Otherwise newer models are not shown these tools until they search for them.
            server["omit_tools_from"] = json!(["deferred"]);
            server["default_tools_approval_mode"] = json!("approve");
            server["tool_timeout_sec"] = json!(time.as_secs() + 1);
            // It would drop the middle of a long reply. It counts four bytes to a token.
            config["tool_output_token_limit"] = json!(LONGEST_REPLY / 4);
            config["mcp_servers"] = json!({SERVER: server});
        }
        setup.set(FOLDER_VARIABLE, &invocation.folder.to_string_lossy());
        // No event names the model.
        setup.facts.model = invocation.route.model.clone().or(string(&config["model"]));
        setup.facts.price = Price::AtTheEnd;
        let config = toml::to_string(&config).map_err(|error| home::unreadable(&file, error))?;
        Ok(setup.write("config.toml", config)?)
    }

    fn arguments(&self, invocation: &Invocation) -> Vec<String> {
        let options = [
            ("--model", invocation.route.model.clone()),
            ("resume", invocation.resume.map(String::from)),
        ];
        [arguments("exec --json --skip-git-repo-check", options), vec!["-".into()]].concat()
    }

    fn observe(&self, event: &Value, facts: &mut Facts) {
        let item = &event["item"];
        facts.responded |= item.is_object() && item["type"] != "error";
        match event["type"].as_str().unwrap_or_default() {
            "thread.started" => facts.session_id = string(&event["thread_id"]),
            "item.started" if tool_use(item).is_some() => facts.final_text = None,
            "item.completed" if item["type"] == "agent_message" => {
                facts.final_text = string(&item["text"]);
            }
            "item.completed" if item["tool"] == SUBMIT_TOOL && item["status"] == "completed" => {
                facts.submitted = Some(item["arguments"].clone());
            }
            "turn.completed" => {
                facts.conversation_total = Some(total(&event["usage"]));
                // It drops a refusal without a word, and keeps any other reply, even an empty one.
                let has_replied = facts.final_text.is_some() || facts.submitted.is_some();
                facts.verdict = if has_replied { Verdict::Done } else { Verdict::Unfinished };
                facts.settled = true;
            }
            // Only this is fatal; an `error` event is followed by a retry of its own.
            "turn.failed" => {
                facts.verdict = Verdict::Failed(text(&event["error"]["message"]));
                facts.settled = true;
            }
            _ => {}
        }
    }

    fn is_noise(&self, event: &Value) -> bool {
        event["type"] == "item.updated"
    }

    fn abridge(&self, event: &mut Value) {
        for pointer in ["/item/aggregated_output", "/item/result"] {
            if let Some(result) = event.pointer_mut(pointer) {
                abridge_result(result, &text(result));
            }
        }
    }

    fn entries(&self, event: &Value) -> Vec<Entry> {
        let item = &event["item"];
        let entry = match (event["type"].as_str().unwrap_or_default(), item["type"].as_str()) {
            ("item.started", _) => {
                tool_use(item).map(|(name, arguments, _)| Entry::ToolCall { name, arguments })
            }
            ("item.completed", Some("agent_message")) => Some(Entry::Reply(text(&item["text"]))),
            ("item.completed", Some("reasoning")) => Some(Entry::Thinking(text(&item["text"]))),
            ("item.completed", _) => tool_use(item).map(|(name, _, result)| {
                let is_error = item["status"] != "completed";
                Entry::ToolResult { name, is_error, text: text(result) }
            }),
            ("error", _) => string(&event["message"]).map(Entry::Error),
            _ => None,
        };
        entry.into_iter().collect()
    }
}

/// The name, the arguments and the result, if `item` is the use of a tool.
fn tool_use(item: &Value) -> Option<(String, Value, &Value)> {
    match item["type"].as_str()? {
        "command_execution" => {
            Some(("bash".into(), pick(item, &["command"]), &item["aggregated_output"]))
        }
        "file_change" => {
            let change = json!({"path": item["changes"][0]["path"], "id": item["id"]});
            Some(("edit".into(), change, &item["status"]))
        }
        "mcp_tool_call" => {
            let result = item["error"].get("message").unwrap_or(&item["result"]);
            Some((text(&item["tool"]), item["arguments"].clone(), result))
        }
        _ => None,
    }
}

/// Codex finds skills in every folder from the project's root down, and has no switch against that.
/// It lists them to the model, and loads one whole where the prompt says `$name`.
fn no_skills(prompt: &str) -> Value {
    let is_end = |c: char| !c.is_ascii_alphanumeric() && !"_-:".contains(c);
    let named = prompt.split('$').skip(1).filter_map(|after| after.split(is_end).next());
    let named: BTreeSet<_> = named.filter(|name| !name.is_empty()).collect();
    let off: Vec<_> = named.into_iter().map(|it| json!({"name": it, "enabled": false})).collect();
    json!({"include_instructions": false, "bundled": {"enabled": false}, "config": off})
}

/// Passes the key of a provider that the user defined, or else the user's OpenAI key or login.
fn lend_key(name: &str, provider: &Value, user: &Path, setup: &mut Setup) -> Result<(), Setback> {
    let headers = provider["env_http_headers"].as_object().into_iter().flat_map(|it| it.values());
    headers
        .chain([&provider["env_key"]])
        .filter_map(Value::as_str)
        .for_each(|it| setup.pass_key(it));
    for (name, value) in provider["http_headers"].as_object().into_iter().flatten() {
        setup.call.secrets.add_header(name, value.as_str().unwrap_or_default());
    }
    if let Some(token) = provider["experimental_bearer_token"].as_str() {
        setup.call.secrets.add(token);
    }
    if name != "openai" && provider["requires_openai_auth"] != true {
        return Ok(());
    }
    let stored = home::read_json(&user.join("auth.json"))?;
    if let Some(key) = stored["OPENAI_API_KEY"].as_str() {
        setup.call.secrets.add(key);
    }
    let usual = || home::variable("OPENAI_API_KEY").filter(|_| stored.is_null());
    if let Some(key) = home::variable("CODEX_API_KEY").or_else(usual) {
        setup.set("CODEX_API_KEY", &key);
        return Ok(());
    }
    let renewed = ["/tokens/id_token", "/tokens/access_token", "/tokens/refresh_token"];
    let format = LoginFormat {
        file: "auth.json",
        keys: &["auth_mode", "OPENAI_API_KEY", "tokens", "last_refresh"],
        renewed: renewed.into_iter().chain(["/last_refresh"]).map(String::from).collect(),
        expiry: &|auth| token_expiry(auth["tokens"]["access_token"].as_str()?),
    };
    setup.lend_login(user, format)
}

/// The `exp` claim of a JSON web token.
fn token_expiry(token: &str) -> Option<Timestamp> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_i64()?).ok()
}

/// Codex counts cached tokens among the input tokens, and names no cost.
fn total(usage: &Value) -> Usage {
    let cache_read = count(&usage["cached_input_tokens"]);
    let cache_creation = count(&usage["cache_write_input_tokens"]);
    let fresh = count(&usage["input_tokens"]).saturating_sub(cache_read);
    Usage {
        input_tokens: fresh.saturating_sub(cache_creation),
        output_tokens: count(&usage["output_tokens"]),
        cache_read,
        cache_creation,
        nano_usd: 0,
        responses: 1,
        unpriced: 1,
    }
}
