//! Transforms that derive files from other files. Tokens resolve in every string of one.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Transform {
    /// `project` without a verb: copies a single source, and otherwise only makes the folder.
    Copy {
        from: Vec<String>,
        to: String,
    },
    /// One entry of `project`, with `source` filled in.
    Project {
        source: String,
        projection: Box<Projection>,
    },
    Registry(Registry),
    Fold(Fold),
    Concat(Concat),
    Reconcile(Reconcile),
}

/// Derives the JSON file `to` with exactly one verb.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Projection {
    pub to: String,
    /// The file becomes the value at this dotted path.
    pub copy: Option<String>,
    pub assemble: Option<Assemble>,
    pub merge: Option<WrapMerge>,
    pub union: Option<Union>,
}

/// Overlays values from the source on the object already in the file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Assemble {
    pub spread: Option<String>,
    /// Each is a dotted path, `{value}`, `{from, default?}` or `"@entity:…"`.
    #[serde(default)]
    pub fields: Map<String, Value>,
}

/// Sets the `value` of entries that the file already has under `wrapInto`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WrapMerge {
    pub wrap_into: String,
    pub from: String,
    /// Each is a dotted path or a list of them.
    #[serde(default)]
    pub literals: Map<String, Value>,
}

/// Collects one row for each distinct identity in some arrays of the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Union {
    pub from: Vec<String>,
    pub key: Option<String>,
    #[serde(default)]
    pub carry: Vec<String>,
    #[serde(default)]
    pub defaults: Map<String, Value>,
    pub path: Option<RowPath>,
    #[serde(default)]
    pub row: Map<String, Value>,
    /// Each is a dotted path or `{value}`.
    #[serde(default)]
    pub envelope: Map<String, Value>,
    pub items_key: Option<String>,
}

/// Builds a row's `path` from the value of one of its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RowPath {
    pub by_field: String,
    #[serde(default)]
    pub dir: IndexMap<String, String>,
    #[serde(default)]
    pub ext: IndexMap<String, String>,
    pub default_dir: String,
    pub default_ext: String,
}

/// Applies the projections of one record of the registry `mapRef` to `source`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Registry {
    pub source: String,
    pub map_ref: String,
    pub key: String,
}

/// Sets the key `into` of the JSON file `to` to the whole of `from`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fold {
    pub from: String,
    pub to: String,
    pub into: String,
}

/// Joins the files that match `glob`, each under a heading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Concat {
    pub glob: String,
    pub to: String,
    pub heading: Option<String>,
}

/// Copies fields from `from` into the matching rows of `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reconcile {
    pub from: String,
    pub to: String,
    pub key: Option<String>,
    /// Each is a name or `{name, when: {field, equals}}`.
    #[serde(default)]
    pub fields: Vec<Value>,
    pub array_at: Option<String>,
    pub from_at: Option<String>,
}
