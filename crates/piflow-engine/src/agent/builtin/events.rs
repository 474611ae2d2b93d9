//! The log and the progress of an attempt. Its events have the shape of pi's, so whatever reads
//! one reads both.

use std::time::Duration;

use genai::chat::ToolCall;
use piflow_core::usage::Usage;
use serde_json::{Value, json};

use super::Halt;
use super::model::Response;
use crate::agent::stream::{
    Log, MAX_ACTIVITY_BYTES, MAX_MESSAGE_BYTES, Repeats, abridge_result, append_to_tail, clip,
};
use crate::agent::transcript::describe_call;
use crate::agent::{AgentError, Call, Ending, Outcome, Progress, SUBMIT_TOOL};
use crate::secrets::Secrets;
use crate::tools::ToolReply;

pub struct Events<'a> {
    log: Log,
    secrets: &'a Secrets,
    progress: &'a mut dyn FnMut(Progress) -> bool,
    repeats: Repeats,
    outcome: Outcome,
}

impl<'a> Events<'a> {
    pub fn new(
        call: &'a Call,
        progress: &'a mut dyn FnMut(Progress) -> bool,
    ) -> Result<Self, AgentError> {
        let (repeats, outcome) = Default::default();
        Ok(Self {
            log: Log::create(call.record)?,
            secrets: call.secrets,
            progress,
            repeats,
            outcome,
        })
    }

    /// The part of the outcome that the events show.
    pub fn close(mut self) -> Result<Outcome, AgentError> {
        self.log.close().map(|()| self.outcome)
    }

    pub fn began_answering(&mut self) {
        let elapsed = || u64::try_from(self.log.began.elapsed().as_millis()).ok();
        self.outcome.ttft_ms = self.outcome.ttft_ms.or_else(elapsed);
    }

    pub fn response(&mut self, response: &Response) -> Result<(), Halt> {
        let blocks = [("thinking", response.thinking.clone()), ("text", response.text())];
        let said = blocks.into_iter().filter(|(_, text)| !text.is_empty());
        let content: Vec<_> = said.map(|(kind, text)| json!({"type": kind, kind: text})).collect();
        let calls = response.calls();
        let stop_reason = if calls.is_empty() { "stop" } else { "toolUse" };
        self.outcome.model = Some(response.model.clone());
        let message = json!({"model": response.model, "content": content});
        let continues = calls.iter().any(|call| call.fn_name != SUBMIT_TOOL);
        self.message(message, stop_reason, Some(response.usage), continues)
    }

    /// Returns the message as it may be shown.
    pub fn failure(&mut self, message: &str, spent: Option<Usage>) -> Result<String, Halt> {
        let message = clip(&self.secrets.mask(message), MAX_MESSAGE_BYTES).to_owned();
        self.message(json!({"content": [], "errorMessage": message}), "error", spent, false)?;
        Ok(message)
    }

    pub fn waiting(&mut self, wait: Duration) -> Result<(), Halt> {
        let text = format!("asking again in {:.1} s", wait.as_secs_f64());
        self.note("retry", &text)?;
        self.report(Progress::Activity(text))
    }

    /// Something that the loop did of its own accord.
    pub fn note(&mut self, about: &str, text: &str) -> Result<(), Halt> {
        self.append(json!({"type": "note", "about": about, "text": text}))
    }

    pub fn tool_call(&mut self, call: &ToolCall) -> Result<(), Halt> {
        let ToolCall { call_id: id, fn_name: name, fn_arguments: arguments, .. } = call;
        self.append(json!({
            "type": "tool_execution_start", "toolCallId": id, "toolName": name, "args": arguments,
        }))?;
        let activity = self.secrets.mask(&describe_call(name, arguments)).into_owned();
        self.report(Progress::Activity(clip(&activity, MAX_ACTIVITY_BYTES).into()))?;
        match self.repeats.is_loop(name, arguments) {
            true => Err(Halt::Ended(Ending::ToolLoop { tool: name.clone() })),
            false => Ok(()),
        }
    }

    pub fn tool_result(&mut self, call: &ToolCall, reply: &ToolReply) -> Result<(), Halt> {
        let text = self.secrets.mask(&reply.text);
        if reply.is_error {
            append_to_tail(&mut self.outcome.denials, &text);
        }
        let mut result = json!({"content": [{"type": "text", "text": text}]});
        abridge_result(&mut result, &text);
        self.append(json!({
            "type": "tool_execution_end", "toolCallId": call.call_id, "toolName": call.fn_name,
            "result": result, "isError": reply.is_error,
        }))
    }

    fn message(
        &mut self,
        mut message: Value,
        stop_reason: &str,
        spent: Option<Usage>,
        continues: bool,
    ) -> Result<(), Halt> {
        self.outcome.stop_reason = Some(stop_reason.into());
        (message["role"], message["stopReason"]) = (json!("assistant"), json!(stop_reason));
        if let Some(usage) = spent {
            message["usage"] = json!({
                "input": usage.input_tokens, "output": usage.output_tokens,
                "cacheRead": usage.cache_read, "cacheWrite": usage.cache_creation,
                "cost": {"total": usage.cost()},
            });
        }
        self.append(json!({"type": "message_end", "message": message}))?;
        spent.map_or(Ok(()), |usage| self.report(Progress::Spent { usage, continues }))
    }

    fn append(&mut self, mut event: Value) -> Result<(), Halt> {
        self.secrets.mask_value(&mut event);
        self.log.append(event);
        Ok(self.log.close()?)
    }

    fn report(&mut self, progress: Progress) -> Result<(), Halt> {
        if (self.progress)(progress) { Ok(()) } else { Err(Halt::Ended(Ending::Stopped)) }
    }
}
