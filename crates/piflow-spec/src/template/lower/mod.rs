//! From a `node.json` to a node of the plan, with what is left for the passes beside it.

mod agent;
mod aliases;
mod checks;
mod commands;
mod gates;
mod ops;
mod recovery;

use std::path::{Path, PathBuf};

use piflow_core::json_schema::Schema;
use piflow_core::plan::{Contract, DEFAULT_TIMEOUT_MS, Node, Origin, Step, Work};
use piflow_core::{scope, token};
use serde_json::Value;

pub use self::agent::builtin_tools;
use self::ops::Family;
use self::recovery::Reattempts;
use super::authoring::{Gate, NodeFile, NonEmpty};
use super::compiler::Compiler;
use super::graph::{Damage, Draft, Graph, Rank, Sugar};
use super::load::{NodeFolder, Template};
use super::names::{Names, slug};
use super::passes::profile::Profile;
use crate::diagnostic::{Code, Reported};
use crate::source::{Cursor, Place};

/// Files in a node's folder that have no bearing on what the node does.
const BYSTANDERS: [&str; 8] = [
    "node.json",
    "judge.md",
    "memory.md",
    "code-map.md",
    "refs.json",
    "io.json",
    "events.jsonl",
    ".pi",
];

pub fn nodes(
    template: &Template,
    profile: &Profile,
    parent: Option<&Draft>,
    compiler: &mut Compiler<'_>,
) -> Graph {
    let names = Names::of(&template.nodes, &mut compiler.diagnostics);
    let mut added_gates = profile.gates(&names, &mut compiler.diagnostics);
    let lower = |(index, authored): (usize, &NodeFolder)| {
        let spec = &authored.spec;
        let (id, label) = match parent.map(|parent| &parent.node) {
            Some(Node { id, label, .. }) => {
                (format!("{id}-{}", slug(&spec.id)), format!("{label}__{}", spec.id))
            }
            None => (slug(&spec.id), spec.id.0.clone()),
        };
        let origin = Origin {
            template: template.folder.clone(),
            folder: authored.folder.clone(),
            source: Some(authored.file.source.text.clone()),
            helpers: helpers(&authored.folder, spec),
        };
        let node = Node {
            id: compiler.ids.claim(&id),
            label,
            phase: spec.phase.0.clone(),
            origin,
            timeout_ms: spec.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS),
            queue: (spec.queue.as_ref().map(|queue| queue.0.clone()))
                .or_else(|| parent?.node.queue.clone()),
            ..Node::default()
        };
        let draft = Draft {
            node,
            needs: Default::default(),
            sugar: Sugar::default(),
            file: authored.file.clone(),
            prose: None,
            damage: authored.damage,
            rank: parent.map_or(Rank { late: false, position: index }, |parent| parent.rank),
        };
        let lowering = Lowering {
            compiler,
            names: &names,
            spec,
            at: authored.file.root(),
            index,
            intact: authored.intact,
            draft,
            steps: Vec::new(),
            reattempts: Reattempts::default(),
        };
        lowering.run(&added_gates.remove(&index).unwrap_or_default())
    };
    template.nodes.iter().enumerate().map(lower).collect()
}

/// The work on one node.
struct Lowering<'a, 'options> {
    compiler: &'a mut Compiler<'options>,
    names: &'a Names<'a>,
    spec: &'a NodeFile,
    at: Cursor<'a>,
    index: usize,
    /// False if a part of the file was dropped for an error, which may be the part found lacking.
    intact: bool,
    draft: Draft,
    steps: Vec<(Family, Step)>,
    reattempts: Reattempts,
}

impl Lowering<'_, '_> {
    fn run(mut self, added_gates: &[(&Gate, Cursor<'_>)]) -> Draft {
        let (spec, at) = (self.spec, self.at);
        for (dep, at) in at.key("deps").zip(&spec.deps) {
            let need = self.names.resolve(dep, at, &mut self.compiler.diagnostics);
            if need.is_none() {
                self.draft.damage = Damage::Deps;
            }
            self.draft.needs.extend(need);
        }
        self.draft.sugar.subworkflow = spec.subworkflow.clone().map(Box::new);
        self.contract();
        self.agent();
        self.aliases();
        self.ops();
        self.gates(added_gates);
        self.steps.sort_by_key(|(family, _)| *family);
        self.draft.node.ops.steps = self.steps.drain(..).map(|(_, step)| step).collect();
        if spec.checkpoint.is_some() && !self.has_work() {
            self.draft.node.work = Work::Programmatic;
        }
        self.fusion();
        self.settle_reattempts();
        self.draft
    }

    /// Whether there is anything to do or verify besides talking to an agent.
    fn has_work(&self) -> bool {
        let Node { contract, ops, .. } = &self.draft.node;
        let judged = self.draft.sugar.judge.is_some();
        let files = contract.artifacts.len() + ops.writes.len();
        judged || files + ops.steps.len() + ops.promotes.len() + ops.all_checks().count() > 0
    }

    fn contract(&mut self) {
        let (spec, at) = (&self.spec.contract, self.at.key("contract"));
        for (artifact, at) in at.key("artifacts").zip(&spec.artifacts) {
            if artifact.contains('*') {
                self.report(Code::BadValue, at, format!("the artifact `{artifact}` is a glob"))
                    .help("name each file, or the folder that holds them");
            }
        }
        for (name, at) in at.key("env").zip(&spec.env) {
            if !token::is_key(name) {
                self.report(Code::BadValue, at, "this is not the name of an environment variable")
                    .without_excerpt()
                    .help("list names only; the values come from the environment of the run");
            }
        }
        let return_schema = self.spec.return_schema.clone().filter(|schema| !schema.is_empty());
        let return_schema = return_schema.map(Value::Object);
        if let Some(schema) = &return_schema {
            self.check_schema(schema, self.at.key("return"));
        }
        self.draft.node.contract = Contract {
            artifacts: NonEmpty::texts(&spec.artifacts),
            owns: NonEmpty::texts(&spec.owns),
            scratch: NonEmpty::texts(&spec.scratch),
            read_scope: NonEmpty::texts(&spec.read_scope),
            exec_cwd: spec.exec_cwd.as_ref().map(NonEmpty::text),
            exec_reads: NonEmpty::texts(&spec.exec_reads),
            env: spec.env.iter().map(|name| name.0.clone()).collect(),
            schema: spec.schema.as_ref().map(NonEmpty::text),
            fill_sentinel: spec.fill_sentinel.clone().filter(|text| !text.is_empty()),
            return_mode: spec.return_mode,
            return_schema,
            full_access: spec.full_access,
        };
    }

    fn fusion(&mut self) {
        let Some(fusion) = &self.spec.fusion else { return };
        if self.draft.node.agent().is_some() && self.spec.subworkflow.is_none() {
            self.draft.sugar.fusion = Some(Box::new(fusion.clone()));
        } else if self.intact {
            self.report(
                Code::NoEffect,
                self.at.name("fusion"),
                "this node starts no agent to fuse",
            )
            .help("remove `fusion`");
        }
    }

    fn check_schema(&mut self, schema: &Value, at: Cursor<'_>) {
        if let Err(problem) = Schema::new(schema) {
            self.report(Code::BadSchema, at, format!("this is not a usable schema: {problem}"))
                .help("write JSON Schema 2020-12, with no `$ref` to other files");
        }
    }

    /// Reports that the object at `at` has none or several of `keys`, unless it has exactly one.
    fn exactly_one(&mut self, what: &str, keys: &[(&str, bool)], at: Cursor<'_>) -> bool {
        let given = keys.iter().filter(|(_, given)| *given).count();
        if given == 0 {
            let keys = crate::diagnostic::alternatives(keys.iter().map(|(key, _)| *key));
            self.lacks(at, format!("{what} needs {keys}"), "add one of them");
        }
        self.at_most_one(what, keys, at) && given == 1
    }

    fn at_most_one(&mut self, what: &str, keys: &[(&str, bool)], at: Cursor<'_>) -> bool {
        let mut given = keys.iter().filter(|(_, given)| *given).map(|(key, _)| key);
        let (Some(first), Some(second)) = (given.next(), given.next()) else { return true };
        let message = format!("{what} cannot have both `{first}` and `{second}`");
        self.report(Code::ConflictingKeys, at.name(second), message)
            .help("keep one, or give each an entry of its own");
        false
    }

    fn lacks(&mut self, at: Cursor<'_>, message: String, help: &str) {
        if self.intact {
            self.report(Code::MissingKey, at, message).help(help);
        }
    }

    fn report(
        &mut self,
        code: Code,
        place: impl Into<Place>,
        message: impl Into<String>,
    ) -> Reported<'_> {
        self.compiler.diagnostics.report(code, place, message)
    }
}

fn helpers(folder: &Path, spec: &NodeFile) -> Vec<PathBuf> {
    let prompt = spec.prompt.as_ref().map(|prompt| scope::normalize(&prompt.file));
    let bystanders = || BYSTANDERS.into_iter().chain(prompt.as_deref());
    let names = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let names = names.filter(|name| !scope::is_litter(&name.to_string_lossy()));
    let mut helpers: Vec<PathBuf> =
        names.filter(|name| bystanders().all(|it| name != it)).map(PathBuf::from).collect();
    helpers.sort();
    helpers
}
