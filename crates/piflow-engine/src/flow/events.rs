//! What a step with `emit` hands to whoever starts the listening flows.

use piflow_core::digest::Digest;
use piflow_core::plan::Plan;
use serde_json::Value;

use super::Start;

pub trait Listeners: Send + Sync {
    /// Makes a run of each listening flow durable, or says why it could not. After a crash it may
    /// get the same emission again.
    fn emit(&self, emission: &Emission<'_>) -> Result<(), String>;
}

#[derive(Clone, Copy, Debug)]
pub struct Emission<'a> {
    /// Of the run that emits.
    pub plan: &'a Plan,
    pub run: &'a str,
    /// Tells the run from an earlier one with the same id.
    pub started_at: u64,
    pub step: &'a str,
    pub event: &'a str,
    pub payload: &'a Value,
    /// For the runs that it starts.
    pub depth: u32,
}

impl Emission<'_> {
    /// Makes it the start of a listener.
    pub fn hand_to(&self, start: Start) -> Start {
        Start { depth: self.depth, ..start.fed_by(self.plan) }
    }

    /// The same for every delivery to this listener, so that it starts once.
    pub fn run_id(&self, listener: &str) -> String {
        let origin = Digest::of_json(&(self.run, self.started_at, self.step, listener));
        format!("{}-{}", self.event, &origin.to_string()[..16])
    }
}
