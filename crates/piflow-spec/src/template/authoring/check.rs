//! Checks on files, and what follows when one fails.

use piflow_core::plan::Severity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::NonEmpty;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Checks {
    /// Checked before the work. A failure means that no agent starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre: Vec<Check>,
    /// Checked after the work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub post: Vec<Check>,
}

/// A test on one file. A missing file fails every kind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Check {
    /// The test to apply.
    pub kind: CheckKind,
    /// The file to test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<NonEmpty>,
    /// The test's argument, which depends on its kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param: Option<Value>,
    /// Which entry of `policy` applies to a failure. The default is `fail`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub severity: Option<Severity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum CheckKind {
    /// The file can be read.
    Exists,
    /// The file has content. `param`: the least number of bytes, if more than 1.
    NonEmpty,
    /// `param`: a JavaScript regular expression that must match.
    RegexPresent,
    /// `param`: a JavaScript regular expression that must not match.
    RegexAbsent,
    /// The file is JSON.
    JsonParses,
    /// `param`: a dotted path to a value that is not null.
    FieldPresent,
    /// `param`: `{path, min}`, a dotted path to a list and its least length.
    CountFloor,
    /// The last fenced block is JSON with enough items. `param`: `{lang?, field?, minItems?}`.
    FencedTail,
    /// `param`: `{pointer}`, a JSON Pointer to a value other than an empty list.
    JsonPointerExists,
    /// `param`: `{pointer, value}`, a JSON Pointer and the value that it must find.
    JsonPointerEquals,
    /// `param`: `{schema}` or `{schemaPath}`, a JSON Schema that the file must fit.
    JsonSchema,
}

/// A test on what an op wrote. A miss only warns, unless the op sets `onFailure`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Expect {
    /// The test to apply.
    pub kind: ExpectKind,
    /// The file to test. The default is each of the op's `writes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<NonEmpty>,
    /// The test's argument, which depends on its kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ExpectKind {
    /// The file can be read.
    FileExists,
    /// `param`: the least number of bytes.
    MinBytes,
    /// `param`: literal text that must occur.
    ContainsMarker,
    /// The file is JSON.
    JsonParses,
    /// As the check of this name.
    JsonPointerExists,
    /// As the check of this name.
    JsonPointerEquals,
    /// As the check of this name.
    JsonSchema,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    /// For a failed check of severity `fail`. The default is `block`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fail: Option<OnFailure>,
    /// For a failed check of severity `warn`. The default is `warn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warn: Option<OnFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnFailure {
    /// The node is blocked.
    Block,
    /// The node passes, with an issue.
    Warn,
    /// The same as `block`.
    Stop,
    /// The node is blocked, and tried again with the evidence at least once.
    Retry,
    /// The node is blocked, and its `escalate` action runs.
    Escalate,
}
