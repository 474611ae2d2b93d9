//! The ops of a node, sorted into the places where they run within an attempt.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Transform;
use crate::record::is_default;
use crate::token::{Text, each_string};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ops {
    /// Every op's `reads`, the injected ones included.
    pub reads: Vec<Text>,
    /// Every op's `writes`.
    pub writes: Vec<Text>,
    pub seeds: Vec<Seed>,
    pub pre_checks: Vec<Check>,
    /// Files embedded in the prompt.
    pub inject: Vec<Text>,
    /// What follows the work, in running order: `project`, `projectRegistry`, `merge`, `run`.
    /// Each entry of a `merge` is a step of its own.
    pub steps: Vec<Step>,
    /// Every op's `expect`, one check for each path. They run after the steps.
    pub expects: Vec<Check>,
    pub checks: Vec<Check>,
    pub promotes: Vec<Promote>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    pub from: Text,
    pub to: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The op's `id`, else a name such as `op[2]`.
    pub name: String,
    pub when: When,
    pub on_failure: Consequence,
    pub reads: Vec<Text>,
    pub writes: Vec<Text>,
    /// Skip the step while its declared `reads` and `writes` are as it last left them. Never set
    /// on a step that lacks either.
    pub idempotent: bool,
    /// What the op's own `idempotent` says, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub may_repeat: Option<bool>,
    pub body: StepBody,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepBody {
    Transform(Transform),
    Run(Command),
}

/// After which outcomes of the work and the earlier steps a step runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum When {
    /// The agent, if there is one, finished cleanly: `post` and `on-success`.
    Success,
    /// The attempt has failed.
    Failure,
    Always,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub program: Program,
    pub args: Vec<Text>,
    pub cwd: Option<Text>,
    /// A JSON file that gives the reason for a failure, in place of stderr.
    pub result_file: Option<Text>,
    /// The command judges files and does not make them, so it runs again after a hand edit. True
    /// for an execution gate, and for an idempotent `run` op without `writes` on an agent node.
    pub is_gate: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_declared_gate: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Program {
    /// Looked up on `PATH`; with a slash, relative to the run folder.
    Named(Text),
    /// `{fn}`: a script, relative to the node's [`super::Origin::template`].
    Script(PathBuf),
}

/// What a failed check or step does to its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Consequence {
    /// Also `stop`, `retry` and `escalate`; the re-attempts are in [`super::Recovery`].
    #[default]
    Block,
    Warn,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub path: Option<Text>,
    pub test: Test,
    pub severity: Severity,
    /// The severity after `policy` and `onFailure` have been applied.
    pub on_failure: Consequence,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Fail,
    Warn,
}

/// A check's `kind` with its `param`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "param", rename_all = "kebab-case")]
#[serde(rename_all_fields = "camelCase")]
pub enum Test {
    Exists,
    /// At least this many bytes.
    NonEmpty(u64),
    RegexPresent(String),
    RegexAbsent(String),
    ContainsMarker(String),
    JsonParses,
    FieldPresent(String),
    CountFloor {
        path: String,
        min: u64,
    },
    FencedTail {
        lang: String,
        field: Option<String>,
        min_items: u64,
    },
    JsonPointerExists {
        pointer: String,
    },
    JsonPointerEquals {
        pointer: String,
        value: Value,
    },
    JsonSchema(SchemaSource),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SchemaSource {
    Schema(Value),
    /// Found like [`super::Contract::schema`].
    SchemaPath(Text),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promote {
    /// The JSON file to read; absent for the agent's return.
    pub file: Option<Text>,
    /// A dotted path; empty for the whole value.
    pub path: Text,
    pub channel: String,
    pub reducer: Reducer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Reducer {
    #[default]
    Set,
    Append,
    DeepMerge,
}

impl Step {
    pub fn is_gate(&self) -> bool {
        matches!(&self.body, StepBody::Run(command) if command.is_gate)
    }
}

impl Check {
    /// The schema file that the check reads besides its subject.
    pub fn schema_path(&self) -> Option<&Text> {
        match &self.test {
            Test::JsonSchema(SchemaSource::SchemaPath(path)) => Some(path),
            _ => None,
        }
    }
}

impl Ops {
    pub fn all_checks(&self) -> impl Iterator<Item = &Check> {
        self.pre_checks.iter().chain(&self.expects).chain(&self.checks)
    }

    /// Whether the gates can run again on finished work. A command that was only taken for a gate
    /// may be a formatter, which would then be given its own output.
    pub fn has_separable_gates(&self) -> bool {
        self.commands().all(|command| command.is_declared_gate || !command.is_gate)
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.steps.iter().filter_map(|step| match &step.body {
            StepBody::Run(command) => Some(command),
            StepBody::Transform(_) => None,
        })
    }

    pub(super) fn each_text(&self, visit: &mut dyn FnMut(&str)) {
        let seeds = self.seeds.iter().flat_map(|seed| [&seed.from, &seed.to]);
        let checks = self.all_checks().flat_map(|it| it.path.iter().chain(it.schema_path()));
        let promotes = self.promotes.iter().flat_map(|it| it.file.iter().chain([&it.path]));
        let paths = self.reads.iter().chain(&self.writes).chain(&self.inject);
        paths.chain(seeds).chain(checks).chain(promotes).for_each(|text| visit(text));
        for step in &self.steps {
            match &step.body {
                StepBody::Run(command) => {
                    if let Program::Named(name) = &command.program {
                        visit(name);
                    }
                    let texts = command.args.iter().chain(&command.cwd).chain(&command.result_file);
                    texts.for_each(|text| visit(text));
                }
                StepBody::Transform(transform) => each_string(transform, visit),
            }
        }
    }
}
