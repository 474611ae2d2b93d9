//! The two ends of a pass that a [`Fleet`] of other machines hosts. The submitter packs the run and
//! mirrors its journal into the run folder; a worker carries out each job in a [`Replica`].
//!
//! Nothing here knows how the fleet works, only that it keeps one ordered list of entries.

mod luggage;
mod mirror;
mod receipt;
mod relay;
mod replica;
mod submit;
mod transfer;

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use piflow_core::digest::Digest;
use piflow_core::plan::Plan;
pub use piflow_core::record::Address;
use piflow_core::record::{
    Answer, CallEnd, CallEvent, Event, Files, NodeIx, Outcome, Record, Settings,
};
use piflow_core::scheduler::{Job, Stage, State};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) use self::luggage::{check, separate_writers};
pub(crate) use self::receipt::check_is_here;
pub use self::replica::Replica;
pub use self::submit::cancel;
pub(super) use self::submit::drive;
pub use crate::folder::store::Shelf;

/// The submitter's line to the machines. An error may pass, so every call can be made again.
pub trait Fleet: Send + Sync {
    fn address(&self) -> &Address;
    fn shelf(&self) -> Arc<dyn Shelf>;
    /// Starts the pass that `records` end in, unless one with this id was started before.
    fn start(&self, id: &str, order: &Order, records: &[Record]) -> io::Result<()>;
    /// The pass's entries from position `from` on. The first ones are the records of its start.
    fn entries(&self, id: &str, from: usize) -> io::Result<Tidings>;
    fn signal(&self, id: &str, signal: &Signal) -> io::Result<()>;
}

/// A job's line to the host of its pass.
pub trait Link {
    /// Returns once the entries are durable, however long that takes. False if they never will be.
    fn report(&mut self, entries: Vec<Entry>) -> bool;
    /// What the host wants, once it has taken all that was reported. Dearer than a report.
    fn standing(&self) -> Standing;
    /// Whether the job should ask how it stands, because the host or its own worker wants it back.
    fn is_recalled(&self) -> bool;
}

/// All that a pass needs besides the journal. Its paths are the submitter's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    /// Of the submitting `piflowctl`.
    pub version: String,
    pub plan: Arc<Plan>,
    pub settings: Settings,
    pub park: bool,
    pub unattended: bool,
    /// The kill switch is on.
    pub is_paused: bool,
    /// Those that were given before the pass began, by the hash of their question.
    pub answers: BTreeMap<String, Answer>,
    /// Names the list of the files that the pass begins with.
    pub luggage: Digest,
    /// How many records the journal had then.
    pub base: usize,
}

/// A record of the journal, or something else that has to reach the submitter in its turn.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Entry {
    Record(Record),
    /// Files that no record names: logs, and what the steps of a flow write.
    Files(Files),
    Audit(Value),
    /// An approved draft for the outbox.
    Draft(Value),
    Emitted {
        run: String,
        started_at: u64,
        step: String,
        event: String,
        payload: Value,
        depth: u32,
    },
    Note(String),
}

pub enum Tidings {
    Entries(Vec<Entry>),
    /// Somebody ended the pass behind its back, so these are its last.
    Abandoned(Vec<Entry>),
    /// The fleet has no such pass.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Signal {
    Answer {
        hash: String,
        answer: Answer,
    },
    Stop(Outcome),
    StopNode(String),
    /// What a submitter that attaches later wants done when the run can only wait.
    Wait {
        park: bool,
        unattended: bool,
    },
}

/// What a worker is asked to do for a node.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Errand {
    Job(NodeIx, Job),
    Notify(NodeIx),
}

/// What the host wants of an errand.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    Go,
    /// Finish what is under way, and begin nothing more.
    Yield,
    /// The whole run stops.
    Stop,
    /// A person stopped this node.
    StopNode,
    /// The host has given the errand up, and takes nothing more from it.
    Void,
}

/// How an errand ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Done {
    /// Those that it has not reported.
    pub entries: Vec<Entry>,
    /// The event that answers a job.
    pub answer: Option<Event>,
    pub has_yielded: bool,
}

impl Errand {
    pub fn node(self) -> NodeIx {
        match self {
            Self::Job(node, _) | Self::Notify(node) => node,
        }
    }
}

/// Puts in doubt the calls of a step that were under way on a worker that is gone. That holds for
/// a child run too, whose own journal went with the worker.
pub fn lost_calls(state: &State, node: NodeIx) -> Vec<Event> {
    let why = "its worker was lost while the call was under way";
    (state.history.node(&state.pass().graph[node].id).calls.iter())
        .filter(|(_, call)| call.stage == Stage::InFlight)
        .map(|(&item, _)| Event::Call {
            node,
            item,
            event: CallEvent::Ended(CallEnd::Unknown(why.into())),
        })
        .collect()
}
