//! One case, run in folders of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use piflow_core::plan::{Flow, Plan};
use piflow_core::record::Settings;
use piflow_core::scheduler::State;
use piflow_core::scope;
use piflow_engine::driver::{self, Claim, Notice, Request};
use piflow_engine::flow::{Runner, Setup};
use piflow_engine::folder::RunFolder;
use piflow_engine::folder::questions::{self, Typed};
use piflow_engine::replay::Stage;
use piflow_engine::worktree::Origin;
use piflow_spec::case::{self, Case, Git};

use super::{Source, compare, diagnosed, load_flow};
use crate::error::{CommandError, CommandResult};
use crate::flows::admit;
use crate::load::{Loaded, Place, TemplateArgs};

/// The run's id, and so its `{{arg.run}}`.
const RUN_ID: &str = "test";
const ADD_IT: &str = "give it in the case's `args`";

pub struct Bench<'a> {
    pub workflow: &'a Path,
    pub unjailed: bool,
    pub interrupt: &'a AtomicBool,
}

pub struct Tried {
    /// Empty if the case passed.
    pub mismatches: Vec<String>,
    pub folder: RunFolder,
    pub stage: Stage,
}

impl Bench<'_> {
    pub fn try_case(&self, file: &Path) -> CommandResult<Tried> {
        let case = diagnosed(|found| Case::read(file, found))?;
        let profile = case.file.profile.as_deref().map(String::from);
        let workflow = TemplateArgs { profile, ..TemplateArgs::of(self.workflow) };
        let (plan, project) = if piflow_spec::flow::is_flow_file(self.workflow) {
            let project = workflow.project(None)?;
            (load_flow(&project, self.workflow)?, project.options.workspace)
        } else {
            let Loaded { plan, workspace } = workflow.load_for(Place::Test)?;
            (plan, workspace)
        };
        diagnosed(|found| {
            case.check_against(&plan, found);
            Some(())
        })?;
        let source = Source::of_case(&case)?;
        let stage = set_stage(&case, &plan, &project)?;
        let (claim, mut request) = match plan.flow.clone() {
            Some(flow) => begin_flow(plan, &flow, &source, &stage)?,
            None => begin_template(plan, &source, &stage)?,
        };
        request.settings.unjailed = self.unjailed;
        if case.file.git == Some(Git::Worktree) && request.plan.flow.is_none() {
            Origin::of(&stage.roots.workspace)?.branch_for(&mut request.settings, &stage.home)?;
        }
        let folder = RunFolder::at(&request.settings.roots.run);
        source.replay.install(&folder)?;
        let (state, mut mismatches) = self.drive(claim, &request, &case)?;
        mismatches.extend(compare::mismatches(&case.file, &state));
        Ok(Tried { mismatches, folder, stage })
    }

    /// Also returns what was wrong with the case's answers.
    fn drive(
        &self,
        claim: Claim,
        request: &Request,
        case: &Case,
    ) -> CommandResult<(State, Vec<String>)> {
        let folder = RunFolder::at(&request.settings.roots.run);
        let answers = case.file.answers.iter();
        let mut left: HashMap<_, _> = answers.map(|(id, it)| (id, it.as_slice().iter())).collect();
        let mut mistakes = Vec::new();
        let state = claim.drive(request, self.interrupt, &mut |notice| {
            let Notice::Asked(marker) = notice else { return };
            let id = &marker.node_id;
            let Some(answer) = left.get_mut(id).and_then(Iterator::next) else { return };
            let by = Some("the case".into());
            let typed = Typed { id, text: answer.text(), by, ..Typed::default() };
            mistakes.extend(questions::reply(&folder, typed).err().map(|it| format!("{id}: {it}")));
        })?;
        // An unused answer may be all that shows that a gate has gone.
        let unused = case.file.answers.keys().filter(|id| left[id].len() > 0);
        mistakes.extend(unused.map(|id| format!("{id} was asked less often than `answers` says")));
        Ok((state, mistakes))
    }
}

fn begin_template(plan: Plan, source: &Source, stage: &Stage) -> CommandResult<(Claim, Request)> {
    let args = [("run".into(), RUN_ID.into())].into_iter().chain(source.args.iter().cloned());
    let settings = Settings {
        run: RUN_ID.into(),
        roots: stage.roots.clone(),
        args: args.collect(),
        replay: Some(source.describe()),
        ..driver::default_settings(&plan, stage.roots.workspace.as_ref())?
    };
    driver::check_args(&plan, &settings)
        .map_err(|error| CommandError::failed(error).hint(ADD_IT))?;
    let request = Request { home: stage.home.clone(), park: true, ..Request::new(plan, settings)? };
    Ok((Claim::take(&RunFolder::at(&stage.roots.run))?, request))
}

fn begin_flow(
    plan: Plan,
    flow: &Flow,
    source: &Source,
    stage: &Stage,
) -> CommandResult<(Claim, Request)> {
    let setup = Setup { home: stage.home.clone(), ..Setup::of(stage.roots.workspace.as_ref())? };
    let runner = Runner::new(setup);
    let mut start = runner.start(plan.into(), RUN_ID);
    start.context = admit(flow, source.args.iter().cloned()).map_err(|error| error.hint(ADD_IT))?;
    start.settings.replay = Some(source.describe());
    let claim = runner.create(start)?;
    let request = runner.request(claim.state()).expect("bug: a new run has no plan");
    Ok((claim, request))
}

fn set_stage(case: &Case, plan: &Plan, project: &Path) -> CommandResult<Stage> {
    let template = &plan.folder;
    let stage = Stage::new()?;
    if let Some(folder) = &case.file.workspace {
        stage.copy(&case.locate(folder), &PathBuf::new())?;
    }
    // A template in the project's `.piflow` may name its own files by way of the workspace.
    if let Some(below) = template.strip_prefix(project).ok().filter(|it| it.starts_with(".piflow"))
    {
        stage.copy(template, below)?;
    }
    for (name, content) in &case.file.files {
        stage.write(&scope::normalize(name), case::text_of(content).as_deref())?;
    }
    if case.file.git.is_some() {
        stage.commit()?;
    }
    Ok(stage)
}
