//! Sorts the `op` list into the places where its entries run.

use piflow_core::plan::{
    self, Command, Consequence, Projection, Promote, Reducer, Seed, Severity, Step, StepBody,
};
use piflow_core::token::{self, Text};

use super::Lowering;
use super::checks::{Side, Subject};
use crate::diagnostic::Code;
use crate::source::Cursor;
use crate::template::authoring::{
    MergeEntry, NonEmpty, OnFailure, Op, OpGate, ProjectEntry, Transform, When,
};

/// Steps run by family in this order, and as listed within one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Family {
    Project,
    Registry,
    Merge,
    Run,
}

/// What the steps of one op have in common.
#[derive(Clone)]
pub(super) struct Envelope {
    pub name: String,
    pub when: plan::When,
    pub on_failure: Consequence,
    pub reads: Vec<Text>,
    pub writes: Vec<Text>,
    pub idempotent: Option<bool>,
    pub result_file: Option<Text>,
}

impl Envelope {
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            when: plan::When::Success,
            on_failure: Consequence::Block,
            reads: Vec::new(),
            writes: Vec::new(),
            idempotent: None,
            result_file: None,
        }
    }

    /// The envelope of one among `count` entries.
    fn entry(&self, index: usize, count: usize) -> Self {
        let name = if count == 1 { self.name.clone() } else { format!("{}[{index}]", self.name) };
        Self { name, ..self.clone() }
    }
}

impl Lowering<'_, '_> {
    pub(super) fn ops(&mut self) {
        let ops = self.spec.op.as_deref().unwrap_or_default();
        for (index, (op, at)) in self.at.key("op").zip(ops).enumerate() {
            self.op(op, index, at);
        }
    }

    fn op(&mut self, op: &Op, index: usize, at: Cursor<'_>) {
        let bodies = [
            ("transform", op.transform.is_some()),
            ("run", op.run.is_some()),
            ("gate", op.gate.is_some()),
            ("action", op.action.is_some()),
        ];
        self.at_most_one("an op", &bodies, at);
        let chosen = op.on_failure.map(|it| self.consequence(it, at.key("onFailure")));
        let envelope = Envelope {
            on_failure: chosen.unwrap_or_default(),
            reads: NonEmpty::texts(&op.reads),
            writes: NonEmpty::texts(&op.writes),
            idempotent: op.idempotent,
            result_file: op.result_file.as_ref().map(NonEmpty::text),
            ..Envelope::named(
                op.id.as_ref().map_or_else(|| format!("op[{index}]"), |it| it.0.clone()),
            )
        };
        self.declare(&envelope);
        let side = if op.when == Some(When::Pre) { Side::Pre } else { Side::Post };
        if side == Side::Pre {
            self.draft.node.ops.inject.extend_from_slice(&envelope.reads);
            self.refuse_early_work(op, at);
        }
        for (expect, at) in at.key("expect").zip(&op.expect) {
            self.expect(expect, op, envelope.on_failure, at);
        }
        if let Some(transform) = &op.transform {
            self.op_transform(transform, op, &envelope, at.key("transform"));
        }
        if let Some(command) = op.run.as_ref().and_then(|run| self.command(run, at.key("run"))) {
            let when = match op.when {
                None | Some(When::Pre | When::Post | When::OnSuccess) => plan::When::Success,
                Some(When::OnFailure) => plan::When::Failure,
                Some(When::Always) => plan::When::Always,
            };
            let is_gate =
                op.writes.is_empty() && !self.spec.programmatic && op.idempotent != Some(false);
            self.run_step(
                Family::Run,
                Command { is_gate, ..command },
                &Envelope { when, ..envelope },
            );
        }
        if let Some(OpGate { kind, path, param, advisory }) = &op.gate {
            let warns = *advisory || op.on_failure == Some(OnFailure::Warn);
            let path = path.as_ref().map(NonEmpty::text);
            let subject = Subject { kind: *kind, path, param, at: at.key("gate") };
            self.check(subject, side, if warns { Severity::Warn } else { Severity::Fail }, chosen);
        }
        if let Some(action) = &op.action {
            self.action(action, op.when, at.key("action"));
        }
    }

    fn refuse_early_work(&mut self, op: &Op, at: Cursor<'_>) {
        let what = match (&op.run, &op.transform) {
            (Some(_), _) => "run",
            (None, Some(Transform::Promote { .. })) => "promote",
            (None, _) => return,
        };
        self.report(Code::BadWhen, at.key("when"), format!("a `{what}` op cannot be `pre`"))
            .help("use `post`, or move the op to a programmatic node that this one depends on");
    }

    pub(super) fn declare(&mut self, envelope: &Envelope) {
        self.draft.node.ops.reads.extend_from_slice(&envelope.reads);
        self.draft.node.ops.writes.extend_from_slice(&envelope.writes);
    }

    fn op_transform(
        &mut self,
        transform: &Transform,
        op: &Op,
        envelope: &Envelope,
        at: Cursor<'_>,
    ) {
        match (transform, op.writes.first()) {
            (Transform::Seed { from }, Some(to)) => {
                self.draft.node.ops.seeds.push(Seed { from: from.text(), to: to.text() });
            }
            (Transform::Project { ops: None, from }, Some(to)) => {
                self.copy(from.as_deref().unwrap_or_default(), to, envelope, at);
            }
            (Transform::Seed { .. } | Transform::Project { ops: None, .. }, None) => {
                let help = "add `writes` to the op, with the path to copy to";
                self.lacks(at, "this transform has no target".into(), help);
            }
            (Transform::Project { ops: Some(entries), from }, _) => {
                let shared = from.as_deref().and_then(<[_]>::first);
                for (index, (entry, at)) in at.key("ops").zip(entries).enumerate() {
                    self.project(entry, shared, &envelope.entry(index, entries.len()), at);
                }
            }
            (Transform::ProjectRegistry(registry), _) => {
                let transform = plan::Transform::Registry(registry.clone());
                self.transform(Family::Registry, transform, envelope, at);
            }
            (Transform::Merge { ops }, _) => self.merge(ops, envelope, at.key("ops")),
            (Transform::Promote { from, to, reducer }, _) => self.promote(from, to, *reducer, at),
        }
    }

    pub(super) fn copy(
        &mut self,
        from: &[NonEmpty],
        to: &str,
        envelope: &Envelope,
        at: Cursor<'_>,
    ) {
        let from = from.iter().map(|path| path.0.clone()).collect();
        self.transform(
            Family::Project,
            plan::Transform::Copy { from, to: to.into() },
            envelope,
            at,
        );
    }

    fn project(
        &mut self,
        entry: &ProjectEntry,
        shared_source: Option<&NonEmpty>,
        envelope: &Envelope,
        at: Cursor<'_>,
    ) {
        let ProjectEntry { to, source, from, copy, assemble, merge, union } = entry.clone();
        let from = from.as_deref().and_then(<[_]>::first).or(shared_source);
        let Some(NonEmpty(source)) = source.or(from.cloned()) else {
            return self.lacks(
                at,
                "this entry lacks `source`".into(),
                "name the JSON file to read",
            );
        };
        let projection = Box::new(Projection { to: to.0, copy, assemble, merge, union });
        let transform = plan::Transform::Project { source, projection };
        self.transform(Family::Project, transform, envelope, at);
    }

    pub(super) fn merge(&mut self, entries: &[MergeEntry], envelope: &Envelope, at: Cursor<'_>) {
        for (index, (entry, at)) in at.zip(entries).enumerate() {
            let envelope = envelope.entry(index, entries.len());
            let MergeEntry { fold, concat, reconcile, run } = entry.clone();
            let keys = [
                ("fold", fold.is_some()),
                ("concat", concat.is_some()),
                ("reconcile", reconcile.is_some()),
                ("run", run.is_some()),
            ];
            self.exactly_one("a `merge` entry", &keys, at);
            let transform = (fold.map(plan::Transform::Fold))
                .or(concat.map(plan::Transform::Concat))
                .or(reconcile.map(plan::Transform::Reconcile));
            if let Some(transform) = transform {
                self.transform(Family::Merge, transform, &envelope, at);
            }
            if let Some(command) = run.and_then(|run| self.command(&run, at.key("run"))) {
                self.run_step(Family::Merge, command, &envelope);
            }
        }
    }

    pub(super) fn promote(&mut self, from: &str, to: &str, reducer: Option<Reducer>, at: Cursor) {
        if !token::is_key(to) {
            let usable = to.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let message = format!("no token can read a channel named `{to}`");
            self.report(Code::NoEffect, at.key("to"), message)
                .help(format!("use letters, digits and `_` only, as in `{usable}`"));
        }
        let (file, path) = from.split_once(':').unwrap_or_else(|| {
            self.report(Code::BadValue, at.key("from"), "`from` lacks a `:`")
                .help(format!("write `{from}:<dotted path>`, or `{from}:` for the whole value"));
            (from, "")
        });
        let file = (file != "@return").then(|| file.into());
        if file.is_none() && self.spec.programmatic {
            self.report(Code::BadValue, at.key("from"), "a programmatic node has no return")
                .help("write the value to a JSON file, and promote `<file>:<dotted path>`");
        }
        let reducer = reducer.unwrap_or_default();
        let promote = Promote { file, path: path.into(), channel: to.into(), reducer };
        self.draft.node.ops.promotes.push(promote);
    }

    pub(super) fn transform(
        &mut self,
        family: Family,
        transform: plan::Transform,
        envelope: &Envelope,
        at: Cursor<'_>,
    ) {
        if let (Err(problem), true) = (transform.validate(), self.intact) {
            self.report(Code::BadValue, at, problem).help("`piflowctl schema` lists the forms");
        }
        self.step(family, StepBody::Transform(transform), envelope);
    }

    pub(super) fn run_step(&mut self, family: Family, command: Command, envelope: &Envelope) {
        let result_file = envelope.result_file.clone();
        self.draft.node.recovery.is_unrepeatable |= envelope.idempotent == Some(false);
        self.step(family, StepBody::Run(Command { result_file, ..command }), envelope);
    }

    fn step(&mut self, family: Family, body: StepBody, envelope: &Envelope) {
        let Envelope { name, when, on_failure, reads, writes, idempotent, .. } = envelope.clone();
        let may_repeat = idempotent;
        let idempotent = may_repeat != Some(false) && !reads.is_empty() && !writes.is_empty();
        let step = Step { name, when, on_failure, reads, writes, idempotent, may_repeat, body };
        self.steps.push((family, step));
    }
}
