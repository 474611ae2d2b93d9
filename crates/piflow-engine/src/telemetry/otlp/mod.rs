//! OpenTelemetry traces of the runs that this process drives, sent over OTLP/HTTP.
//!
//! The spans are read from the journal, so neither the scheduler nor an attempt knows of them. A
//! run only ever waits for its own journal to be read; the network is one thread's business.

mod config;
mod conventions;
mod proto;
mod send;
mod spans;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use tokio::sync::watch;

use self::config::Config;
use self::proto::Span;
use self::send::Sender;
use self::spans::{Context, Tracer};
use crate::folder::{Replayed, RunFolder};
use crate::runtime;
use crate::secrets::Secrets;
use crate::sync::lock;

/// While the collector is away, spans beyond these are dropped.
const MOST_QUEUED: usize = 100_000;

static REPORT: OnceLock<fn(&str)> = OnceLock::new();
/// Set up when the first run is driven.
static EXPORTER: OnceLock<Option<Exporter>> = OnceLock::new();

/// Sends what is left when it is dropped, for a bounded time.
pub struct Tracing(());

/// A run is traced for as long as this lives.
pub(crate) struct Traced {
    exporter: &'static Exporter,
    root: PathBuf,
}

struct Exporter {
    config: Config,
    secrets: Secrets,
    runs: Mutex<HashMap<PathBuf, Source>>,
    queue: Mutex<Vec<Span>>,
    /// Raised when the process ends. Its one receiver goes when all has been sent.
    closing: watch::Sender<bool>,
    /// The problems that have been told, each of which is told once.
    told: Mutex<Vec<String>>,
}

struct Source {
    journal: PathBuf,
    replayed: Replayed,
    tracer: Tracer,
}

/// Has this process trace its runs if the environment asks for that. `report` gets what goes wrong.
pub fn enable(report: fn(&str)) -> Tracing {
    REPORT.get_or_init(|| report);
    Tracing(())
}

/// For the holder of the run's lock, before it records anything.
pub(crate) fn trace(folder: &RunFolder) -> Option<Traced> {
    let report = REPORT.get()?;
    let mut sender = None;
    let exporter = EXPORTER.get_or_init(|| {
        let set_up = Config::from_environment()?.and_then(|config| {
            sender = Some(Sender::new(&config)?);
            Ok(Exporter::new(config))
        });
        set_up.inspect_err(|problem| report(&format!("no traces are sent: {problem}"))).ok()
    });
    let exporter = exporter.as_ref()?;
    if let Some(sender) = sender {
        runtime::handle().spawn(exporter.export(sender, exporter.closing.subscribe()));
    }
    exporter.follow(folder)
}

impl Exporter {
    fn new(config: Config) -> Self {
        let (runs, queue, closing, told) = Default::default();
        Self { config, secrets: Secrets::from_environment(), runs, queue, closing, told }
    }

    fn follow(&'static self, folder: &RunFolder) -> Option<Traced> {
        let root = folder.root().to_owned();
        let tracer = Tracer::new(self.config.sampler, self.secrets.clone());
        let mut source =
            Source { journal: folder.journal(), replayed: Replayed::default(), tracer };
        // Earlier drivers have sent these, but for the end of a pass that crashed.
        source.read();
        let parent = self.calling_step(&root).or(self.config.parent);
        self.enqueue(source.tracer.take_over(&source.replayed.state, parent));
        lock(&self.runs).insert(root.clone(), source);
        Some(Traced { exporter: self, root })
    }

    /// A child run's folder lies in its parent's, and is named for the call.
    fn calling_step(&self, child: &Path) -> Option<Context> {
        let mut runs = lock(&self.runs);
        let parent = runs.get_mut(child.parent()?)?;
        self.enqueue(parent.read());
        parent.tracer.call_named(child.file_name()?.to_str()?)
    }

    fn enqueue(&self, mut spans: Vec<Span>) {
        let mut queue = lock(&self.queue);
        let room = MOST_QUEUED - queue.len();
        if spans.len() > room {
            self.tell("they came faster than the collector took them".into());
            spans.truncate(room);
        }
        queue.append(&mut spans);
    }

    async fn export(&'static self, sender: Sender, mut closing: watch::Receiver<bool>) {
        let mut is_last = false;
        while !is_last {
            let closed = closing.wait_for(|is_closing| *is_closing);
            is_last = tokio::time::timeout(self.config.interval, closed).await.is_ok();
            let read = || lock(&self.runs).values_mut().for_each(|it| self.enqueue(it.read()));
            tokio::task::block_in_place(read);
            let mut spans = std::mem::take(&mut *lock(&self.queue)).into_iter();
            while spans.len() > 0 {
                let batch = spans.by_ref().take(self.config.batch_size).collect();
                if let Err(problem) = sender.send(batch, &closing).await {
                    self.tell(problem);
                }
            }
        }
    }

    fn tell(&self, problem: String) {
        let mut told = lock(&self.told);
        if let Some(report) = REPORT.get().filter(|_| !told.contains(&problem)) {
            let collector = crate::http::origin(&self.config.url);
            report(&self.secrets.mask(&format!("spans for {collector} were lost: {problem}")));
            told.push(problem);
        }
    }
}

impl Source {
    /// The spans that have ended since the last time. A journal that cannot be read is the
    /// driver's to report.
    fn read(&mut self) -> Vec<Span> {
        let Self { journal, replayed, tracer } = self;
        replayed.catch_up(journal, &mut |line, record, state| tracer.see(line, record, state)).ok();
        tracer.take_ended()
    }
}

impl Drop for Traced {
    fn drop(&mut self) {
        let source = lock(&self.exporter.runs).remove(&self.root);
        source.into_iter().for_each(|mut source| self.exporter.enqueue(source.read()));
    }
}

impl Drop for Tracing {
    fn drop(&mut self) {
        let Some(Some(exporter)) = EXPORTER.get() else { return };
        exporter.closing.send_replace(true);
        let deadline = Instant::now() + exporter.config.last_wait;
        let sent =
            async { tokio::time::timeout_at(deadline.into(), exporter.closing.closed()).await };
        if runtime::block_on(sent).is_err() {
            exporter.tell(send::TOO_SLOW.into());
        }
    }
}
