//! Whether one node is sure to finish before another. A search for each question would make a long
//! chain quadratic, so one sweep of the graph answers all questions about 64 neighbouring nodes.

use std::sync::OnceLock;

use crate::record::NodeIx;

const BLOCK: usize = u64::BITS as usize;

/// For each block that was asked about, and each node from the block's start on: a bit for each of
/// the block's nodes that it waits for.
#[derive(Clone, Debug)]
pub struct Ancestry(Vec<OnceLock<Vec<u64>>>);

impl Ancestry {
    pub fn new(nodes: usize) -> Self {
        Self(vec![OnceLock::new(); nodes.div_ceil(BLOCK)])
    }

    /// `before` has the nodes that each one waits for directly, all earlier than itself. It must be
    /// the same in every call.
    pub fn precedes(&self, before: &[Vec<NodeIx>], first: NodeIx, then: NodeIx) -> bool {
        let (block, bit) = (first.index() / BLOCK, first.index() % BLOCK);
        let start = block * BLOCK;
        let masks = || self.0[block].get_or_init(|| sweep(before, start));
        first < then && (masks()[then.index() - start] >> bit) & 1 == 1
    }
}

fn sweep(before: &[Vec<NodeIx>], start: usize) -> Vec<u64> {
    let mut masks = Vec::with_capacity(before.len() - start);
    for awaited in &before[start..] {
        let offsets = awaited.iter().filter_map(|node| node.index().checked_sub(start));
        let own_bit = |offset: usize| if offset < BLOCK { 1_u64 << offset } else { 0 };
        let mask = offsets.fold(0, |mask, offset| mask | masks[offset] | own_bit(offset));
        masks.push(mask);
    }
    masks
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn it_agrees_with_the_sets_of_ancestors_across_blocks() {
        let needs = |node: u32| [node / 2, node.saturating_sub(3 + node % 70)];
        let before: Vec<Vec<_>> = (0..300)
            .map(|node| needs(node).into_iter().filter(|it| *it < node).map(NodeIx).collect())
            .collect();
        let (ancestry, mut sets) = (Ancestry::new(before.len()), Vec::<HashSet<NodeIx>>::new());
        for (awaited, then) in before.iter().zip(0..) {
            let inherited = awaited.iter().flat_map(|it| &sets[it.index()]);
            let set: HashSet<_> = inherited.chain(awaited).copied().collect();
            for first in (0..300).map(NodeIx) {
                assert_eq!(ancestry.precedes(&before, first, NodeIx(then)), set.contains(&first));
            }
            sets.push(set);
        }
    }
}
