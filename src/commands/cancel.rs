//! `piflowctl cancel`: end a run from another shell.

use std::path::PathBuf;

use piflow_engine::driver::{Notice, remote};
use piflow_engine::error::EngineError;
use piflow_engine::folder::control::{self, Cancellation};

use crate::error::{CommandResult, Exit};
use crate::terminal::{complain, plain, say};
use crate::{fleet, runs};

/// Stop a run and all its processes; what has finished can still be reused
#[derive(clap::Args)]
pub struct CancelArgs {
    /// A run folder or id
    run: PathBuf,
}

pub fn cancel(args: CancelArgs) -> CommandResult {
    let folder = runs::find(Some(&args.run))?;
    let name = runs::typed(folder.root());
    let cancellation = match control::cancel(&folder) {
        Err(EngineError::Elsewhere { address, .. }) => {
            remote::cancel(&folder, &*fleet::connect(address)?, &mut |notice| {
                if let Notice::Note(text) = notice {
                    complain!("{}", plain(&text));
                }
            })?
        }
        cancellation => cancellation?,
    };
    match cancellation {
        Cancellation::Done => say!("Cancelled {name}."),
        Cancellation::TooLate(status) => say!("{name} had ended already: {}.", status.name()),
    }
    Ok(Exit::Ok)
}
