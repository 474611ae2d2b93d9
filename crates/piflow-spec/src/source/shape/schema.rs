//! A type's shape, read from the JSON Schema that it derives.
//!
//! Only the keywords that `schemars` emits are understood, and types must not be recursive.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{Field, Others, Shape};

impl Shape {
    pub(super) fn derive<T: JsonSchema>() -> Self {
        let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
        Self::read(settings.into_generator().subschema_for::<T>().as_value())
    }

    fn read(schema: &Value) -> Self {
        if let Some(options) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            return Self::tagged(options).unwrap_or_else(|| Self::either(options));
        }
        match &schema["type"] {
            Value::String(kind) => Self::of_kind(kind, schema),
            kinds @ Value::Array(_) => {
                Self::Either(strings(kinds).map(|kind| Self::of_kind(kind, schema)).collect())
            }
            _ => Self::Any,
        }
    }

    fn of_kind(kind: &str, schema: &Value) -> Self {
        match kind {
            "null" => Self::Null,
            "boolean" => Self::Bool { only: schema["const"].as_bool() },
            "number" => Self::Number,
            "integer" => {
                // Past 2^53, a number does not survive other readers of JSON.
                let widest = if schema["format"] == "uint32" { u32::MAX.into() } else { 9e15 };
                let min = schema["minimum"].as_f64().unwrap_or(-widest);
                Self::Integer { min, max: schema["maximum"].as_f64().unwrap_or(widest) }
            }
            "string" => {
                let words = strings(&schema["enum"]).chain(schema["const"].as_str());
                match words.map(String::from).collect::<Vec<_>>() {
                    none if none.is_empty() => Self::Text { non_empty: schema["minLength"] == 1 },
                    words => Self::Words(words),
                }
            }
            "array" => Self::List {
                item: Box::new(Self::read(&schema["items"])),
                unique: schema["uniqueItems"] == true,
                non_empty: schema["minItems"] == 1,
            },
            _ => Self::object(schema),
        }
    }

    fn object(schema: &Value) -> Self {
        let field = |(name, field): (&String, _)| Field {
            name: name.clone(),
            shape: Self::read(field),
            required: strings(&schema["required"]).any(|required| required == name),
        };
        let fields = schema["properties"].as_object().into_iter().flatten().map(field).collect();
        let others = match &schema["additionalProperties"] {
            Value::Bool(false) => Others::Refused,
            Value::Null => Others::Ignored,
            others => Others::Kept(Box::new(Self::read(others))),
        };
        Self::Object { fields, others }
    }

    fn tagged(options: &[Value]) -> Option<Self> {
        let fields = options.first()?["properties"].as_object()?;
        let (tag, _) = fields.iter().find(|(_, field)| field["const"].is_string())?;
        let variants = options.iter().map(|option| {
            Some((option["properties"][tag]["const"].as_str()?.into(), Self::read(option)))
        });
        Some(Self::Tagged { tag: tag.clone(), variants: variants.collect::<Option<_>>()? })
    }

    /// Each documented variant of an enum is an option of its own; they are joined again here.
    fn either(options: &[Value]) -> Self {
        let (mut words, mut shapes) = (Vec::new(), Vec::new());
        for option in options {
            match Self::read(option) {
                Self::Words(more) => words.extend(more),
                shape => shapes.push(shape),
            }
        }
        shapes.extend((!words.is_empty()).then_some(Self::Words(words)));
        Self::Either(shapes)
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
