//! Never lose work, never pay twice.

mod budget;
mod crash;
mod edits;
mod effects;
mod fixes;
mod journal;
mod retries;
mod reuse;
mod tending;
mod workspace;
