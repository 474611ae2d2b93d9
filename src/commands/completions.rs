//! `piflowctl completions`

use clap::CommandFactory;

use crate::error::{CommandResult, Exit};
use crate::terminal::say;

/// Print completions for a shell
#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

pub fn completions(args: CompletionsArgs) -> CommandResult {
    // The generator panics if it cannot write, as on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "piflowctl", &mut script);
    say!("{}", String::from_utf8_lossy(&script).trim_end());
    Ok(Exit::Ok)
}
