//! Replays and test cases: from what a person names to the results that stand in.

mod compare;
pub mod record;
pub mod trial;

use std::path::Path;

use piflow_core::flow::{CHAT_KEY, Catalog, INTENT_KEY, Listing};
use piflow_core::plan::Plan;
use piflow_core::record::{FailureClass, Replaying};
use piflow_core::scheduler::State;
use piflow_core::{scope, token};
use piflow_engine::folder::RunFolder;
use piflow_engine::replay::{Replay, Take};
use piflow_spec::case::{self, Case, Git, Stub};
use piflow_spec::diagnostic::{Diagnostics, Level};

use crate::error::{CommandError, CommandResult};
use crate::flows::Project;
use crate::render::diagnostics;
use crate::render::format::first_few;
use crate::runs;

/// A replay, with the arguments that it was made for.
#[derive(Default)]
pub struct Source {
    pub replay: Replay,
    pub args: Vec<(String, String)>,
    /// Absolute.
    pub path: String,
    pub has_worktree: bool,
}

impl Source {
    /// `name` is a run, a case's file, or the name of one of the workflow's cases.
    pub fn find(name: &Path, workflow: &Path, plan: &Plan, siblings: &Path) -> CommandResult<Self> {
        let mut cases = case::all_of(workflow).into_iter();
        let named = cases.find(|file| file.file_stem() == Some(name.as_os_str()));
        let file = if name.is_file() { Some(name.into()) } else { named };
        let Some(file) = file.filter(|_| !RunFolder::at(siblings.join(name)).exists()) else {
            return Self::of_run(&runs::find_near(name, siblings)?);
        };
        let case = diagnosed(|found| {
            Case::read(&file, found).inspect(|case| case.check_against(plan, found))
        })?;
        Self::of_case(&case)
    }

    pub fn describe(&self) -> Replaying {
        self.replay.describe(self.path.clone())
    }

    /// Fails if the replay would destroy somebody's work there.
    pub fn spare_files_in(&self, workspace: &str) -> CommandResult<()> {
        let files = self.replay.would_overwrite(workspace);
        let names: Vec<_> = files.iter().map(|path| runs::typed(path.as_ref())).collect();
        if names.is_empty() {
            return Ok(());
        }
        let message = format!("the replay would overwrite your version of {}", first_few(&names));
        Err(CommandError::failed(message)
            .hint("add `--worktree`, or name a copy with `--workspace`"))
    }

    fn of_run(folder: &RunFolder) -> CommandResult<Self> {
        let run = folder.read()?;
        let (replay, path) = (Replay::of_run(folder, &run.state), runs::real_path(folder.root())?);
        let has_worktree = run.pass().settings.worktree.is_some();
        Ok(Self { replay, args: given_args(&run.state), path, has_worktree })
    }

    fn of_case(case: &Case) -> CommandResult<Self> {
        let recorded = case.file.recording.as_ref().map(|name| RunFolder::at(case.locate(name)));
        let Self { mut replay, mut args, has_worktree, .. } =
            recorded.as_ref().map(Self::of_run).transpose()?.unwrap_or_default();
        for (id, stubs) in &case.file.results {
            let takes = stubs.as_slice().iter().map(|stub| take(stub, &mut replay)).collect();
            replay.stub(id, takes);
        }
        args.extend(case.file.args.iter().map(|(key, it)| (key.clone(), token::render(it).into())));
        let has_worktree = has_worktree || case.file.git == Some(Git::Worktree);
        Ok(Self { replay, args, path: runs::real_path(&case.path)?, has_worktree })
    }
}

/// Compiles a flow for a replay, which needs none of its MCP servers, not even defined.
pub fn load_flow(project: &Project, file: &Path) -> CommandResult<Plan> {
    struct Serverless<C>(C);
    impl<C: Catalog> Catalog for Serverless<C> {
        fn mcp_tools(&self, _: &str) -> Listing {
            Listing::NotAsked
        }

        fn check_script(&self, folder: &Path, name: &str) -> Result<(), String> {
            self.0.check_script(folder, name)
        }
    }
    let catalog = Serverless(project.runner.catalog(false));
    let mut compiled = piflow_spec::flow::compile(file, &project.options, &catalog);
    compiled.diagnostics.retain(|diagnostic| diagnostic.level == Level::Error);
    diagnostics::print(&compiled.diagnostics, compiled.omitted);
    compiled.plan.ok_or(CommandError::already_shown())
}

/// A run's arguments or a flow's context, without what every run gets by itself.
fn given_args(state: &State) -> Vec<(String, String)> {
    let Some(pinned) = state.history.pinned.as_ref().filter(|it| it.plan.flow.is_some()) else {
        let args = state.pass().settings.args.clone();
        return args.into_iter().filter(|(name, _)| name != "run").collect();
    };
    let given = pinned.context.iter().filter(|(key, _)| *key != INTENT_KEY && *key != CHAT_KEY);
    given.map(|(key, value)| (key.clone(), token::render(value).into())).collect()
}

fn take(stub: &Stub, replay: &mut Replay) -> Take {
    let file = |(name, content): (&String, _)| {
        (scope::normalize(name), case::text_of(content).map(|text| replay.file(text)))
    };
    Take {
        files: stub.files.iter().map(file).collect(),
        returned: stub.returned.clone(),
        failure: stub.error.as_ref().map(|text| (FailureClass::QualityGap, text.0.clone())),
    }
}

/// Prints what `step` finds, and fails if any of that is an error.
fn diagnosed<T>(step: impl FnOnce(&mut Diagnostics) -> Option<T>) -> CommandResult<T> {
    let mut found = Diagnostics::default();
    let value = step(&mut found).filter(|_| found.errors() == 0);
    let (found, omitted) = found.finish();
    diagnostics::print(&found, omitted);
    value.ok_or(CommandError::already_shown())
}
