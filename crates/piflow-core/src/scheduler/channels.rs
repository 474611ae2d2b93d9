//! State channels. A value is folded in graph order, never in finishing order, so both schedules
//! and every resume see the same state.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{Pass, Phase};
use crate::plan::Reducer;
use crate::record::NodeIx;
use crate::state::reduce;

impl Pass {
    /// The channels that a node uses, as the stages before its own left them.
    pub fn state_for(&self, node: NodeIx) -> BTreeMap<String, Value> {
        let vertex = &self.graph[node];
        self.values(vertex.uses.iter(), vertex.stage)
    }

    /// Every channel, with all that has been promoted so far.
    pub fn state(&self) -> BTreeMap<String, Value> {
        self.values(self.waits.promoters.keys(), u32::MAX)
    }

    fn values<'a>(
        &self,
        channels: impl Iterator<Item = &'a String>,
        before_stage: u32,
    ) -> BTreeMap<String, Value> {
        channels.filter_map(|it| Some((it.clone(), self.value(it, before_stage)?))).collect()
    }

    fn value(&self, channel: &str, before_stage: u32) -> Option<Value> {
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
            newest_first.extend(self.writes(node, channel).rev());
            if newest_first[known..].iter().any(|(reducer, _)| *reducer == Reducer::Set) {
                break;
            }
        }
        let oldest_first = newest_first.into_iter().rev();
        oldest_first.fold(None, |old, (reducer, new)| Some(reduce(reducer, old, new.clone())))
    }

    fn writes<'a>(
        &'a self,
        node: NodeIx,
        channel: &'a str,
    ) -> impl DoubleEndedIterator<Item = (Reducer, &'a Value)> {
        let progress = self.node(node);
        let policy = self.graph[node].question.as_ref();
        let answers = policy.is_some_and(|policy| policy.channel.as_deref() == Some(channel));
        let answer = progress.answer.as_ref().filter(|_| answers).and_then(|it| it.value.as_ref());
        let promotes = progress.attempt.iter().flat_map(|attempt| &attempt.promotes);
        (promotes.filter(move |promoted| promoted.channel == channel))
            .map(|promoted| (promoted.reducer, &promoted.value))
            .chain(answer.map(|value| (Reducer::Set, value)))
    }
}
