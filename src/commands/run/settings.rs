//! The settings of a pass: the flags, laid over what the run remembers.

use std::collections::BTreeMap;
use std::path::Path;

use piflow_core::plan::{Executor, Node, Plan};
use piflow_core::record::{Budget, Redo, Settings};
use piflow_engine::{clock, driver};

use super::RunArgs;
use crate::cases;
use crate::error::{CommandError, CommandResult};
use crate::values::{Cap, Sandbox};

impl RunArgs {
    pub(super) fn settings(
        &self,
        plan: &Plan,
        workspace: &Path,
        earlier: Option<&Settings>,
        replayed: Option<&cases::Source>,
    ) -> CommandResult<Settings> {
        let Self { agents, scheduling, reuse, .. } = self;
        let mut args: BTreeMap<_, _> = replayed.iter().flat_map(|it| it.args.clone()).collect();
        args.extend(earlier.iter().flat_map(|earlier| earlier.args.clone()));
        args.extend(
            self.run.iter().map(|id| ("run".into(), id.clone())).chain(self.arg.iter().cloned()),
        );
        let budget = earlier.map(|earlier| earlier.budget).unwrap_or_default();
        let first_stage =
            reuse.from.as_deref().map(|name| stages_matching(plan, "--from", name)).transpose()?;
        let last_stage = reuse
            .until
            .as_deref()
            .map(|name| stages_matching(plan, "--until", name))
            .transpose()?;
        let (first_stage, last_stage) =
            (first_stage.map_or(0, |it| it.0), last_stage.map(|it| it.1));
        if last_stage.is_some_and(|last| last < first_stage) {
            return Err(CommandError::usage("`--from` names a later stage than `--until`"));
        }
        let node_executors = self.node_executors(plan, earlier)?;
        let executor = agents.executor.iter().rfind(|(id, _)| id.is_none()).map(|it| it.1);
        let mut settings = Settings {
            run: self
                .run
                .clone()
                .or(earlier.map(|earlier| earlier.run.clone()))
                .unwrap_or_default(),
            args,
            // Were these forgotten, every agent would run again on another model.
            provider: agents.provider.clone().or_else(|| earlier?.provider.clone()),
            model: agents.model.clone().or_else(|| earlier?.model.clone()),
            thinking: agents.thinking.or_else(|| earlier?.thinking),
            executor: executor.or_else(|| earlier?.executor),
            node_executors,
            unjailed: self.sandbox == Sandbox::FullAccess,
            schedule: scheduling.schedule.unwrap_or(plan.schedule),
            is_schedule_chosen: scheduling.schedule.is_some(),
            max_concurrent: scheduling.max_concurrent.get(),
            keep_going: scheduling.keep_going,
            stall_ms: agents.stall_timeout.map(|seconds| (seconds * 1e3).ceil() as u64),
            budget: Budget {
                nano_usd: agents.budget_usd.map_or(budget.nano_usd, Cap::nano_usd),
                tokens: agents.budget_tokens.map_or(budget.tokens, Cap::tokens),
            },
            first_stage,
            last_stage,
            redo: reuse.no_resume.then(|| Redo { before: clock::now(), ..Redo::default() }),
            replay: replayed.map(cases::Source::describe),
            ..driver::default_settings(plan, workspace)?
        };
        // Without its worktree, the rest of the run would write to the user's checkout.
        if let Some(checkout) = earlier.and_then(|earlier| earlier.worktree.clone()) {
            settings.set_worktree(checkout);
        }
        Ok(settings)
    }

    fn node_executors(
        &self,
        plan: &Plan,
        earlier: Option<&Settings>,
    ) -> CommandResult<BTreeMap<String, Executor>> {
        let mut executors = earlier.map(|it| it.node_executors.clone()).unwrap_or_default();
        executors.retain(|id, _| plan.node(id).is_some());
        for (id, executor) in &self.agents.executor {
            let Some(id) = id else { continue };
            if plan.node(id).is_none() {
                let problem = format!("`--executor` names `{id}`, which is not a node");
                return Err(
                    CommandError::usage(problem).suggest(id, plan.nodes.iter().map(|it| &*it.id))
                );
            }
            executors.insert(id.clone(), *executor);
        }
        Ok(executors)
    }
}

/// The first and last stage with a node of that name or phase; failing that, with one that
/// contains it.
fn stages_matching(plan: &Plan, flag: &str, name: &str) -> CommandResult<(u32, u32)> {
    let wanted = name.to_lowercase();
    let range = |matches: &dyn Fn(String) -> bool| {
        let is_match = |it: &&Node| {
            [&it.id, &it.label, &it.phase].into_iter().any(|text| matches(text.to_lowercase()))
        };
        Some((plan.nodes.iter().find(is_match)?.stage, plan.nodes.iter().rfind(is_match)?.stage))
    };
    let found = range(&|text| text == wanted).or_else(|| range(&|text| text.contains(&wanted)));
    found.filter(|_| !name.is_empty()).ok_or_else(|| {
        CommandError::usage(format!("`{flag} {name}` matches no node or phase"))
            .suggest(name, plan.nodes.iter().map(|it| &*it.id))
    })
}
