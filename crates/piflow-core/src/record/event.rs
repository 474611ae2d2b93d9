//! Everything that can happen to a run. A node is named by its place in the open pass's graph.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Answer, Attempt, CallEvent, Checkout, Files, Graph, Key, Millis, NodeIx, Pinned, Roots,
    is_default,
};
use crate::digest::Digest;
use crate::plan::{Executor, Schedule, Thinking};
use crate::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Millis,
    pub event: Event,
}

/// Two digests of a root, around writes that are to invalidate nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Absorbed {
    /// What keys have for it.
    pub keyed: Option<Digest>,
    pub left: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// Comes before the first pass of a run that keeps its definition.
    Pinned(Arc<Pinned>),
    /// A driver starts a pass over the graph, which is left out when it is that of the last pass.
    Opened {
        settings: Arc<Settings>,
        graph: Option<Arc<Graph>>,
    },
    /// Files differ from the journal, and no node changed them.
    Observed {
        files: Files,
        cause: Drift,
    },
    /// A person has mended the node's work in the workspace, and these files count as part of it.
    Entrusted {
        id: Arc<str>,
        keys: Vec<String>,
    },
    /// What has changed within this root of the workspace is the doing of nodes outside the jail.
    Absorbed {
        root: String,
        digests: Absorbed,
    },
    /// A result of another run is offered for reuse.
    Imported {
        id: Arc<str>,
        attempt: Arc<Attempt>,
    },
    /// The engine is about to change files. The node is absent for one that left the workflow.
    Placed {
        node: Option<NodeIx>,
        files: Files,
        cause: Placing,
    },
    /// From here on, whatever changes within `scope` is this attempt's doing.
    Began {
        node: NodeIx,
        number: u32,
        scope: Vec<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        scratch: Vec<String>,
        /// Why a node that ran before runs again.
        #[serde(default, skip_serializing_if = "is_default")]
        reason: Option<String>,
        /// For a node with an effect: its inputs, should the attempt never end.
        #[serde(default, skip_serializing_if = "is_default")]
        key: Key,
    },
    /// Something happened to one call of a flow's step.
    Call {
        node: NodeIx,
        #[serde(default, skip_serializing_if = "is_default")]
        item: u32,
        event: CallEvent,
    },
    /// The node gives up its slot unfinished, and goes on at an answer, at this time, or in the
    /// next pass.
    Suspended {
        node: NodeIx,
        #[serde(default, skip_serializing_if = "is_default")]
        until: Option<Millis>,
    },
    /// One model response was paid for.
    Spent {
        node: NodeIx,
        usage: Usage,
    },
    Ended {
        node: NodeIx,
        attempt: Arc<Attempt>,
    },
    /// The files of an earlier attempt are in place again.
    Reused {
        node: NodeIx,
        number: u32,
    },
    /// The node's round is not needed.
    Skipped {
        node: NodeIx,
    },
    /// The node would have called a model, but the budget is spent.
    Held {
        node: NodeIx,
    },
    Answered {
        node: NodeIx,
        answer: Answer,
    },
    /// The node's wait before its next attempt is over.
    Woke {
        node: NodeIx,
    },
    /// The engine could not go on, with this node or at all.
    Faulted {
        node: Option<NodeIx>,
        error: RunError,
    },
    /// Nothing more starts; the pass closes with this outcome once nothing runs.
    Stopping {
        outcome: Outcome,
    },
    Closed {
        outcome: Outcome,
    },
}

/// How a pass was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub run: String,
    /// The workflow's name.
    pub name: String,
    pub description: String,
    /// Where the workflow was loaded from.
    pub source: String,
    pub roots: Roots,
    pub profile: Option<String>,
    pub args: BTreeMap<String, String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub executor: Option<Executor>,
    pub node_executors: BTreeMap<String, Executor>,
    pub unjailed: bool,
    pub schedule: Schedule,
    /// By a flag, and not by the workflow.
    pub is_schedule_chosen: bool,
    pub max_concurrent: usize,
    pub keep_going: bool,
    pub stall_ms: Option<u64>,
    pub budget: Budget,
    /// Earlier stages are taken as they stand.
    pub first_stage: u32,
    /// Those stages only hand over another run's results, for which no gate has to vouch.
    #[serde(skip_serializing_if = "is_default")]
    pub is_excerpt: bool,
    /// Later stages are left out.
    pub last_stage: Option<u32>,
    pub redo: Option<Redo>,
    pub pid: u32,
    /// Set if other machines do the work.
    #[serde(skip_serializing_if = "is_default")]
    pub fleet: Option<Address>,
    /// No agent or tool is called, in this pass or any later one.
    #[serde(skip_serializing_if = "is_default")]
    pub replay: Option<Replaying>,
    #[serde(skip_serializing_if = "is_default")]
    pub worktree: Option<Checkout>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replaying {
    /// The run folder or the test case that the results came from.
    pub source: String,
    pub digest: Digest,
}

/// Where a fleet is, as the command line says it. It holds no credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub temporal: String,
    pub store: String,
    pub queue: String,
}

/// Results to do again although they could be reused.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Redo {
    /// Absent for every node.
    pub node: Option<String>,
    /// Results from this moment on are new enough.
    pub before: Millis,
    /// The node's agent goes on from where it was, and is told this.
    pub message: Option<String>,
    /// A person has seen that the node's work went through, although it was cut off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_done: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Budget {
    pub nano_usd: Option<u64>,
    pub tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Drift {
    /// Somebody added, changed or deleted them.
    Edited,
    /// Somebody changed what a node of an unfinished run had written in the workspace.
    Mended,
    /// A journalled write never reached the disk.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Placing {
    /// The files go back to what they were before the node.
    Withdraw,
    /// The files become the node's again, from the store.
    Restore,
    /// A shared file gets one value, and keeps its writer.
    Fold,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Ok,
    Failed,
    Parked(Parked),
    Interrupted,
    Cancelled,
    /// A flow used up its `max_runtime_minutes`.
    TimedOut,
    Dry,
    /// Files changed under a question, so a new pass follows at once.
    Superseded,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Parked {
    Question,
    Budget,
    /// A dollar budget cannot be kept, because a model has no price.
    UnknownCost,
    /// Until this time.
    UsageLimit(Millis),
    /// By the kill switch.
    Paused,
}

/// A failure of the run that is no node's verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunError {
    pub kind: RunErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunErrorKind {
    /// A file could not be read or written.
    Storage,
    /// `--from` skips a node that has no result, or a node would overwrite a hand fix.
    Resume,
    Engine,
}

impl Event {
    pub fn node(&self) -> Option<NodeIx> {
        match self {
            Self::Began { node, .. }
            | Self::Call { node, .. }
            | Self::Suspended { node, .. }
            | Self::Spent { node, .. }
            | Self::Ended { node, .. }
            | Self::Reused { node, .. }
            | Self::Skipped { node }
            | Self::Held { node }
            | Self::Answered { node, .. }
            | Self::Woke { node } => Some(*node),
            Self::Placed { node, .. } | Self::Faulted { node, .. } => *node,
            Self::Pinned(_)
            | Self::Opened { .. }
            | Self::Observed { .. }
            | Self::Entrusted { .. }
            | Self::Absorbed { .. }
            | Self::Imported { .. }
            | Self::Stopping { .. }
            | Self::Closed { .. } => None,
        }
    }
}

impl Budget {
    /// Why no further agent may start.
    pub fn exhausted_by(&self, usage: &Usage) -> Option<Parked> {
        if self.nano_usd.is_some_and(|cap| usage.nano_usd >= cap)
            || self.tokens.is_some_and(|cap| usage.tokens() >= cap)
        {
            return Some(Parked::Budget);
        }
        let blind = self.nano_usd.is_some() && self.tokens.is_none() && usage.unpriced > 0;
        blind.then_some(Parked::UnknownCost)
    }

    /// Whether running agents have to stop too. They get half the cap again to finish in, because
    /// stopping one throws away what it has cost.
    pub fn overrun_by(&self, usage: &Usage) -> bool {
        let past = |cap: u64, used: u64| used > cap.saturating_add(cap / 2);
        self.nano_usd.is_some_and(|cap| past(cap, usage.nano_usd))
            || self.tokens.is_some_and(|cap| past(cap, usage.tokens()))
    }
}
