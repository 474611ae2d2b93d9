//! Wording for people.

pub mod diagnostics;
pub mod ending;
pub mod format;
pub mod progress;
pub mod transcript;
