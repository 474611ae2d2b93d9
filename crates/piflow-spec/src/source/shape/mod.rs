//! What a type accepts.

mod schema;
mod stored;

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Content;

#[derive(Debug, Serialize, Deserialize)]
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

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Field {
    pub name: String,
    pub shape: Shape,
    pub required: bool,
}

/// What becomes of the keys of an object that are not among its fields.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Others {
    Refused,
    Ignored,
    Kept(Box<Shape>),
}

impl Shape {
    pub fn of<T: JsonSchema + 'static>() -> &'static Self {
        static KNOWN: Mutex<BTreeMap<TypeId, &Shape>> = Mutex::new(BTreeMap::new());
        let make = || &*Box::leak(Box::new(stored::of::<T>().unwrap_or_else(Self::derive::<T>)));
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(TypeId::of::<T>()).or_insert_with(make)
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
