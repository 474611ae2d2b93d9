//! What happens when a node fails, and the gates that can say no to one that did not.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ModelChoice;
use crate::token::Text;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    /// Attempts after the first, not counting the escalation.
    pub retries: u32,
    /// Set when a retry is told what failed and starts from the failed attempt's files.
    pub feedback: Option<Session>,
    /// Also retry an attempt that passed with a failed `warn` check.
    pub retry_on_warn: bool,
    /// It has a command with `idempotent: false`, so only a person may start it again once that
    /// may have had its effect.
    #[serde(default)]
    pub is_unrepeatable: bool,
    pub escalate: Option<Escalation>,
    pub notify: Option<Notify>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Session {
    /// Continue the agent's conversation, sending only the evidence.
    #[default]
    Warm,
    /// Start a new conversation with the evidence and the full prompt.
    Cold,
}

/// One last attempt on another model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Escalation {
    pub model: ModelChoice,
    /// Files embedded in its prompt.
    pub evidence: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notify {
    /// `stderr`, `telegram`, or a channel named in the project's config.
    pub channel: String,
    pub payload: Option<Value>,
    /// Which outcomes are announced.
    pub when: super::When,
}

/// A webhook that `notify` posts to. `${VAR}` in its strings is expanded when it is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Channel {
    pub url: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

/// How a verdict written by the node itself bears on its status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VerdictRule {
    #[default]
    Ignored,
    /// The node reroutes: a failing `verdict`, `result` or `marker` in its return or in a JSON
    /// artifact blocks it.
    Honoured,
    /// As `Honoured`, for a node with nothing else to fail: it is asked for a verdict and is
    /// blocked without a passing one.
    Required,
    /// The node's one artifact must hold `verdict: "pass"`; otherwise this follows.
    Judge(super::Consequence),
}

/// The place of a clone in an unrolled reroute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// From 2; the authored nodes are round 1.
    pub number: u32,
    /// The verifying node of the round before, an ancestor. The clone runs only if that failed.
    /// In nested loops this belongs to the innermost loop in which the clone is past round 1.
    pub after: String,
    /// The clone of the same authored node that comes last before this one, or that node itself.
    /// Following these links passes through every earlier clone.
    pub replaces: String,
    /// Whether the prompt carries the failure. It does not for a judge or the verifying node.
    pub briefed: bool,
    /// Files embedded with the failure.
    pub evidence: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub kind: QuestionKind,
    pub prompt: Text,
    pub choices: Vec<String>,
    /// Shown as a suggestion, and taken when nobody answers unless `abort_unanswered`.
    pub default: Option<Value>,
    pub abort_unanswered: bool,
    pub timeout_ms: Option<u64>,
    /// A `hitl` gate passes only on a word of approval; a checkpoint on any answer but `false`
    /// or an objection.
    pub needs_approval: bool,
    /// What a refusal does to the node.
    pub on_refusal: super::Consequence,
    /// Whether a refusal spends one of the node's retries instead of ending it.
    pub retry_on_refusal: bool,
    /// The id under which it is answered, the same in every round: the authored node's. The answer
    /// is also published on the state channel [`answer_channel`] of this id.
    pub asked_as: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QuestionKind {
    #[default]
    Confirm,
    Input,
    Select,
}

/// The state channel that carries the answer to a node's question.
pub fn answer_channel(node_id: &str) -> String {
    node_id.replace('-', "_")
}
