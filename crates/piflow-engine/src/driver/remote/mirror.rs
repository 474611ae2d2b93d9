//! Keeps the run folder as a local driver would, from the entries of a pass that runs elsewhere,
//! and passes on what people ask for.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io};

use piflow_core::record::{CallEvent, Event, Files, Outcome, Parked, Record, Version};
use piflow_core::scope;

use super::receipt::Receipt;
use super::transfer::{Transfer, changes, kept_for};
use super::{Entry, Fleet, Shelf, Signal, Tidings, lost_calls};
use crate::clock;
use crate::driver::monitor::Monitor;
use crate::driver::{Notice, Request, Run, recover};
use crate::error::{At, EngineError, Result};
use crate::files::names::{to_path, to_text};
use crate::files::{Found, copy_tree, stat};
use crate::flow::outbox::Outbox;
use crate::flow::{self, Emission};
use crate::folder::{RECORD_FOLDER, control};

const TICK: Duration = Duration::from_millis(25);
/// A quiet run is asked for news less and less often, down to this.
const LONGEST_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Mirror<'a> {
    run: &'a Run,
    fleet: &'a dyn Fleet,
    shelf: Arc<dyn Shelf>,
    receipt: &'a Receipt,
    monitor: Monitor<'a>,
    /// The position of the next entry.
    position: usize,
    /// How many of the records to come the journal has already.
    known_records: usize,
    /// What the files should hold, by the entries so far.
    expected: Files,
    unsent: VecDeque<Signal>,
    /// The hashes of the questions whose replies have been passed on.
    answered: HashSet<String>,
    is_paused: bool,
    /// Said once, however long it lasts.
    is_in_trouble: bool,
}

impl<'a> Mirror<'a> {
    pub fn new(
        run: &'a Run,
        request: &'a Request,
        fleet: &'a dyn Fleet,
        receipt: &'a Receipt,
        records: usize,
        signals: Vec<Signal>,
        observe: &'a mut dyn FnMut(Notice),
    ) -> Result<Self> {
        let (shelf, order) = (fleet.shelf(), &receipt.order);
        Ok(Self {
            expected: Transfer { store: &run.store, shelf: &shelf }.receive_list(order.luggage)?,
            monitor: Monitor::new(run, request, &|| false, observe),
            position: order.base,
            known_records: records.saturating_sub(order.base),
            unsent: signals.into(),
            answered: HashSet::new(),
            is_paused: order.is_paused,
            is_in_trouble: false,
            run,
            fleet,
            shelf,
            receipt,
        })
    }

    /// Returns whether the pass has closed.
    pub fn follow(mut self, interrupt: &dyn Fn() -> bool) -> Result<bool> {
        let run = self.run;
        let is_closed = || run.book.read(|state| state.pass().closed.is_some());
        let is_leaving =
            || interrupt() || run.runner.as_ref().is_some_and(|it| it.is_winding_down());
        let (mut interval, mut due) = (TICK, Instant::now());
        self.monitor.begin()?;
        loop {
            self.monitor.take_in(run.book.news(Duration::ZERO))?;
            self.monitor.keep_up()?;
            if is_closed() || is_leaving() {
                break;
            }
            self.attend();
            if Instant::now() >= due || (!self.unsent.is_empty() && !self.is_in_trouble) {
                let has_news = self.pass_on() | self.catch_up()?;
                interval = if has_news { TICK } else { LONGEST_INTERVAL.min(interval * 2) };
                due = Instant::now() + interval;
            } else {
                std::thread::sleep(TICK);
            }
        }
        self.monitor.flush()?;
        if let Some(session) = run.session.as_ref().filter(|_| is_closed()) {
            run.book.read(|state| session.note_closing(state))?;
        }
        self.monitor.write_views().map(|()| is_closed())
    }

    fn attend(&mut self) {
        let run = self.run;
        self.unsent.extend(control::take(&run.folder).into_iter().map(|request| match request {
            control::Request::Cancel => Signal::Stop(Outcome::Cancelled),
            control::Request::Stop(id) => Signal::StopNode(id),
        }));
        if !self.is_paused && flow::is_paused(run.settings.roots.workspace.as_ref()) {
            self.is_paused = true;
            self.unsent.push_back(Signal::Stop(Outcome::Parked(Parked::Paused)));
        }
        for (_, marker) in &self.monitor.questions {
            let Some(reply) = marker.waiting_reply(&run.folder) else { continue };
            if self.answered.insert(marker.hash.clone()) {
                let (hash, answer) = (marker.hash.clone(), marker.answer(reply, clock::now()));
                self.unsent.push_back(match recover::has_hand_edits(run) {
                    true => Signal::Stop(Outcome::Superseded),
                    false => Signal::Answer { hash, answer },
                });
            }
        }
    }

    /// Returns whether a signal went out. One that the pass can no longer take stays until the
    /// entries say that it has closed.
    fn pass_on(&mut self) -> bool {
        let waiting = self.unsent.len();
        while self.unsent.front().is_some_and(|it| self.fleet.signal(&self.receipt.id, it).is_ok())
        {
            self.unsent.pop_front();
        }
        if !self.unsent.is_empty() {
            std::thread::sleep(TICK);
        }
        self.unsent.len() < waiting
    }

    /// Returns whether there was anything new.
    fn catch_up(&mut self) -> Result<bool> {
        let (entries, is_abandoned) = match self.fleet.entries(&self.receipt.id, self.position) {
            Ok(Tidings::Entries(entries)) => (entries, false),
            Ok(Tidings::Abandoned(entries)) => (entries, true),
            Ok(Tidings::Unknown) => {
                return Err(EngineError::Fleet(io::Error::other(format!(
                    "neither Temporal nor the store knows the workflow `{}`. If it is lost for \
                     good, delete {}; whatever it did that is not in this folder is then done again",
                    self.receipt.id,
                    Receipt::path(&self.run.folder).display()
                ))));
            }
            Err(trouble) => {
                if !std::mem::replace(&mut self.is_in_trouble, true) {
                    self.note(format!("waiting: {trouble}"));
                }
                return Ok(false);
            }
        };
        self.is_in_trouble = false;
        let has_news = !entries.is_empty();
        for entry in entries {
            self.take(entry)?;
            self.position += 1;
        }
        if is_abandoned {
            self.close_abandoned()?;
        }
        Ok(has_news)
    }

    /// A record comes after its files, so a crash in between only makes them arrive again.
    fn take(&mut self, entry: Entry) -> Result<()> {
        let (run, mut files) = (self.run, changes(&entry));
        if self.known_records > 0 {
            self.known_records -= usize::from(matches!(entry, Entry::Record(_)));
            self.expected.extend(files);
            return Ok(());
        }
        let transfer = Transfer { store: &run.store, shelf: &self.shelf };
        if let Entry::Record(record) = &entry {
            transfer.keep(kept_for(&record.event))?;
        }
        files.retain(|key, version| self.expected.get(key) != Some(version));
        self.set_aside_edits(&files)?;
        transfer.receive(&run.settings.roots, &files)?;
        self.expected.extend(files);
        match entry {
            Entry::Record(record) => self.adopt(record),
            Entry::Files(_) => Ok(()),
            Entry::Audit(line) => run.runner.iter().try_for_each(|it| it.take_over_audit(&line)),
            Entry::Draft(line) => Outbox::open(run.settings.roots.workspace.as_ref())?.post(&line),
            Entry::Emitted { run: emitter, started_at, step, event, payload, depth } => {
                let (step, event, payload) = (&*step, &*event, &payload);
                let emission = Emission {
                    plan: &run.plan,
                    run: &emitter,
                    started_at,
                    step,
                    event,
                    payload,
                    depth,
                };
                let emitted = run.runner.as_ref().map_or(Ok(()), |runner| runner.emit(&emission));
                emitted.map_err(|cause| {
                    EngineError::NotReady(vec![format!("`{event}` could not be emitted: {cause}")])
                })
            }
            Entry::Note(text) => {
                self.note(text);
                Ok(())
            }
        }
    }

    /// No worker saw what a person changed here meanwhile, so it is kept rather than overwritten.
    fn set_aside_edits(&self, files: &Files) -> Result<()> {
        let (run, roots) = (self.run, &self.run.settings.roots);
        let paths = files.keys().filter(|key| !scope::contains(RECORD_FOLDER, key));
        let found = paths.map(|key| roots.path(key)).filter_map(|path| {
            Some(Found { stat: stat(&path).filter(|stat| !stat.is_folder())?, path })
        });
        for seen in run.hashes.look_at(found.collect(), None) {
            let key = run.key(&seen.path);
            let holds = |files: &Files| match (files.get(&key), &seen.version) {
                (Some(Some(Version::File { digest, .. })), Version::File { digest: found, .. }) => {
                    digest == found
                }
                (version, found) => version.is_some_and(|it| it.as_ref() == Some(found)),
            };
            if !holds(&self.expected) && !holds(files) {
                let folder = run.folder.record("set-aside").join(clock::now().to_string());
                let copy = folder.join(to_path(&key.replace("{{WORKSPACE}}", "workspace")));
                fs::create_dir_all(&folder).at("create", &folder)?;
                copy_tree(&seen.path, &to_text(&copy))?;
                self.note(format!(
                    "`{key}` changed both here and on a worker; yours is now {}",
                    copy.display()
                ));
            }
        }
        Ok(())
    }

    fn adopt(&mut self, record: Record) -> Result<()> {
        let run = self.run;
        let decided = match &record.event {
            Event::Answered { node, answer } => Some((*node, None, answer)),
            Event::Call { node, event: CallEvent::Answered { id, answer }, .. } => {
                Some((*node, Some(id), answer))
            }
            _ => None,
        };
        let Some((node, id, answer)) = decided else { return run.book.adopt(&record) };
        // The question may have come in the same breath as its answer.
        self.monitor.take_in(run.book.news(Duration::ZERO))?;
        run.book.adopt(&record)?;
        let questions = &mut self.monitor.questions;
        let settled = questions
            .extract_if(.., |(asker, it)| *asker == node && id.is_none_or(|id| *id == it.node_id));
        for (_, mut marker) in settled {
            marker.resolve(answer);
            marker.write(&run.folder)?;
            if let Some(session) = &run.session {
                session.note_decision(&run.plan.nodes[node.index()].id, &marker.node_id, answer)?;
            }
        }
        Ok(())
    }

    fn close_abandoned(&self) -> Result<()> {
        let run = self.run;
        let events: Vec<_> = run.book.read(|state| {
            let nodes = state.pass().selected().filter(|_| state.pass().closed.is_none());
            let lost = nodes.flat_map(|node| lost_calls(state, node));
            let closing = Event::Closed { outcome: Outcome::Cancelled };
            lost.chain(state.pass().closed.is_none().then_some(closing)).collect()
        });
        self.note(format!("the workflow `{}` was ended on Temporal", self.receipt.id));
        events.into_iter().try_for_each(|event| run.book.record(event))
    }

    fn note(&self, text: String) {
        self.run.book.announce(Notice::Note(self.run.secrets.mask(&text).into_owned()));
    }
}
