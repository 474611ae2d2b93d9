//! Tests of the real binary. Each module is named for the behaviour that it covers.

mod agents;
mod attempts;
mod authoring;
#[cfg(target_os = "linux")]
mod builtin;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod examples;
#[cfg(target_os = "linux")]
mod flows;
mod gates;
mod hardening;
#[cfg(target_os = "linux")]
mod jail;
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
mod replaying;
mod resume;
#[cfg(target_os = "linux")]
mod server;
mod steering;
#[cfg(all(target_os = "linux", feature = "temporal"))]
mod temporal;
#[cfg(target_os = "linux")]
mod tools;
#[cfg(target_os = "linux")]
mod worktrees;
