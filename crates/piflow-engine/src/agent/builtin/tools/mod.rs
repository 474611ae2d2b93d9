//! The tools of the built-in agent. Its own seven have the names and parameters of pi's.

mod files;
mod search;
mod shell;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use genai::chat::Tool;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Halt;
use crate::agent::{Call, SUBMIT_TOOL, offer};
use crate::jail::Confinement;
use crate::process::{Cell, ProcessError};
use crate::secrets::Secrets;
use crate::tools::call::Limit;
use crate::tools::{ToolDefinition, ToolReply};

/// The most that one call gives the model.
const MAX_OUTPUT_BYTES: usize = 50 << 10;
const MOST_PATHS_NAMED: usize = 12;

static DEFINITIONS: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("definitions.json")).expect("the file is a constant")
});

pub struct Tools<'a> {
    pub offered: Vec<Tool>,
    cell: &'a mut Cell,
    call: &'a Call<'a>,
    credentials: Secrets,
}

/// Where a file tool works. It only words the jail's refusals: the kernel makes them.
struct Place<'a> {
    cwd: &'a Path,
    home: &'a Path,
    confinement: &'a Confinement,
    limit: Limit<'a>,
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

/// What the model is told, as a result or as an error.
type Answer = Result<String, String>;

impl<'a> Tools<'a> {
    pub fn new(cell: &'a mut Cell, call: &'a Call, credentials: Secrets) -> Self {
        let tool = |ToolDefinition { name, description, parameters }| {
            Tool::new(name).with_description(description).with_schema(parameters)
        };
        let definitions = offer::definitions(call, call.tools.builtins());
        Self { offered: definitions.into_iter().map(tool).collect(), cell, call, credentials }
    }

    pub fn call(&mut self, name: &str, arguments: &Value) -> Result<ToolReply, Halt> {
        let limit = Limit { deadline: self.call.deadline, stop: self.call.stop };
        limit.reached().map_or(Ok(()), Err)?;
        let (toolbox, names) = (self.call.tools, self.call.tools.names());
        let answer = if !names.iter().any(|it| it == name) {
            Err(format!("there is no tool `{name}`; you have: {}", names.join(", ")))
        } else if !arguments.is_object() {
            Err("the arguments are not one valid JSON object".into())
        } else if name == SUBMIT_TOOL {
            offer::submit(self.call.submit_parameters, arguments)
        } else if !toolbox.builtins().iter().any(|it| it == name) {
            let ToolReply { text, is_error } = toolbox.call(name, arguments.clone(), limit.stop);
            if is_error { Err(text) } else { Ok(text) }
        } else if name == "bash" {
            match parse(arguments) {
                Ok(command) => shell::bash(self.cell, self.call, &self.credentials, command)?,
                Err(fault) => Err(fault),
            }
        } else {
            use_file_tool(self.cell, self.call.cwd, limit, name, arguments)?
        };
        let (is_error, Ok(text) | Err(text)) = (answer.is_err(), answer);
        let text = if text.trim().is_empty() { "(no output)" } else { &text };
        Ok(ToolReply { text: self.credentials.mask(text).into_owned(), is_error })
    }
}

/// One of the seven.
pub fn own_tool(name: &str) -> ToolDefinition {
    let [description, properties, required] =
        ["description", "properties", "required"].map(|key| &DEFINITIONS[name][key]);
    ToolDefinition {
        name: name.into(),
        description: description.as_str().unwrap_or_default().into(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
    }
}

/// Runs any of the seven but `bash` under the cell's file rules.
pub fn use_file_tool(
    cell: &Cell,
    cwd: &Path,
    limit: Limit,
    name: &str,
    arguments: &Value,
) -> Result<Answer, ProcessError> {
    let confinement = cell.confinement();
    let own_home = std::env::home_dir().filter(|_| confinement.full_access);
    let place = Place { cwd, home: own_home.as_deref().unwrap_or(cell.home()), confinement, limit };
    cell.confined(|| place.run(name, arguments))
}

impl Place<'_> {
    fn run(&self, tool: &str, arguments: &Value) -> Answer {
        match tool {
            "read" => files::read(self, parse(arguments)?),
            "write" => files::write(self, parse(arguments)?),
            "edit" => files::edit(self, parse(arguments)?),
            "grep" => search::grep(self, parse(arguments)?),
            "find" => search::find(self, parse(arguments)?),
            "ls" => search::ls(self, parse(arguments)?),
            _ => unreachable!("bug: `{tool}` is no file tool"),
        }
    }

    fn resolve(&self, path: Option<&str>) -> PathBuf {
        let path = Path::new(path.unwrap_or_default());
        let whole =
            path.strip_prefix("~").map_or_else(|_| self.cwd.join(path), |it| self.home.join(it));
        whole.components().collect()
    }

    /// The first line is in the form from which a failed node's issues get their advice.
    fn refusal(&self, access: Access, path: &Path, error: &io::Error) -> String {
        let Confinement { read, write, full_access, .. } = self.confinement;
        let (verb, granted) = match access {
            Access::Read => ("read", [&read[..], &write[..]].concat()),
            Access::Write => ("write", write.clone()),
        };
        let said = format!("cannot {verb} '{}': {error}", path.display());
        if error.kind() != io::ErrorKind::PermissionDenied || *full_access {
            return said;
        }
        let named = granted.iter().take(MOST_PATHS_NAMED).map(|path| path.display().to_string());
        let more = (granted.len() > MOST_PATHS_NAMED).then(|| "…".into());
        let named: Vec<_> = named.chain(more).chain(["~".into()]).collect();
        format!("{said}\nThis step may {verb} only: {}", named.join(", "))
    }

    fn in_time(&self) -> Result<(), String> {
        self.limit.reached().map_or(Ok(()), |why| Err(why.to_string()))
    }
}

fn parse<T: DeserializeOwned>(arguments: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(arguments).map_err(|fault| {
        format!("wrong arguments: {}", piflow_core::text::shorten(&fault.to_string(), 300))
    })
}
