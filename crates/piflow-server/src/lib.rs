//! The HTTP API, triggers, Telegram and the MCP server.

mod error;
pub mod http;
pub mod runs;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::error::{Error, Kind, Result};

/// Locks data that stays valid even if a holder of the lock has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that touches the disk off the threads that move messages.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Internal.because(error))?
}
