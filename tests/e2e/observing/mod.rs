//! Looking at runs.

pub mod reports;
mod traces;
