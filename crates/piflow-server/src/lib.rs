//! The HTTP API, triggers, Telegram and the MCP server.

mod catalog;
mod error;
pub mod http;
pub mod mcp;
pub mod monitor;
mod queue;
pub mod runs;
mod serve;
mod store;
mod telegram;
mod triggers;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use self::error::{Error, Kind, Result};
pub use self::queue::{Capacity, Defaults};
pub use self::serve::{Options, serve};

/// Takes a line for whoever operates the server.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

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
