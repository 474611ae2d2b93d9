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
    /// The dotted path of an object whose keys are all copied.
    pub spread: Option<String>,
    /// Each is a dotted path, `{value}`, `{from, default?}` or `"@entity:…"`.
    #[serde(default)]
    pub fields: Map<String, Value>,
}

/// Sets the `value` of entries that the file already has under `wrapInto`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct WrapMerge {
    /// The top-level key of the file that holds the entries.
    pub wrap_into: String,
    /// The object in the source that holds the new values.
    pub from: String,
    /// Top-level keys to set. Each is a dotted path, or a list of which the first present counts.
    #[serde(default)]
    pub literals: Map<String, Value>,
}

/// Collects one row for each distinct identity in some arrays of the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Union {
    /// The arrays: `items`, or `items[].name` to take the identity from another field.
    pub from: Vec<String>,
    /// The field that holds the identity. The default is `slot`.
    pub key: Option<String>,
    /// The fields to copy into each row.
    #[serde(default)]
    pub carry: Vec<String>,
    /// Values for carried fields that are absent or falsy.
    #[serde(default)]
    pub defaults: Map<String, Value>,
    /// Adds a `path` to each row.
    pub path: Option<RowPath>,
    /// Constants to add to each row.
    #[serde(default)]
    pub row: Map<String, Value>,
    /// Top-level keys of the file. Each is a dotted path or `{value}`.
    #[serde(default)]
    pub envelope: Map<String, Value>,
    /// The key that holds the rows. The default is `items`.
    pub items_key: Option<String>,
}

/// Builds a row's `path` from the value of one of its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RowPath {
    /// The field, which must be listed in `carry`.
    pub by_field: String,
    /// The folder for each of its values.
    #[serde(default)]
    pub dir: IndexMap<String, String>,
    /// The extension for each of its values.
    #[serde(default)]
    pub ext: IndexMap<String, String>,
    /// The folder for any other value.
    pub default_dir: String,
    /// The extension for any other value.
    pub default_ext: String,
}

/// Applies the projections of one record of the registry `mapRef` to `source`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Registry {
    /// The JSON file to derive from.
    pub source: String,
    /// A JSON file with a list of records, each with an `id` and `projections`.
    pub map_ref: String,
    /// The record's `id`, or the part of it before a colon.
    pub key: String,
}

/// Sets the key `into` of the JSON file `to` to the whole of `from`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fold {
    /// The JSON file to read.
    pub from: String,
    /// The JSON file to change. It must exist.
    pub to: String,
    /// A top-level key, not a dotted path.
    pub into: String,
}

/// Joins the files that match `glob`, each under a heading.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Concat {
    /// One folder, and a file name in which only `*` is special.
    pub glob: String,
    /// The file to write.
    pub to: String,
    /// It may hold `{name}` and `{path}`. The default is `## {name}`.
    pub heading: Option<String>,
}

/// Copies fields from `from` into the matching rows of `to`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reconcile {
    /// The JSON file with the new values.
    pub from: String,
    /// The JSON file with the rows.
    pub to: String,
    /// The field that names a row. The default is `slot`.
    pub key: Option<String>,
    /// Each is a name or `{name, when: {field, equals}}`.
    #[serde(default)]
    pub fields: Vec<Value>,
    /// Where `to` has its rows. The default is `slots`.
    pub array_at: Option<String>,
    /// Where `from` has its values, by row name. The default is `slots`.
    pub from_at: Option<String>,
}
