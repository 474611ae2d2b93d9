//! Environment variables in the settings of MCP servers and notification channels.

use crate::secrets::{self, Secrets};

/// Variables that say who and where the user is. Masking them would garble logs and hide nothing.
const PUBLIC: [&str; 5] = ["PATH", "USER", "LOGNAME", "LANG", "TZ"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// `${NAME}` and `${NAME:-default}`. Other programs read `.mcp.json` so, and a bare `$NAME`
    /// there is meant for a shell.
    Braced,
    /// `$NAME` as well.
    BracedOrBare,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the environment variable {0} is not set")]
pub struct Unset(pub String);

struct Reference<'a> {
    name: &'a str,
    default: Option<&'a str>,
    /// In bytes, after the `$`.
    length: usize,
}

/// Replaces each reference with what `look_up` gives. An inserted value is not scanned again.
pub fn expand(
    text: &str,
    syntax: Syntax,
    look_up: &mut dyn FnMut(&str) -> Option<String>,
) -> Result<String, Unset> {
    let mut expanded = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let Some(Reference { name, default, length }) = reference(after, syntax) else {
            expanded.push('$');
            rest = after;
            continue;
        };
        match (look_up(name), default) {
            (Some(value), Some(default)) if value.is_empty() => expanded.push_str(default),
            (Some(value), _) => expanded.push_str(&value),
            (None, Some(default)) => expanded.push_str(default),
            (None, None) => return Err(Unset(name.into())),
        }
        rest = &after[length..];
    }
    Ok(expanded + rest)
}

/// Reads a variable, and has its value masked from now on unless it is plainly no secret.
pub(crate) fn from_environment(name: &str, secrets: &Secrets) -> Option<String> {
    let value = std::env::var(name).ok()?;
    if !secrets::names_a_file(&value) && !PUBLIC.contains(&name) {
        secrets.add(&value);
    }
    Some(value)
}

fn reference(text: &str, syntax: Syntax) -> Option<Reference<'_>> {
    let Some(inside) = text.strip_prefix('{') else {
        let name = leading_name(text).filter(|_| syntax == Syntax::BracedOrBare)?;
        return Some(Reference { name, default: None, length: name.len() });
    };
    let name = leading_name(inside)?;
    let after = &inside[name.len()..];
    if after.starts_with('}') {
        return Some(Reference { name, default: None, length: name.len() + "{}".len() });
    }
    let (default, _) = after.strip_prefix(":-")?.split_once('}')?;
    let length = name.len() + default.len() + "{:-}".len();
    Some(Reference { name, default: Some(default), length })
}

fn leading_name(text: &str) -> Option<&str> {
    let name = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str, syntax: Syntax) -> Result<String, Unset> {
        expand(text, syntax, &mut |name| match name {
            "KEY" => Some("k$KEY".into()),
            "EMPTY" => Some(String::new()),
            _ => None,
        })
    }

    #[test]
    fn references_expand_once() {
        for (text, expected) in [
            ("Bearer ${KEY}!", "Bearer k$KEY!"),
            ("$KEY/é$EMPTY", "k$KEY/é"),
            ("${KEY:-x}${GONE:-a:-b}${EMPTY:-c}${GONE:-}", "k$KEYa:-bc"),
            ("$5 $ ${} ${KEY $é $", "$5 $ ${} ${KEY $é $"),
        ] {
            assert_eq!(expanded(text, Syntax::BracedOrBare).unwrap(), expected);
        }
    }

    #[test]
    fn a_bare_name_is_left_for_the_shell_in_braced_syntax() {
        assert_eq!(expanded("$GONE ${KEY}", Syntax::Braced).unwrap(), "$GONE k$KEY");
    }

    #[test]
    fn an_unset_variable_is_named() {
        assert_eq!(expanded("a${GONE}", Syntax::Braced), Err(Unset("GONE".into())));
    }
}
