//! One streamed request, through the `genai` library.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use futures::StreamExt;
use genai::adapter::AdapterKind;
use genai::chat::{
    CacheControl, ChatOptions, ChatRequest, ChatRole, ChatStreamEvent, ReasoningEffort, StopReason,
    StreamEnd,
};
use genai::resolver::{AuthData, Endpoint};
use genai::{ModelIden, ServiceTarget};
use piflow_core::plan::Thinking;
use piflow_core::usage::{Usage, to_nano_usd};
use serde_json::{Value, json};

use super::catalog::Api;
use super::fragments::Fragments;
use super::{Failure, Model, Response, Trouble, ollama, phase};
use crate::agent::builtin::unpriced;
use crate::agent::{Call, Cause, Ending};
use crate::process::StopSignal;
use crate::secrets::{Secrets, is_secret_name};
use crate::sync::lock;
use crate::tools::call::Limit;
use crate::{http, runtime};

/// Long enough for a slow local server to read a long prompt.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// Several times the frames of the longest reply that any model gives.
const MAX_STREAM_BYTES: usize = 256 << 20;

pub struct Client {
    pub model: Model,
    /// The key and the secret headers, and nothing else.
    pub credentials: Secrets,
    /// Set by Ollama's first response.
    ollamas_window: OnceLock<Option<u64>>,
    library: genai::Client,
    target: ServiceTarget,
    options: ChatOptions,
    deadline: Instant,
    stall: Option<Duration>,
    stop: StopSignal,
}

impl Client {
    pub fn new(model: Model, call: &Call) -> Result<Self, String> {
        let key = model.key.as_ref().map(|key| key.value()).transpose()?;
        let headers = model.headers.iter().map(|(name, value)| Ok((name.clone(), value.value()?)));
        let headers = headers.collect::<Result<Vec<_>, String>>()?;
        http::headers(
            headers.iter().cloned().chain(key.clone().map(|key| ("key".into(), key))).collect(),
        )?;
        let secret = headers.iter().filter(|(name, _)| is_secret_name(name));
        let credentials = Secrets::default();
        for value in key.iter().chain(secret.map(|(_, value)| value)) {
            if !crate::agent::home::is_placeholder(value) {
                credentials.add(value);
                call.secrets.add(value);
            }
        }
        let adapter = match model.api {
            Api::ChatCompletions => AdapterKind::OpenAI,
            Api::Responses => AdapterKind::OpenAIResp,
            Api::Messages => AdapterKind::Anthropic,
        };
        // The library would take the end of `qwen-max` for a thinking level, and cut it off.
        let ends_like_level = ReasoningEffort::from_model_name(&model.id).0.is_some();
        let name = format!("{}{}", model.id, if ends_like_level { "." } else { "" });
        Ok(Self {
            ollamas_window: OnceLock::new(),
            library: library(&model)?,
            target: ServiceTarget {
                endpoint: Endpoint::from_owned(model.url.as_str()),
                auth: AuthData::Key(key.unwrap_or_else(|| "none".into())),
                model: ModelIden::new(adapter, name),
            },
            options: options(&model, call).with_extra_headers(headers),
            model,
            credentials,
            deadline: call.deadline,
            stall: call.stall,
            stop: call.stop.clone(),
        })
    }

    pub fn context_window(&self) -> Option<u64> {
        self.ollamas_window.get().copied().flatten().or(self.model.context_window)
    }

    /// `began` is called while the model answers.
    pub fn ask(&self, request: ChatRequest, began: &mut dyn FnMut()) -> Result<Response, Failure> {
        let shared = Arc::new(Mutex::new(Fragments::default()));
        let limit = Limit { deadline: self.deadline, stop: &self.stop };
        let ended = runtime::block_on(limit.run(self.stream(self.adapt(request), &shared, began)));
        let ended = ended
            .unwrap_or_else(|why| Err(Failure::new(why.to_string(), Trouble::Ended(why.into()))));
        let mut fragments = std::mem::take(&mut *lock(&shared));
        let was_answering = fragments.model.is_some();
        let end = ended.map_err(|failure| {
            let failure = fragments.error.as_ref().map_or(failure, Failure::of_response);
            Failure { spent: was_answering.then(unpriced), ..failure }
        })?;

        let usage = self.usage(end.captured_usage, &fragments.usage);
        let model = fragments.model.take().unwrap_or_else(|| self.model.id.clone());
        if let Some(failure) = self.unusable(&fragments, usage, limit) {
            return Err(Failure { spent: Some(usage), ..failure });
        }
        let incomplete = fragments.incomplete_because.take().filter(|it| it != "max_output_tokens");
        let stop_reason = incomplete.map(StopReason::Other).or(end.captured_stop_reason);
        let mut parts = end.captured_content.unwrap_or_default().into_parts();
        parts.extend(fragments.into_parts());
        let thinking = end.captured_reasoning_content.unwrap_or_default();
        let response = Response { parts, thinking, model, usage };
        match unfinished(stop_reason, &response) {
            Some(failure) => Err(Failure { spent: Some(usage), ..failure }),
            None => Ok(response),
        }
    }

    /// Why a response that looks whole is no answer to the request.
    fn unusable(&self, fragments: &Fragments, usage: Usage, limit: Limit) -> Option<Failure> {
        if !fragments.refusal.is_empty() {
            return Some(lasting(format!("the model refused: {}", fragments.refusal)));
        }
        let ask = || runtime::block_on(limit.run(ollama::context_window(&self.model))).ok()?;
        let window = fragments.is_ollamas.then(|| *self.ollamas_window.get_or_init(ask))??;
        (usage.tokens() >= window).then(|| lasting(ollama::overflow(window)))
    }

    async fn stream(
        &self,
        request: ChatRequest,
        fragments: &Arc<Mutex<Fragments>>,
        began: &mut dyn FnMut(),
    ) -> Result<StreamEnd, Failure> {
        let sink = Arc::clone(fragments);
        let mut options =
            self.options.clone().with_raw_frame_fn(move |_, it| lock(&sink).take(it.data));
        if self.model.api == Api::Responses {
            options.extra_body.get_or_insert_default()["input"] = phase::input(&request.messages);
        }
        let failed = |error| Failure::of(error, &self.model);
        let started = self.library.exec_chat_stream(self.target.clone(), request, Some(&options));
        let mut events = started.await.map_err(failed)?.stream;
        loop {
            let silence = self.stall.unwrap_or(LONGEST_SILENCE);
            let next = tokio::time::timeout(silence, events.next()).await.map_err(|_| {
                let message = format!("the model was silent for {} s", silence.as_secs_f64());
                match self.stall {
                    Some(_) => Failure::new(message, Trouble::Ended(Ending::Stalled)),
                    None => Failure::passing(message),
                }
            })?;
            match next.ok_or_else(cut_off)?.map_err(failed)? {
                ChatStreamEvent::End(end) => return Ok(end),
                ChatStreamEvent::Start | ChatStreamEvent::Heartbeat => {}
                ChatStreamEvent::Chunk(_)
                | ChatStreamEvent::ReasoningChunk(_)
                | ChatStreamEvent::ThoughtSignatureChunk(_)
                | ChatStreamEvent::ToolCallChunk(_) => began(),
            }
            if lock(fragments).bytes > MAX_STREAM_BYTES {
                return Err(lasting(format!("the response passed {} MiB", MAX_STREAM_BYTES >> 20)));
            }
        }
    }

    fn adapt(&self, mut request: ChatRequest) -> ChatRequest {
        match self.model.api {
            Api::ChatCompletions => {}
            // Left unset, that API makes every optional parameter required.
            Api::Responses => {
                request.tools.iter_mut().flatten().for_each(|it| it.strict = Some(false))
            }
            // Anthropic caches up to marked places, four at most: here the tools and instructions,
            // the end of the last request, and the end of this one.
            Api::Messages => {
                let mut ours =
                    request.messages.iter_mut().filter(|it| it.role != ChatRole::Assistant);
                for message in ours.next().into_iter().chain(ours.rev().take(2)) {
                    message.options = Some(CacheControl::Ephemeral.into());
                }
            }
        }
        request
    }

    fn usage(&self, captured: Option<genai::chat::Usage>, framed: &Value) -> Usage {
        // The library misses usage that comes in a late frame beside an empty choice.
        let late = || serde_json::from_value(framed.clone()).ok();
        let Some(reported) = captured.or_else(late) else { return unpriced() };
        let count = |tokens: Option<i32>| tokens.and_then(|it| it.try_into().ok()).unwrap_or(0u64);
        let details = reported.prompt_tokens_details.unwrap_or_default();
        let (cache_read, cache_creation) =
            (count(details.cached_tokens), count(details.cache_creation_tokens));
        let usage = Usage {
            input_tokens: count(reported.prompt_tokens).saturating_sub(cache_read + cache_creation),
            output_tokens: count(reported.completion_tokens),
            cache_read,
            cache_creation,
            ..unpriced()
        };
        // With the user's own upstream key, OpenRouter's `cost` is only its fee.
        let is_billed = self.model.is_on_openrouter() && framed["is_byok"] != true;
        let billed = framed["cost"].as_f64().filter(|_| is_billed).map(to_nano_usd);
        let cost = billed.or_else(|| self.model.price(&usage).filter(|_| usage.tokens() > 0));
        cost.map_or(usage, |nano_usd| Usage { nano_usd, unpriced: 0, ..usage })
    }
}

/// Nodes share one for each server, and with it the certificates and the connections.
fn library(model: &Model) -> Result<genai::Client, String> {
    static BY_SERVER: Mutex<BTreeMap<String, genai::Client>> = Mutex::new(BTreeMap::new());
    let (mut by_server, server) = (lock(&BY_SERVER), http::origin(&model.url));
    if let Some(library) = by_server.get(&server) {
        return Ok(library.clone());
    }
    let library = genai::Client::builder().with_reqwest(http::client(&model.url)?).build();
    Ok(by_server.entry(server).or_insert(library.map_err(|error| error.to_string())?).clone())
}

fn options(model: &Model, call: &Call) -> ChatOptions {
    let mut extra = json!({"model": model.id});
    if model.is_on_openrouter() && model.id.starts_with("anthropic/") {
        extra["cache_control"] = json!({"type": "ephemeral"});
    }
    let mut options = ChatOptions::default()
        .with_capture_usage(true)
        .with_capture_content(true)
        // On the Responses API this asks for reasoning, which a model without any refuses.
        .with_capture_reasoning_content(model.api != Api::Responses || model.may_think)
        .with_capture_tool_calls(model.api != Api::ChatCompletions)
        .with_extra_body(extra);
    options.max_tokens = model.max_tokens;
    // Without a key, the library switches off the caching of OpenAI's newer models.
    if model.api == Api::Responses || model.id.starts_with("gpt-") {
        options.prompt_cache_key = Some(format!("piflow-{:016x}", fastrand::u64(..)));
    }
    let thinking = call.route.thinking.filter(|_| model.may_think);
    options.reasoning_effort = thinking.and_then(|level| match level {
        // Many OpenAI-compatible servers refuse the effort `none`.
        Thinking::Off if !always_thinks(&model.id) => {
            (model.api == Api::Messages).then_some(ReasoningEffort::Zero)
        }
        Thinking::Off | Thinking::Minimal | Thinking::Low => Some(ReasoningEffort::Low),
        Thinking::Medium => Some(ReasoningEffort::Medium),
        Thinking::High => Some(ReasoningEffort::High),
        Thinking::Xhigh => Some(ReasoningEffort::XHigh),
    });
    options
}

/// Whether `id` is a model that thinks unless told not to, and that may refuse to be told so:
/// Claude since 5, and GPT since 5. The least that each of them takes is the effort `low`.
fn always_thinks(id: &str) -> bool {
    let Some(rest) = ["claude-", "gpt-"].iter().find_map(|it| id.strip_prefix(it)) else {
        return false;
    };
    rest.split(['-', '.']).find_map(|part| part.parse::<u8>().ok()).is_some_and(|major| major >= 5)
}

/// Why a response cannot be used. Servers say `stop` beside tool calls too, so the calls decide
/// whether the model goes on.
fn unfinished(reason: Option<StopReason>, response: &Response) -> Option<Failure> {
    let Some(reason) = reason else { return Some(cut_off()) };
    match reason {
        StopReason::ToolCall(_) if response.calls().is_empty() => {
            Some(Failure::passing("the server announced a tool call, and sent none"))
        }
        StopReason::Completed(_) | StopReason::StopSequence(_) | StopReason::ToolCall(_) => None,
        StopReason::MaxTokens(word) if word == "model_context_window_exceeded" => {
            Some(Failure::new("the model's reply filled its context window", Trouble::TooLong))
        }
        StopReason::MaxTokens(_) => {
            Some(lasting("the model's reply was cut off at its output limit"))
        }
        StopReason::Other(word) if word == "error" => Some(cut_off()),
        StopReason::ContentFilter(word) | StopReason::Other(word) => {
            Some(lasting(format!("the model stopped: {word}")))
        }
    }
}

fn cut_off() -> Failure {
    Failure::passing("the stream ended before the response was complete")
}

fn lasting(message: impl Into<String>) -> Failure {
    Failure::new(message, Trouble::Lasting(Cause::Other))
}
