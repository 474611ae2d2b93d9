//! The tokens of a flow. A value that is exactly one token keeps its type.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::json::{brief, dotted, size};
use crate::token::{is_key, placeholders, render, substitute};

/// Tokens start with these, so no step can be called so.
pub const RESERVED_NAMES: [&str; 6] = ["ctx", "env", "item", "utc_now", "date", "user_tz"];
const MOST_FIELDS_LISTED: usize = 20;
/// Bytes, in the arguments of one call.
const MOST_INSERTED: usize = 64 << 20;

/// A `path` is dotted, and empty for the whole value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference<'a> {
    Context { key: &'a str, path: &'a str },
    Output { step: &'a str, path: &'a str },
    Item { path: &'a str },
    Ambient(Ambient<'a>),
}

/// A value that comes from the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ambient<'a> {
    Env(&'a str),
    UtcNow,
    Date,
    UserTz,
}

/// What the tokens of one call stand for.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub context: &'a Map<String, Value>,
    pub outputs: &'a BTreeMap<&'a str, &'a Value>,
    pub item: Option<&'a Value>,
    /// Absent for a variable that is not set.
    pub ambient: &'a dyn Fn(Ambient<'_>) -> Option<String>,
}

impl<'a> Reference<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let split = |text: &'a str| text.split_once('.').unwrap_or((text, ""));
        if name.split('.').any(str::is_empty) {
            return None;
        }
        Some(match split(name) {
            ("utc_now", "") => Self::Ambient(Ambient::UtcNow),
            ("date", "") => Self::Ambient(Ambient::Date),
            ("user_tz", "") => Self::Ambient(Ambient::UserTz),
            ("env", name) => Self::Ambient(Ambient::Env(Some(name).filter(|it| is_key(it))?)),
            ("item", path) => Self::Item { path },
            ("ctx", "") => return None,
            ("ctx", rest) => Self::Context { key: split(rest).0, path: split(rest).1 },
            (step, rest) => match split(rest) {
                ("output", path) => Self::Output { step, path },
                _ => return None,
            },
        })
    }
}

/// The name of the one token that `text` consists of.
pub fn whole_token(text: &str) -> Option<&str> {
    placeholders(text).next().filter(|(range, _)| range.len() == text.len()).map(|(_, name)| name)
}

impl<'a> Values<'a> {
    /// Absent when the value is the token of an optional context key that was not given.
    pub fn resolve(&self, authored: &Value) -> Result<Option<Value>, String> {
        self.fill(authored, &mut 0)
    }

    /// `inserted` counts the bytes that tokens have stood for so far.
    fn fill(&self, authored: &Value, inserted: &mut usize) -> Result<Option<Value>, String> {
        Ok(Some(match authored {
            Value::String(text) => match whole_token(text) {
                Some(name) => return Ok(self.insert(name, inserted)?.map(Cow::into_owned)),
                None => {
                    substitute(text, |name| self.text(name, inserted).map(|it| Some(it.into())))?
                        .into()
                }
            },
            Value::Array(items) => {
                let resolved =
                    items.iter().filter_map(|item| self.fill(item, inserted).transpose());
                resolved.collect::<Result<_, _>>()?
            }
            Value::Object(fields) => {
                let field = |(key, value): (&String, _)| {
                    Some(self.fill(value, inserted).transpose()?.map(|value| (key.clone(), value)))
                };
                Value::Object(fields.iter().filter_map(field).collect::<Result<_, _>>()?)
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => authored.clone(),
        }))
    }

    fn text(&self, name: &str, inserted: &mut usize) -> Result<String, String> {
        let absent = || format!("`{{{{{name}}}}}` is inside text, and that key was not given");
        Ok(render(&*self.insert(name, inserted)?.ok_or_else(absent)?).into_owned())
    }

    fn insert(&self, name: &str, inserted: &mut usize) -> Result<Option<Cow<'a, Value>>, String> {
        let value = self.look_up(name)?;
        *inserted += size(&value);
        if *inserted > MOST_INSERTED {
            let limit = MOST_INSERTED >> 20;
            return Err(format!(
                "with `{{{{{name}}}}}`, its tokens stand for more than {limit} MiB"
            ));
        }
        Ok(value)
    }

    fn look_up(&self, name: &str) -> Result<Option<Cow<'a, Value>>, String> {
        let unset = |cause: String| format!("`{{{{{name}}}}}` has no value: {cause}");
        let (root, path) = match Reference::parse(name) {
            Some(Reference::Context { key, .. }) if !self.context.contains_key(key) => {
                return Ok(None);
            }
            Some(Reference::Context { key, path }) => (self.context.get(key), path),
            Some(Reference::Output { step, path }) => (self.outputs.get(step).copied(), path),
            Some(Reference::Item { path }) => (self.item, path),
            Some(Reference::Ambient(ambient)) => {
                let value = (self.ambient)(ambient).ok_or_else(|| unset("it is not set".into()))?;
                return Ok(Some(Cow::Owned(value.into())));
            }
            None => (None, ""),
        };
        let mut value = root.ok_or_else(|| unset("nothing supplies it".into()))?;
        for part in path.split_terminator('.') {
            value = dotted(value, part).ok_or_else(|| unset(lacking(value, part)))?;
        }
        Ok(Some(Cow::Borrowed(value)))
    }
}

/// Says what is there without quoting a value, which may be a secret that is cut short.
fn lacking(value: &Value, part: &str) -> String {
    let found = match value {
        Value::Object(fields) if !fields.is_empty() => {
            let names: Vec<_> =
                fields.keys().take(MOST_FIELDS_LISTED).map(String::as_str).collect();
            format!("an object with the fields {}", names.join(", "))
        }
        Value::Array(items) => format!("a list of {}", items.len()),
        Value::String(_) => "a string".into(),
        Value::Object(_) | Value::Null | Value::Bool(_) | Value::Number(_) => brief(value),
    };
    format!("there is no `{part}` in {found}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(authored: Value) -> Result<Value, String> {
        let context = json!({"n": 3, "sly": "{{ctx.n}}"});
        let list = json!({"rows": [{"id": 0}]});
        let values = Values {
            context: context.as_object().unwrap(),
            outputs: &BTreeMap::from([("list", &list)]),
            item: None,
            ambient: &|ambient| (ambient == Ambient::Date).then(|| "2027-01-08".into()),
        };
        values.resolve(&authored).map(Option::unwrap)
    }

    #[test]
    fn one_token_keeps_its_type_and_an_absent_key_drops_its_argument() {
        let authored = json!({
            "id": "{{ list.output.rows.0.id }}",
            "gone": "{{ctx.optional}}",
            "text": ["{{date}}: {{list.output.rows}} {{ctx.sly}}"],
        });
        let text = r#"2027-01-08: [{"id":0}] {{ctx.n}}"#;
        assert_eq!(resolve(authored).unwrap(), json!({"id": 0, "text": [text]}));
    }

    #[test]
    fn what_is_missing_is_never_empty_text() {
        for (text, cause) in [
            ("x {{ctx.optional}}", "was not given"),
            ("{{env.KEY}}", "it is not set"),
            ("{{list.output.rows.1}}", "no `1` in a list of 1"),
            ("{{list.output.row}}", "no `row` in an object with the fields rows"),
        ] {
            assert!(resolve(text.into()).unwrap_err().ends_with(cause), "{text}");
        }
    }
}
