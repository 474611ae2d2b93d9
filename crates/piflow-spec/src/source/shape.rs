//! What a type accepts, read from the JSON Schema that it derives.
//!
//! Only the keywords that `schemars` emits are understood, and types must not be recursive.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

use super::Content;

#[derive(Debug, PartialEq)]
pub(super) enum Shape {
    Any,
    Null,
    Bool {
        only: Option<bool>,
    },
    Integer {
        min: f64,
        max: f64,
    },
    Number,
    Text {
        non_empty: bool,
    },
    Words(Vec<String>),
    List {
        item: Box<Shape>,
        unique: bool,
        non_empty: bool,
    },
    Object {
        fields: Vec<Field>,
        others: Others,
    },
    /// Objects told apart by the word under `tag`.
    Tagged {
        tag: String,
        variants: Vec<(String, Shape)>,
    },
    /// Shapes told apart by the kind of value.
    Either(Vec<Shape>),
}

#[derive(Debug, PartialEq)]
pub(super) struct Field {
    pub name: String,
    pub shape: Shape,
    pub required: bool,
}

/// What becomes of the keys of an object that are not among its fields.
#[derive(Debug, PartialEq)]
pub(super) enum Others {
    Refused,
    Ignored,
    Kept(Box<Shape>),
}

/// The schemas that a `$ref` can name.
struct Definitions<'a>(&'a Map<String, Value>);

impl Shape {
    /// Derived once in a process.
    pub fn of<T: JsonSchema + 'static>() -> &'static Self {
        static KNOWN: Mutex<BTreeMap<TypeId, &Shape>> = Mutex::new(BTreeMap::new());
        // Not inlined: that copies each schema once for every level above it.
        let derive = || &*Box::leak(Box::new(Self::derive::<T>(SchemaGenerator::default())));
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(TypeId::of::<T>()).or_insert_with(derive)
    }

    fn derive<T: JsonSchema>(mut generator: SchemaGenerator) -> Self {
        let schema = generator.subschema_for::<T>();
        Definitions(generator.definitions()).read(schema.as_value())
    }

    /// Whether the value is of the right kind, whatever is inside it.
    pub fn admits(&self, content: &Content) -> bool {
        match self {
            Self::Any => true,
            Self::Null => matches!(content, Content::Null),
            Self::Bool { .. } => matches!(content, Content::Bool(_)),
            Self::Integer { .. } | Self::Number => matches!(content, Content::Number(_)),
            Self::Text { .. } | Self::Words(_) => matches!(content, Content::Text(_)),
            Self::List { .. } => matches!(content, Content::List(_)),
            Self::Object { .. } | Self::Tagged { .. } => matches!(content, Content::Map(_)),
            Self::Either(shapes) => shapes.iter().any(|shape| shape.admits(content)),
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Any => "a value".into(),
            Self::Null => "null".into(),
            Self::Bool { only: None } => "`true` or `false`".into(),
            Self::Bool { only: Some(flag) } => format!("`{flag}`"),
            Self::Integer { .. } => "a whole number".into(),
            Self::Number => "a number".into(),
            Self::Text { .. } => "a string".into(),
            Self::Words(words) => crate::diagnostic::alternatives(words.iter().map(String::as_str)),
            Self::List { .. } => "a list".into(),
            Self::Object { .. } | Self::Tagged { .. } => "an object".into(),
            Self::Either(shapes) => {
                let shapes = shapes.iter().filter(|shape| !matches!(shape, Self::Null));
                shapes.map(Self::describe).collect::<Vec<_>>().join(" or ")
            }
        }
    }
}

impl Definitions<'_> {
    fn read(&self, schema: &Value) -> Shape {
        if let Some(name) = schema["$ref"].as_str().and_then(|it| it.strip_prefix("#/$defs/")) {
            return self.read(&self.0[name]);
        }
        if let Some(options) = schema["oneOf"].as_array().or(schema["anyOf"].as_array()) {
            return self.tagged(options).unwrap_or_else(|| self.either(options));
        }
        match &schema["type"] {
            Value::String(kind) => self.of_kind(kind, schema),
            kinds @ Value::Array(_) => {
                Shape::Either(strings(kinds).map(|kind| self.of_kind(kind, schema)).collect())
            }
            _ => Shape::Any,
        }
    }

    fn of_kind(&self, kind: &str, schema: &Value) -> Shape {
        match kind {
            "null" => Shape::Null,
            "boolean" => Shape::Bool { only: schema["const"].as_bool() },
            "number" => Shape::Number,
            "integer" => {
                // Past 2^53, a number does not survive other readers of JSON.
                let widest = if schema["format"] == "uint32" { u32::MAX.into() } else { 9e15 };
                let min = schema["minimum"].as_f64().unwrap_or(-widest);
                Shape::Integer { min, max: schema["maximum"].as_f64().unwrap_or(widest) }
            }
            "string" => {
                let words = strings(&schema["enum"]).chain(schema["const"].as_str());
                match words.map(String::from).collect::<Vec<_>>() {
                    none if none.is_empty() => Shape::Text { non_empty: schema["minLength"] == 1 },
                    words => Shape::Words(words),
                }
            }
            "array" => Shape::List {
                item: Box::new(self.read(&schema["items"])),
                unique: schema["uniqueItems"] == true,
                non_empty: schema["minItems"] == 1,
            },
            _ => self.object(schema),
        }
    }

    fn object(&self, schema: &Value) -> Shape {
        let field = |(name, field): (&String, _)| Field {
            name: name.clone(),
            shape: self.read(field),
            required: strings(&schema["required"]).any(|required| required == name),
        };
        let fields = schema["properties"].as_object().into_iter().flatten().map(field).collect();
        let others = match &schema["additionalProperties"] {
            Value::Bool(false) => Others::Refused,
            Value::Null => Others::Ignored,
            others => Others::Kept(Box::new(self.read(others))),
        };
        Shape::Object { fields, others }
    }

    fn tagged(&self, options: &[Value]) -> Option<Shape> {
        let fields = options.first()?["properties"].as_object()?;
        let (tag, _) = fields.iter().find(|(_, field)| field["const"].is_string())?;
        let variants = options.iter().map(|option| {
            Some((option["properties"][tag]["const"].as_str()?.into(), self.read(option)))
        });
        Some(Shape::Tagged { tag: tag.clone(), variants: variants.collect::<Option<_>>()? })
    }

    /// Each documented variant of an enum is an option of its own; they are joined again here.
    fn either(&self, options: &[Value]) -> Shape {
        let (mut words, mut shapes) = (Vec::new(), Vec::new());
        let alternatives = options.iter().flat_map(|option| match self.read(option) {
            Shape::Either(shapes) => shapes,
            shape => vec![shape],
        });
        for shape in alternatives {
            match shape {
                Shape::Words(more) => words.extend(more),
                shape => shapes.push(shape),
            }
        }
        shapes.extend((!words.is_empty()).then_some(Shape::Words(words)));
        shapes.sort_by_key(|shape| *shape == Shape::Null);
        Shape::Either(shapes)
    }
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;

    use super::*;
    use crate::flow::authoring::FlowFile;
    use crate::template::authoring::{MetaFile, NodeFile};

    /// A constraint that stands beside a `$ref` would be lost.
    #[test]
    fn references_read_like_the_schemas_that_they_name() {
        let inlining = || SchemaSettings::default().with(|it| it.inline_subschemas = true).into();
        assert_eq!(*Shape::of::<NodeFile>(), Shape::derive::<NodeFile>(inlining()));
        assert_eq!(*Shape::of::<MetaFile>(), Shape::derive::<MetaFile>(inlining()));
        assert_eq!(*Shape::of::<FlowFile>(), Shape::derive::<FlowFile>(inlining()));
    }
}
