//! A call in a replay: no server, script, child run or message is behind it.

use piflow_core::plan::Tool;
use piflow_core::record::CallEnd;
use serde_json::{Value, json};

use super::call::{Advanced, Item};
use crate::replay::{Script, Take};

impl Item<'_> {
    pub fn stand_in(&self, script: &Script, failures: u32, shown: Value) -> Advanced {
        self.note_sent(shown)?;
        match script.call(&self.name(), self.step.id, failures) {
            Ok(Take { failure: Some((_, why)), .. }) => self.end(CallEnd::Failed(why.clone())),
            Ok(take) => self.succeed(take.returned.clone().unwrap_or_default()),
            // The approval is all that there is to a draft's result.
            Err(_) if self.step.call.tool == Tool::Review => {
                self.succeed(json!({"draft_id": self.draft_id(), "status": "approved"}))
            }
            Err(issue) => self.end(CallEnd::Refused(issue)),
        }
    }
}
