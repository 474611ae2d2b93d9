//! What one attempt does, and what decides its verdict.

#[cfg(target_os = "linux")]
mod file_checks;
#[cfg(target_os = "linux")]
mod promotes;
#[cfg(target_os = "linux")]
mod run_ops;
mod transforms;
mod verdicts;
