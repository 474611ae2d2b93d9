//! Times `piflowctl` against its peers, and kills it at random moments. Not part of a release.

mod graph;
mod measure;
mod project;
mod report;
mod soak;
mod workloads;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, Subcommand};

use workloads::{Bench, ON_TEMPORAL, WORKLOADS};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Times piflowctl against its peers, and kills it at random moments.
#[derive(Parser)]
struct Cli {
    /// The piflowctl to try [default: the one beside this program]
    #[arg(long, global = true)]
    binary: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Time workloads and compare the results with their targets
    Run {
        /// [default: all but those on Temporal]
        #[arg(value_parser = workload_names())]
        workloads: Vec<String>,
        /// How many times to measure each side; the median counts
        #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
        repeats: u16,
        /// Generate the workloads in this folder and leave them there, to profile them
        #[arg(long, value_name = "FOLDER")]
        keep: Option<PathBuf>,
        /// Exit with 1 if a target is missed
        #[arg(long)]
        strict: bool,
    },
    /// Kill runs at random moments, and check that nothing survives, is lost or is done again
    Soak {
        #[arg(long, default_value_t = 200)]
        kills: u32,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result {
    let beside = std::env::current_exe()?.with_file_name("piflowctl");
    let binary = cli.binary.unwrap_or(beside);
    let binary = binary.canonicalize().map_err(|error| {
        format!("{}: {error}; build it with `cargo build --release`", binary.display())
    })?;
    let scratch = tempfile::tempdir()?;
    match cli.command {
        Command::Soak { kills, seed } => soak::run(&binary, scratch.path(), kills, seed),
        Command::Run { workloads, repeats, keep, strict } => {
            let folder = keep.unwrap_or_else(|| scratch.path().to_owned());
            let is_named = |name| workloads.iter().any(|it| it == name);
            let usual = WORKLOADS.iter().filter(|it| workloads.is_empty() || is_named(it.name));
            let mut missed = 0;
            report::print_heading();
            for workload in usual.chain(ON_TEMPORAL.iter().filter(|it| is_named(it.name))) {
                let folder = folder.join(workload.name);
                let bench = Bench { binary: &binary, folder, repeats };
                let rows = (workload.measure)(&bench)
                    .map_err(|error| format!("workload {}: {error}", workload.name))?;
                rows.iter().for_each(report::Row::print);
                missed += rows.iter().filter(|row| !row.is_met()).count();
            }
            if strict && missed > 0 {
                return Err(format!("targets missed: {missed}").into());
            }
            Ok(())
        }
    }
}

fn workload_names() -> PossibleValuesParser {
    let all = WORKLOADS.iter().chain(ON_TEMPORAL);
    PossibleValuesParser::new(all.map(|it| PossibleValue::new(it.name).help(it.about)))
}
