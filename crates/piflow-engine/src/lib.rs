//! Runs a plan: the driver, the journal, attempts and the jail.

pub mod jail;
pub mod process;
pub mod secrets;
