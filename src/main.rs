//! The `piflowctl` command.

mod cases;
mod commands;
mod driving;
mod error;
mod fleet;
mod flows;
mod following;
mod load;
mod manual;
mod optimize;
mod project;
mod render;
mod runs;
mod scaffold;
mod stdout;
mod terminal;
mod values;
mod workflows;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Runs workflows of coding agents and MCP tools, jailed and verified on disk.
#[derive(Parser)]
#[command(name = "piflowctl", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    if let Some(exit) = piflow_engine::process::reaper_main()
        .or_else(piflow_engine::agent::relay_main)
        .or_else(piflow_engine::examiner_main)
    {
        return exit;
    }
    let _tracing = piflow_engine::telemetry::otlp::enable(|problem| {
        terminal::complain!("warning: {}", terminal::plain(problem));
    });
    let cli = Cli::try_parse().unwrap_or_else(|error| refuse(error));
    cli.command.run().unwrap_or_else(error::CommandError::report).into()
}

/// Exits with clap's message, which is also how it gives help.
fn refuse(error: clap::Error) -> ! {
    // Parsing has defined only the command that was named, and help describes them all.
    let mut whole = Cli::command();
    whole.build();
    let error = whole.try_get_matches().err().unwrap_or(error);
    // It quotes the argument that it refuses.
    let message = error.to_string();
    if terminal::plain(&message) == message {
        error.exit()
    }
    terminal::complain!("{}", terminal::plain(message.trim_end()));
    std::process::exit(error.exit_code())
}
