//! A definition with its variables expanded, and its secrets made known.

use std::ffi::OsString;
use std::path::Path;

use reqwest::Url;
use reqwest::header::HeaderMap;

use super::definition::{Definition, Transport, Trust};
use crate::http;
use crate::jail::Confinement;
use crate::process::Launch;
use crate::secrets::{self, Secrets};
use crate::tools::Host;
use crate::variables::{self, Syntax};

pub(super) enum Endpoint {
    Stdio { launch: Launch, confinement: Confinement },
    Http { url: Url, headers: HeaderMap },
}

/// Every expanded value is masked in logs. Only `credentials` are masked in what an agent reads,
/// since a setting such as an account's name also occurs in honest results.
struct Expander<'a> {
    syntax: Syntax,
    secrets: &'a Secrets,
    credentials: &'a Secrets,
}

impl Endpoint {
    pub fn new(
        definition: &Definition,
        host: &Host,
        credentials: &Secrets,
    ) -> Result<Self, String> {
        let expander = Expander { syntax: definition.syntax, secrets: &host.secrets, credentials };
        match &definition.transport {
            Transport::Http { url, headers } => Ok(Self::Http {
                url: http::parse_url(&expander.text(url, false, &[])?)?,
                headers: http::headers(expander.pairs(headers, true)?)?,
            }),
            Transport::Stdio { command, args, env, cwd } => {
                let (base, withheld, confinement) = match &definition.trust {
                    Trust::Template => (&host.cwd, Vec::new(), host.confinement.clone()),
                    Trust::User { workspace } => {
                        let unjailed = Confinement { full_access: true, ..Confinement::default() };
                        (workspace, secret_variables(), unjailed)
                    }
                };
                let cwd = cwd.as_ref().map(|cwd| expander.text(cwd, false, &[])).transpose()?;
                let cwd = cwd.map_or_else(|| base.clone(), |cwd| base.join(cwd));
                let command = expander.text(command, false, &[])?;
                let args = args.iter().map(|arg| expander.text(arg, false, env).map(Into::into));
                let own = expander.pairs(env, false)?.into_iter();
                let own = own.map(|(name, value)| (name.into(), value.into()));
                let launch = Launch {
                    program: command.into(),
                    args: args.collect::<Result<_, _>>()?,
                    env: own.collect(),
                    withheld,
                    cwd,
                    ..Launch::default()
                };
                Ok(Self::Stdio { launch, confinement })
            }
        }
    }
}

impl Expander<'_> {
    /// An unset variable that is among the server's `own` stays as written: the server expands it
    /// itself, which keeps the value off its command line.
    fn text(&self, text: &str, guarded: bool, own: &[(String, String)]) -> Result<String, String> {
        let look_up = &mut |name: &str| {
            let Some(value) = variables::from_environment(name, self.secrets) else {
                return own.iter().any(|(key, _)| key == name).then(|| format!("${{{name}}}"));
            };
            if guarded || secrets::is_secret_name(name) || looks_random(&value) {
                self.add_credential(&value);
            }
            Some(value)
        };
        variables::expand(text, self.syntax, look_up).map_err(|unset| unset.to_string())
    }

    fn pairs(
        &self,
        pairs: &[(String, String)],
        guarded: bool,
    ) -> Result<Vec<(String, String)>, String> {
        let pair = |(key, value): &(String, String)| {
            let is_credential =
                key.eq_ignore_ascii_case("authorization") || secrets::is_secret_name(key);
            let value = self.text(value, guarded || is_credential, &[])?;
            if is_credential {
                // It may be written out in the file, and follow a scheme such as `Bearer`.
                self.add_credential(value.split_once(' ').map_or(&value, |(_, rest)| rest));
            }
            Ok((key.clone(), value))
        };
        pairs.iter().map(pair).collect()
    }

    fn add_credential(&self, value: &str) {
        if !(value.starts_with('/') && Path::new(value).exists()) {
            self.secrets.add(value);
            self.credentials.add(value);
        }
    }
}

/// Whether `value` is shaped like a generated key or holds a URL's password, whatever its name.
fn looks_random(value: &str) -> bool {
    let has_password = Url::parse(value).is_ok_and(|url| url.password().is_some());
    let is_key = value.len() >= 16
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && !value.contains([' ', ':']);
    has_password || is_key
}

/// An unjailed server inherits the environment but for these. It gets only the keys in its `env`.
fn secret_variables() -> Vec<OsString> {
    let known = Secrets::from_environment();
    let is_secret = |(_, value): &(OsString, OsString)| {
        let value = value.to_string_lossy();
        known.mask(&value) != value
    };
    std::env::vars_os().filter(is_secret).map(|(name, _)| name).collect()
}
