//! The state and its journal behind one lock. Any thread records an event here; the scheduler's
//! answers queue up for the workers and the monitor.
//!
//! A worker that ends a job takes the next one itself, so a chain of nodes wakes no other thread.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use piflow_core::record::{Event, Millis, NodeIx, Outcome, Record};
use piflow_core::scheduler::{Action, Job, State, apply};

use super::Notice;
use crate::clock;
use crate::error::{EngineError, Result};
use crate::folder::journal::Journal;
use crate::process::StopSignal;
use crate::sync::lock;

pub(crate) struct Book {
    inner: Mutex<Inner>,
    for_workers: Condvar,
    for_monitor: Condvar,
}

pub(super) enum Task {
    Job { node: NodeIx, job: Job, stop: StopSignal },
    Notify { node: NodeIx },
}

/// What has come up for the monitor since it last looked.
#[derive(Default)]
pub(super) struct News {
    pub notices: Vec<Notice>,
    pub questions: Vec<NodeIx>,
    pub sleepers: Vec<(NodeIx, Millis)>,
}

/// What a book without a journal of its own hands to whoever has the journal.
pub(super) enum Relayed {
    Record(Record),
    /// To be confirmed once the records before it are durable.
    Flush(Sender<()>),
}

/// Sends the workers home when dropped, also if the monitor panics.
pub(super) struct Dismissal<'b>(&'b Book);

#[derive(Default)]
struct Inner {
    state: State,
    /// Absent in a dry run.
    journal: Option<Journal>,
    relay: Option<Sender<Relayed>>,
    /// An event was applied that the journal lacks, so no later one may be written.
    is_journal_behind: bool,
    flushed_length: u64,
    tasks: VecDeque<Task>,
    busy_workers: usize,
    is_dismissed: bool,
    news: News,
    stops: HashMap<NodeIx, StopSignal>,
    singled_out: HashSet<NodeIx>,
}

impl Book {
    pub(super) fn new(state: State, journal: Option<Journal>) -> Self {
        let inner = Mutex::new(Inner { state, journal, ..Inner::default() });
        Self { inner, for_workers: Condvar::new(), for_monitor: Condvar::new() }
    }

    /// For one job on a fleet's worker.
    pub(super) fn relayed(state: State) -> (Self, Receiver<Relayed>) {
        let (book, (sender, receiver)) = (Self::new(state, None), mpsc::channel());
        book.lock().relay = Some(sender);
        (book, receiver)
    }

    pub(super) fn end_relay(&self) {
        self.lock().relay = None;
    }

    /// A book to which the journal's `records` have only just happened.
    pub(super) fn retelling(records: &[Record], journal: Journal) -> Self {
        let book = Self::new(State::default(), Some(journal));
        records.iter().for_each(|record| book.lock().apply_as_onlooker(record));
        book
    }

    /// Journals a record that another host of the scheduler has made and acted on.
    pub(super) fn adopt(&self, record: &Record) -> Result<()> {
        let mut inner = self.lock();
        inner.append(record).map(|()| inner.apply_as_onlooker(record))
    }

    pub fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.lock().state)
    }

    /// Journals the event and then applies it. After an error, it has not happened.
    pub fn record(&self, event: Event) -> Result<()> {
        let mut inner = self.lock();
        let added = inner.record(event)?;
        self.wake(&inner, added);
        Ok(())
    }

    pub fn announce(&self, notice: Notice) {
        self.lock().news.notices.push(notice);
    }

    /// Whether a person stopped this node, rather than the whole run.
    pub fn was_singled_out(&self, node: NodeIx) -> bool {
        self.lock().singled_out.contains(&node)
    }

    /// For events that the pass needs in order to end, even when the journal cannot take them.
    pub(super) fn insist(&self, event: Event) {
        let mut inner = self.lock();
        let added = inner.insist(event);
        self.wake(&inner, added);
    }

    pub fn fault(&self, error: &EngineError) {
        self.insist(Event::Faulted { node: None, error: error.into() });
    }

    /// Lets what is running finish and starts nothing more, unless the pass is ending already.
    pub fn wind_down(&self, outcome: Outcome) {
        let mut inner = self.lock();
        if inner.state.pass().stopping.is_none() {
            inner.insist(Event::Stopping { outcome });
        }
    }

    /// Waits until everything recorded so far would survive a power cut.
    pub fn flush(&self) -> Result<()> {
        let mut inner = self.lock();
        if let Some(relay) = inner.relay.clone() {
            drop(inner);
            let (confirmation, confirmed) = mpsc::channel();
            let is_sent = relay.send(Relayed::Flush(confirmation)).is_ok();
            let is_durable = is_sent && confirmed.recv().is_ok();
            return is_durable.then_some(()).ok_or(EngineError::JournalBehind);
        }
        let unflushed = inner.journal.as_ref().filter(|it| it.length() > inner.flushed_length);
        let Some((length, flush)) = unflushed.map(|it| (it.length(), it.flusher())) else {
            return Ok(());
        };
        drop(inner);
        flush()?;
        // Only now, or a second caller would go on while this flush is still under way.
        inner = self.lock();
        inner.flushed_length = inner.flushed_length.max(length);
        Ok(())
    }

    /// A worker's first task; absent once the pass is over.
    pub(super) fn first_task(&self) -> Option<Task> {
        self.take_task(self.lock())
    }

    /// Ends a worker's task with its answer, and waits for its next one.
    pub(super) fn next_task(&self, answer: Option<Event>) -> Option<Task> {
        let mut inner = self.lock();
        inner.busy_workers -= 1;
        let added = answer.map_or(0, |event| inner.insist(event));
        self.wake(&inner, added.saturating_sub(1));
        self.take_task(inner)
    }

    /// For a dry run, which has no workers.
    pub(super) fn queued_task(&self) -> Option<Task> {
        self.lock().tasks.pop_front()
    }

    /// Returns at once if there is something to act on, and otherwise after `patience`.
    pub(super) fn news(&self, patience: Duration) -> News {
        let mut inner = self.lock();
        let has_just_ended = inner.is_idle() && !inner.news.notices.is_empty();
        if inner.news.questions.is_empty() && inner.news.sleepers.is_empty() && !has_just_ended {
            inner = self
                .for_monitor
                .wait_timeout(inner, patience)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        std::mem::take(&mut inner.news)
    }

    /// How the pass ends, once no thread has anything left to do for it.
    pub(super) fn outcome(&self, park: bool) -> Option<Outcome> {
        let inner = self.lock();
        let is_quiet =
            inner.is_idle() && inner.news.questions.is_empty() && inner.news.sleepers.is_empty();
        is_quiet.then(|| inner.state.pass().outcome(&inner.state.history.usage, park)).flatten()
    }

    pub(super) fn stop_all(&self) {
        self.lock().stops.values().for_each(StopSignal::raise);
    }

    pub(super) fn stop_one(&self, node: NodeIx) {
        let mut inner = self.lock();
        if let Some(stop) = inner.stops.get(&node).cloned() {
            inner.singled_out.insert(node);
            stop.raise();
        }
    }

    pub(super) fn single_out(&self, node: NodeIx) {
        self.lock().singled_out.insert(node);
    }

    pub(super) fn dismissal(&self) -> Dismissal<'_> {
        self.lock().is_dismissed = false;
        Dismissal(self)
    }

    pub(super) fn into_state(self) -> State {
        self.inner.into_inner().unwrap_or_else(PoisonError::into_inner).state
    }

    fn take_task(&self, inner: MutexGuard<'_, Inner>) -> Option<Task> {
        let waited =
            self.for_workers.wait_while(inner, |it| it.tasks.is_empty() && !it.is_dismissed);
        let mut inner = waited.unwrap_or_else(PoisonError::into_inner);
        let task = inner.tasks.pop_front().filter(|_| !inner.is_dismissed)?;
        inner.busy_workers += 1;
        Some(task)
    }

    fn wake(&self, inner: &Inner, workers: usize) {
        (0..workers).for_each(|_| self.for_workers.notify_one());
        if inner.is_idle() || !inner.news.questions.is_empty() || !inner.news.sleepers.is_empty() {
            self.for_monitor.notify_one();
        }
    }

    /// A panic in a worker is reported as a fault, which needs the book to stay usable.
    fn lock(&self) -> MutexGuard<'_, Inner> {
        lock(&self.inner)
    }
}

impl Inner {
    fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.busy_workers == 0
    }

    /// Returns how many tasks that added.
    fn record(&mut self, event: Event) -> Result<usize> {
        let record = Record { at: clock::now(), event };
        self.append(&record)?;
        Ok(self.apply(&record))
    }

    fn insist(&mut self, event: Event) -> usize {
        let record = Record { at: clock::now(), event };
        if let Err(error) = self.append(&record) {
            self.is_journal_behind = true;
            self.stops.values().for_each(StopSignal::raise);
            let event = Event::Faulted { node: None, error: (&error).into() };
            self.apply(&Record { at: record.at, event });
        }
        self.apply(&record)
    }

    fn append(&mut self, record: &Record) -> Result<()> {
        if self.is_journal_behind {
            return Err(EngineError::JournalBehind);
        }
        if let Some(relay) = &self.relay {
            let sent = relay.send(Relayed::Record(record.clone()));
            return sent.map_err(|_| EngineError::JournalBehind);
        }
        self.journal.as_mut().map_or(Ok(()), |journal| journal.append(record))
    }

    fn apply_as_onlooker(&mut self, record: &Record) {
        self.apply(record);
        self.tasks.clear();
    }

    fn apply(&mut self, record: &Record) -> usize {
        let is_resumed = self.state.history.nodes().next().is_some();
        let actions =
            apply(&mut self.state, record).expect("bug: the driver made an unfounded record");
        match &record.event {
            Event::Opened { settings, .. } => {
                // What closing a dead driver's attempts set in motion belonged to its pass.
                (self.tasks, self.stops, self.singled_out) = Default::default();
                let graph = self.state.pass().graph.clone();
                let opened = Notice::Opened { graph, settings: settings.clone(), is_resumed };
                self.news = News { notices: vec![opened], ..News::default() };
            }
            Event::Placed { .. } => {}
            event => {
                let change =
                    |node| Notice::Changed { node, progress: self.state.pass().node(node).clone() };
                self.news.notices.extend(event.node().map(change));
            }
        }
        if let Some(node) =
            record.event.node().filter(|&it| self.state.pass().node(it).running.is_none())
            && !matches!(record.event, Event::Placed { .. } | Event::Call { .. })
        {
            self.stops.remove(&node);
        }
        let before = self.tasks.len();
        for action in actions {
            match action {
                Action::Start { node, job } => {
                    let stop = StopSignal::default();
                    self.stops.insert(node, stop.clone());
                    self.tasks.push_back(Task::Job { node, job, stop });
                }
                Action::Notify { node } => self.tasks.push_back(Task::Notify { node }),
                Action::Ask { node } => self.news.questions.push(node),
                Action::Sleep { node, until } => self.news.sleepers.push((node, until)),
            }
        }
        self.tasks.len() - before
    }
}

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.stop_all();
        self.0.lock().is_dismissed = true;
        self.0.for_workers.notify_all();
    }
}
