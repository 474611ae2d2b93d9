//! What an agent's events have shown so far.

use jiff::Timestamp;
use piflow_core::usage::Usage;
use serde_json::Value;

use crate::agent::Progress;

#[derive(Debug, Default)]
pub struct Facts {
    /// As things stand: a program that retries by itself can go from `Failed` to `Done`.
    pub verdict: Verdict,
    /// The program has said that it will do no more.
    pub settled: bool,
    /// The model has begun to answer.
    pub responded: bool,
    pub session_id: Option<String>,
    pub model: Option<String>,
    pub stop_reason: Option<String>,
    pub context_window: Option<u64>,
    pub final_text: Option<String>,
    /// The id and arguments of the calls of `submit_result` that await their answer.
    pub submitting: Vec<(Value, Value)>,
    pub submitted: Option<Value>,
    /// When the usage limit that stopped the agent ends, if an event says so outright.
    pub resets_at: Option<Timestamp>,
    pub price: Price,
    /// The tokens of a response that has begun.
    pub opening_usage: Usage,
    /// Spending that the last event showed, until it is reported.
    pub spent: Option<Progress>,
    /// Spending that the program names only at the end, earlier attempts of the conversation
    /// included.
    pub conversation_total: Option<Usage>,
}

#[derive(Debug, Default, PartialEq)]
pub enum Verdict {
    #[default]
    Unfinished,
    Done,
    Failed(String),
}

/// How to read the cost in a program's events.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Price {
    /// It comes with each response, and zero means that the model has no price.
    #[default]
    UnlessZero,
    /// The user has set the model's price, so zero means free.
    Declared,
    /// The program is guessing.
    Unknown,
    /// It comes, if at all, with the conversation's total.
    AtTheEnd,
}

impl Facts {
    /// What the attempt spent beyond what was reported as it went, given the conversation's total
    /// before it.
    pub fn late_spending(&self, before: Usage) -> Option<Usage> {
        match self.conversation_total {
            None if self.price != Price::AtTheEnd || !self.responded => None,
            None => Some(Usage { unpriced: 1, ..Usage::default() }),
            Some(total) => Some(Usage {
                input_tokens: total.input_tokens.saturating_sub(before.input_tokens),
                output_tokens: total.output_tokens.saturating_sub(before.output_tokens),
                cache_read: total.cache_read.saturating_sub(before.cache_read),
                cache_creation: total.cache_creation.saturating_sub(before.cache_creation),
                nano_usd: total.nano_usd.saturating_sub(before.nano_usd),
                ..total
            }),
        }
    }
}
