//! Wording for people.

pub mod ending;
pub mod format;
pub mod progress;
pub mod transcript;
