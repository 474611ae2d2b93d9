//! The HTTP API, triggers, Telegram and the MCP server.

mod catalog;
mod error;
pub mod http;
pub mod mcp;
pub mod monitor;
mod queue;
pub mod rehearsal;
pub mod runs;
mod serve;
mod store;
mod telegram;
mod triggers;

use std::sync::Arc;

pub use self::error::{Error, Kind, Result};
pub use self::queue::{Capacity, Defaults};
pub use self::serve::{Options, serve};

/// Takes a line for whoever operates the server.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

/// Runs work that touches the disk off the threads that move messages.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Kind::Internal.because(error))?
}
