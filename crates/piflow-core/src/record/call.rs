//! What a journal knows about a flow: its pinned definition, and the course of each call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Answer, Asked, Millis, is_default};
use crate::plan::Plan;

/// What a run was started with, and keeps whatever happens to its sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pinned {
    pub plan: Arc<Plan>,
    pub context: Map<String, Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_dry: bool,
    /// How many events in a row led to this run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depth: u32,
    /// The id of the run whose step this is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parent: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallEvent {
    /// On disk before the tool is called. The arguments are masked.
    Sent(Value),
    /// The step was stopped before the call left after all.
    Withdrawn,
    /// Takes the place of the call's earlier questions.
    Asked(Vec<Posed>),
    Answered {
        id: String,
        answer: Answer,
    },
    Ended(CallEnd),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CallEnd {
    Done(Value),
    /// A person chose to go on without its result.
    Skipped,
    /// Another try might succeed.
    Failed(String),
    /// No try would: a token has no value, or a person said no.
    Refused(String),
    /// It may or may not have had its effect.
    Unknown(String),
    /// A person ended the run, whatever the step's `on_error`.
    Aborted(String),
}

/// A question that a call has put to a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posed {
    /// The id that it is answered under.
    pub id: String,
    /// Names this one asking.
    pub hash: String,
    pub at: Millis,
    pub asked: Asked,
    pub about: About,
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum About {
    /// Whether to repeat a call whose outcome is unknown for this reason.
    Doubt(String),
    /// Whether to send this. They are the exact arguments that an approval sends.
    Draft(Value),
    /// The question that a child run asks under this id.
    Child(String),
}
