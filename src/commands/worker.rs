//! `piflowctl worker`: do the work of runs that were submitted to Temporal.

use std::path::PathBuf;

use crate::error::CommandResult;
use crate::fleet::FleetArgs;

/// Carry out the nodes of runs that were started with `--temporal`
#[derive(clap::Args)]
#[command(mut_arg("temporal", |flag| flag.required(true)))]
pub struct WorkerArgs {
    #[command(flatten)]
    fleet: FleetArgs,
    /// A folder of its own for the runs' files [default: ~/.piflow-worker]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The most nodes that it runs at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1024))]
    slots: u16,
    /// How long nodes get to finish when the worker is told to stop; the rest go to other workers
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    grace: u32,
}

#[cfg(feature = "temporal")]
pub fn worker(args: WorkerArgs) -> CommandResult {
    use piflow_engine::{clock, flow};

    use crate::error::{CommandError, Exit};
    use crate::terminal::{complain, plain, say};

    if flow::is_switched_off() {
        let message = format!("{} is off, so this worker could start nothing", flow::KILL_SWITCH);
        return Err(CommandError::failed(message));
    }
    let address = args.fleet.address().expect("bug: `--temporal` is not required");
    let ready = format!("Working on the queue `{}`, {} at a time", address.queue, args.slots);
    let home = || std::env::home_dir().unwrap_or_default().join(".piflow-worker");
    let options = piflow_temporal::WorkerOptions {
        address,
        folder: args.dir.unwrap_or_else(home),
        slots: args.slots.into(),
        grace: std::time::Duration::from_secs(args.grace.into()),
        log: |line| complain!("{} {}", clock::iso(clock::now()), plain(line)),
    };
    piflow_temporal::work(options, &*crate::driving::interrupt_flag()?, || say!("{ready}"))?;
    Ok(Exit::Ok)
}

#[cfg(not(feature = "temporal"))]
pub fn worker(_: WorkerArgs) -> CommandResult {
    Err(crate::fleet::not_built_in())
}
