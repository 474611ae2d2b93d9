//! Judging what a node left behind: its files and its last words.

pub mod check;
mod fence;
pub mod json_schema;
pub mod pattern;
pub mod returned;
