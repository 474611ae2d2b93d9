//! Writing workflows, and learning how to.

mod blueprints;
mod checking;
mod manual;
mod scaffolding;
#[cfg(target_os = "linux")]
mod skills;
mod understanding;
