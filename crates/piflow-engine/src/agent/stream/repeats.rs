//! Notices an agent that goes round in circles.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

const LIMIT: u32 = 10;
const REMEMBERED: usize = 32;

#[derive(Default)]
pub struct Repeats {
    hasher: RandomState,
    /// The latest distinct calls, and how often each was made since the last new one.
    calls: VecDeque<(u64, u32)>,
}

impl Repeats {
    /// Whether this call is made for the tenth time with nothing new tried in between. Running the
    /// tests after each of ten different edits is therefore no loop.
    pub fn is_loop(&mut self, name: &str, arguments: &Value) -> bool {
        self.count(name, arguments) >= LIMIT
    }

    /// How often this call has been made, this time included, since the last new one.
    pub fn count(&mut self, name: &str, arguments: &Value) -> u32 {
        let key = self.hasher.hash_one((name, arguments));
        if let Some((_, count)) = self.calls.iter_mut().find(|(seen, _)| *seen == key) {
            *count += 1;
            return *count;
        }
        self.calls.truncate(REMEMBERED);
        self.calls.iter_mut().for_each(|(_, count)| *count = 0);
        self.calls.push_front((key, 1));
        1
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn first_loop(calls: impl Fn(usize) -> usize) -> Option<usize> {
        let mut repeats = Repeats::default();
        (0..200).find(|at| repeats.is_loop("bash", &json!({"command": calls(*at)})))
    }

    #[test]
    fn a_cycle_is_a_loop_and_progress_is_not() {
        assert_eq!(first_loop(|_| 0), Some(9));
        assert_eq!(first_loop(|at| at % 2), Some(19));
        assert_eq!(first_loop(|at| if at % 2 == 0 { 0 } else { at }), None);
    }
}
