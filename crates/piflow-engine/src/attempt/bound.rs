//! A node together with the values of its tokens.

use std::collections::BTreeMap;

use piflow_core::plan::{Node, Program, StepBody, Transform};
use piflow_core::record::NodeIx;
use piflow_core::scope::{self, Entry};
use piflow_core::token::{Bindings, Text, Token, tokens};
use serde_json::Value;

use crate::driver::Run;

/// Every token that the node uses has a value, so resolving its text cannot fail.
pub(crate) struct Bound<'r> {
    pub run: &'r Run,
    pub index: NodeIx,
    pub node: &'r Node,
    pub state: BTreeMap<String, Value>,
}

impl<'r> Bound<'r> {
    pub fn new(run: &'r Run, index: NodeIx) -> Result<Self, String> {
        let node = &run.plan.nodes[index.index()];
        let state = run.book.read(|state| state.pass().state_for(index));
        let bound = Self { run, index, node, state };
        let mut unset = None;
        node.each_token(&mut |token| unset = unset.take().or(bound.bindings().value(token).err()));
        if let Some(unset) = unset {
            return Err(unset.to_string());
        }
        if !bound.state.is_empty() {
            let written = node.write_scope().chain(&node.contract.scratch).map(|text| &**text);
            let seeded = node.ops.seeds.iter().flat_map(|seed| [&*seed.from, &*seed.to]);
            let schemas = node
                .ops
                .all_checks()
                .filter_map(|check| check.schema_path())
                .chain(&node.contract.schema);
            let scripts = node
                .agent()
                .into_iter()
                .flat_map(|it| it.tools.scripts.values().map(|it| &it.path));
            let skill = node.agent().and_then(|agent| agent.skill.as_ref());
            let loaded = schemas.chain(scripts).chain(skill).map(|text| &**text);
            let mut paths = read_paths(node).chain(written).chain(seeded).chain(loaded);
            paths.try_for_each(|text| bound.check_stays_inside(text))?;
        }
        Ok(bound)
    }

    pub fn text(&self, text: &str) -> String {
        self.bindings().resolve(text).expect("bug: a token was not checked")
    }

    /// Absolute and normalized, with its links not followed.
    pub fn path(&self, text: &str) -> String {
        self.absolute(&self.text(text))
    }

    pub fn absolute(&self, resolved: &str) -> String {
        scope::absolute(&self.run.settings.roots.run, resolved)
    }

    /// The file or folder that a scope entry, which may be a glob, is about.
    pub fn base(&self, entry: &str) -> String {
        self.path(Entry::parse(entry).base())
    }

    pub fn transform(&self, transform: &Transform) -> Transform {
        self.bindings().resolve_within(transform).expect("bug: a token was not checked")
    }

    pub fn is_unjailed(&self) -> bool {
        self.node.contract.full_access || self.run.settings.unjailed
    }

    pub fn write_bases(&self) -> impl Iterator<Item = String> {
        self.node.write_scope().map(|entry| self.base(entry))
    }

    /// A schema file is sought under the run folder, then under the workspace.
    pub fn schema_path(&self, text: &str) -> String {
        let (resolved, in_run) = (self.text(text), self.path(text));
        match crate::files::stat(&in_run) {
            Some(_) => in_run,
            None => scope::absolute(&self.run.settings.roots.workspace, &resolved),
        }
    }

    pub fn bindings(&self) -> Bindings<'_> {
        Bindings::new(&self.run.settings, &self.state)
    }

    /// State comes from agents, so it may pick a path but not leave the folder that the author
    /// wrote before it. With no such folder, it may be anywhere in the run or the workspace.
    fn check_stays_inside(&self, text: &str) -> Result<(), String> {
        let is_fixed = |part: &&str| !tokens(part).any(|token| matches!(token, Token::State(_)));
        if is_fixed(&text) {
            return Ok(());
        }
        let fixed = text.split('/').take_while(is_fixed).collect::<Vec<_>>().join("/");
        let path = self.path(text);
        let in_workspace = || scope::contains(&self.run.settings.roots.workspace, &path);
        if scope::contains(&self.path(&fixed), &path) || (fixed.is_empty() && in_workspace()) {
            return Ok(());
        }
        Err(format!("with its state filled in, `{text}` leads out of its folder, to {path}"))
    }
}

/// The authored paths that the node's processes may read, besides what they may write.
pub(super) fn granted_reads(node: &Node) -> impl Iterator<Item = &str> {
    let contract = &node.contract;
    let folders = node.ops.commands().filter_map(|command| command.cwd.as_ref());
    (contract.read_scope.iter().chain(&contract.exec_cwd).chain(&contract.exec_reads))
        .chain(node.ops.inject.iter().chain(folders))
        .map(|text| &**text)
}

/// Those, and the paths that the engine reads for the node.
pub(crate) fn read_paths(node: &Node) -> impl Iterator<Item = &str> {
    let ops = &node.ops;
    let checked = ops.all_checks().filter_map(|check| check.path.as_ref());
    let promoted = ops.promotes.iter().filter_map(|promote| promote.file.as_ref());
    let results = ops.commands().filter_map(|command| command.result_file.as_ref());
    let programs = ops.commands().filter_map(|command| match &command.program {
        Program::Named(name) => name.contains('/').then_some(name),
        Program::Script(_) => None,
    });
    let escalation = node.recovery.escalate.iter().flat_map(|it| &it.evidence);
    let evidence = node.round.iter().flat_map(|round| &round.evidence).chain(escalation);
    let transformed = ops.steps.iter().flat_map(|step| match &step.body {
        StepBody::Transform(Transform::Fold(fold)) => vec![fold.from.as_str()],
        StepBody::Transform(transform) => [transform.sources(), transform.targets()].concat(),
        StepBody::Run(_) => Vec::new(),
    });
    let named = ops.reads.iter().chain(checked).chain(promoted).chain(results).chain(programs);
    granted_reads(node).chain(named.chain(evidence).map(|text: &Text| &**text)).chain(transformed)
}
