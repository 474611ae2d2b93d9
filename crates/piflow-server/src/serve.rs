//! `piflowctl serve`: putting the parts together, and taking them down in order.

use std::fs::{File, TryLockError};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use axum::Router;
use piflow_engine::driver::remote::Fleet;
use piflow_engine::flow::{self, Runner, Setup};
use piflow_engine::{clock, folder, runtime};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use crate::http::{self, Guard, Limits, Token};
use crate::queue::{Capacity, Defaults, Queue};
use crate::runs::Runs;
use crate::store::Store;
use crate::triggers::cron::Cron;
use crate::triggers::events::Events;
use crate::{Kind, Log, Result, blocking, monitor, telegram};

/// How soon an edit, a tick of a schedule, or an answer from another process is noticed.
const TICK: Duration = Duration::from_millis(200);
const TIDY_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// A server that was just killed may hold its lock for a moment longer.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// For answers on their way out. A stream of events would otherwise keep the server for ever.
const LAST_ANSWERS: Duration = Duration::from_millis(500);
/// Wrong tokens are not rate-limited, so one that the network can try must not be guessable.
const SHORTEST_PUBLIC_TOKEN: usize = 16;

pub struct Options {
    /// Canonical.
    pub workspace: PathBuf,
    pub host: String,
    pub port: u16,
    pub limits: Limits,
    pub capacity: Capacity,
    pub defaults: Defaults,
    /// How long work under way gets to finish when the server is told to stop.
    pub grace: Duration,
    pub log: Log,
    /// The machines that do the work, if not this one.
    pub fleet: Option<Arc<dyn Fleet>>,
}

struct StopSignals([Signal; 2]);

/// Returns after SIGINT or SIGTERM. `ready` is called once requests are answered.
pub fn serve(options: Options, ready: impl FnOnce(SocketAddr, &Token)) -> Result<()> {
    let Options { workspace, host, port, limits, capacity, defaults, grace, log, fleet } = options;
    let _lock = lock_project(&workspace)?;
    let token = Token::load()?;
    let chat = telegram::Settings::from_environment()?;
    let events = Arc::new(Events::default());
    let runner =
        Runner::new(Setup { listeners: Some(events.clone()), fleet, ..Setup::of(&workspace)? });
    runner.secrets().add(token.secret());
    let store = Store::open(&flow::harness(&workspace).join("server.db"))?;
    let queue = Queue::open(runner, store, capacity, defaults, log)?;
    events.connect(&queue);
    let mut cron = Cron::load(&queue)?;

    let (listener, address) = runtime::block_on(listen(&host, port, &token))?;
    let mut signals = runtime::block_on(async { StopSignals::catch() })?;
    let runs = Runs::new(&workspace, Some(queue.clone()));
    let app = app(&queue, &runs, Guard::new(token.clone(), limits));
    // Before anybody is told of the server, so that its schedules count from before then.
    cron.tick(&queue, clock::timestamp(clock::now()))
        .unwrap_or_else(|it| (queue.log)(&format!("error: {it}")));
    chat.into_iter().for_each(|settings| telegram::start(settings, &queue, &runs));
    let workers = queue.start_workers();
    thread::spawn({
        let queue = queue.clone();
        move || keep_time(&queue, cron)
    });
    ready(address, &token);

    runtime::block_on(async {
        let (close, closed) = oneshot::channel::<()>();
        let server = tokio::spawn(http::serve(listener, app, async { drop(closed.await) }));
        signals.next().await;
        stop(&queue, workers, grace, &mut signals).await?;
        drop(close);
        let _ = tokio::time::timeout(LAST_ANSWERS, server).await;
        Ok(())
    })
}

fn app(queue: &Arc<Queue>, runs: &Arc<Runs>, guard: Arc<Guard>) -> Router {
    let api = http::start::Api { queue: queue.clone(), runs: runs.clone(), guard: guard.clone() };
    let guarded = http::runs::routes(runs.clone()).merge(http::start::routes(api.clone()));
    let open = http::openapi::routes().merge(http::webhook::routes(api)).merge(monitor::page());
    guard.app(guarded.merge(monitor::routes(runs.clone())), open)
}

async fn listen(host: &str, port: u16, token: &Token) -> Result<(TcpListener, SocketAddr)> {
    let cannot = |error| Kind::Internal.because(format!("cannot listen on {host}:{port}: {error}"));
    let listener = TcpListener::bind((host, port)).await.map_err(cannot)?;
    let address = listener.local_addr().map_err(cannot)?;
    if !address.ip().is_loopback() && token.secret().len() < SHORTEST_PUBLIC_TOKEN {
        let message =
            format!("beyond loopback, the token needs at least {SHORTEST_PUBLIC_TOKEN} characters");
        return Err(Kind::Invalid.because(message));
    }
    Ok((listener, address))
}

/// Two servers would each fire the project's schedules.
fn lock_project(workspace: &Path) -> Result<File> {
    let path = flow::harness(workspace).join("server.lock");
    let cannot = |error| Kind::Internal.because(format!("cannot lock {}: {error}", path.display()));
    folder::keep_out_of_git(&flow::harness(workspace)).map_err(cannot)?;
    let (file, start) = (File::create(&path).map_err(cannot)?, Instant::now());
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(cannot(error)),
            Err(TryLockError::WouldBlock) if start.elapsed() < LOCK_PATIENCE => {
                thread::sleep(TICK / 10)
            }
            Err(TryLockError::WouldBlock) => {
                let message =
                    format!("another `piflowctl serve` is serving {}", workspace.display());
                return Err(Kind::Conflict.because(message));
            }
        }
    }
}

fn keep_time(queue: &Queue, mut cron: Cron) {
    let (mut watched, mut last_error, mut next_tidying) = (None, None, Instant::now());
    loop {
        thread::sleep(TICK);
        let now = clock::now();
        let reloaded = queue.catalog.refreshed().map(drop);
        // Before parked runs are woken, so that a tick sees one that is about to expire as such.
        let error =
            reloaded.and(cron.tick(queue, clock::timestamp(now))).err().map(|it| it.message);
        queue.tend(&mut watched);
        if let Some(error) = error.as_ref().filter(|_| error != last_error) {
            (queue.log)(&format!("error: {error}"));
        }
        last_error = error;
        if Instant::now() >= next_tidying {
            next_tidying += TIDY_INTERVAL;
            queue.store.forget_old(now);
        }
    }
}

/// Requests are still answered meanwhile, so that a person can see and cancel what is left.
async fn stop(
    queue: &Arc<Queue>,
    workers: Vec<JoinHandle<()>>,
    grace: Duration,
    signals: &mut StopSignals,
) -> Result<()> {
    queue.wind_down();
    (queue.log)(&format!("stopping; work under way has {} s to finish", grace.as_secs()));
    let finishing = queue.clone();
    let mut finished = std::pin::pin!(blocking(move || {
        workers.into_iter().for_each(|worker| drop(worker.join()));
        finishing.finish()
    }));
    tokio::select! {
        finished = &mut finished => return finished,
        () = tokio::time::sleep(grace) => {}
        () = signals.next() => {}
    }
    queue.interrupt();
    finished.await
}

impl StopSignals {
    fn catch() -> Result<Self> {
        let catch = |kind| {
            signal(kind).map_err(|it| Kind::Internal.because(format!("cannot catch signals: {it}")))
        };
        Ok(Self([catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
