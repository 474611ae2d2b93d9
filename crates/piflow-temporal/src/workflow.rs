//! The Temporal workflow of one pass. It only turns the host's decisions into activities and
//! timers, and what Temporal reports into calls of the host.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use piflow_core::record::{Millis, Outcome};
use piflow_engine::driver::remote::{Done, Entry, Signal, Standing};
use temporalio_common::RetryPolicy;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, ContinueAsNewOptions, SyncWorkflowContext,
    TimerOptions, WaitConditionOptions, WorkflowCancellationToken, WorkflowContext,
    WorkflowContextView, WorkflowResult,
};

use crate::activities::Activities;
use crate::host::{Briefing, Course, Dispatch, Host, Report, Ticket};

/// A worker that has been silent for this long is lost.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// Temporal demands a limit. The engine has its own for every attempt and call.
const LONGEST_ACTIVITY: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
const LONGEST_ARCHIVING: Duration = Duration::from_secs(300);

#[workflow]
pub struct Pass {
    host: Host,
    /// A handler has changed the host since its last turn.
    is_stirred: bool,
}

/// What the workflow waits for. Nothing is cancelled along with the workflow, since a cancelled
/// pass still has to hear how its jobs ended.
#[derive(Default)]
struct Pending {
    errands: Vec<(Ticket, WorkflowCancellationToken, LocalBoxFuture<'static, Option<Done>>)>,
    timers: Vec<(Millis, LocalBoxFuture<'static, ()>)>,
}

#[workflow_methods]
impl Pass {
    #[init]
    fn new(_: &WorkflowContextView, course: Course) -> Self {
        Self { host: Host::resume(course), is_stirred: false }
    }

    #[run(name = "piflow")]
    pub async fn run(ctx: &mut WorkflowContext<Self>) -> WorkflowResult<()> {
        let mut pending = Pending::default();
        let mut is_cancelled = false;
        loop {
            let (now, is_long) = (millis(ctx.workflow_time()), ctx.continue_as_new_suggested());
            let turn = ctx.state_mut(|pass| {
                pass.is_stirred = false;
                if is_cancelled {
                    pass.host.stop(Outcome::Cancelled, now);
                }
                pass.host.turn(now, is_long)
            });
            if ctx.state(|pass| pass.host.is_closed()) {
                return archive(ctx).await;
            }
            if let Some(course) = ctx.state(|pass| pass.host.handover()) {
                ctx.continue_as_new(course, ContinueAsNewOptions::default())?;
            }
            turn.dispatches.into_iter().for_each(|dispatch| pending.hand_out(ctx, dispatch));
            let recalled = pending.errands.iter().filter(|it| turn.recalls.contains(&it.0));
            recalled.for_each(|(_, token, _)| token.cancel());
            turn.wake_at.into_iter().for_each(|at| pending.wake_by(ctx, at, now));

            let ended = pending.next(ctx, is_cancelled).await;
            is_cancelled = ctx.cancellation_token().is_cancelled();
            let now = millis(ctx.workflow_time());
            ctx.state_mut(|pass| {
                ended.into_iter().for_each(|(ticket, done)| pass.host.conclude(ticket, done, now));
            });
        }
    }

    #[signal]
    pub fn signal(&mut self, ctx: &mut SyncWorkflowContext<Self>, signal: Signal) {
        self.is_stirred = true;
        self.host.signal(signal, millis(ctx.workflow_time()));
    }

    /// Not an update, although the job waits for its standing: the SDK's core can panic when many
    /// updates arrive at once.
    #[signal]
    pub fn report(&mut self, ctx: &mut SyncWorkflowContext<Self>, report: Report) {
        self.is_stirred = true;
        self.host.report(report, millis(ctx.workflow_time()));
    }

    /// Takes the ticket, and how many entries it has reported.
    #[query]
    pub fn standing(&self, _: &WorkflowContextView, asked: [u64; 2]) -> Option<Standing> {
        self.host.standing(asked[0], asked[1] as usize)
    }

    #[query]
    pub fn entries(&self, _: &WorkflowContextView, from: usize) -> Vec<Entry> {
        self.host.entries(from)
    }

    /// Takes the ticket, and the position of the first entry that the worker lacks.
    #[query]
    pub fn brief(&self, _: &WorkflowContextView, asked: [u64; 2]) -> Option<Briefing> {
        self.host.brief(asked[0], asked[1] as usize)
    }
}

impl Pending {
    fn hand_out(&mut self, ctx: &WorkflowContext<Pass>, dispatch: Dispatch) {
        let Dispatch { ticket, node, queue } = dispatch;
        let token = WorkflowCancellationToken::new();
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ACTIVITY)
            .activity_id(format!("{node}#{ticket}"))
            .maybe_task_queue(queue)
            .heartbeat_timeout(HEARTBEAT_TIMEOUT)
            // Only the host knows what may be repeated.
            .retry_policy(RetryPolicy::builder().maximum_attempts(1).build())
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
            .cancellation_token(token.clone())
            // Or the worker that hosts the workflow would be first in line for every job.
            .do_not_eagerly_execute(true)
            .build();
        let ctx = ctx.clone();
        let done = async move {
            ctx.execute_activity(Activities::errand, ticket, options).await.ok().flatten()
        };
        self.errands.push((ticket, token, done.boxed_local()));
    }

    fn wake_by(&mut self, ctx: &WorkflowContext<Pass>, at: Millis, now: Millis) {
        if self.timers.iter().all(|(due, _)| *due > at) {
            let options =
                TimerOptions::builder(Duration::from_millis(at - now).min(LONGEST_ACTIVITY))
                    .cancellation_token(WorkflowCancellationToken::new())
                    .build();
            let ctx = ctx.clone();
            self.timers
                .push((at, async move { ctx.timer(options).map(|_| ()).await }.boxed_local()));
        }
    }

    /// Returns when anything has happened, with the errands that have ended. It polls in a fixed
    /// order, as a replay requires.
    async fn next(
        &mut self,
        ctx: &WorkflowContext<Pass>,
        is_cancelled: bool,
    ) -> Vec<(Ticket, Option<Done>)> {
        let mut options = WaitConditionOptions::default();
        options.cancellation_token = is_cancelled.then(WorkflowCancellationToken::new);
        let mut stirred = pin!(ctx.wait_condition_with_options(|pass| pass.is_stirred, options));
        poll_fn(|context| {
            let (mut ended, timers) = (Vec::new(), self.timers.len());
            self.errands.retain_mut(|(ticket, _, errand)| match errand.poll_unpin(context) {
                Poll::Ready(done) => {
                    ended.push((*ticket, done));
                    false
                }
                Poll::Pending => true,
            });
            self.timers.retain_mut(|(_, timer)| timer.poll_unpin(context).is_pending());
            let has_news = !ended.is_empty()
                || self.timers.len() < timers
                || stirred.as_mut().poll(context).is_ready();
            if has_news { Poll::Ready(ended) } else { Poll::Pending }
        })
        .await
    }
}

/// Temporal forgets a workflow after a while, and answers no query without a worker.
async fn archive(ctx: &WorkflowContext<Pass>) -> WorkflowResult<()> {
    let options = ActivityOptions::with_start_to_close_timeout(LONGEST_ARCHIVING)
        .cancellation_token(WorkflowCancellationToken::new())
        .build();
    let entries = ctx.state(|pass| pass.host.entries(0));
    Ok(ctx.execute_activity(Activities::archive, entries, options).await?)
}

fn millis(time: Option<SystemTime>) -> Millis {
    let since = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    since.as_millis() as Millis
}
