//! `inject`, `hooks` and `checks`: shorthand for ops.

use piflow_core::plan::{Seed, Transform};

use super::Lowering;
use super::checks::{Side, Subject};
use super::ops::{Envelope, Family};
use crate::diagnostic::Code;
use crate::source::Cursor;
use crate::template::authoring::{Check, Hooks, NonEmpty};

impl Lowering<'_, '_> {
    pub(super) fn aliases(&mut self) {
        let (spec, at) = (self.spec, self.at);
        let hooks = spec.hooks.as_ref().filter(|hooks| **hooks != Hooks::default());
        for (key, given) in [("inject", !spec.inject.is_empty()), ("hooks", hooks.is_some())] {
            if given && spec.op.is_some() {
                let message = format!("a node cannot have both `{key}` and `op`");
                let help = match key {
                    "inject" => r#"move each file into `op` as `{"when": "pre", "reads": […]}`"#,
                    _ => "move each hook into `op`, as a `transform`",
                };
                self.report(Code::ConflictingKeys, at.name(key), message).help(help);
            }
        }
        let ops = &mut self.draft.node.ops;
        ops.inject = NonEmpty::texts(&spec.inject);
        ops.reads = ops.inject.clone();
        if let Some(hooks) = hooks {
            self.hooks(hooks, at.key("hooks"));
        }
        if let Some(checks) = &spec.checks {
            self.listed_checks(&checks.pre, Side::Pre, at.key("checks").key("pre"));
            self.listed_checks(&checks.post, Side::Post, at.key("checks").key("post"));
        }
    }

    fn hooks(&mut self, hooks: &Hooks, at: Cursor<'_>) {
        for seed in &hooks.seed {
            self.draft.node.ops.writes.push(seed.to.text());
            self.draft.node.ops.seeds.push(Seed { from: seed.from.text(), to: seed.to.text() });
        }
        for (index, (hook, at)) in at.key("project").zip(&hooks.project).enumerate() {
            let envelope = Envelope {
                reads: NonEmpty::texts(&hook.from),
                writes: vec![hook.to.text()],
                ..Envelope::named(format!("hooks.project[{index}]"))
            };
            self.declare(&envelope);
            self.copy(&hook.from, &hook.to, &envelope, at);
        }
        if let Some(merge) = &hooks.merge {
            self.merge(&merge.ops, &Envelope::named("hooks.merge"), at.key("merge").key("ops"));
        }
        for (hook, at) in at.key("promote").zip(&hooks.promote) {
            self.promote(&hook.from, &hook.to, hook.merge, at);
        }
        if let Some(registry) = &hooks.registry_project {
            let envelope = Envelope::named("hooks.registryProject");
            let transform = Transform::Registry(registry.clone());
            self.transform(Family::Registry, transform, &envelope, at.key("registryProject"));
        }
    }

    fn listed_checks(&mut self, checks: &[Check], side: Side, at: Cursor<'_>) {
        for (Check { kind, path, param, severity }, at) in at.zip(checks) {
            let subject = Subject { kind: *kind, path: self.check_path(path, at), param, at };
            self.check(subject, side, severity.unwrap_or_default(), None);
        }
    }
}
