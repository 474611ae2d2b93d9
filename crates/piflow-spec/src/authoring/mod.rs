//! Writing templates, from flags and from blueprints, and describing their format.

pub mod blueprint;
mod draft;
pub mod flag;
pub mod reference;

use std::rc::Rc;

use piflow_core::json;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::draft::{Draft, DraftError, Saved};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::source::{Document, Source};

/// The type of one of a template's files.
pub trait FileFormat: DeserializeOwned + JsonSchema + 'static {}

impl<T: DeserializeOwned + JsonSchema + 'static> FileFormat for T {}

/// What the loader would say about the shape of a file that has not been written yet.
pub fn problems<T: FileFormat>(file: &Value) -> Vec<String> {
    let mut diagnostics = Diagnostics::default();
    let source = Rc::new(Source { path: Default::default(), text: json::pretty(file) });
    if let Some(mut document) = Document::parse_json(source, &mut diagnostics) {
        document.decode::<T>(&mut diagnostics);
    }
    let describe = |Diagnostic { message, help, .. }| match help {
        Some(help) => format!("{message}; {help}"),
        None => message,
    };
    diagnostics.finish().0.into_iter().map(describe).collect()
}
