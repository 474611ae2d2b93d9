//! Holding a step against what its tool publishes: literal arguments, and paths into its output.

use piflow_core::json_schema::Schema;
use piflow_core::token::placeholders;
use serde_json::{Map, Value};

use crate::diagnostic::{Code, Diagnostics, alternatives};
use crate::source::Cursor;

/// The arguments, where a scalar that has to be a string is its very characters.
pub(super) fn arguments(at: Cursor<'_>, schema: &Value) -> Value {
    let wants = |kind: &str| {
        schema["type"] == kind
            || schema["type"].as_array().is_some_and(|it| it.iter().any(|it| it == kind))
    };
    match at.value() {
        Value::Object(_) => {
            let field = |(key, at): (Option<&str>, _)| {
                Some((key?.to_owned(), arguments(at, &schema["properties"][key?])))
            };
            at.children().filter_map(field).collect::<Map<_, _>>().into()
        }
        Value::Array(_) => at.children().map(|(_, at)| arguments(at, &schema["items"])).collect(),
        value => {
            let fits = match &value {
                Value::Number(number) => wants("number") || (wants("integer") && !number.is_f64()),
                Value::Bool(_) => wants("boolean"),
                _ => true,
            };
            at.as_written().filter(|_| !fits && wants("string")).map_or(value, Into::into)
        }
    }
}

/// `at` is the step. An argument with a token in it is checked only by name.
pub(super) fn check_arguments(
    args: &Value,
    schema: &Value,
    tool: &str,
    at: Cursor<'_>,
    diagnostics: &mut Diagnostics,
) {
    let (Some(args), Some(known)) = (args.as_object(), schema["properties"].as_object()) else {
        return;
    };
    let takes = || {
        if known.is_empty() { "it takes none".into() } else { format!("it takes {}", names(known)) }
    };
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    for missing in required.filter(|name| !args.contains_key(*name)) {
        diagnostics
            .report(
                Code::MissingKey,
                at.key("tool"),
                format!("`{tool}` needs the argument `{missing}`"),
            )
            .help(format!("add it to `args`; {}", takes()));
    }
    for (name, value) in args {
        if !known.contains_key(name) {
            // Most schemas do not forbid other arguments, and most tools then ignore them.
            let code = match &schema["additionalProperties"] {
                _ if known.is_empty() && schema.get("additionalProperties").is_none() => continue,
                _ if schema.get("patternProperties").is_some() => continue,
                Value::Bool(false) => Code::UnknownKey,
                Value::Null => Code::NoEffect,
                _ => continue,
            };
            diagnostics
                .report(
                    code,
                    at.key("args").name(name),
                    format!("`{tool}` has no argument `{name}`"),
                )
                .help(takes());
        } else if !has_token(value) {
            for violation in violations(name, value, schema) {
                diagnostics
                    .report(
                        Code::BadValue,
                        at.key("args").key(name),
                        format!("`{tool}` cannot take this `{name}`: {violation}"),
                    )
                    .help("`piflowctl tools` shows what each tool takes");
            }
        }
    }
}

/// Says why no value that fits `schema` has anything at the dotted `path`.
pub(super) fn check_path(mut schema: &Value, path: &str) -> Result<(), String> {
    for part in path.split_terminator('.') {
        let is_open = schema.get("patternProperties").is_some()
            || schema.get("additionalProperties").is_some_and(|others| others != false);
        schema = match (schema["type"].as_str(), schema["properties"].as_object()) {
            (_, Some(fields)) if fields.contains_key(part) => &fields[part],
            (_, Some(fields)) if !fields.is_empty() && !is_open => {
                return Err(format!("there is no `{part}`, only {}", names(fields)));
            }
            (Some("array"), _) if part.parse::<usize>().is_ok() => &schema["items"],
            (Some("array"), _) => return Err(format!("`{part}` is not a position in a list")),
            (Some(kind @ ("string" | "number" | "integer" | "boolean")), _) => {
                return Err(format!("there is no `{part}` in a value of type {kind}"));
            }
            _ => return Ok(()),
        };
    }
    Ok(())
}

/// The argument's schema stays inside the tool's, so that its `$ref`s still lead somewhere.
fn violations(name: &str, value: &Value, schema: &Value) -> Vec<String> {
    let kept = ["$schema", "$defs", "definitions", "properties"];
    let part: Map<_, _> =
        kept.into_iter().filter_map(|key| Some((key.into(), schema.get(key)?.clone()))).collect();
    let alone = Value::from_iter([(name, value.clone())]);
    let found =
        Schema::new(&part.into()).map(|schema| schema.violations(&alone)).unwrap_or_default();
    found.into_iter().map(|it| it.replacen(&format!("at /{name}: "), "", 1)).collect()
}

fn has_token(value: &Value) -> bool {
    let mut found = false;
    piflow_core::token::each_string(value, &mut |text| {
        found |= placeholders(text).next().is_some()
    });
    found
}

fn names(fields: &Map<String, Value>) -> String {
    alternatives(fields.keys().map(String::as_str))
}
