//! `piflowctl cancel`: end a run from another shell.

use std::path::PathBuf;

use piflow_engine::folder::control::{self, Cancellation};

use crate::error::{CommandResult, Exit};
use crate::runs;
use crate::terminal::say;

/// Stop a run and all its processes; what has finished can still be reused
#[derive(clap::Args)]
pub struct CancelArgs {
    /// A run folder or id
    run: PathBuf,
}

pub fn cancel(args: CancelArgs) -> CommandResult {
    let folder = runs::find(Some(&args.run))?;
    let name = runs::typed(folder.root());
    match control::cancel(&folder)? {
        Cancellation::Done => say!("Cancelled {name}."),
        Cancellation::TooLate(status) => say!("{name} had ended already: {}.", status.name()),
    }
    Ok(Exit::Ok)
}
