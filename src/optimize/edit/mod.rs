//! One proposed edit: who proposes it, what it may change, and what is kept of it.

pub mod fix;
pub mod fixer;
pub mod guard;
mod lessons;
mod reviewer;
