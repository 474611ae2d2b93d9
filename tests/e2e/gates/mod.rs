//! A "no" from a gate, a judge or a person stops the run.

mod approvals;
mod expansions;
mod loops;
mod real_pi;
mod reruns;
mod terminal;
