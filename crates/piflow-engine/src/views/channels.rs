//! The content of `state.json`. Only a channel that has changed is parsed, and one at a time.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use piflow_core::json;
use piflow_core::record::NodeIx;
use piflow_core::scheduler::{State, Writes};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::nested;
use crate::clock::iso;
use crate::folder::questions::Marker;
use crate::secrets::Secrets;

/// Each channel as it was last written.
#[derive(Default)]
pub(super) struct Channels(BTreeMap<String, (Writes, Arc<RawValue>)>);

pub(super) struct Gathered {
    channels: BTreeMap<String, Writes>,
    checkpoints: Map<String, Value>,
}

impl Gathered {
    pub fn of(state: &State) -> Self {
        let pass = state.pass();
        let checkpoints = pass.selected().filter_map(|node| checkpoint(state, node)).collect();
        Self { channels: pass.channels(), checkpoints }
    }
}

impl Channels {
    pub fn text(&mut self, gathered: Gathered, secrets: &Secrets) -> String {
        let show = |mut value: Value| {
            secrets.mask_value(&mut value);
            nested(&json::pretty(&value), 1)
        };
        let mut earlier = std::mem::take(&mut self.0);
        for (name, writes) in gathered.channels {
            let known = earlier.remove(&name).filter(|(known, _)| *known == writes);
            let text = known.map_or_else(|| show(writes.value()), |(_, text)| text);
            self.0.insert(name, (writes, text));
        }
        let mut all: IndexMap<&str, _> =
            self.0.iter().map(|(name, (_, text))| (name.as_str(), text.clone())).collect();
        if !gathered.checkpoints.is_empty() {
            all.insert("__checkpoints__", show(gathered.checkpoints.into()));
        }
        json::pretty(&all)
    }
}

fn checkpoint(state: &State, node: NodeIx) -> Option<(String, Value)> {
    let marker = Marker::of(state, node)?;
    let mut outcome = json!({"status": "pending", "hash": marker.hash, "askedAt": marker.asked_at});
    if let Some(answer) = &state.pass().node(node).answer {
        outcome["status"] = "resolved".into();
        outcome["reply"] = answer.value.clone().unwrap_or_default();
        outcome["resolvedAt"] = iso(answer.at).into();
    }
    Some((marker.node_id, outcome))
}
