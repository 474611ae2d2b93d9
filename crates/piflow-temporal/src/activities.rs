//! What a worker does for the workflow.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use piflow_core::record::Event;
use piflow_engine::driver::remote::{Done, Entry, Errand, Link, Standing};
use piflow_engine::runtime::block_on;
use temporalio_client::{Client, WorkflowHandle, WorkflowQueryOptions, WorkflowSignalOptions};
use temporalio_macros::activities;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::connection::within;
use crate::explain;
use crate::host::{Briefing, Report, Ticket};
use crate::replicas::Replicas;
use crate::store::{self, Store};
use crate::workflow::Pass;

/// Also how soon a job hears that it is recalled.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Activities {
    pub store: Store,
    pub replicas: Replicas,
    pub log: fn(&str),
}

/// One errand's line to its workflow.
struct Line {
    client: Client,
    workflow: String,
    ticket: Ticket,
    reported: usize,
    is_recalled: Arc<AtomicBool>,
    log: fn(&str),
}

#[activities]
impl Activities {
    /// Absent if it was given up. It never fails, since a failure's text would enter the history.
    #[activity(name = "piflow-errand")]
    pub async fn errand(
        self: Arc<Self>,
        ctx: ActivityContext,
        ticket: Ticket,
    ) -> Result<Option<Done>, ActivityError> {
        let is_recalled = Arc::new(AtomicBool::new(false));
        let mut line = Line {
            client: ctx.client(),
            workflow: workflow_id(&ctx),
            ticket,
            reported: 0,
            is_recalled: is_recalled.clone(),
            log: self.log,
        };
        // A thread of its own, because the engine blocks on the runtime.
        let (sender, mut receiver) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || drop(sender.send(self.carry_out(&mut line))));
        loop {
            tokio::select! {
                done = &mut receiver => return Ok(done.ok().flatten()),
                () = tokio::time::sleep(HEARTBEAT / 2) => drop(ctx.record_heartbeat(()).await),
                () = ctx.cancelled(), if !is_recalled.load(Ordering::Relaxed) => {
                    is_recalled.store(true, Ordering::Relaxed);
                }
            }
        }
    }

    #[activity(name = "piflow-archive")]
    pub async fn archive(
        self: Arc<Self>,
        ctx: ActivityContext,
        entries: Vec<Entry>,
    ) -> Result<(), ActivityError> {
        let id = workflow_id(&ctx);
        self.store.write(&store::pass(&id), serde_json::to_vec(&entries)?).await?;
        tokio::task::spawn_blocking(move || self.replicas.remove(&id));
        Ok(())
    }
}

impl Activities {
    fn carry_out(&self, line: &mut Line) -> Option<Done> {
        let known = self.replicas.take(&line.workflow);
        let position = known.as_ref().map_or(0, |lease| lease.replica.position());
        let Briefing { errand, is_too_late, order, entries } = line.briefing(position)?;
        if is_too_late {
            let answer = Some(Event::Suspended { node: errand.node(), until: None });
            return Some(Done { answer, ..Done::default() });
        }
        let made = known.map(Ok).or_else(|| Some(self.replicas.make(&line.workflow, order?)))?;
        let outcome = made.and_then(|mut lease| {
            (self.log)(&format!("{}: {}", line.workflow, lease.replica.describe(errand)));
            let done = lease.replica.carry_out(entries, errand, line)?;
            Ok(done.inspect(|_| self.replicas.give_back(lease)))
        });
        outcome.unwrap_or_else(|error| {
            (self.log)(&format!("error: {}: {error}", line.workflow));
            let node = matches!(errand, Errand::Job(..)).then(|| errand.node());
            let answer = Some(Event::Faulted { node, error: (&error).into() });
            Some(Done { answer, ..Done::default() })
        })
    }
}

impl Line {
    fn briefing(&self, position: usize) -> Option<Briefing> {
        self.persist(|| {
            let asked = [self.ticket, position as u64];
            block_on(self.handle().query(Pass::brief, asked, query_options()))
                .map_err(|it| explain(&it))
        })?
    }

    /// Tries until it works, or until the errand is recalled and it still does not.
    fn persist<T>(&self, call: impl Fn() -> Result<T, String>) -> Option<T> {
        for failures in 0.. {
            let is_last = self.is_recalled();
            match call() {
                Ok(answer) => return Some(answer),
                Err(_) if is_last => break,
                Err(cause) if failures == 1 => {
                    (self.log)(&format!("{}: waiting for Temporal: {cause}", self.workflow));
                }
                Err(_) => {}
            }
            std::thread::sleep(RETRY_PAUSE.mul_f64(0.5 + fastrand::f64()));
        }
        None
    }

    fn handle(&self) -> WorkflowHandle<Client, Pass> {
        self.client.get_workflow_handle(&self.workflow)
    }
}

impl Link for Line {
    fn report(&mut self, entries: Vec<Entry>) -> bool {
        let report = Report { ticket: self.ticket, from: self.reported, entries };
        self.reported += report.entries.len();
        let send = || {
            let options =
                WorkflowSignalOptions::builder().rpc_options(within(CALL_TIMEOUT)).build();
            block_on(self.handle().signal(Pass::report, report.clone(), options))
                .map_err(|it| explain(&it))
        };
        self.persist(send).is_some()
    }

    /// Temporal takes a signal from anybody, so only the host can say that the job is still ours.
    fn standing(&self) -> Standing {
        let ask = || {
            let asked = [self.ticket, self.reported as u64];
            let standing = block_on(self.handle().query(Pass::standing, asked, query_options()));
            standing.map_err(|it| explain(&it))?.ok_or("the report has not arrived".into())
        };
        self.persist(ask).unwrap_or(Standing::Void)
    }

    fn is_recalled(&self) -> bool {
        self.is_recalled.load(Ordering::Relaxed)
    }
}

fn query_options() -> WorkflowQueryOptions {
    WorkflowQueryOptions::builder().rpc_options(within(CALL_TIMEOUT)).build()
}

fn workflow_id(ctx: &ActivityContext) -> String {
    ctx.info().workflow_id.clone().unwrap_or_default()
}
