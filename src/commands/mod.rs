//! One file for each command: its arguments, then one function.

mod check;
mod extract;
mod inspect;

use crate::error::CommandResult;

#[derive(clap::Subcommand)]
pub enum Command {
    Check(check::CheckArgs),
    Extract(extract::ExtractArgs),
    Inspect(inspect::InspectArgs),
}

impl Command {
    pub fn run(self) -> CommandResult {
        match self {
            Self::Check(args) => check::check(args),
            Self::Extract(args) => extract::extract(args),
            Self::Inspect(args) => inspect::inspect(args),
        }
    }
}
