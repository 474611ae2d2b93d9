//! The order of steps: that of the file, as far as what they wait for allows.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

/// `waits` has, for each step, the positions of those before it. The error is a cycle, in which
/// each step waits for the next.
pub(super) fn sort(waits: &[BTreeSet<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut unfinished: Vec<_> = waits.iter().map(BTreeSet::len).collect();
    let mut waiters = vec![Vec::new(); waits.len()];
    for (step, before) in waits.iter().enumerate() {
        before.iter().for_each(|&first| waiters[first].push(step));
    }
    let mut ready: BinaryHeap<_> =
        (0..waits.len()).filter(|&it| unfinished[it] == 0).map(Reverse).collect();
    let mut order = Vec::with_capacity(waits.len());
    while let Some(Reverse(step)) = ready.pop() {
        order.push(step);
        for &waiter in &waiters[step] {
            unfinished[waiter] -= 1;
            ready.extend((unfinished[waiter] == 0).then_some(Reverse(waiter)));
        }
    }
    let is_stuck = |step: &usize| unfinished[*step] > 0;
    let (mut trail, mut next) = (indexmap::IndexSet::new(), (0..waits.len()).find(is_stuck));
    while let Some(step) = next {
        if let (start, false) = trail.insert_full(step) {
            return Err(trail.into_iter().skip(start).collect());
        }
        next = waits[step].iter().copied().find(is_stuck);
    }
    Ok(order)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_decides_wherever_the_waits_do_not() {
        let sorted = |waits: &[&[usize]]| {
            sort(&waits.iter().map(|it| it.iter().copied().collect()).collect::<Vec<_>>())
        };
        assert_eq!(sorted(&[&[2], &[], &[], &[]]), Ok(vec![1, 2, 0, 3]));
        assert_eq!(sorted(&[&[1], &[2], &[1], &[]]), Err(vec![1, 2]));
    }
}
