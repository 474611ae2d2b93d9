//! Tests of the real binary. Each module is named for the behaviour that it covers.

mod agents;
mod attempts;
mod authoring;
mod blueprints;
#[cfg(target_os = "linux")]
mod builtin;
#[cfg(target_os = "linux")]
mod cases;
mod checking;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod examples;
#[cfg(target_os = "linux")]
mod flows;
mod fuzzing;
mod gates;
#[cfg(target_os = "linux")]
mod jail;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
#[cfg(target_os = "linux")]
mod monitor;
#[cfg(target_os = "linux")]
mod naming;
#[cfg(target_os = "linux")]
mod observing;
#[cfg(target_os = "linux")]
mod optimize;
mod project;
#[cfg(target_os = "linux")]
mod replays;
mod resume;
#[cfg(target_os = "linux")]
mod server;
#[cfg(target_os = "linux")]
mod skills;
mod steering;
#[cfg(all(target_os = "linux", feature = "temporal"))]
mod temporal;
#[cfg(target_os = "linux")]
mod tools;
#[cfg(target_os = "linux")]
mod traces;
mod understanding;
#[cfg(target_os = "linux")]
mod untrusted;
#[cfg(target_os = "linux")]
mod worktrees;
