//! Tests of the real binary. Each module is named for the behaviour that it covers.

mod authoring;
mod blueprints;
#[cfg(target_os = "linux")]
mod jail;
mod project;
#[cfg(target_os = "linux")]
mod tools;
