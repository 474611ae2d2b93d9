//! All that is known about one attempt of one node. It is journalled as a single record, so a
//! verdict never exists without its outputs, promoted values and cost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Files, Millis, Packed, is_default};
use crate::digest::Digest;
use crate::plan::{QuestionKind, Reducer, Severity};
use crate::usage::Usage;

/// What a result depends on, part by part. See [`crate::reuse::Part`].
pub type Key = BTreeMap<String, Digest>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempt {
    /// From 1, counted over the whole life of the run.
    pub number: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub kind: AttemptKind,
    #[serde(skip_serializing_if = "is_default")]
    pub tries: Tries,
    /// Empty when the result must never be reused.
    pub key: Key,
    /// When the first attempt of its chain of retries began.
    pub started_at: Millis,
    pub ended_at: Millis,
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// It failed because its agent looked at the work and said no. Asking again until the answer
    /// changes would make that no worthless.
    #[serde(skip_serializing_if = "is_default")]
    pub vetoed: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub issues: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub summary: Option<String>,
    /// What the next attempt or round is told.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: String,
    #[serde(skip_serializing_if = "is_default")]
    pub returned: Option<Value>,
    /// What to show of a step's output that holds a secret, which a later reader may not know.
    #[serde(skip_serializing_if = "is_default")]
    pub returned_masked: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub artifacts: Vec<Artifact>,
    /// Every file created, changed or deleted, with those of the attempts that it built on.
    #[serde(skip_serializing_if = "is_default")]
    pub outputs: Files,
    #[serde(skip_serializing_if = "is_default")]
    pub folds: Vec<Folded>,
    #[serde(skip_serializing_if = "is_default")]
    pub promotes: Vec<Promoted>,
    #[serde(skip_serializing_if = "is_default")]
    pub question: Option<Asked>,
    #[serde(skip_serializing_if = "is_default")]
    pub pre_checks: Vec<CheckResult>,
    #[serde(skip_serializing_if = "is_default")]
    pub checks: Vec<CheckResult>,
    #[serde(skip_serializing_if = "is_default")]
    pub steps: Vec<StepResult>,
    #[serde(skip_serializing_if = "is_default")]
    pub schema_checked: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub schema_invalid: Vec<SchemaViolation>,
    #[serde(skip_serializing_if = "is_default")]
    pub return_schema_invalid: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub killed: Option<Kill>,
    /// If it moved the workspace's commit or tags: their digest in keys, and the one that it left.
    #[serde(skip_serializing_if = "is_default")]
    pub committed: Option<(Digest, Digest)>,
    #[serde(skip_serializing_if = "is_default")]
    pub agent: Option<Box<AgentResult>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AttemptKind {
    #[default]
    Worked,
    /// An earlier result, with any hand edits, put through the node's gates again.
    Edited,
    /// Files taken as they were, because `--from` starts later or a person said `--done`.
    Adopted,
    /// A step of a flow called nothing and has no output.
    Skipped,
}

/// The place of an attempt in its chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tries {
    pub retries: u32,
    pub escalated: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Gap,
    Blocked,
    #[default]
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub class: FailureClass,
    /// The work ended cleanly and only a gate failed, so its files are worth building on.
    pub mendable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FailureClass {
    /// Before any work began: tokens, tools, seeds, a pre check.
    Setup,
    /// The agent says that its input is missing, or a person ends a flow; no retry mends that.
    Halt,
    Schema,
    Contract,
    QualityGap,
    Infra,
    /// No return, where one is required.
    Degenerate,
    /// The provider accepts calls again at this time.
    UsageLimit(Millis),
    /// A person stopped this node.
    Stopped,
    /// The run was interrupted, cancelled or crashed; this says nothing about the node.
    Interrupted,
    OverBudget,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kill {
    Timeout,
    Stall,
    ToolLoop,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    /// Its key.
    pub path: String,
    /// It is there and the node wrote it.
    pub exists: bool,
    pub bytes: u64,
}

/// A value set in a file that other nodes share. It is replayed on reuse, never restored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Folded {
    pub to: String,
    pub into: String,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promoted {
    pub channel: String,
    pub reducer: Reducer,
    pub value: Packed,
}

/// A question with its tokens resolved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Asked {
    pub kind: QuestionKind,
    pub prompt: String,
    pub choices: Vec<String>,
    pub default: Option<Value>,
    pub abort_unanswered: bool,
    pub timeout_ms: Option<u64>,
    pub needs_approval: bool,
    /// The keys of the files to look at before answering.
    pub files: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Answer {
    /// Absent when nobody answered and there is no default to take.
    pub value: Option<Value>,
    pub accepted: bool,
    pub reason: Option<String>,
    pub by: Option<String>,
    pub at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub kind: String,
    pub path: Option<String>,
    pub severity: Severity,
    /// Absent when it passed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StepResult {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub exit: Option<i32>,
    pub duration_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub blocks: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_gate: bool,
    /// It is work that must not repeat, and it succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub has_acted: bool,
    /// The file in the attempt's folder with the command's output, if it printed any.
    #[serde(skip_serializing_if = "is_default")]
    pub log: Option<String>,
    /// For an idempotent step: what it was given, and what it left in its `writes`.
    #[serde(skip_serializing_if = "is_default")]
    pub memo: Option<(Digest, Files)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SchemaViolation {
    pub path: String,
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentResult {
    pub executor: String,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub command: String,
    pub exit_code: Option<i32>,
    pub session_id: Option<String>,
    pub stop_reason: Option<String>,
    pub context_window: Option<u64>,
    pub ttft_ms: Option<u64>,
    pub usage: Usage,
    /// What the agent itself wrote, before any op.
    #[serde(skip_serializing_if = "is_default")]
    pub written: Files,
    /// Why it did not finish.
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<(FailureClass, String)>,
    /// The tokens of its largest exchange with the model, where the program reports each one.
    pub context_peak: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub conduct: Conduct,
}

/// How an agent went about its work, as counted from its events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Conduct {
    /// By tool name.
    pub tool_calls: BTreeMap<String, u32>,
    /// The tool of the call that was most often made with nothing new in between, and how often.
    pub most_repeated: Option<(String, u32)>,
    /// Model calls that failed and that the agent made again by itself.
    pub provider_retries: u32,
}

impl Tries {
    /// How many attempts of the chain came before.
    pub fn earlier(self) -> u32 {
        self.retries + u32::from(self.escalated)
    }
}

impl Attempt {
    pub fn passed(&self) -> bool {
        matches!(self.verdict, Verdict::Ok | Verdict::Gap)
    }

    pub fn class(&self) -> Option<FailureClass> {
        self.failure.map(|failure| failure.class)
    }

    /// Whether its files are whole: it passed, or failed nothing but a gate.
    pub fn ended_cleanly(&self) -> bool {
        self.failure.is_none_or(|failure| failure.mendable)
    }

    /// Whether something outside the node ended it before it had a verdict.
    pub fn was_cut_short(&self) -> bool {
        matches!(self.class(), Some(FailureClass::Interrupted | FailureClass::OverBudget))
    }

    /// Whether its processes were ended at a point that nobody chose.
    pub fn was_cut_off(&self) -> bool {
        self.was_cut_short() || self.killed.is_some() || self.class() == Some(FailureClass::Stopped)
    }

    /// Whether a command that must not repeat succeeded, whatever became of the rest.
    pub fn has_acted(&self) -> bool {
        self.steps.iter().any(|step| step.has_acted)
    }

    pub fn has_warnings(&self) -> bool {
        self.checks.iter().any(|check| check.problem.is_some())
    }

    /// Fails the attempt; `issue` goes first, as the cause.
    pub fn fail(&mut self, verdict: Verdict, class: FailureClass, issue: impl Into<String>) {
        self.verdict = verdict;
        self.failure = Some(Failure { class, mendable: false });
        self.issues.insert(0, issue.into());
    }
}
