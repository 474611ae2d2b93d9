//! Never lose work, never pay twice.

mod budget;
mod crash;
mod edits;
mod journal;
mod retries;
mod reuse;
mod tending;
mod workspace;
