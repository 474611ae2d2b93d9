//! What a type accepts, read from the JSON Schema that it derives.
//!
//! Only the keywords that `schemars` emits are understood, and types must not be recursive.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::Content;

#[derive(Debug)]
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

#[derive(Debug)]
pub(super) struct Field {
    pub name: String,
    pub shape: Shape,
    pub required: bool,
}

/// What becomes of the keys of an object that are not among its fields.
#[derive(Debug)]
pub(super) enum Others {
    Refused,
    Ignored,
    Kept(Box<Shape>),
}

impl Shape {
    pub fn of<T: JsonSchema + 'static>() -> Rc<Self> {
        thread_local! {
            static KNOWN: RefCell<HashMap<TypeId, Rc<Shape>>> = RefCell::default();
        }
        let derive = || {
            let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
            Rc::new(Self::read(settings.into_generator().subschema_for::<T>().as_value()))
        };
        KNOWN.with_borrow_mut(|known| known.entry(TypeId::of::<T>()).or_insert_with(derive).clone())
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
