//! Standard output, whose failure never stops a run and never goes unnoticed.

use std::io::{self, Write};
use std::sync::OnceLock;

use crate::error::{CommandError, CommandResult};

static FIRST_FAILURE: OnceLock<io::Error> = OnceLock::new();

pub fn write_line(line: &str) {
    if let Err(error) = writeln!(io::stdout(), "{line}") {
        FIRST_FAILURE.get_or_init(|| error);
    }
}

/// Whether a command that only prints has no reason to go on.
pub fn is_lost() -> bool {
    FIRST_FAILURE.get().is_some()
}

/// A reader such as `head` may leave when it has enough. Any other failure has cut the output short.
pub fn verify() -> CommandResult<()> {
    match FIRST_FAILURE.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe) {
        Some(error) => Err(CommandError::failed(format!("cannot write to stdout: {error}"))),
        None => Ok(()),
    }
}
