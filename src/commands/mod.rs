//! One file for each command: its arguments, then one function.

use crate::error::CommandResult;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> CommandResult {
        match self {}
    }
}
