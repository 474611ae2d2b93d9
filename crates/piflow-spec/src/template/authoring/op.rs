//! The op envelope, its bodies, and the `hooks` shorthand.

use piflow_core::plan::{
    Assemble, Concat, Fold, Reconcile, Reducer, Registry, Session, Severity, Union, WrapMerge,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CheckKind, Expect, NonEmpty, OnFailure, OneOrMany, RetryScope};

/// Takes at most one of `transform`, `run`, `gate` and `action`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Op {
    /// A name for the op in reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<NonEmpty>,
    /// A comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// When the op runs. The default is `post`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<When>,
    /// Files that it reads. Their producers run first, and a `pre` op puts them in the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<NonEmpty>,
    /// Files that it may write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<NonEmpty>,
    /// Copy, derive or promote data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transform: Option<Transform>,
    /// Run a program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// Check a file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<OpGate>,
    /// React to the node's outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<Action>,
    /// What a failure does to the node. The default is `block`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
    /// Skip the op while its `reads` and `writes` are unchanged. The default is `true`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotent: Option<bool>,
    /// Tests on what the op wrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub expect: Vec<Expect>,
    /// A JSON file that gives the reason when the program fails, in place of stderr.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_file: Option<NonEmpty>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    /// Before the agent.
    Pre,
    /// After the agent has finished cleanly.
    Post,
    /// The same as `post`.
    OnSuccess,
    /// After the attempt has failed.
    OnFailure,
    /// After the agent, whatever came of it.
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", deny_unknown_fields)]
pub enum Transform {
    /// Copy a file or folder to the op's first `writes` before the work, unless it is filled.
    Seed {
        /// The source. `{file:dotted.path}` in it stands for a value from a JSON file.
        from: NonEmpty,
    },
    /// Derive JSON files from a JSON source.
    Project {
        /// The files to derive. Without it, a single `from` is copied to the op's first `writes`.
        #[serde(skip_serializing_if = "Option::is_none")]
        ops: Option<Vec<ProjectEntry>>,
        /// The source, for entries that name none.
        #[serde(skip_serializing_if = "Option::is_none")]
        from: Option<OneOrMany>,
    },
    /// Apply the projections that one record of a registry file lists.
    ProjectRegistry(Registry),
    /// Combine files.
    Merge {
        /// The steps, in order.
        ops: Vec<MergeEntry>,
    },
    /// Publish a value for later nodes, as `{{state.<to>}}`.
    Promote {
        /// `<JSON file>:<dotted path>` or `@return:<dotted path>`.
        from: NonEmpty,
        /// The state channel.
        to: NonEmpty,
        /// How the value joins the channel's. The default is `set`.
        #[serde(skip_serializing_if = "Option::is_none")]
        reducer: Option<Reducer>,
    },
}

/// Derives one JSON file with exactly one of `copy`, `assemble`, `merge` and `union`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ProjectEntry {
    /// The file to write.
    pub to: NonEmpty,
    /// The JSON file to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<NonEmpty>,
    /// Another name for `source`. Of a list, the first counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<OneOrMany>,
    /// The file becomes the value at this dotted path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<String>,
    /// Overlay values from the source on the object in the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assemble: Option<Assemble>,
    /// Set the `value` of entries that the file already has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<WrapMerge>,
    /// Collect one row for each distinct identity in some lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub union: Option<Union>,
}

/// Takes exactly one key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MergeEntry {
    /// Put a whole JSON file under one key of another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fold: Option<Fold>,
    /// Join text files, each under a heading.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concat: Option<Concat>,
    /// Copy fields into the matching rows of a JSON file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reconcile: Option<Reconcile>,
    /// Run a program.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

/// Takes exactly one of `cmd` and `fn`. No shell is involved.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Run {
    /// A program on `PATH`, or with a slash, under the run folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cmd: Option<NonEmpty>,
    /// The name of a script in the node's `scripts/` folder, else in the template's.
    #[serde(rename = "fn", skip_serializing_if = "Option::is_none")]
    pub script: Option<NonEmpty>,
    /// The arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The working directory. The default is the run folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<NonEmpty>,
    /// A comment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// A check: before the work if `when` is `pre`, and otherwise after it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OpGate {
    /// The test to apply.
    pub kind: CheckKind,
    /// The file to test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<NonEmpty>,
    /// The test's argument, which depends on its kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub param: Option<Value>,
    /// A failure has severity `warn`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub advisory: bool,
}

/// Only a node's first action of each kind counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[serde(deny_unknown_fields)]
pub enum Action {
    /// Try again, telling the agent what failed. It replaces `retries`.
    Retry {
        /// Attempts after the first. The default is 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        max: Option<u32>,
        /// Accepted; both values mend the failed attempt's files.
        #[serde(skip_serializing_if = "Option::is_none")]
        scope: Option<RetryScope>,
        /// Whether to continue the conversation. The default is `warm`.
        #[serde(skip_serializing_if = "Option::is_none")]
        session: Option<Session>,
        /// With `warn`, a failed check of that severity is retried too.
        #[serde(skip_serializing_if = "Option::is_none")]
        on_verdict: Option<Severity>,
    },
    /// Make one last attempt on another model.
    Escalate {
        /// A tier or a model id.
        via: NonEmpty,
        /// Files to put in that attempt's prompt.
        #[serde(skip_serializing_if = "Option::is_none")]
        evidence: Option<OneOrMany>,
    },
    /// When this node fails, do the work again from an upstream node through this one.
    RerouteTo {
        /// The node to start again from.
        node: NonEmpty,
        /// The number of rounds, counting the first.
        #[schemars(range(min = 1))]
        max: u32,
        /// Files to put in the prompts of the next round.
        #[serde(skip_serializing_if = "Option::is_none")]
        evidence: Option<OneOrMany>,
    },
    /// Announce a failure; with `when` set to `on-success` or `always`, those outcomes.
    Notify {
        /// `stderr`, or a channel in the project's `.piflow/config.json`.
        channel: NonEmpty,
        /// Any value to send along.
        #[serde(skip_serializing_if = "Option::is_none")]
        payload: Option<Value>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Hooks {
    /// Files or folders to copy in before the work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seed: Vec<SeedHook>,
    /// Files to copy after the work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub project: Vec<ProjectHook>,
    /// Files to combine after the work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<MergeHook>,
    /// Values to publish for later nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub promote: Vec<PromoteHook>,
    /// Projections to take from a registry file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry_project: Option<Registry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SeedHook {
    /// The target, which is left alone if it is filled already.
    pub to: NonEmpty,
    /// The source.
    pub from: NonEmpty,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ProjectHook {
    /// The target.
    pub to: NonEmpty,
    /// The source. With several, nothing is copied and the node only waits for them.
    pub from: OneOrMany,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MergeHook {
    /// The steps, in order.
    #[schemars(length(min = 1))]
    pub ops: Vec<MergeEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PromoteHook {
    /// `<JSON file>:<dotted path>` or `@return:<dotted path>`.
    pub from: NonEmpty,
    /// The state channel.
    pub to: NonEmpty,
    /// How the value joins the channel's. The default is `set`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<Reducer>,
}
