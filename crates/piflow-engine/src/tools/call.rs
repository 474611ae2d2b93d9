//! What every kind of tool call shares: when it must end, and how it ended.

use std::time::{Duration, Instant};

use piflow_core::json;
use serde_json::{Map, Value};

use crate::process::StopSignal;
use crate::secrets::Secrets;

/// The largest result that a tool may return.
pub const MAX_RESULT_BYTES: usize = 16 << 20;
/// How often a waiting call looks at its [`StopSignal`], which cannot wake a future.
const STOP_POLL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub deadline: Instant,
    pub stop: &'a StopSignal,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done(Output),
    /// The tool answered that it failed.
    Failed(String),
    /// The tool certainly did not run, so calling it again is safe.
    NotExecuted(String),
    /// The call was sent and no usable answer came. The tool may have done its work.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub text: String,
    /// MCP's `structuredContent`.
    pub structured: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Interrupted {
    #[error("the time ran out")]
    TimedOut,
    #[error("it was cancelled")]
    Cancelled,
}

impl Limit<'_> {
    /// The same limit, ending after `time` at the latest.
    pub fn at_most(self, time: Duration) -> Self {
        let sooner = Instant::now().checked_add(time).filter(|end| *end < self.deadline);
        Self { deadline: sooner.unwrap_or(self.deadline), ..self }
    }

    pub(crate) fn reached(self) -> Option<Interrupted> {
        if self.stop.is_raised() {
            return Some(Interrupted::Cancelled);
        }
        (Instant::now() >= self.deadline).then_some(Interrupted::TimedOut)
    }

    /// Drops `work` if it has not finished when the limit is reached.
    pub(crate) async fn run<T>(self, work: impl Future<Output = T>) -> Result<T, Interrupted> {
        let mut work = std::pin::pin!(work);
        loop {
            let next_look = self.at_most(STOP_POLL).deadline;
            if let Ok(done) = tokio::time::timeout_at(next_look.into(), &mut work).await {
                return Ok(done);
            }
            if let Some(interrupted) = self.reached() {
                return Err(interrupted);
            }
        }
    }
}

impl Outcome {
    /// Masks a failure's words. A result stays exact, because later steps compute with it.
    pub(crate) fn masked(mut self, secrets: &Secrets) -> Self {
        match &mut self {
            Self::Done(_) => {}
            Self::Failed(reason) | Self::NotExecuted(reason) | Self::Unknown(reason) => {
                *reason = secrets.mask(reason).into_owned();
            }
        }
        self
    }
}

impl Output {
    /// The result as data: the structured part, else the text, parsed if it is JSON.
    pub fn into_value(self) -> Value {
        let Self { text, structured } = self;
        structured.unwrap_or_else(|| json::parse(text.as_bytes()).unwrap_or(Value::String(text)))
    }

    /// The result for a reader: the text, else the structured part as JSON.
    pub fn into_text(self) -> String {
        match self.structured {
            Some(structured) if self.text.is_empty() => structured.to_string(),
            Some(_) | None => self.text,
        }
    }
}

/// Arguments are an object; `null` stands for none.
pub(crate) fn named_arguments(arguments: Value) -> Result<Map<String, Value>, String> {
    match arguments {
        Value::Object(named) => Ok(named),
        Value::Null => Ok(Map::new()),
        _ => Err("the arguments must be an object".into()),
    }
}
