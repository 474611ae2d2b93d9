//! How a command ends: its exit code, and the wording of a failure.

use std::process::ExitCode;

use piflow_spec::diagnostic::closest;

use crate::render::format::first_few;
use crate::terminal::{Style, complain, plain};

pub type CommandResult<T = Exit> = Result<T, CommandError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Ok = 0,
    /// The run failed, or the input was refused.
    Failed = 1,
    Usage = 2,
    /// The run waits for a person, a budget or a pause to end.
    Parked = 3,
    Interrupted = 130,
}

#[derive(Debug)]
pub struct CommandError {
    exit: Exit,
    /// Absent when the failure has been shown already, as diagnostics are.
    message: Option<String>,
    hint: Option<String>,
}

impl CommandError {
    pub fn failed(message: impl ToString) -> Self {
        Self { exit: Exit::Failed, message: Some(message.to_string()), hint: None }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self { exit: Exit::Usage, ..Self::failed(message) }
    }

    pub fn already_shown() -> Self {
        Self { exit: Exit::Failed, message: None, hint: None }
    }

    pub fn interrupted() -> Self {
        Self { exit: Exit::Interrupted, ..Self::already_shown() }
    }

    /// Adds the next step to take.
    pub fn hint(self, hint: impl ToString) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Adds as a hint the name that the given one is a slip for, or else the first few names.
    pub fn suggest<'n>(self, given: &str, names: impl Iterator<Item = &'n str>) -> Self {
        let names: Vec<_> = names.map(String::from).collect();
        match closest(given, names.iter().map(String::as_str)) {
            Some(meant) => self.hint(format!("did you mean `{meant}`?")),
            None if names.is_empty() => self,
            None => self.hint(format!("choose from {}", first_few(&names))),
        }
    }

    pub fn report(self) -> Exit {
        if let Some(message) = &self.message {
            complain!("{}: {}", Style::Bad.on_stderr("error"), plain(message));
        }
        if let Some(hint) = &self.hint {
            complain!("{}: {}", Style::Notice.on_stderr("hint"), plain(hint));
        }
        self.exit
    }
}

impl<E: std::error::Error> From<E> for CommandError {
    fn from(error: E) -> Self {
        Self::failed(error)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
