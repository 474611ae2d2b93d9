//! A definition with its variables expanded, and its secrets made known.

use std::ffi::OsString;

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
    Stdio { launch: Box<Launch>, confinement: Confinement },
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
                        (workspace, Secrets::from_environment().variables(), unjailed)
                    }
                };
                let cwd = cwd.as_ref().map(|cwd| expander.text(cwd, false, &[])).transpose()?;
                let cwd = cwd.map_or_else(|| base.clone(), |cwd| base.join(cwd));
                let command = expander.text(command, false, &[])?;
                let own = expander.pairs(env, false)?.into_iter();
                let own = own.map(|(name, value)| (name.into(), value.into()));
                let launch = Launch {
                    program: command.into(),
                    args: expander.args(args, env)?,
                    env: own.collect(),
                    withheld,
                    cwd,
                    ..Launch::default()
                };
                Ok(Self::Stdio { launch: Box::new(launch), confinement })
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
            let value = self.text(value, guarded || secrets::is_secret_name(key), &[])?;
            self.note(key, &value);
            Ok((key.clone(), value))
        };
        pairs.iter().map(pair).collect()
    }

    fn args(&self, args: &[String], own: &[(String, String)]) -> Result<Vec<OsString>, String> {
        let args: Vec<_> =
            args.iter().map(|arg| self.text(arg, false, own)).collect::<Result<_, _>>()?;
        let mut flag = "";
        for arg in &args {
            match arg.split_once('=').filter(|_| arg.starts_with('-')) {
                Some((flag, value)) => self.note(flag, value),
                None if arg.starts_with('-') => {}
                None => self.note(flag, arg),
            }
            flag = if arg.starts_with('-') && !arg.contains('=') { arg } else { "" };
        }
        Ok(args.into_iter().map(Into::into).collect())
    }

    /// Finds a credential that is written out in the file, under a name or inside a URL.
    fn note(&self, name: &str, value: &str) {
        if secrets::is_secret_name(name) {
            self.add_credential(value);
            // Servers also repeat a token without the scheme before it, such as `Bearer`.
            self.add_credential(value.split_once(' ').map_or(value, |(_, rest)| rest));
        }
        secrets::url_passwords(value).for_each(|password| self.add_credential(password));
    }

    fn add_credential(&self, value: &str) {
        if !secrets::names_a_file(value) {
            self.secrets.add(value);
            self.credentials.add(value);
        }
    }
}

/// Whether `value` has the long unbroken run of letters and digits that a generated key has.
fn looks_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        let digits = run.bytes().filter(u8::is_ascii_digit).count();
        run.len() >= 16 && (1..run.len()).contains(&digits)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_written_out_in_arguments_are_found() {
        let (secrets, credentials) = (&Secrets::default(), &Secrets::default());
        let args = "--api-key first-one folder --token=second-one server pg://me:third-one@db";
        let list: Vec<String> = args.split(' ').map(Into::into).collect();
        Expander { syntax: Syntax::Braced, secrets, credentials }.args(&list, &[]).unwrap();
        assert_eq!(
            credentials.mask(args),
            "--api-key *** folder --token=*** server pg://me:***@db"
        );
    }

    #[test]
    fn a_servers_own_variable_stays_off_its_command_line() {
        let secrets = &Secrets::default();
        let expander = Expander { syntax: Syntax::Braced, secrets, credentials: secrets };
        let (args, own) = (["Auth:${OWN_LOGIN}".to_owned()], [("OWN_LOGIN".into(), "x".into())]);
        assert_eq!(expander.args(&args, &own).unwrap(), ["Auth:${OWN_LOGIN}"]);
        assert!(expander.args(&args, &[]).is_err());
    }

    #[test]
    fn a_setting_is_not_taken_for_a_key() {
        assert!(looks_random("xx_4f9c2b7e1a6d8035"));
        assert!(!looks_random("billing-project-20270102") && !looks_random("internationalisation"));
    }
}
