//! What passes between the user's own set-up and an agent's private home folder.
//!
//! The agent can write anything in that folder, so what comes back is treated as untrusted.

mod conversations;
mod login;

use crate::files::{LARGEST_SETTINGS, read_at_most};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use jsonc_parser::ParseOptions;
use piflow_core::text;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Map, Value};

pub use self::conversations::Conversations;
pub use self::login::{Login, LoginFormat};
use super::{AgentError, failed_to};

const HELPER_TIME: Duration = Duration::from_secs(30);

/// An agent program's settings folder in a cell. The node's commands may share that cell, so the
/// folder starts without links that one of them left, and takes the keys with it when dropped.
pub struct PrivateFolder {
    pub path: PathBuf,
    outermost: PathBuf,
}

impl PrivateFolder {
    pub fn make(home: &Path, relative: &str) -> Result<Self, AgentError> {
        let outermost = home.join(relative.split('/').next().unwrap_or(relative));
        fs::remove_dir_all(&outermost).ok();
        let path = home.join(relative);
        let made = fs::create_dir(&outermost).and_then(|()| fs::create_dir_all(&path));
        made.map_err(failed_to("create", &path))?;
        Ok(Self { path, outermost })
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.outermost).ok();
    }
}

/// A variable of the engine's own environment, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The user's settings folder of an agent program: what `moved_by` names, else the usual one.
pub fn user_folder(moved_by: &str, in_home: &str) -> PathBuf {
    let home = std::env::home_dir().unwrap_or_default();
    let named = variable(moved_by).unwrap_or_else(|| format!("~/{in_home}"));
    named.strip_prefix("~/").map_or_else(|| PathBuf::from(&named), |rest| home.join(rest))
}

/// The text of one of the user's settings files; empty if there is none.
pub fn read_text(path: &Path) -> Result<String, String> {
    match read_at_most(path, LARGEST_SETTINGS) {
        Ok(bytes) => text::decode(&bytes).map(Into::into).map_err(|why| unreadable(path, why)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(unreadable(path, error)),
    }
}

/// Allows comments and trailing commas, as pi does.
pub fn read_json(path: &Path) -> Result<Value, String> {
    let parsed = jsonc_parser::parse_to_serde_value(&read_text(path)?, &ParseOptions::default());
    parsed.map_err(|error| unreadable(path, error))
}

/// Local servers take keys such as "not-needed", which must not be masked as words.
pub fn is_placeholder(key: &str) -> bool {
    key.len() < 20 && !key.contains(|c: char| c.is_ascii_digit())
}

pub fn unreadable(path: &Path, error: impl Display) -> String {
    format!("cannot read {}: {error}", path.display())
}

/// An object with those of `keys` that `from` has.
pub fn pick(from: &Value, keys: &[&str]) -> Value {
    let present = keys.iter().filter_map(|key| Some((key.to_string(), from.get(key)?.clone())));
    Map::from_iter(present).into()
}

/// Replaces a file in one step with one that only its owner can read. A link is followed.
pub fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(&path).map(drop).map_err(|error| error.error)
}

/// Runs a part of the user's own set-up, such as the command that fetches a key, and returns what
/// it printed. This is outside the jail, where a keychain or password store can be reached, so a
/// workflow must never choose the program.
pub fn ask(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.process_group(0).spawn().map_err(|error| error.to_string())?;
    let stdout = child.stdout.take().expect("stdout is piped");
    let (printed, output) = mpsc::channel();
    std::thread::spawn(move || printed.send(io::read_to_string(stdout.take(1 << 20))));
    let output = output.recv_timeout(HELPER_TIME);
    if output.is_err() {
        kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
    }
    let status = child.wait().map_err(|error| error.to_string())?;
    match output {
        Err(_) => Err(format!("it took more than {} s", HELPER_TIME.as_secs())),
        Ok(_) if !status.success() => Err(format!("it ended with {status}")),
        Ok(text) => text.map(|text| text.trim().into()).map_err(|error| error.to_string()),
    }
}
