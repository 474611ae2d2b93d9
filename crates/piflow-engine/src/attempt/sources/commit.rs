//! The workspace's commit and tags as an input. Like a node's writes to the workspace, the commits
//! that it makes there invalidate nothing.

use piflow_core::digest::Digest;

use super::Sources;
use crate::driver::Run;
use crate::worktree;

impl Sources {
    /// Absent in a worktree, where only nodes commit.
    pub fn commit(&self, run: &Run) -> Option<Digest> {
        *self.commit.get_or_init(|| {
            let now = run.settings.worktree.is_none().then(|| look(run)).flatten()?;
            let before = run.book.read(|state| {
                let attempts = state.history.nodes().flat_map(|(_, past)| &past.attempts);
                let moves = attempts.filter_map(|it| Some((it.ended_at, it.committed?)));
                moves.filter(|(_, (_, left))| *left == now).max_by_key(|(at, _)| *at)
            });
            Some(before.map_or(now, |(_, (keyed, _))| keyed))
        })
    }

    /// After an attempt that could commit: what keys have said, and what is there now.
    pub fn commit_moved(&self, run: &Run) -> Option<(Digest, Digest)> {
        let keyed = (*self.commit.get()?)?;
        look(run).filter(|now| *now != keyed).map(|now| (keyed, now))
    }
}

fn look(run: &Run) -> Option<Digest> {
    worktree::commit_and_tags(&run.settings.roots.workspace).map(Digest::of)
}
