//! `context_schema`.

use piflow_core::plan::{ContextField, ContextType};
use piflow_core::token::is_key;
use serde_json::Value;

use super::authoring::FlowSpec;
use crate::diagnostic::{Code, Diagnostics};
use crate::source::Cursor;

const TYPES: [&str; 7] = ["string", "int", "number", "bool", "list", "object", "enum[a,b]"];
/// A key is looked up by going through them.
const MOST_KEYS: usize = 1_000;

pub(super) fn fields(
    spec: &FlowSpec,
    at: Cursor<'_>,
    diagnostics: &mut Diagnostics,
) -> Vec<ContextField> {
    let (mut fields, mut seen) = (Vec::new(), std::collections::HashSet::new());
    for (field, at) in
        at.key("context_schema").zip(spec.context_schema.as_deref().unwrap_or_default())
    {
        if fields.len() == MOST_KEYS {
            diagnostics
                .report(Code::Limit, at, format!("there are more than {MOST_KEYS} context keys"))
                .help("group them in a key of type `object`");
            break;
        }
        let name = &*field.name;
        if !is_key(name) {
            diagnostics
                .report(Code::BadValue, at.key("name"), format!("`{name}` cannot be a context key"))
                .help("use letters, digits and `_`");
        }
        if !seen.insert(name) {
            diagnostics
                .report(Code::DuplicateId, at.key("name"), format!("`{name}` is declared twice"))
                .help("keep one of the two");
        }
        let word = field.kind.as_deref().unwrap_or("string");
        let kind = ContextType::parse(word);
        if kind.is_none() {
            diagnostics
                .report(Code::UnknownValue, at.key("type"), format!("`type` cannot be `{word}`"))
                .suggest(word, TYPES);
        }
        let default = kind.as_ref().zip(field.default.as_ref()).map(|(kind, _)| {
            let default = typed(kind, at.key("default"));
            if !kind.admits(&default) {
                diagnostics
                    .report(
                        Code::WrongType,
                        at.key("default"),
                        format!("the default of `{name}` must be {kind}"),
                    )
                    .help("change the default, or the `type`");
            }
            default
        });
        let kind = kind.unwrap_or(ContextType::Object);
        fields.push(ContextField { name: name.into(), kind, required: field.required, default });
    }
    fields
}

/// A scalar is read as the declared type from its very characters, so `2.50` can be a string.
pub(super) fn typed(kind: &ContextType, at: Cursor<'_>) -> Value {
    at.as_written().and_then(|text| kind.read(text)).unwrap_or_else(|| at.value())
}
