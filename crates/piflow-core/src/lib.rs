//! The plan, the events and the scheduler.
//!
//! Nothing here touches files, clocks or processes: callers pass those in as data.

pub mod plan;
pub mod scope;
pub mod token;
pub mod usage;
