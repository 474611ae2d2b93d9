//! Running the edited node, or the node as it is, on what an earlier run gave it.

pub mod compare;
mod excerpt;
pub mod launch;
pub mod replica;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::{Path, PathBuf};

use piflow_core::plan::{Plan, VerdictRule};
use piflow_core::record::{Answer, Attempt, FailureClass, Redo, Settings, Verdict};
use piflow_core::scheduler::{Pass, Phase};
use piflow_core::token;
use piflow_core::verdict::REPORTS_BLOCKED;
use piflow_engine::clock;
use piflow_engine::driver::{self, Request};
use piflow_engine::folder::RunFolder;
use piflow_engine::folder::places::real_path;
use piflow_engine::folder::questions::{self, Typed};
use piflow_engine::replay::Rewind;

use self::compare::Score;
use self::excerpt::{Cutter, is_settled};
use self::replica::Replica;
use crate::error::{CommandError, CommandResult};
use crate::optimize::edit::guard::{Edit, Target};
use crate::optimize::lineage::affected;
use crate::optimize::survey::{Kind, own_attempts, shortfall};
use crate::optimize::{Launcher, Past, Subject};

pub struct Bench<'a> {
    pub subject: &'a Subject,
    pub runs: &'a [Past],
    pub target: &'a Target<'a>,
    pub launcher: &'a Launcher,
    /// The ids of the nodes whose effects the user accepts.
    pub allowed: Vec<String>,
    /// Paths in the workspace to copy although git ignores them.
    pub extras: &'a [PathBuf],
}

/// A trial that can start.
pub struct Prepared {
    request: Request,
    replica: Replica,
    is_edited: bool,
    pub left_out: BTreeMap<String, String>,
}

pub struct Trial {
    pub run: Past,
    pub score: Score,
}

impl Bench<'_> {
    /// Writes nothing to `folder` yet. The inner error says why the case cannot be tried.
    pub fn prepare(
        &self,
        case: &Past,
        edit: &Edit,
        folder: &Path,
    ) -> CommandResult<Result<Prepared, String>> {
        let earlier = &case.run.pass().settings;
        let replica = self.replica(earlier)?;
        replica.apply(edit)?;
        let plan = match replica.compile(earlier.profile.as_deref())? {
            Ok(plan) => plan,
            Err(problem) => return Ok(Err(problem)),
        };
        let mut settings = Settings {
            run: earlier.run.clone(),
            args: earlier.args.clone(),
            provider: earlier.provider.clone(),
            model: earlier.model.clone(),
            thinking: earlier.thinking,
            executor: earlier.executor,
            node_executors: earlier.node_executors.clone(),
            stall_ms: earlier.stall_ms,
            schedule: if earlier.is_schedule_chosen { earlier.schedule } else { plan.schedule },
            keep_going: true,
            is_excerpt: true,
            redo: Some(Redo { before: clock::now(), ..Redo::default() }),
            ..driver::default_settings(&plan, replica.stage.roots.workspace.as_ref())?
        };
        settings.roots.run = real_path(folder)?;
        let edited = replica.template.join(&self.target.folder);
        if plan.nodes.iter().all(|node| node.origin.folder != edited) {
            return Ok(Err(format!("its profile leaves `{}` out", self.target.node.id)));
        }
        if let Some(file) = self.set_stage(&replica, case, &plan, &edited)? {
            return Ok(Err(format!("neither git nor a run has {file} as that run found it")));
        }
        let (case_pass, allowed) = (case.run.pass(), &self.allowed);
        let cutter =
            Cutter { plan: &plan, folder: &edited, case: case_pass, settings: &settings, allowed };
        let excerpt = match cutter.cut() {
            Ok(excerpt) => excerpt,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        settings.first_stage = excerpt.first_stage;
        let baseline = Some(case.folder.clone());
        let request = Request { baseline, ..Request::new(excerpt.plan, settings)? };
        let ready = driver::check_args(&request.plan, &request.settings)
            .and_then(|()| driver::check_agents(&request));
        Ok(ready
            .map(|()| Prepared {
                request,
                replica,
                is_edited: !edit.is_empty(),
                left_out: excerpt.left_out,
            })
            .map_err(|problem| problem.to_string()))
    }

    pub fn conduct(&self, case: &Past, prepared: Prepared) -> CommandResult<Trial> {
        let Prepared { request, replica, is_edited, .. } = prepared;
        let edited = replica.template.join(&self.target.folder);
        let (plan, first_stage) = (request.plan.clone(), request.settings.first_stage);
        let mut answers = answers(case.run.pass());
        let run = self.launcher.drive(request, &mut |folder, marker| {
            let answer = answers.get_mut(marker.node_id.as_str()).and_then(VecDeque::pop_front);
            answer.into_iter().for_each(|answer| repeat(answer, &marker.node_id, folder));
        })?;

        let mut score = Score { usage: run.run.state.history.usage, ..Score::default() };
        for (node, (at, _)) in plan.nodes.iter().zip(run.run.pass().graph.iter()) {
            let (progress, history) =
                (run.run.pass().node(at), run.run.state.history.node(&node.id));
            let attempts = own_attempts(&run, history);
            let faults = attempts.iter().filter_map(|it| shortfall(node, history, it));
            let faults: Vec<_> = faults.collect();
            // A call that the provider refuses may be the edit's doing: it can choose the model.
            let is_transient =
                progress.attempt.as_ref().and_then(|it| it.class()) == Some(FailureClass::Infra);
            let is_outage = faults.last().is_some_and(|(kind, _)| *kind == Kind::Infra)
                && (is_transient || !is_edited);
            // Neither says anything about the edit, so neither may count for it or against it.
            if progress.phase == Phase::Failed && (is_outage || node.stage < first_stage) {
                let issue = faults.last().map_or("its result is lost", |(_, issue)| issue);
                let message =
                    format!("nothing was staged: `{}` could not be tried: {issue}", node.id);
                return Err(CommandError::failed(message));
            }
            if node.stage >= first_stage {
                score.passes.insert(node.id.clone(), is_settled(progress.phase).into());
                let is_own = node.origin.folder == edited && node.verdict == VerdictRule::Ignored;
                let admits = |attempt: &Attempt| is_own && is_admission(attempt);
                let admissions = attempts.iter().filter(|it| admits(it)).count();
                let shortfalls = faults.iter().filter(|(kind, _)| *kind != Kind::Infra).count();
                score.admissions += admissions;
                score.setbacks += shortfalls.saturating_sub(admissions);
                if progress.phase == Phase::Failed && attempts.last().is_some_and(|it| admits(it)) {
                    score.vetoes = 1;
                }
            }
        }
        (score.trials, score.clean) = (1, score.passes.values().all(|it| *it == 1).into());
        Ok(Trial { run, score })
    }

    fn replica(&self, earlier: &Settings) -> CommandResult<Replica> {
        let project = &self.subject.workspace;
        // What earlier nodes wrote to a worktree is only there.
        let worktree = earlier.worktree.as_ref().map(|_| Path::new(&earlier.roots.workspace));
        Replica::new(self.subject, worktree.filter(|it| it.is_dir()).unwrap_or(project))
    }

    /// Takes out what the nodes to be tried wrote in the case, or an edit that does nothing would
    /// pass on their work. Returns a file for which that cannot be done.
    fn set_stage(
        &self,
        replica: &Replica,
        case: &Past,
        plan: &Plan,
        edited: &Path,
    ) -> CommandResult<Option<String>> {
        let (project, affected) = (&self.subject.workspace, affected(plan, edited));
        for path in self.extras {
            replica.stage.copy_all(&project.join(path), path)?;
        }
        let rewind = Rewind {
            state: &case.run.state,
            keeps: &|id| !affected.contains(id),
            project,
            runs: [case].into_iter().chain(self.runs).map(|run| &run.folder).collect(),
        };
        let lost = rewind.apply(&replica.stage)?;
        if project.ancestors().any(|folder| folder.join(".git").exists()) {
            replica.stage.commit()?;
        }
        Ok(lost)
    }
}

/// The agent says that it fell short, and no gate found anything.
fn is_admission(attempt: &Attempt) -> bool {
    match attempt.verdict {
        Verdict::Gap => !attempt.has_warnings(),
        _ => attempt.issues.first().is_some_and(|issue| issue.starts_with(REPORTS_BLOCKED)),
    }
}

/// What people said in a run, by question, in the order of its rounds.
fn answers(pass: &Pass) -> HashMap<&str, VecDeque<&Answer>> {
    let mut answers: HashMap<_, VecDeque<_>> = HashMap::new();
    for (node, vertex) in pass.graph.iter() {
        if let Some(question) = &vertex.question {
            answers.entry(question.asked_as.as_str()).or_default().extend(&pass.node(node).answer);
        }
    }
    answers
}

/// The work that the answer was about is the same, as it comes from that run.
fn repeat(answer: &Answer, id: &str, folder: &RunFolder) {
    let Some(value) = &answer.value else { return };
    let (reason, by) = (answer.reason.clone(), answer.by.clone());
    // An answer that no longer fits leaves the question open, which ends the search.
    let _ =
        questions::reply(folder, Typed { id, text: &token::render(value), reason, by, hash: None });
}
