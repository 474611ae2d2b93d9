//! Git as the engine runs it, outside the jail.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::error::{EngineError, Result};

pub(super) struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl Git {
    /// With the user's settings.
    pub fn in_checkout(folder: &str) -> Self {
        Self { folder: folder.into(), variables: Vec::new() }
    }

    /// With the repository's own settings alone, so that no attribute in its files can start one
    /// of the user's filters.
    pub fn in_repository(folder: &str) -> Self {
        Self::in_checkout(crate::files::names::parent(folder))
            .with("GIT_DIR", folder)
            .with("GIT_CONFIG_GLOBAL", "/dev/null")
            .with("GIT_CONFIG_NOSYSTEM", "1")
    }

    pub fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((name, value.into()));
        self
    }

    /// What it printed, without the last line break.
    pub fn run(&self, args: &[&str]) -> Result<String> {
        self.bytes(args).map(|printed| text(&printed))
    }

    pub fn bytes(&self, args: &[&str]) -> Result<Vec<u8>> {
        let mut command = Command::new("git");
        command.args(["-c", "core.hooksPath=/dev/null"]).args(args);
        // Inside a hook, git's variables name the repository and the index of that hook.
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            let is_general = ["GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL"].contains(&&*text);
            if text.starts_with("GIT_") && !is_general {
                command.env_remove(&name);
            }
        }
        command.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_DEFAULT_REF_FORMAT", "files")]);
        command.envs(self.variables.iter().cloned()).current_dir(&self.folder).stdin(Stdio::null());
        let name = args.iter().find(|word| !word.starts_with('-') && !word.contains('='));
        let failed = |cause| EngineError::Git { command: name.unwrap_or(&"").to_string(), cause };
        let output = command.output().map_err(|error| {
            failed(format!("cannot start git in {}: {error}", self.folder.display()))
        })?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(failed(text(&output.stderr))),
        }
    }

    pub fn commit_of(&self, name: &str) -> Option<String> {
        self.run(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]).ok()
    }

    /// Where the repository keeps one of its own files.
    pub fn path_of(&self, name: &str) -> Result<PathBuf> {
        Ok(self.folder.join(self.run(&["rev-parse", "--git-path", name])?))
    }
}

fn text(printed: &[u8]) -> String {
    String::from_utf8_lossy(printed).trim_end_matches('\n').to_owned()
}
