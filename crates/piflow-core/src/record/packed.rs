//! A JSON value kept as its text. Parsed, it takes some twenty times the memory, and most readers
//! of a run never look inside.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// Clones share the text.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packed(Arc<RawValue>);

impl Packed {
    pub fn of(value: &Value) -> Self {
        Self(to_raw_value(value).expect("bug: a value is not JSON").into())
    }

    /// Null for a text too deep to parse, which only a forged journal holds.
    pub fn unpack(&self) -> Value {
        serde_json::from_str(self.0.get()).unwrap_or_default()
    }

    /// See [`crate::json::weight`].
    pub fn weight(&self) -> usize {
        crate::json::weight_of_text(self.0.get())
    }
}

impl PartialEq for Packed {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.get() == other.0.get()
    }
}
