//! `{{name}}` tokens: look-ups in one pass, with no escapes and no logic.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::{Deref, Range};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::record::{Roots, Settings};

/// Authored text whose tokens are not yet resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Text(pub String);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Run,
    Workspace,
    State(&'a str),
    Arg(&'a str),
}

/// The values of the tokens for one node.
#[derive(Clone, Copy, Debug)]
pub struct Bindings<'a> {
    pub run: &'a str,
    pub workspace: &'a str,
    pub args: &'a BTreeMap<String, String>,
    pub state: &'a BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unset {
    #[error("`{{{{state.{0}}}}}` has no value: no earlier node promoted it")]
    State(String),
    #[error("`{{{{arg.{0}}}}}` has no value: pass `--arg {0}=…`")]
    Arg(String),
}

impl<'a> Bindings<'a> {
    pub fn new(settings: &'a Settings, state: &'a BTreeMap<String, Value>) -> Self {
        let Roots { run, workspace } = &settings.roots;
        Self { run, workspace, args: &settings.args, state }
    }

    pub fn resolve(&self, text: &str) -> Result<String, Unset> {
        substitute(text, |name| Token::parse(name).map(|token| self.value(token)).transpose())
    }

    /// Resolves every string inside a value, other than the keys of its maps.
    pub fn resolve_within<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T, Unset> {
        let mut tree = to_tree(value);
        let mut unset = None;
        each_string_mut(&mut tree, &mut |text| match self.resolve(text) {
            Ok(resolved) => *text = resolved,
            Err(error) => unset = Some(error),
        });
        unset.map_or(Ok(()), Err)?;
        Ok(serde_json::from_value(tree).expect("bug: replacing strings changed a value's shape"))
    }

    pub fn value(&self, token: Token<'_>) -> Result<Cow<'_, str>, Unset> {
        match token {
            Token::Run => Ok(self.run.into()),
            Token::Workspace => Ok(self.workspace.into()),
            Token::Arg(key) => self.args.get(key).map(Cow::from).ok_or(Unset::Arg(key.into())),
            Token::State(key) => self.state.get(key).map(render).ok_or(Unset::State(key.into())),
        }
    }
}

impl<'a> Token<'a> {
    /// Other names are not tokens: prompts do contain unrelated `{{…}}` text.
    pub fn parse(name: &'a str) -> Option<Self> {
        match name.split_once('.') {
            None if name == "RUN" => Some(Self::Run),
            None if name == "WORKSPACE" => Some(Self::Workspace),
            Some(("state", key)) if is_key(key) => Some(Self::State(key)),
            Some(("arg", key)) if is_key(key) => Some(Self::Arg(key)),
            _ => None,
        }
    }
}

/// Whether `key` can name a state channel or an argument.
pub fn is_key(key: &str) -> bool {
    !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// A string as it is, and any other value as JSON.
pub fn render(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

pub fn tokens(text: &str) -> impl Iterator<Item = Token<'_>> {
    placeholders(text).filter_map(|(_, name)| Token::parse(name))
}

/// Each innermost `{{name}}` with its byte range, known or not, and the name without its padding.
pub fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    let mut scanned = 0;
    std::iter::from_fn(move || {
        loop {
            let close = scanned + text[scanned..].find("}}")?;
            let open = text[scanned..close].rfind("{{").map(|offset| scanned + offset);
            scanned = close + 2;
            if let Some(open) = open {
                return Some((open..scanned, text[open + 2..close].trim()));
            }
        }
    })
}

/// Replaces the placeholders for which `look_up` has a value. Inserted text is not scanned.
pub fn substitute<'v, E>(
    text: &str,
    mut look_up: impl FnMut(&str) -> Result<Option<Cow<'v, str>>, E>,
) -> Result<String, E> {
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for (range, name) in placeholders(text) {
        if let Some(value) = look_up(name)? {
            result.push_str(&text[copied..range.start]);
            result.push_str(&value);
            copied = range.end;
        }
    }
    result.push_str(&text[copied..]);
    Ok(result)
}

/// Visits the strings that [`Bindings::resolve_within`] would resolve.
pub fn each_string<T: Serialize>(value: &T, visit: &mut dyn FnMut(&str)) {
    each_string_mut(&mut to_tree(value), &mut |text| visit(text));
}

pub fn each_string_mut(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string_mut(item, visit)),
        Value::Object(map) => map.values_mut().for_each(|item| each_string_mut(item, visit)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

fn to_tree<T: Serialize>(value: &T) -> Value {
    serde_json::to_value(value).expect("bug: a plan type does not serialize as JSON")
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl std::fmt::Display for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(text: &str) -> Result<String, Unset> {
        let args = BTreeMap::from([("sly".into(), "{{RUN}}".into())]);
        let state = BTreeMap::from([("rows".into(), json!([1, {"a": null}]))]);
        Bindings { run: "/run", workspace: "/ws", args: &args, state: &state }.resolve(text)
    }

    #[test]
    fn known_names_resolve_and_others_stay() {
        assert_eq!(
            resolve("{{ RUN }}/{{x}}/{{state.a.b}} }} {{").unwrap(),
            "/run/{{x}}/{{state.a.b}} }} {{"
        );
        assert_eq!(resolve("{{WORKSPACE}}/{{{RUN}}/p.json:k}").unwrap(), "/ws/{/run/p.json:k}");
    }

    #[test]
    fn values_render_as_json_and_are_not_scanned_again() {
        assert_eq!(resolve("{{state.rows}} {{arg.sly}}").unwrap(), r#"[1,{"a":null}] {{RUN}}"#);
    }

    #[test]
    fn an_unset_name_is_an_error() {
        assert_eq!(resolve("{{arg.topic}}"), Err(Unset::Arg("topic".into())));
        assert_eq!(resolve("{{state.plan}}"), Err(Unset::State("plan".into())));
    }
}
