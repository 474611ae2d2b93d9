//! How a server is started or reached, as its author wrote it: variables are not yet expanded.

use std::path::PathBuf;
use std::time::Duration;

use piflow_core::token;
use serde_json::{Map, Value};

use crate::variables::Syntax;

const DEFAULT_STARTUP: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq)]
pub struct Definition {
    pub(super) name: String,
    /// Where it is written, for messages.
    pub(super) place: String,
    pub(super) trust: Trust,
    pub(super) syntax: Syntax,
    pub(super) transport: Transport,
    /// The time for starting, the handshake and the tool list together.
    pub(super) startup: Duration,
}

#[derive(Clone, PartialEq)]
pub(super) enum Trust {
    /// Part of a template, so it may touch only what the node may.
    Template,
    /// The user's own program, which runs as it would from their shell in this folder.
    User { workspace: PathBuf },
}

#[derive(Clone, PartialEq)]
pub(super) enum Transport {
    Stdio { command: String, args: Vec<String>, env: Vec<(String, String)>, cwd: Option<String> },
    Http { url: String, headers: Vec<(String, String)> },
}

/// A mistake in one field. The message never quotes a value, which may be a secret.
pub(super) struct Mistake {
    pub field: &'static str,
    pub message: String,
}

struct Fields<'a>(&'a Map<String, Value>);

impl Definition {
    /// Reads an entry of a node's `mcp.servers`.
    pub fn from_template(name: &str, authored: &Value) -> Result<Self, String> {
        let place = "mcp.servers".to_owned();
        Self::read(name, authored, place.clone(), Trust::Template, Syntax::BracedOrBare)
            .map_err(|mistake| mistake.at(&place, name))
    }

    pub(super) fn read(
        name: &str,
        authored: &Value,
        place: String,
        trust: Trust,
        syntax: Syntax,
    ) -> Result<Self, Mistake> {
        let not_an_object = || Mistake { field: "", message: "it must be an object".into() };
        let fields = Fields(authored.as_object().ok_or_else(not_an_object)?);
        if fields.get("disabled") == Some(&Value::Bool(true)) {
            return Err(Mistake::new("disabled", "is true"));
        }
        let startup = match fields.get("startupTimeoutMs").map(piflow_core::json::whole) {
            None => DEFAULT_STARTUP,
            Some(Some(millis)) => Duration::from_millis(millis),
            Some(None) => return Err(Mistake::new("startupTimeoutMs", "must be a whole number")),
        };
        Ok(Self {
            name: name.into(),
            place,
            trust,
            syntax,
            transport: fields.transport()?,
            startup,
        })
    }
}

impl Mistake {
    fn new(field: &'static str, problem: &str) -> Self {
        Self { field, message: format!("`{field}` {problem}") }
    }

    pub fn at(&self, place: &str, server: &str) -> String {
        format!("{place}: MCP server `{server}`: {}", self.message)
    }
}

impl Fields<'_> {
    fn transport(&self) -> Result<Transport, Mistake> {
        let field = if self.get("transport").is_some() { "transport" } else { "type" };
        let kind = self.text(field)?.map(|kind| kind.to_lowercase().replace(['-', '_'], ""));
        let implied = if self.get("url").is_some() { "http" } else { "stdio" };
        match kind.as_deref().unwrap_or(implied) {
            "stdio" => Ok(Transport::Stdio {
                command: self.required("command", "is missing: name a program, or give a `url`")?,
                args: self.list("args")?,
                env: self.pairs("env")?,
                cwd: self.text("cwd")?,
            }),
            "http" | "streamablehttp" => Ok(Transport::Http {
                url: self.required("url", "is missing")?,
                headers: self.pairs("headers")?,
            }),
            "sse" => Err(Mistake::new(
                field,
                "names the retired SSE transport: use \"http\" with the server's streamable \
                 endpoint, which usually ends in /mcp",
            )),
            _ => Err(Mistake::new(field, "must be \"stdio\" or \"http\"")),
        }
    }

    fn get(&self, field: &str) -> Option<&Value> {
        self.0.get(field).filter(|value| !value.is_null())
    }

    fn text(&self, field: &'static str) -> Result<Option<String>, Mistake> {
        let text = |value: &Value| value.as_str().map(Into::into);
        self.read(field, "must be a string", |value| text(value).map(Some))
    }

    fn required(&self, field: &'static str, problem: &str) -> Result<String, Mistake> {
        self.text(field)?.filter(|it| !it.is_empty()).ok_or_else(|| Mistake::new(field, problem))
    }

    fn list(&self, field: &'static str) -> Result<Vec<String>, Mistake> {
        self.read(field, "must be a list of strings", |it| {
            it.as_array()?.iter().map(word).collect()
        })
    }

    fn pairs(&self, field: &'static str) -> Result<Vec<(String, String)>, Mistake> {
        self.read(field, "must be an object of strings", |value| {
            value
                .as_object()?
                .iter()
                .map(|(key, value)| Some((key.clone(), word(value)?)))
                .collect()
        })
    }

    fn read<T: Default>(
        &self,
        field: &'static str,
        problem: &str,
        decode: impl FnOnce(&Value) -> Option<T>,
    ) -> Result<T, Mistake> {
        self.get(field)
            .map_or(Some(T::default()), decode)
            .ok_or_else(|| Mistake::new(field, problem))
    }
}

/// People write ports and switches without quotes.
fn word(value: &Value) -> Option<String> {
    let is_scalar = value.is_string() || value.is_number() || value.is_boolean();
    is_scalar.then(|| token::render(value).into())
}
