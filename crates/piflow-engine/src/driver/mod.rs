//! Hosts the scheduler on this machine: worker threads carry out its jobs, and the calling thread
//! keeps time, listens for people, and writes the views.

mod baseline;
mod book;
mod mends;
mod monitor;
mod predict;
mod purse;
mod recover;
pub mod remote;
mod request;
mod run;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use piflow_core::plan::Plan;
use piflow_core::record::{Event, Graph, NodeIx, Outcome, Record, Settings};
use piflow_core::scheduler::{Progress, State, apply};

use self::book::Book;
use self::monitor::Monitor;
pub use self::predict::{Forecast, Prediction, predict};
pub use self::purse::Purse;
pub(crate) use self::recover::unchecked_change;
pub use self::request::{DEFAULT_MAX_CONCURRENT, check_args, default_settings};
pub(crate) use self::request::{own_program, settings_at};
pub(crate) use self::run::Run;
use crate::agent::{Defaults, Router};
use crate::attempt::place;
use crate::error::{EngineError, Result};
use crate::flow::{Runner, Session};
use crate::folder::journal::{Journal, Replayed, replay};
use crate::folder::lock::RunLock;
use crate::folder::questions::Marker;
use crate::folder::{RunFolder, control};
use crate::telemetry::otlp;
use crate::worktree::Worktree;

#[derive(Clone)]
pub struct Request {
    pub plan: Arc<Plan>,
    pub settings: Settings,
    /// Piflow's home folder.
    pub home: PathBuf,
    /// This binary, which also watches over the nodes' processes.
    pub program: PathBuf,
    /// Another run whose results may be reused.
    pub baseline: Option<RunFolder>,
    /// Return rather than wait for a person or for a usage limit to end.
    pub park: bool,
    /// Nobody will answer, so each question takes its default at once.
    pub unattended: bool,
    /// What the project's runs share. A flow needs it.
    pub runner: Option<Arc<Runner>>,
    /// The budget of the flow that this run is inside of, which takes the place of its own.
    pub purse: Option<Arc<Purse>>,
    /// The machines that do the work, if not this one.
    pub fleet: Option<Arc<dyn remote::Fleet>>,
}

/// What the driver's caller may want to show, in the order in which it happened.
#[derive(Clone, Debug)]
pub enum Notice {
    Opened {
        graph: Arc<Graph>,
        settings: Arc<Settings>,
        is_resumed: bool,
    },
    Changed {
        node: NodeIx,
        progress: Progress,
    },
    /// What an agent is doing just now.
    Activity {
        node: NodeIx,
        text: String,
    },
    Asked(Box<Marker>),
    Note(String),
}

/// The sole right to write to a run folder, and what its journal says.
pub struct Claim {
    folder: RunFolder,
    lock: RunLock,
    replayed: Replayed,
}

/// Finds, before anything runs, what would keep an agent from starting.
pub fn check_agents(request: &Request) -> Result<()> {
    // The agents and their keys are the workers' own.
    if request.fleet.is_some() {
        return remote::check(request);
    }
    if request.settings.replay.is_some() {
        return Ok(());
    }
    let (mut problems, mut plans) = (indexmap::IndexSet::new(), vec![&*request.plan]);
    while let Some(plan) = plans.pop() {
        plans.extend(plan.flow.iter().flat_map(|flow| flow.children.values()).map(Arc::as_ref));
        if plan.nodes.iter().any(|node| node.agent().is_some()) {
            let router = router(request, plan);
            let found = router.check_models(plan).into_iter().chain(router.check_programs(plan));
            let is_inner = !std::ptr::eq(plan, &*request.plan);
            let place = if is_inner { format!("in `{}`, ", plan.name) } else { String::new() };
            problems.extend(found.map(|problem| format!("{place}{problem}")));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(EngineError::NotReady(Vec::from_iter(problems))) }
}

/// The executor of the agent nodes that name none, if there are any.
pub fn implied_executor(request: &Request) -> Option<piflow_core::plan::Executor> {
    let implied = || router(request, &request.plan).implied_executor(&request.plan);
    (request.settings.replay.is_none() && request.fleet.is_none()).then(implied).flatten()
}

fn router(request: &Request, plan: &Plan) -> Router {
    let settings = &request.settings;
    let defaults = Defaults {
        provider: settings.provider.clone(),
        model: settings.model.clone(),
        thinking: settings.thinking,
        executor: settings.executor,
        node_executors: settings.node_executors.clone(),
    };
    Router::load(&request.home, defaults.covering_rounds(plan))
}

impl Claim {
    /// Creates the folder if need be, and waits for a dead driver's processes to be cleared away.
    pub fn take(folder: &RunFolder) -> Result<Self> {
        let lock = RunLock::acquire(folder)?;
        Ok(Self { folder: folder.clone(), lock, replayed: replay(&folder.journal())? })
    }

    pub fn state(&self) -> &State {
        &self.replayed.state
    }

    /// Fails if the request is not for the run that has begun here. Replayed and real results
    /// never share a run, so that one cannot pass for the other.
    pub fn check(&self, request: &Request) -> Result<()> {
        check_same_workflow(self.state(), request, &self.folder)?;
        let Some(pass) = &self.state().pass else { return Ok(()) };
        let (earlier, now) = (&pass.settings, &request.settings);
        let kind = match (&earlier.replay, &now.replay) {
            (Some(_), None) => "a replay",
            (None, Some(_)) => "a real run",
            _ if earlier.worktree.is_some() && now.worktree.is_none() => "a run in a worktree",
            _ => return Ok(()),
        };
        Err(EngineError::OtherKind { run: earlier.run.clone(), kind })
    }

    /// Writes the first records of a run, and waits until they would survive a power cut.
    pub(crate) fn found(&mut self, events: impl IntoIterator<Item = Event>) -> Result<()> {
        let mut journal = Journal::open(self.folder.journal(), self.replayed.length)?;
        for event in events {
            let record = Record { at: crate::clock::now(), event };
            journal.append(&record)?;
            apply(&mut self.replayed.state, &record)
                .expect("bug: a run begins with an unfounded record");
        }
        self.replayed.length = journal.length();
        journal.flusher()()?;
        self.folder.flush_entries()
    }

    /// Runs until the workflow ends, parks or is interrupted. The state's pass is closed, unless
    /// a fleet goes on with it after an interrupt.
    pub fn drive(
        self,
        request: &Request,
        interrupt: &AtomicBool,
        observe: &mut dyn FnMut(Notice),
    ) -> Result<State> {
        self.drive_until(request, &|| interrupt.load(Ordering::Relaxed), observe)
    }

    pub(crate) fn drive_until(
        self,
        request: &Request,
        interrupt: &dyn Fn() -> bool,
        observe: &mut dyn FnMut(Notice),
    ) -> Result<State> {
        self.check(request)?;
        let is_dry = self.state().history.pinned.as_ref().is_some_and(|pinned| pinned.is_dry);
        if let Some(fleet) = request.fleet.as_ref().filter(|_| !is_dry) {
            return remote::drive(self, &**fleet, request, interrupt, observe);
        }
        remote::check_is_here(&self.folder)?;
        let Self { folder, lock, replayed } = self;
        let session = |flow| Session::new(request, flow, &replayed.state, lock.for_reapers()?);
        let session = request.plan.flow.as_ref().map(session).transpose()?.map(Arc::new);
        let launcher = session.is_none().then(|| run::launcher(request, &lock)).transpose()?;
        if let Some(launcher) = launcher.as_ref().filter(|_| replayed.state.pass.is_none()) {
            launcher.warm_up(1);
        }
        // A replay would count its recorded tokens a second time.
        let _traced = request.settings.replay.is_none().then(|| otlp::trace(&folder));
        control::take(&folder);
        let journal = Journal::open(folder.journal(), replayed.length)?;
        let mut book = Book::new(replayed.state, Some(journal));
        loop {
            let mut run = Run::new(request, book, launcher.clone(), session.clone());
            run.equip()?;
            open_pass(&run, request)?;
            place::put_back(&run, None, run.book.read(State::orphans))?;
            run.sources.look_ahead(&run);
            let outcome = std::thread::scope(|scope| {
                let _dismissal = run.book.dismissal();
                for _ in 0..worker::count(&run) {
                    scope.spawn(|| worker::work(&run));
                }
                Monitor::new(&run, request, interrupt, observe).watch()
            });
            book = run.book;
            if outcome != Outcome::Superseded {
                run.worktree.as_ref().map_or(Ok(()), Worktree::close)?;
                return Ok(book.into_state());
            }
        }
    }
}

fn check_same_workflow(state: &State, request: &Request, folder: &RunFolder) -> Result<()> {
    let (earlier, now) = (state.pass.as_ref().map(|pass| &pass.settings), &request.settings);
    match earlier.filter(|earlier| earlier.name != now.name && earlier.source != now.source) {
        Some(earlier) => Err(EngineError::OtherWorkflow {
            folder: folder.root().into(),
            name: earlier.name.clone(),
        }),
        None => Ok(()),
    }
}

/// Squares the journal with the disk, then starts a pass.
fn open_pass(run: &Run, request: &Request) -> Result<()> {
    // The journal of a flow knows no files.
    if let Some(session) = &run.session {
        run.book.read(|state| session.note_opening(state))?;
    } else {
        recover::close_open_attempts(run)?;
        recover::observe_run_folder(run)?;
        if let Some(baseline) = &request.baseline {
            baseline::import(run, baseline)?;
        }
        mends::observe_workspace(run)?;
    }
    let mut graph = Graph::of(&run.plan);
    if request.fleet.is_some() {
        remote::separate_writers(&mut graph, &run.plan);
    }
    let is_known =
        run.book.read(|state| state.pass.as_ref().is_some_and(|pass| *pass.graph == graph));
    let graph = (!is_known).then(|| Arc::new(graph));
    run.book.record(Event::Opened { settings: run.settings.clone(), graph })
}
