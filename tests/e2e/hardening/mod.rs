//! Input that is too large, untidy or hostile.

mod fuzzing;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod untrusted;
