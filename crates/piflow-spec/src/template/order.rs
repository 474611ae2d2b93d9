//! What comes before what in a graph. Nothing here recurses, since chains can be long.

use super::graph::{Damage, Graph};

/// A question for [`Graph::follow`]: is some node of `sources[group]` upstream of `node`?
#[derive(Clone, Copy)]
pub struct Query {
    pub node: usize,
    pub group: usize,
}

impl Graph {
    /// Each node after those that it needs.
    pub fn upstream_first(&self) -> Vec<usize> {
        self.search(|_| {})
    }

    /// Counted from 0: one more than the deepest need's.
    pub fn stages(&self) -> Vec<u32> {
        let mut stages = vec![0; self.len()];
        for node in self.upstream_first() {
            stages[node] = self[node].needs.iter().map(|&need| stages[need] + 1).max().unwrap_or(0);
        }
        stages
    }

    /// For each node, the worst damage to it or to a node upstream.
    pub fn damage(&self) -> Vec<Damage> {
        let mut damage: Vec<Damage> = self.iter().map(|draft| draft.damage).collect();
        for node in self.upstream_first() {
            let above = self[node].needs.iter().map(|&need| damage[need]);
            damage[node] = above.fold(damage[node], Damage::max);
        }
        damage
    }

    /// For each node, those that need it.
    pub fn consumers(&self) -> Vec<Vec<usize>> {
        let mut consumers = vec![Vec::new(); self.len()];
        for (node, draft) in self.iter().enumerate() {
            draft.needs.iter().for_each(|&need| consumers[need].push(node));
        }
        consumers
    }

    /// Removes one edge of each cycle. `found` gets the cycle as a list in which each node needs
    /// the next, and the last needs the first.
    pub fn cut_cycles(&mut self, mut found: impl FnMut(&Self, &[usize])) {
        let mut closing = Vec::new();
        self.search(|cycle| {
            found(self, cycle);
            closing.push((cycle[cycle.len() - 1], cycle[0]));
        });
        for (node, need) in closing {
            self[node].needs.remove(&need);
            self[node].damage = Damage::Deps;
        }
    }

    /// Answers every query. One sweep of the graph serves 128 groups, a bit for each.
    pub fn follow(&self, sources: &[Vec<usize>], queries: &[Query]) -> Vec<bool> {
        const BITS: usize = u128::BITS as usize;
        let mut answers = vec![false; queries.len()];
        if queries.is_empty() {
            return answers;
        }
        let needs = |node: usize| self[node].needs.iter().map(move |&need| (node, need));
        let edges: Vec<_> = self.upstream_first().into_iter().flat_map(needs).collect();
        for (batch, groups) in sources.chunks(BITS).enumerate() {
            let (mut own, mut above) = (vec![0_u128; self.len()], vec![0_u128; self.len()]);
            for (bit, group) in groups.iter().enumerate() {
                group.iter().for_each(|&source| own[source] |= 1 << bit);
            }
            edges.iter().for_each(|&(node, need)| above[node] |= above[need] | own[need]);
            for (query, answer) in queries.iter().zip(&mut answers) {
                if query.group / BITS == batch {
                    *answer = above[query.node] >> (query.group % BITS) & 1 == 1;
                }
            }
        }
        answers
    }

    /// A depth-first search along needs that returns nodes in the order in which it leaves them.
    fn search(&self, mut on_cycle: impl FnMut(&[usize])) -> Vec<usize> {
        #[derive(Clone, Copy)]
        enum Visit {
            Unseen,
            OnPath(usize),
            Left,
        }
        let mut visits = vec![Visit::Unseen; self.len()];
        let (mut left, mut path, mut unfollowed) = (Vec::new(), Vec::new(), Vec::new());
        let mut starts = 0..self.len();
        loop {
            let next = match unfollowed.last_mut() {
                Some(needs) => Iterator::next(needs),
                None => starts.next(),
            };
            let Some(node) = next else {
                let Some(done) = path.pop() else { return left };
                unfollowed.pop();
                visits[done] = Visit::Left;
                left.push(done);
                continue;
            };
            match visits[node] {
                Visit::Unseen => {
                    visits[node] = Visit::OnPath(path.len());
                    path.push(node);
                    unfollowed.push(self[node].needs.iter().copied());
                }
                Visit::OnPath(depth) => on_cycle(&path[depth..]),
                Visit::Left => {}
            }
        }
    }
}
