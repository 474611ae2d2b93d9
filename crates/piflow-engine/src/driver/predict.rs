//! A dry run: the real scheduler and the real reuse decision, on a state that is never written.

use std::sync::Arc;

use piflow_core::plan::Schedule;
use piflow_core::record::{Answer, Attempt, Event, Graph, NodeIx, Outcome, Verdict};
use piflow_core::reuse::Decision;
use piflow_core::scheduler::{Job, Phase};

use super::book::{Book, Task};
use super::{Claim, Request, Run};
use crate::attempt::{Bound, decision, key};
use crate::error::{EngineError, Result};
use crate::folder::RunFolder;
use crate::folder::journal::{Journal, replay};
use crate::views::Views;

#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    pub id: String,
    pub forecast: Forecast,
    /// For an agent: its command line, or why it has none.
    pub command: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Forecast {
    Reused,
    /// Unless the output of this node, which runs again, comes out different.
    ReusedUnless(String),
    /// Its work stands, with any hand edits, if it passes its gates.
    Rechecked,
    /// With the reason, if it has run before.
    Runs(Option<String>),
    /// Only if this node fails.
    RunsAfterFailure(String),
    Refused(String),
}

/// What `request` would do with each selected node. An existing run is left exactly as it is; a
/// new one gets a folder in which every node is `dry`.
pub fn predict(request: &Request) -> Result<Vec<Prediction>> {
    let folder = RunFolder::at(&request.settings.roots.run);
    let state = replay(&folder.journal())?.state;
    super::check_same_workflow(&state, request, &folder)?;
    let is_new = state.pass.is_none();
    let run = Run::new(request, Book::new(state, None), None, None);
    super::open_pass(&run, request)?;

    let graph = run.book.read(|state| state.pass().graph.clone());
    let mut forecasts: Vec<Option<Forecast>> = vec![None; graph.0.len()];
    while let Some(task) = run.book.queued_task() {
        let Task::Job { node, job, .. } = task else { continue };
        let (forecast, event) = foresee(&run, node, job, doubt(&run, &graph, &forecasts, node));
        forecasts[node.index()] = Some(forecast);
        run.book.record(event)?;
        match run.book.read(|state| state.pass().node(node).phase) {
            Phase::Sleeping(_) => run.book.record(Event::Woke { node })?,
            Phase::Asking => {
                let answer =
                    Answer { value: Some(true.into()), accepted: true, ..Answer::default() };
                run.book.record(Event::Answered { node, answer })?;
            }
            _ => {}
        }
    }
    if is_new {
        create_dry_folder(&folder, &run, graph)?;
    }
    let nodes = run.plan.nodes.iter().zip(forecasts);
    let prediction = |(node, forecast): (&piflow_core::plan::Node, Option<Forecast>)| {
        let agent = node.agent().filter(|_| run.settings.replay.is_none());
        let command = agent.map(|agent| match run.router.route(&node.id, agent, None) {
            Ok(route) => {
                let tools: Vec<_> = agent.tools.allow.iter().map(ToString::to_string).collect();
                crate::agent::command_line(
                    &route,
                    &tools,
                    agent.skill.as_deref().map(std::path::Path::new),
                )
            }
            Err(error) => error.to_string(),
        });
        Some(Prediction { id: node.id.clone(), forecast: forecast?, command })
    };
    Ok(nodes.filter_map(prediction).collect())
}

/// A node before this one that runs, and so may change what this one is given.
fn doubt(run: &Run, graph: &Graph, forecasts: &[Option<Forecast>], node: NodeIx) -> Option<String> {
    let barrier =
        graph[node].stage.checked_sub(1).filter(|_| run.settings.schedule == Schedule::Stages);
    let mut before =
        graph[node].needs.iter().copied().chain(barrier.into_iter().flat_map(|it| graph.stage(it)));
    before.find_map(|earlier| match forecasts[earlier.index()].as_ref()? {
        Forecast::Runs(_) | Forecast::RunsAfterFailure(_) => Some(graph[earlier].id.to_string()),
        Forecast::ReusedUnless(cause) => Some(cause.clone()),
        Forecast::Reused | Forecast::Rechecked | Forecast::Refused(_) => None,
    })
}

/// The forecast, and an event that lets the walk go on as if a node that runs gave what it gave
/// last time.
fn foresee(run: &Run, node: NodeIx, job: Job, doubt: Option<String>) -> (Forecast, Event) {
    let planned = &run.plan.nodes[node.index()];
    let decision = match (job, &planned.round) {
        (Job::Skip, Some(round)) if doubt.is_some() => {
            return (Forecast::RunsAfterFailure(round.after.clone()), Event::Skipped { node });
        }
        (Job::Skip, _) => return (Forecast::Reused, Event::Skipped { node }),
        (Job::Retry(_), _) => Decision::Run(Some("it has retries left".into())),
        (Job::First, _) => match Bound::new(run, node) {
            Ok(bound) => decision(&bound, &key::of(&bound)),
            Err(_) => Decision::Run(None),
        },
    };
    let last_passed = run.book.read(|state| {
        state.history.node(&planned.id).attempts.iter().rfind(|attempt| attempt.passed()).cloned()
    });
    let (forecast, earlier, edits) = match decision {
        Decision::Reuse(earlier) => {
            let is_pinned = planned.stage < run.settings.first_stage;
            let forecast =
                doubt.filter(|_| !is_pinned).map_or(Forecast::Reused, Forecast::ReusedUnless);
            return (forecast, Event::Reused { node, number: earlier.number });
        }
        Decision::Recheck(earlier, edits) => (Forecast::Rechecked, Some(earlier), edits),
        Decision::Adopt | Decision::TakeAsDone => (Forecast::Reused, None, Default::default()),
        Decision::Withhold(cause) | Decision::Spare(cause) => {
            (Forecast::Refused(cause), last_passed, Default::default())
        }
        Decision::Continue(..) => (Forecast::Runs(None), last_passed, Default::default()),
        Decision::Run(reason) => (Forecast::Runs(reason), last_passed, Default::default()),
        Decision::Refuse(cause) => {
            let error = EngineError::NothingToSkipTo { node: planned.id.clone(), cause };
            (Forecast::Refused(error.to_string()), None, Default::default())
        }
    };
    let earlier = earlier.map(Arc::unwrap_or_clone).unwrap_or_default();
    let mut assumed =
        Attempt { verdict: Verdict::Ok, failure: None, checks: Vec::new(), ..earlier };
    assumed.outputs.extend(edits);
    assumed.ended_at = crate::clock::now();
    (forecast, Event::Ended { node, attempt: Arc::new(assumed) })
}

fn create_dry_folder(folder: &RunFolder, run: &Run, graph: Arc<Graph>) -> Result<()> {
    let Claim { lock: _lock, replayed, .. } = Claim::take(folder)?;
    if replayed.state.pass.is_some() {
        return Ok(());
    }
    let book = Book::new(replayed.state, Some(Journal::open(folder.journal(), replayed.length)?));
    book.record(Event::Opened { settings: run.settings.clone(), graph: Some(graph) })?;
    book.record(Event::Closed { outcome: Outcome::Dry })?;
    let views = Views::new(folder, &run.secrets);
    views.write_workflow(&run.plan)?;
    views.write_all(&book.into_state())
}
