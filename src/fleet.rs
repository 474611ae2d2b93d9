//! The flags that name a Temporal server and a store. Every build takes them, so that one without
//! the `temporal` feature can say what it lacks.

use std::sync::Arc;

use clap::builder::NonEmptyStringValueParser;
use piflow_engine::driver::remote::{Address, Fleet};

use crate::error::{CommandError, CommandResult};
use crate::terminal::shell_word;

const DEFAULT_QUEUE: &str = "piflow";

#[derive(clap::Args)]
pub struct FleetArgs {
    /// The Temporal server through which workers get the work
    #[arg(long, value_name = "HOST:PORT", requires = "store")]
    temporal: Option<String>,
    /// Where files travel: s3://BUCKET/PREFIX, or file:///FOLDER if all machines share it
    #[arg(long, value_name = "URL", requires = "temporal")]
    store: Option<String>,
    /// Temporal's task queue [default: piflow]
    #[arg(long, value_name = "NAME", requires = "temporal", value_parser = NonEmptyStringValueParser::new())]
    queue: Option<String>,
}

impl FleetArgs {
    pub fn address(&self) -> Option<Address> {
        Some(Address {
            temporal: self.temporal.clone()?,
            store: self.store.clone()?,
            queue: self.queue.clone().unwrap_or_else(|| DEFAULT_QUEUE.into()),
        })
    }

    pub fn connect(&self) -> CommandResult<Option<Arc<dyn Fleet>>> {
        self.address().map(connect).transpose()
    }
}

/// As they would be typed.
pub fn flags(Address { temporal, store, queue }: &Address) -> String {
    let flags = format!("--temporal {} --store {}", shell_word(temporal), shell_word(store));
    if queue == DEFAULT_QUEUE { flags } else { format!("{flags} --queue {}", shell_word(queue)) }
}

#[cfg(feature = "temporal")]
pub fn connect(address: Address) -> CommandResult<Arc<dyn Fleet>> {
    piflow_temporal::connect(address).map_err(CommandError::failed)
}

#[cfg(not(feature = "temporal"))]
pub fn connect(_: Address) -> CommandResult<Arc<dyn Fleet>> {
    Err(not_built_in())
}

#[cfg(not(feature = "temporal"))]
pub fn not_built_in() -> CommandError {
    CommandError::usage("this piflowctl was built without Temporal")
        .hint("install it again, with `--features temporal`")
}
