//! Gates and checkpoints: who has to accept a node's work.

use piflow_core::plan::{QuestionKind, Session};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CheckKind, NonEmpty};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Gate {
    /// A check or a command must pass.
    Execution(ExecutionGate),
    /// A second model must pass the work.
    Agentic(JudgeGate),
    /// A person must approve the work.
    Hitl(HitlGate),
}

/// Takes exactly one of `check` and `cmd`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ExecutionGate {
    /// The kind of check to apply to `path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckKind>,
    /// The file to check.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<NonEmpty>,
    /// The check's argument.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param: Option<Value>,
    /// A failure only warns.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
    /// A program that must exit with 0. No shell is involved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cmd: Option<NonEmpty>,
    /// The program's arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The program's working directory. The default is the run folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<NonEmpty>,
    /// What a failure leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<GatePolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct JudgeGate {
    /// The judge's tier. It must differ from the node's.
    pub judge_tier: NonEmpty,
    /// What the judge looks for.
    pub rubric: NonEmpty,
    /// The bar to reach, in words that the judge interprets, such as `7/10`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<NonEmpty>,
    /// What a failing verdict leads to. The default is one more round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<GatePolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HitlGate {
    /// What the person is asked.
    pub question: NonEmpty,
    /// The kind of answer. The default is `confirm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_kind: Option<QuestionKind>,
    /// For `select`, the answers on offer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<NonEmpty>,
    /// What a rejection leads to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<GatePolicy>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GatePolicy {
    /// The default is `reroute` for a judge and `block` otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_fail: Option<OnFail>,
    /// Attempts after the first. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_max: Option<u32>,
    /// Another name for `retryMax`, which wins over it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u32>,
    /// Accepted; both values mend the failed attempt's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_scope: Option<RetryScope>,
    /// Whether a retry continues the conversation. The default is `warm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<Session>,
    /// For `reroute`, the upstream node to start again from. The default is this node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<NonEmpty>,
    /// For `escalate`, the model of the last attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub escalate: Option<GateEscalation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFail {
    /// The node is blocked.
    Block,
    /// The node passes, with an issue.
    Warn,
    /// The same as `block`.
    Stop,
    /// The node is tried again with the evidence.
    Retry,
    /// The node gets one last attempt on the model in `escalate`.
    Escalate,
    /// The work is done again from `target`.
    Reroute,
    /// The same as `block`.
    Halt,
    /// The same as `warn`.
    Accept,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RetryScope {
    Feedback,
    Fix,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GateEscalation {
    /// The tier to use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tier: Option<NonEmpty>,
    /// The model to use. It wins over `tier`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<NonEmpty>,
    /// Retries on the node's own model that come first. The default is 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<u32>,
    /// Accepted and unused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<Value>,
}

/// Asked after the node's work if it has artifacts or ops, and otherwise in place of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Checkpoint {
    /// `confirm` takes yes or no, `input` any text, and `select` one of `choices`.
    pub kind: QuestionKind,
    /// What the person is asked.
    pub prompt: NonEmpty,
    /// For `select`, the answers on offer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<NonEmpty>,
    /// The answer to take when nobody gives one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// What happens when nobody answers. The default is `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headless: Option<Headless>,
    /// How long to wait, in milliseconds. Without it there is no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Headless {
    /// Take `default`; without one, the node fails.
    Default,
    /// The node fails.
    Abort,
}
