//! Runs a plan: the driver, the journal, attempts and the jail.

pub mod agent;
mod attempt;
pub mod clock;
pub mod doctor;
pub mod driver;
pub mod error;
mod examiner;
mod files;
pub mod flow;
pub mod folder;
mod http;
pub mod jail;
pub mod mcp;
pub mod notify;
pub mod process;
pub mod replay;
pub mod runtime;
pub mod secrets;
pub mod skill;
pub mod sync;
pub mod telegram;
pub mod telemetry;
pub mod tools;
pub mod variables;
pub mod views;
pub mod worktree;

pub use self::examiner::examiner_main;
pub use self::files::{LARGEST_EXAMINED, LARGEST_SETTINGS, read_at_most};
