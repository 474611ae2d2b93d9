//! The settings, keys and grants that an agent program starts with.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Facts, Invocation};
use crate::agent::bridge::Bridge;
use crate::agent::home::{self, Login, LoginFormat};
use crate::agent::{AgentError, Call, Setback, failed_to};

pub struct Setup<'a> {
    pub invocation: &'a Invocation<'a>,
    pub call: &'a Call<'a>,
    pub bridge: Option<&'a Bridge<'a>>,
    pub env: BTreeMap<String, String>,
    pub reads: Vec<PathBuf>,
    pub login: Option<Login>,
    /// What is known before the first event.
    pub facts: Facts,
}

impl<'a> Setup<'a> {
    pub fn new(invocation: &'a Invocation, call: &'a Call, bridge: Option<&'a Bridge>) -> Self {
        let (env, reads, facts) = Default::default();
        Self { invocation, call, bridge, env, reads, login: None, facts }
    }

    /// Writes a file in the private settings folder.
    pub fn write(&self, name: &str, content: impl Display) -> Result<(), AgentError> {
        let path = self.invocation.folder.join(name);
        std::fs::write(&path, content.to_string()).map_err(failed_to("write", &path))
    }

    pub fn set(&mut self, name: &str, value: &str) {
        if name.ends_with("_FILE") || name.ends_with("_CREDENTIALS") {
            self.reads.extend(Some(PathBuf::from(value)).filter(|path| path.is_absolute()));
        } else {
            self.call.secrets.add_variable(name, value);
        }
        self.env.insert(name.into(), value.into());
    }

    /// Passes on those of the user's variables that match one of `patterns`.
    pub fn pass(&mut self, patterns: &[&str]) {
        for (name, value) in std::env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && matches_any(name, patterns)
            {
                self.set(name, value);
            }
        }
    }

    /// Passes on a variable that the user's settings name as a key, whatever it is called.
    pub fn pass_key(&mut self, name: &str) {
        if let Some(key) = home::variable(name) {
            self.call.secrets.add(&key);
            self.set(name, &key);
        }
    }

    /// Runs the command that the user's settings give for fetching a key.
    pub fn fetch_key(&self, command: &str, named_in: &Path) -> Result<String, String> {
        let key = home::ask("sh", &["-c", command]).and_then(|key| {
            if key.is_empty() { Err("it printed nothing".into()) } else { Ok(key) }
        });
        let key =
            key.map_err(|why| format!("the key command in {} failed: {why}", named_in.display()))?;
        self.call.secrets.add(&key);
        Ok(key)
    }

    pub fn lend_login(&mut self, user_folder: &Path, format: LoginFormat) -> Result<(), Setback> {
        self.login = Login::lend(format, user_folder, self.invocation.folder, self.call)?;
        Ok(())
    }

    /// The `command` and `args` of an MCP server that is the bridge, if there is one.
    pub fn mcp_server(&mut self) -> Result<Option<Value>, AgentError> {
        let Some(bridge) = self.bridge else { return Ok(None) };
        let (program, arguments) = bridge.relay()?;
        let server = json!({"command": program.to_string_lossy(), "args": arguments});
        self.reads.push(program);
        Ok(Some(server))
    }
}

/// A pattern is a name, or a prefix followed by `*`.
pub fn matches_any(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|it| it.strip_suffix('*').map_or(name == *it, |it| name.starts_with(it)))
}
