//! The files that apply to a template as a whole.

use indexmap::IndexMap;
use piflow_core::plan::{Channel, Schedule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Gate, NonEmpty};

/// `meta.json`: what a template is called and how it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MetaFile {
    /// The JSON Schema that an editor should use. Piflow ignores it.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    pub editor_schema: Option<String>,
    /// A short identifier for the template.
    pub id: NonEmpty,
    /// The name that runs are recorded under.
    pub name: NonEmpty,
    /// What the workflow does. It may be empty.
    pub description: String,
    /// The order in which to show phases. It does not affect the order of work.
    #[schemars(extend("uniqueItems" = true))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub phases: Vec<NonEmpty>,
    /// When a node may start. The default is `stages`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// Profiles that leave phases out, by name. Prefer overlays in `profiles/`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub profiles: IndexMap<String, Profile>,
    /// The profile to use when a run names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_profile: Option<NonEmpty>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Profile {
    /// Deprecated. Nodes of these phases are left out of the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub elide_phases: Vec<NonEmpty>,
}

/// `profiles/<name>.json`: gates that a profile adds to nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OverlayFile {
    /// The JSON Schema that an editor should use. Piflow ignores it.
    #[serde(rename = "$schema", skip_serializing_if = "Option::is_none")]
    pub editor_schema: Option<String>,
    /// What the profile is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The gates to append, by node id.
    pub nodes: IndexMap<String, Vec<Gate>>,
}

/// The part of the project's `.piflow/config.json` that templates refer to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectConfig {
    /// Webhooks for `notify` actions, by channel name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub notify: IndexMap<String, Channel>,
}
