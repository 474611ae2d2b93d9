//! The passes that rewrite the graph, one to a file. The parent module sets their order.

pub mod elide;
pub mod files;
pub mod fusion;
pub mod judges;
pub mod profile;
mod rename;
pub mod reroute;
pub mod servers;
pub mod subworkflow;
