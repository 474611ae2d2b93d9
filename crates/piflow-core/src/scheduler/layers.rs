//! The outputs of this pass, stacked by path and rolled up along the graph.

use std::collections::BTreeMap;

use super::Pass;
use crate::digest::{Digest, Hasher};
use crate::plan::Schedule;
use crate::record::{Attempt, NodeIx, Version, entries_within, in_run};

/// Past this many outputs in one read path, a key takes the rolled-up digest instead of listing
/// them. That can only cause a needless rerun, and it keeps the cost of keys linear.
const MOST_LISTED_OUTPUTS: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Layers(BTreeMap<String, Vec<Layer>>);

#[derive(Clone, Debug)]
struct Layer {
    node: NodeIx,
    version: Option<Version>,
    /// A fold, which stays when its node is rolled back.
    shared: bool,
}

/// Digests of a set of outputs; absent where there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Upstream {
    pub in_run: Option<Digest>,
    pub elsewhere: Option<Digest>,
}

impl Layers {
    pub fn holds(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|layers| !layers.is_empty())
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// What the path holds without `node`'s own write, if another node of this pass settles that.
    pub fn below(&self, key: &str, node: NodeIx) -> Option<Option<Version>> {
        let layer = self.0.get(key)?.iter().rfind(|layer| layer.node != node || layer.shared)?;
        Some(layer.version.clone())
    }

    pub fn stack(&mut self, node: NodeIx, attempt: &Attempt) {
        for (key, version) in &attempt.outputs {
            self.withdraw(key, Some(node));
            let layer = Layer { node, version: version.clone(), shared: false };
            self.0.entry(key.clone()).or_default().push(layer);
        }
    }

    pub fn fold(&mut self, key: &str, node: NodeIx, version: Option<Version>) {
        self.0.entry(key.to_owned()).or_default().push(Layer { node, version, shared: true });
    }

    /// Takes out a node's write, and returns the writer that it uncovers.
    pub fn withdraw(&mut self, key: &str, node: Option<NodeIx>) -> Option<NodeIx> {
        let layers = self.0.get_mut(key)?;
        layers.retain(|layer| Some(layer.node) != node || layer.shared);
        layers.iter().rfind(|layer| !layer.shared).map(|layer| layer.node)
    }
}

impl Upstream {
    pub fn of(attempt: &Attempt) -> Self {
        let digest = |side: bool| {
            let mut hasher = Hasher::default();
            for (key, version) in attempt.outputs.iter().filter(|(key, _)| in_run(key) == side) {
                hasher.add_file(key, version.as_ref());
            }
            for fold in attempt.folds.iter().filter(|fold| in_run(&fold.to) == side) {
                hasher.add(Digest::of_json(fold).0);
            }
            hasher.finish()
        };
        Self { in_run: digest(true), elsewhere: digest(false) }
    }

    pub(super) fn merge(all: impl Iterator<Item = Self> + Clone) -> Self {
        Self {
            in_run: Digest::of_set(all.clone().filter_map(|it| it.in_run)),
            elsewhere: Digest::of_set(all.filter_map(|it| it.elsewhere)),
        }
    }

    /// These outputs with `later` ones written over them.
    pub(super) fn then(self, later: Self) -> Self {
        let chain = |first: Option<Digest>, second: Option<Digest>| match (first, second) {
            (Some(first), Some(second)) => Hasher::default().add(first.0).add(second.0).finish(),
            _ => first.or(second),
        };
        Self {
            in_run: chain(self.in_run, later.in_run),
            elsewhere: chain(self.elsewhere, later.elsewhere),
        }
    }
}

impl Pass {
    /// The outputs within `root` of the nodes that are sure to have finished before `node`.
    pub fn upstream_within(&self, node: NodeIx, root: &str) -> Option<Digest> {
        let stage = self.graph[node].stage;
        let earlier = entries_within(&self.layers.0, root)
            .flat_map(|(key, layers)| layers.iter().map(move |layer| (key, layer.node)))
            .filter(|&(_, writer)| self.graph[writer].stage < stage);
        let is_awaited = |writer| match self.settings.schedule {
            Schedule::Stages => true,
            Schedule::Eager => self.ancestry.precedes(&self.waits.before, writer, node),
        };
        let mut visible: Vec<_> = earlier
            .filter(|&(_, writer)| is_awaited(writer))
            .take(MOST_LISTED_OUTPUTS + 1)
            .collect();
        if visible.len() > MOST_LISTED_OUTPUTS {
            let all = self.upstream(node);
            return if in_run(root) { all.in_run } else { all.elsewhere };
        }
        visible.sort_unstable();
        visible.dedup();
        let mut hasher = Hasher::default();
        for (key, writer) in visible {
            let Some(attempt) = &self.node(writer).attempt else { continue };
            if let Some(version) = attempt.outputs.get(key) {
                hasher.add_file(key, version.as_ref());
            }
            for fold in attempt.folds.iter().filter(|fold| fold.to == *key) {
                hasher.add(Digest::of_json(fold).0);
            }
        }
        hasher.finish()
    }

    /// The keys of the files that nodes have written in this pass.
    pub fn written(&self) -> impl Iterator<Item = &String> {
        self.layers.keys()
    }
}
