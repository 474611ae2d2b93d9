//! Runs a plan: the driver, the journal, attempts and the jail.

pub mod agent;
mod attempt;
pub mod clock;
pub mod doctor;
pub mod driver;
pub mod error;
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
mod variables;
pub mod views;
pub mod worktree;
