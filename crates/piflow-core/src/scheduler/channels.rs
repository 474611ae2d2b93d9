//! State channels. A value is folded in graph order, never in finishing order, so both schedules
//! and every resume see the same state.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{Pass, Phase};
use crate::plan::Reducer;
use crate::record::{NodeIx, Packed};
use crate::state::reduce;

/// What makes up a channel's value, oldest first. It is cheap to take and to compare.
#[derive(Debug, PartialEq)]
pub struct Writes(Vec<(Reducer, Packed)>);

impl Writes {
    pub fn value(&self) -> Value {
        let join = |old, (reducer, new): &(_, Packed)| Some(reduce(*reducer, old, new.unpack()));
        self.0.iter().fold(None, join).unwrap_or_default()
    }
}

impl Pass {
    /// The channels that a node uses, as the stages before its own left them.
    pub fn state_for(&self, node: NodeIx) -> BTreeMap<String, Value> {
        let vertex = &self.graph[node];
        let value = |it: &String| Some((it.clone(), self.writes(it, vertex.stage)?.value()));
        vertex.uses.iter().filter_map(value).collect()
    }

    /// Every channel, with all that has been promoted so far.
    pub fn state(&self) -> BTreeMap<String, Value> {
        self.channels().into_iter().map(|(name, writes)| (name, writes.value())).collect()
    }

    /// The same, with nothing parsed yet.
    pub fn channels(&self) -> BTreeMap<String, Writes> {
        let names = self.waits.promoters.keys();
        names.filter_map(|it| Some((it.clone(), self.writes(it, u32::MAX)?))).collect()
    }

    fn writes(&self, channel: &str, before_stage: u32) -> Option<Writes> {
        let all = self.waits.promoters.get(channel)?;
        let earlier = &all[..all.partition_point(|&it| self.graph[it].stage < before_stage)];
        let mut replaced = HashSet::new();
        let mut newest_first = Vec::new();
        for &node in earlier.iter().rev() {
            if self.node(node).phase != Phase::Passed || replaced.contains(&node) {
                continue;
            }
            replaced.extend(self.graph.replaced_by(node));
            let known = newest_first.len();
            newest_first.extend(self.writes_of(node, channel).rev());
            if newest_first[known..].iter().any(|(reducer, _)| *reducer == Reducer::Set) {
                break;
            }
        }
        newest_first.reverse();
        (!newest_first.is_empty()).then_some(Writes(newest_first))
    }

    fn writes_of<'a>(
        &'a self,
        node: NodeIx,
        channel: &'a str,
    ) -> impl DoubleEndedIterator<Item = (Reducer, Packed)> {
        let progress = self.node(node);
        let policy = self.graph[node].question.as_ref();
        let answers = policy.is_some_and(|policy| policy.channel.as_deref() == Some(channel));
        let answer = progress.answer.as_ref().filter(|_| answers).and_then(|it| it.value.as_ref());
        let promotes = progress.attempt.iter().flat_map(|attempt| &attempt.promotes);
        (promotes.filter(move |promoted| promoted.channel == channel))
            .map(|promoted| (promoted.reducer, promoted.value.clone()))
            .chain(answer.map(|value| (Reducer::Set, Packed::of(value))))
    }
}
