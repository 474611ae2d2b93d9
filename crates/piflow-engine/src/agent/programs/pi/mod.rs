//! pi, version 1 or later.

mod config;
mod providers;

use std::path::Path;

use piflow_core::plan::Thinking;
use piflow_core::usage::{Usage, to_nano_usd};
use serde_json::{Value, json};

pub use self::config::PiConfig;
use super::facts::Price;
use super::{
    Facts, Invocation, Program, Setup, Verdict, arguments, count, items, level, spoken, string,
    text,
};
use crate::agent::home::{pick, read_json, read_text};
use crate::agent::stream::abridge_result;
use crate::agent::transcript::Entry;
use crate::agent::{Progress, SUBMIT_TOOL, Setback};

const EXTENSION: &str = "extension.mjs";
const UPGRADE: &str = "Piflow needs pi 1.0 or later; remove this one and run \
                       `npm install -g @earendil-works/pi-coding-agent`";

pub struct Pi;

impl Program for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn package(&self) -> &'static str {
        "@earendil-works/pi-coding-agent"
    }

    fn folder(&self) -> &'static str {
        ".pi/agent"
    }

    fn conversations(&self) -> &'static str {
        "sessions"
    }

    /// Reads the package's manifest, since `pi --version` costs a start of Node.js. Behind a shim
    /// there is none, and `advice` recognises an old pi by what it refuses.
    fn check_version(&self, program: &Path) -> Result<(), String> {
        let real = program.canonicalize().unwrap_or_else(|_| program.into());
        let manifests = real.ancestors().skip(1).map(|it| read_json(&it.join("package.json")));
        let manifest = manifests.flatten().find(|manifest| manifest["version"].is_string());
        let manifest = manifest.unwrap_or_default();
        match (text(&manifest["name"]), text(&manifest["version"])) {
            (name, version) if name.ends_with("/pi-coding-agent") && version.starts_with("0.") => {
                Err(format!("{} is version {version}. {UPGRADE}", program.display()))
            }
            _ => Ok(()),
        }
    }

    fn prepare(&self, setup: &mut Setup) -> Result<(), Setback> {
        setup.set(config::FOLDER_VARIABLE, &setup.invocation.folder.to_string_lossy());
        if let Some(bridge) = setup.bridge {
            let socket = bridge.socket.to_string_lossy();
            setup.write("tools.json", json!({"socket": socket, "tools": bridge.tools}))?;
            setup.write(EXTENSION, include_str!("extension.mjs"))?;
        }
        PiConfig::read()?.lend(setup)
    }

    fn arguments(&self, invocation: &Invocation) -> Vec<String> {
        let route = invocation.route;
        let no_tools = if invocation.tools.is_empty() { "--no-tools" } else { "" };
        let fixed = format!(
            "-p --mode json --offline --no-approve --no-extensions --no-context-files --no-skills \
             --no-prompt-templates {no_tools}"
        );
        let skill = invocation.skill.filter(|_| self.loads_skill(invocation));
        arguments(
            &fixed,
            [
                // pi refuses a provider without a model. Its settings hold no other provider, so
                // it picks one of this provider's models anyway.
                ("--provider", route.provider.clone().filter(|_| route.model.is_some())),
                ("--model", route.model.clone()),
                ("--thinking", route.thinking.map(|it| level(it, Thinking::Off))),
                ("--tools", Some(invocation.tools.join(",")).filter(|it| !it.is_empty())),
                ("-e", invocation.bridged().next().map(|_| invocation.file(EXTENSION))),
                ("--skill", skill.map(|folder| folder.to_string_lossy().into())),
                ("--session-dir", Some(invocation.file(self.conversations()))),
                ("--session-id", invocation.resume.map(String::from)),
            ],
        )
    }

    /// pi only points the model at a skill, and says nothing of one that the model could not read,
    /// that has no description, or that is meant to be invoked by a person.
    fn loads_skill(&self, invocation: &Invocation) -> bool {
        let skill = invocation.skill.and_then(|folder| read_text(&folder.join("SKILL.md")).ok());
        let skill = skill.unwrap_or_default();
        invocation.allows("read")
            && skill.contains("\ndescription:")
            && !skill.contains("\ndisable-model-invocation: true")
    }

    fn observe(&self, event: &Value, facts: &mut Facts) {
        match event["type"].as_str().unwrap_or_default() {
            "session" => facts.session_id = string(&event["id"]),
            "message_update" => facts.responded = true,
            "message_end" if event["message"]["role"] == "assistant" => {
                observe_response(&event["message"], facts);
            }
            "compaction_end" => spend(&event["result"]["usage"], event["willRetry"] == true, facts),
            "tool_execution_end"
                if event["toolName"] == SUBMIT_TOOL && event["isError"] == false =>
            {
                facts.submitted = Some(event["result"]["details"].clone());
                facts.verdict = Verdict::Done;
            }
            // `agent_end` is not the end: a retry of pi's own may follow it.
            "agent_settled" => facts.settled = true,
            // For a model that it does not know, pi borrows another model's prices.
            "stderr" if text(&event["text"]).contains("Using custom model id") => {
                facts.price = Price::Unknown;
            }
            _ => {}
        }
    }

    fn is_noise(&self, event: &Value) -> bool {
        event["type"] == "message_update" || event["type"] == "tool_execution_update"
    }

    fn abridge(&self, event: &mut Value) {
        let is_response = event["type"] == "message_end" && event["message"]["role"] == "assistant";
        if let Some(message) = event.get_mut("message") {
            let mut kept =
                pick(message, &["role", "model", "provider", "api", "usage", "stopReason"]);
            if is_response {
                let said = items(&message["content"]).iter().filter(|it| spoken(it).is_some());
                kept["content"] = said.cloned().collect();
                if let Some(error) = message.get("errorMessage") {
                    kept["errorMessage"] = error.clone();
                }
            }
            *message = kept;
        }
        if event["type"] == "tool_execution_end" {
            let words = text(&event["result"]);
            abridge_result(&mut event["result"], &words);
        }
        if let Some(fields) = event.as_object_mut() {
            fields.retain(|key, _| key != "messages" && key != "toolResults");
        }
    }

    fn entries(&self, event: &Value) -> Vec<Entry> {
        let (message, name) = (&event["message"], text(&event["toolName"]));
        match event["type"].as_str().unwrap_or_default() {
            "message_end" if message["role"] == "assistant" => {
                let said = items(&message["content"]).iter().filter_map(spoken);
                said.chain(string(&message["errorMessage"]).map(Entry::Error)).collect()
            }
            "tool_execution_start" => {
                vec![Entry::ToolCall { name, arguments: event["args"].clone() }]
            }
            "tool_execution_end" => {
                let is_error = event["isError"] == true;
                vec![Entry::ToolResult { name, is_error, text: text(&event["result"]) }]
            }
            _ => Vec::new(),
        }
    }

    fn advice(&self, stderr: &str) -> Option<&'static str> {
        if stderr.contains("Unknown option") {
            Some(UPGRADE)
        } else if stderr.contains("SyntaxError") {
            Some("it cannot start, perhaps because it needs Node.js 22.19 or later")
        } else if stderr.contains("No API key found") || stderr.contains("No models available") {
            Some(
                "it has no model to use. Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, \
                 or run `pi auth login <provider>`",
            )
        } else {
            None
        }
    }

    /// pi also takes `provider/model` and `model:thinking-level`.
    fn is_same_model(&self, asked: &str, used: &str) -> bool {
        let (asked, used) = (asked.to_lowercase(), used.to_lowercase());
        let is_used = |model: &str| model == used || model.ends_with(&format!("/{used}"));
        is_used(&asked) || asked.rsplit_once(':').is_some_and(|(model, _)| is_used(model))
    }
}

fn observe_response(message: &Value, facts: &mut Facts) {
    let reason = text(&message["stopReason"]);
    facts.verdict = match reason.as_str() {
        "stop" => Verdict::Done,
        "toolUse" => Verdict::Unfinished,
        "length" => Verdict::Failed("the model's reply was cut off at its output limit".into()),
        other => Verdict::Failed(
            string(&message["errorMessage"])
                .unwrap_or_else(|| format!("the model stopped: {other}")),
        ),
    };
    // A request that was refused used nothing, and must not make the cost unknown.
    let blocks = items(&message["content"]);
    if reason != "error" || !blocks.is_empty() || count(&message["usage"]["input"]) > 0 {
        let continues =
            blocks.iter().any(|it| it["type"] == "toolCall" && it["name"] != SUBMIT_TOOL);
        spend(&message["usage"], continues, facts);
        facts.responded = true;
    }
    facts.final_text = Some(text(&message["content"]));
    facts.model = string(&message["model"]);
    facts.stop_reason = Some(reason);
}

fn spend(reported: &Value, continues: bool, facts: &mut Facts) {
    if !reported.is_object() {
        return;
    }
    let mut usage = Usage {
        input_tokens: count(&reported["input"]),
        output_tokens: count(&reported["output"]),
        cache_read: count(&reported["cacheRead"]),
        cache_creation: count(&reported["cacheWrite"]),
        responses: 1,
        ..Usage::default()
    };
    let cost = reported["cost"]["total"].as_f64().filter(|cost| match facts.price {
        Price::UnlessZero => *cost > 0.0,
        Price::Declared => *cost > 0.0 || usage.tokens() > 0,
        Price::Unknown | Price::AtTheEnd => false,
    });
    usage.nano_usd = cost.map_or(0, to_nano_usd);
    usage.unpriced = cost.is_none().into();
    facts.spent = Some(Progress::Spent { usage, continues });
}
