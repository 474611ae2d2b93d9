//! What every workflow format compiles to. Aliases, judges, fusion and loops are gone by now.

mod agent;
mod contract;
mod flow;
mod ops;
mod recovery;
mod transform;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::agent::*;
pub use self::contract::*;
pub use self::flow::*;
pub use self::ops::*;
pub use self::recovery::*;
pub use self::transform::*;
use crate::record::is_default;
use crate::secret::is_secret_name;
use crate::token::{Text, Token};

pub const DEFAULT_TIMEOUT_MS: u64 = 1_800_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    pub id: String,
    pub name: String,
    pub description: String,
    pub profile: Option<String>,
    pub schedule: Schedule,
    /// The absolute folder, or the flow file, that the plan was compiled from.
    pub folder: PathBuf,
    /// Sorted by stage, so every edge points at an earlier node. Ids are unique.
    pub nodes: Vec<Node>,
    /// The project's webhook channels that some node notifies, by name.
    pub channels: BTreeMap<String, Channel>,
    /// Set exactly when every node's work is a call.
    pub flow: Option<Arc<Flow>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    /// A stage starts when the one before it has finished.
    #[default]
    Stages,
    /// A node starts as soon as what it needs has finished.
    Eager,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Node {
    /// A slug, so it is safe as a file name.
    pub id: String,
    pub label: String,
    pub phase: String,
    /// Counted from 0: one more than the deepest predecessor's.
    pub stage: u32,
    /// One edge for each predecessor.
    pub needs: Vec<Edge>,
    #[serde(skip_serializing_if = "is_default")]
    pub origin: Origin,
    pub work: Work,
    #[serde(skip_serializing_if = "is_default")]
    pub contract: Contract,
    #[serde(skip_serializing_if = "is_default")]
    pub ops: Ops,
    /// Wall clock for one attempt, commands included.
    pub timeout_ms: u64,
    /// The workers that it needs, when a fleet runs it; absent for the run's own.
    #[serde(skip_serializing_if = "is_default")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub recovery: Recovery,
    pub verdict: VerdictRule,
    /// Asked once the node's work, if it has any, has passed its gates.
    pub question: Option<Question>,
    /// Set on the clones that a reroute unrolls to.
    pub round: Option<Round>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    pub from: String,
    /// The paths that the predecessor produces and this node reads.
    pub files: Vec<String>,
}

/// Where a node was written. A generated node has the origin of the node that it came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Absolute. Differs from the plan's folder inside a subworkflow.
    pub template: PathBuf,
    /// Absolute, and readable by the node.
    pub folder: PathBuf,
    /// The text of `node.json`; absent for a node that nobody wrote, such as a judge.
    pub source: Option<String>,
    /// Names in `folder` other than `node.json`, the prompt, `judge.md`, the optimizer's notes and
    /// run leftovers: what a command could run or read, and so part of the reuse key.
    pub helpers: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    /// The ops and checks are the whole node.
    #[default]
    Programmatic,
    Agent(Box<Agent>),
    /// A step of a flow.
    Call(Box<Call>),
}

impl Plan {
    /// An object with the graph's `edges` added. A dense graph has too many for a tree of values.
    pub fn with_edges(&self, object: serde_json::Value) -> impl Serialize + use<'_> {
        #[derive(Serialize)]
        struct Described<'a> {
            #[serde(flatten)]
            object: serde_json::Value,
            edges: Vec<Link<'a>>,
        }
        #[derive(Serialize)]
        struct Link<'a> {
            from: &'a str,
            to: &'a str,
            files: &'a [String],
        }
        let edges = self.nodes.iter().flat_map(|node| {
            node.needs.iter().map(|it| Link { from: &it.from, to: &node.id, files: &it.files })
        });
        Described { object, edges: edges.collect() }
    }

    pub fn node(&self, id: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn stages(&self) -> impl Iterator<Item = &[Node]> {
        self.nodes.chunk_by(|a, b| a.stage == b.stage)
    }
}

impl Node {
    pub fn agent(&self) -> Option<&Agent> {
        match &self.work {
            Work::Agent(agent) => Some(agent),
            Work::Programmatic | Work::Call(_) => None,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        match &self.work {
            Work::Call(call) => Some(call),
            Work::Programmatic | Work::Agent(_) => None,
        }
    }

    /// Everything that the node may write and that is verified afterwards.
    pub fn write_scope(&self) -> impl Iterator<Item = &Text> {
        self.contract.owns.iter().chain(&self.contract.artifacts).chain(&self.ops.writes)
    }

    /// The commands that act on more than files: those marked so and, unless they are marked
    /// otherwise, those of a node that has no agent, gives no verdict, and has the means to.
    pub fn effects(&self) -> impl Iterator<Item = &Step> {
        let has_means =
            self.contract.full_access || self.contract.env.iter().any(|it| is_secret_name(it));
        let is_presumed =
            has_means && self.agent().is_none() && self.verdict == VerdictRule::Ignored;
        let commands = self.ops.steps.iter().filter(|it| matches!(it.body, StepBody::Run(_)));
        commands
            .filter(move |step| !step.is_gate() && step.may_repeat.map_or(is_presumed, |it| !it))
    }

    pub fn has_effects(&self) -> bool {
        self.effects().next().is_some()
    }

    /// Calls `visit` with each token in every field where tokens resolve.
    pub fn each_token(&self, visit: &mut dyn FnMut(Token<'_>)) {
        let mut text = |text: &str| crate::token::tokens(text).for_each(&mut *visit);
        self.contract.each_text(&mut text);
        self.ops.each_text(&mut text);
        if let Some(agent) = self.agent() {
            agent.each_text(&mut text);
        }
        if let Some(question) = &self.question {
            text(&question.prompt);
        }
        let escalation = self.recovery.escalate.iter().flat_map(|it| &it.evidence);
        self.round.iter().flat_map(|it| &it.evidence).chain(escalation).for_each(|it| text(it));
    }
}
