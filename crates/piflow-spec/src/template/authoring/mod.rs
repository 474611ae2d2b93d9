//! The files of a template as their authors write them.
//!
//! These types are the format's schema: the loader's checks, the JSON Schema for editors and the
//! output of `add-node` all come from them, and their doc comments are shown to users.

mod check;
mod gate;
mod meta;
mod node;
mod op;

use std::ops::Deref;

use piflow_core::token::Text;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::check::*;
pub use self::gate::*;
pub use self::meta::*;
pub use self::node::*;
pub use self::op::*;

// A string that the loader refuses when it is empty. A doc comment would end up in every schema.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct NonEmpty(#[schemars(length(min = 1))] pub String);

/// One string or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum OneOrMany {
    One(NonEmpty),
    Many(Vec<NonEmpty>),
}

impl NonEmpty {
    pub(crate) fn text(&self) -> Text {
        Text(self.0.clone())
    }

    pub(crate) fn texts(list: &[Self]) -> Vec<Text> {
        list.iter().map(Self::text).collect()
    }
}

impl Deref for NonEmpty {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for NonEmpty {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl std::fmt::Display for NonEmpty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self)
    }
}

impl Deref for OneOrMany {
    type Target = [NonEmpty];

    fn deref(&self) -> &[NonEmpty] {
        match self {
            Self::One(one) => std::slice::from_ref(one),
            Self::Many(many) => many,
        }
    }
}
