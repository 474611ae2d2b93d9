//! The plan, the events and the scheduler.
//!
//! Nothing here touches files, clocks or processes: callers pass those in as data.

pub mod answer;
pub mod digest;
pub mod flow;
pub mod json;
pub mod plan;
pub mod record;
pub mod reuse;
pub mod scheduler;
pub mod scope;
pub mod secret;
pub mod shell;
pub mod state;
pub mod text;
pub mod token;
pub mod transform;
pub mod usage;
pub mod verdict;
mod verify;

pub use self::verify::{check, json_schema, pattern, returned};
