//! The paths that running nodes hold, and the ready nodes that queue for them.
//!
//! Only the first of a queue is let go, or thousands that share one path would each try again
//! whenever it is free. That one takes the path, or else lets the next go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::record::{NodeIx, entries_within};
use crate::scope::with_parents;

/// Greatest for the node with the longest remaining path, and among those for the earliest.
pub type Turn = (u32, Reverse<NodeIx>);

/// Its paths are absolute and normalized.
#[derive(Clone, Debug, Default)]
pub struct Holds {
    held: BTreeMap<String, ()>,
    /// By the path that they want. None is empty.
    queues: BTreeMap<String, BinaryHeap<Turn>>,
}

impl Holds {
    /// Takes all the paths, or none and queues for the first that is not free.
    pub fn take(&mut self, paths: &[String], turn: Turn) -> bool {
        if let Some(wanted) = paths.iter().find(|path| !self.is_free(path)) {
            self.queues.entry(wanted.clone()).or_default().push(turn);
            return false;
        }
        self.held.extend(paths.iter().map(|path| (path.clone(), ())));
        true
    }

    /// Returns the nodes that should try again.
    pub fn release(&mut self, paths: &[String]) -> Vec<Turn> {
        for path in paths {
            self.held.remove(path);
        }
        let wanted = paths.iter().flat_map(|path| overlapping(&self.queues, path));
        let mut wanted: Vec<_> = wanted.cloned().collect();
        wanted.sort_unstable();
        wanted.dedup();
        self.pass_on(&wanted)
    }

    /// The same for paths that a node wanted and did not take.
    pub fn pass_on(&mut self, paths: &[String]) -> Vec<Turn> {
        paths.iter().filter_map(|path| self.next_for(path)).collect()
    }

    fn next_for(&mut self, path: &str) -> Option<Turn> {
        let is_free = self.is_free(path);
        let queue = self.queues.get_mut(path).filter(|_| is_free)?;
        let first = queue.pop();
        if queue.is_empty() {
            self.queues.remove(path);
        }
        first
    }

    fn is_free(&self, path: &str) -> bool {
        overlapping(&self.held, path).next().is_none()
    }
}

fn overlapping<'a, V>(
    map: &'a BTreeMap<String, V>,
    path: &'a str,
) -> impl Iterator<Item = &'a String> {
    let above = with_parents(path).skip(1).filter_map(|folder| map.get_key_value(folder));
    above.chain(entries_within(map, path)).map(|(key, _)| key)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(paths: &[&str]) -> Vec<String> {
        paths.iter().map(|path| format!("/run/{path}")).collect()
    }

    fn turn(node: u32) -> Turn {
        (1, Reverse(NodeIx(node)))
    }

    #[test]
    fn a_folder_and_its_files_exclude_each_other() {
        let mut holds = Holds::default();
        assert!(holds.take(&paths(&["out/a"]), turn(0)) && holds.take(&paths(&["out/b"]), turn(1)));
        assert!(!holds.take(&paths(&["out"]), turn(2)) && holds.take(&paths(&["out-2"]), turn(3)));
        assert_eq!(holds.release(&paths(&["out/a"])), []);
        assert_eq!(holds.release(&paths(&["out/b"])), [turn(2)]);
        assert!(holds.take(&paths(&["out"]), turn(2)) && !holds.take(&paths(&["out/c"]), turn(4)));
        assert_eq!(holds.release(&paths(&["out"])), [turn(4)]);
    }

    #[test]
    fn one_that_cannot_use_its_turn_passes_it_on() {
        let (mut holds, a, both) = (Holds::default(), paths(&["a"]), paths(&["a", "b"]));
        assert!(holds.take(&a, turn(0)) && holds.take(&paths(&["b"]), turn(1)));
        assert!(!holds.take(&a, turn(3)) && !holds.take(&both, turn(2)));
        assert_eq!(holds.release(&a), [turn(2)]);
        assert!(!holds.take(&both, turn(2)));
        assert_eq!(holds.pass_on(&both), [turn(3)]);
        assert_eq!(holds.release(&paths(&["b"])), [turn(2)]);
    }
}
