//! The driver's own thread: timers, requests and answers from outside, views and flushes.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use piflow_core::record::{Answer, Event, Millis, NodeIx, Outcome};

use super::book::News;
use super::{Notice, Request, Run, recover};
use crate::clock;
use crate::error::Result;
use crate::folder::control;
use crate::folder::questions::Marker;
use crate::views::Views;

/// How soon a signal, a request or an answer is noticed.
const TICK: Duration = Duration::from_millis(40);
/// With one tick, this keeps the views within 250 ms of the journal.
const VIEW_INTERVAL: Duration = Duration::from_millis(150);
/// Views grow with the graph and hold up the workers, so those of a huge one are written less often.
const IDLE_PER_VIEW: u32 = 9;
/// The most file-only work that a power cut makes a run do again.
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Monitor<'a> {
    run: &'a Run,
    request: &'a Request,
    interrupt: &'a dyn Fn() -> bool,
    observe: &'a mut dyn FnMut(Notice),
    views: Views,
    pub questions: Vec<(NodeIx, Marker)>,
    sleepers: Vec<(NodeIx, Millis)>,
    stopping: Option<Outcome>,
    opened: Instant,
    next_view: Instant,
    flushed: Instant,
    /// A model has been paid since the last flush.
    owes_flush: bool,
}

impl<'a> Monitor<'a> {
    pub fn new(
        run: &'a Run,
        request: &'a Request,
        interrupt: &'a dyn Fn() -> bool,
        observe: &'a mut dyn FnMut(Notice),
    ) -> Self {
        let now = Instant::now();
        Self {
            views: Views::new(&run.folder, &run.secrets),
            questions: Vec::new(),
            sleepers: Vec::new(),
            stopping: None,
            opened: now,
            next_view: now + VIEW_INTERVAL,
            flushed: now,
            owes_flush: false,
            run,
            request,
            interrupt,
            observe,
        }
    }

    /// Returns when the pass is closed.
    pub fn watch(mut self) -> Outcome {
        let book = &self.run.book;
        let report = |result: Result<()>| result.unwrap_or_else(|error| book.fault(&error));
        let session = self.run.session.as_deref();
        report(self.begin());
        let mut patience = Duration::ZERO;
        let outcome = loop {
            report(self.take_in(book.news(patience)));
            report(self.attend());
            report(self.keep_up());
            if let Some(outcome) = book.outcome(self.request.park) {
                break outcome;
            }
            patience = TICK;
        };
        self.run.wind_down();
        report(self.take_in(book.news(Duration::ZERO)));
        // A short run of commands is as cheap to do again as to flush.
        if self.owes_flush || session.is_some() || self.opened.elapsed() > FLUSH_INTERVAL {
            report(self.flush());
        }
        let outcome = book.outcome(true).filter(|it| *it == Outcome::Failed).unwrap_or(outcome);
        let is_dry = outcome == Outcome::Ok && session.is_some_and(|session| session.is_dry());
        let outcome = if is_dry { Outcome::Dry } else { outcome };
        book.insist(Event::Closed { outcome });
        report(session.map_or(Ok(()), |session| book.read(|state| session.note_closing(state))));
        report(self.write_views());
        outcome
    }

    pub fn begin(&mut self) -> Result<()> {
        // Most flows are over before anybody could look.
        if self.run.session.is_some() {
            return Ok(());
        }
        self.views.write_workflow(&self.run.plan)?;
        // One from an earlier pass would say that the run is over. A first one can wait its turn.
        if self.run.folder.record("run.json").exists() {
            return self.write_views();
        }
        let update = self.run.book.read(|state| self.views.gather_state(state));
        self.views.write(update)
    }

    pub fn take_in(&mut self, news: News) -> Result<()> {
        let run = self.run;
        self.sleepers.extend(news.sleepers);
        let graph = run.book.read(|state| state.pass().graph.clone());
        let mut written = Ok(());
        for notice in news.notices {
            if let Notice::Changed { node, progress } = &notice {
                self.views.note_change(*node);
                self.owes_flush |= !progress.reused && !graph[*node].config.programmatic;
                if run.session.is_none() {
                    let planned = &run.plan.nodes[node.index()];
                    written = written.and(self.views.write_node(planned, &graph[*node], progress));
                }
            }
            (self.observe)(notice);
        }
        let asking = BTreeSet::from_iter(news.questions).into_iter();
        let mut asked: Vec<_> = run.book.read(|state| {
            asking
                .flat_map(|node| Marker::open(state, node).into_iter().map(move |it| (node, it)))
                .collect()
        });
        if !asked.is_empty() {
            let known: HashSet<_> =
                self.questions.iter().map(|(_, it)| (&it.node_id, &it.hash)).collect();
            asked.retain(|(_, it)| !known.contains(&(&it.node_id, &it.hash)));
        }
        for (node, marker) in asked {
            run.sources.watch_again(run)?;
            // The answer is bound to this attempt, which therefore has to outlast a power cut.
            self.flush()?;
            marker.write(&run.folder)?;
            if !self.request.unattended && marker.waiting_reply(&run.folder).is_none() {
                (self.observe)(Notice::Asked(Box::new(marker.clone())));
            }
            self.questions.push((node, marker));
        }
        written
    }

    /// Acts on whatever has happened outside the run.
    fn attend(&mut self) -> Result<()> {
        let (run, now) = (self.run, clock::now());
        if (self.interrupt)() {
            self.stop(Outcome::Interrupted);
        }
        if run
            .session
            .as_ref()
            .is_some_and(|it| run.book.read(|state| it.is_out_of_time(state, now)))
        {
            self.stop(Outcome::TimedOut);
        }
        for request in control::take(&run.folder) {
            match request {
                control::Request::Cancel => self.stop(Outcome::Cancelled),
                control::Request::Stop(id) => {
                    let node = run.book.read(|state| state.pass().graph.find(&id));
                    node.into_iter().for_each(|node| run.book.stop_one(node));
                }
            }
        }
        for (node, _) in self.sleepers.extract_if(.., |(_, until)| *until <= now) {
            run.book.insist(Event::Woke { node });
        }
        let mut position = 0;
        while self.stopping.is_none() && position < self.questions.len() {
            match self.answer_to(position, now) {
                Some(answer) => self.settle(position, answer)?,
                None => position += 1,
            }
        }
        Ok(())
    }

    fn answer_to(&mut self, position: usize, now: Millis) -> Option<Answer> {
        let marker = &self.questions[position].1;
        let Some(reply) = marker.waiting_reply(&self.run.folder) else {
            return (self.request.unattended || marker.is_overdue(now))
                .then(|| marker.fallback(now));
        };
        let answer = marker.answer(reply, now);
        // The person may have edited what they were shown. A new pass puts such edits through the
        // gates, and asks again if they bear on the question.
        let moved = recover::moved_under(self.run, self.questions[position].0);
        if let Some(path) = &moved {
            (self.observe)(Notice::Note(format!(
                "{path} has changed since the work was checked, so the question will be asked \
                 again. If that file is no input, have git ignore it."
            )));
        }
        if moved.is_some() || recover::has_hand_edits(self.run) {
            self.stop(Outcome::Superseded);
            return None;
        }
        Some(answer)
    }

    fn settle(&mut self, position: usize, answer: Answer) -> Result<()> {
        let (node, mut marker) = self.questions.remove(position);
        marker.resolve(&answer);
        // Its child run is at work, and asks again if it still has to.
        let Some(event) = self.run.book.read(|state| marker.answered(state, node, &answer)) else {
            return Ok(());
        };
        if let Some(session) = &self.run.session {
            let step = &self.run.plan.nodes[node.index()].id;
            session.note_decision(step, &marker.node_id, &answer)?;
        }
        self.run.book.record(event)?;
        self.flush()?;
        marker.write(&self.run.folder)
    }

    fn stop(&mut self, outcome: Outcome) {
        if self.stopping.is_none_or(|earlier| earlier == Outcome::Superseded) {
            self.stopping = Some(outcome);
            self.run.book.insist(Event::Stopping { outcome });
            if outcome != Outcome::Superseded {
                self.run.book.stop_all();
            }
        }
    }

    pub fn keep_up(&mut self) -> Result<()> {
        if self.views.is_stale() && Instant::now() >= self.next_view {
            self.write_views()?;
        }
        if self.flushed.elapsed() >= FLUSH_INTERVAL {
            self.flush()?;
        }
        Ok(())
    }

    pub fn write_views(&mut self) -> Result<()> {
        let start = Instant::now();
        let update = self.run.book.read(|state| {
            self.run.session.iter().for_each(|session| session.note_progress(state));
            self.views.gather(state)
        });
        let written = self.views.write(update);
        self.next_view = start + VIEW_INTERVAL.max(start.elapsed() * (1 + IDLE_PER_VIEW));
        written
    }

    /// The store first, so that a result which the journal keeps can be restored.
    pub fn flush(&mut self) -> Result<()> {
        (self.flushed, self.owes_flush) = (Instant::now(), false);
        self.run.store.flush()?;
        self.run.book.flush()
    }
}
