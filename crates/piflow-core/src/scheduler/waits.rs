//! Who waits for whom: the graph's edges, and under `eager` those that stand in for barriers.

use std::collections::{BTreeMap, HashMap};

use crate::plan::Schedule;
use crate::record::{Claim, Graph, NodeIx, Settings, entries_within};
use crate::scope;
use crate::token::Bindings;

#[derive(Clone, Debug)]
pub struct Waits {
    pub before: Vec<Vec<NodeIx>>,
    pub after: Vec<Vec<Waiter>>,
    /// The number of nodes on the longest path that starts at each node.
    pub remaining: Vec<u32>,
    /// For each state channel, the nodes that promote to it, in order.
    pub promoters: HashMap<String, Vec<NodeIx>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Waiter {
    pub node: NodeIx,
    /// It needs the other's result, and does not merely come later.
    pub depends: bool,
}

impl Waits {
    pub fn of(graph: &Graph, settings: &Settings) -> Self {
        let count = graph.0.len();
        let mut waits = Self {
            before: vec![Vec::new(); count],
            after: vec![Vec::new(); count],
            remaining: vec![1; count],
            promoters: HashMap::new(),
        };
        for (node, vertex) in graph.iter() {
            vertex.needs.iter().for_each(|&first| waits.add(first, node, true));
            waits.add_promoters(graph, node);
            for channel in &vertex.promotes {
                waits.promoters.entry(channel.clone()).or_default().push(node);
            }
        }
        if settings.schedule == Schedule::Eager {
            waits.add_writers(graph, settings);
        }
        for (node, _) in graph.iter().rev() {
            let later = waits.after[node.index()].iter();
            let longest = later.map(|waiter| waits.remaining[waiter.node.index()]).max();
            waits.remaining[node.index()] += longest.unwrap_or(0);
        }
        waits
    }

    fn add(&mut self, first: NodeIx, then: NodeIx, depends: bool) {
        self.before[then.index()].push(first);
        self.after[first.index()].push(Waiter { node: then, depends });
    }

    /// A promoter that itself uses the channel has waited for all before its stage, so the walk
    /// back ends there and a long chain stays linear.
    fn add_promoters(&mut self, graph: &Graph, node: NodeIx) {
        let mut found = Vec::new();
        for channel in &graph[node].uses {
            let all = self.promoters.get(channel).map_or(&[][..], Vec::as_slice);
            let earlier = &all[..all.partition_point(|&it| graph[it].stage < graph[node].stage)];
            for stage in earlier.chunk_by(|&a, &b| graph[a].stage == graph[b].stage).rev() {
                found.extend_from_slice(stage);
                if stage.iter().any(|&promoter| graph[promoter].uses.contains(channel)) {
                    break;
                }
            }
        }
        found.into_iter().for_each(|promoter| self.add(promoter, node, true));
    }

    /// Orders nodes of different stages whose write scopes overlap. Only the latest holders of a
    /// path are kept, since they have waited for the earlier ones.
    fn add_writers(&mut self, graph: &Graph, settings: &Settings) {
        let mut holders: BTreeMap<String, Vec<NodeIx>> = BTreeMap::new();
        for stage in 0..graph.stage_count() {
            let claims: Vec<_> = (graph.stage(stage))
                .flat_map(|node| graph[node].claims.iter().map(move |claim| (node, claim)))
                .filter(|(_, (claim, _))| *claim != Claim::Scratch)
                .map(|(node, (_, text))| (node, widest_path(text, settings)))
                .collect();
            let mut superseded = Vec::new();
            for (node, path) in &claims {
                let above = path.match_indices('/').filter_map(|(at, _)| holders.get(&path[..at]));
                above.flatten().for_each(|&holder| self.add(holder, *node, false));
                for (held, nodes) in entries_within(&holders, path) {
                    nodes.iter().for_each(|&holder| self.add(holder, *node, false));
                    superseded.push(held.clone());
                }
            }
            for path in superseded {
                holders.remove(&path);
            }
            for (node, path) in claims {
                holders.entry(path).or_default().push(node);
            }
        }
    }
}

/// The absolute path of a claim, cut back to the folder above a token that has no value yet.
pub fn widest_path(text: &str, settings: &Settings) -> String {
    let state = BTreeMap::new();
    let bindings = Bindings::new(settings, &state);
    let known: Vec<_> = text.split('/').map_while(|part| bindings.resolve(part).ok()).collect();
    scope::absolute(&settings.roots.run, &known.join("/"))
}
