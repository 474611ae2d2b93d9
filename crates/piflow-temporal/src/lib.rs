//! Runs workflows on Temporal: a workflow hosts the scheduler for one pass, and an activity is one
//! of its jobs. Contents travel through an object store, and so do Temporal's own payloads.

mod activities;
mod client;
mod codec;
mod connection;
mod host;
mod replicas;
mod store;
mod worker;
mod workflow;

pub use self::client::connect;
pub use self::worker::{WorkerOptions, work};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the store `{url}`: {cause}")]
    Store { url: String, cause: String },
    #[error("cannot reach Temporal at `{address}`: {cause}")]
    Temporal { address: String, cause: String },
    #[error("cannot use {name}: {cause}")]
    Variable { name: String, cause: String },
    #[error("cannot work in {}: {cause}", folder.display())]
    Folder { folder: std::path::PathBuf, cause: String },
    #[error("the worker has stopped: {0}")]
    Worker(String),
}

/// An error with its causes, which gRPC errors need in order to say anything.
fn explain(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).fold(String::new(), |text, cause| match &*text {
        "" => cause,
        _ if text.contains(&cause) => text,
        _ => format!("{text}: {cause}"),
    })
}
