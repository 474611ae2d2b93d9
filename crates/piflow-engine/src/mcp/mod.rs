//! A client for MCP servers over stdio and streamable HTTP, with a blocking, thread-safe face.
//!
//! It never repeats a call that may have run. Whether to is for the caller to decide, from the
//! [`Outcome`](crate::tools::call::Outcome) and the tool's annotations.

mod answer;
mod connection;
mod definition;
mod endpoint;
mod failure;
mod listing;
mod process;
mod registry;
mod server;
mod session;

pub use definition::Definition;
pub use listing::Tool;
pub use registry::Registry;
pub use server::{Pool, Server};
