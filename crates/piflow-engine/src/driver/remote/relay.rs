//! One errand on a worker. The job runs on a thread of its own, exactly as it would locally, and the
//! calling thread takes what it records and writes to the host.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use piflow_core::plan::{Node, Tool};
use piflow_core::record::{Event, Files, NodeIx, Outcome, Record, Version};
use piflow_core::scheduler::Stage;
use piflow_core::scope;
use serde_json::Value;

use super::replica::{replace_within, without_conversation};
use super::transfer::{Transfer, changes, kept_for, lacking};
use super::{Done, Entry, Errand, Link, Shelf, Standing};
use crate::attempt::watch::Survey;
use crate::driver::book::{Relayed, Task};
use crate::driver::{Notice, Run, worker};
use crate::error::Result;
use crate::files::names::to_text;
use crate::files::{Coverage, stat, walk};
use crate::flow::outbox::Outbox;
use crate::flow::{self, Emission, Listeners};
use crate::folder::RECORD_FOLDER;
use crate::process::StopSignal;
use crate::sync::lock;

const TICK: Duration = Duration::from_millis(50);
/// A job that is over by then costs the host no report at all.
const FIRST_REPORT: Duration = Duration::from_millis(500);
/// Later reports come after a tenth of the job's age, within these bounds. Each one lengthens the
/// host's history and sends every changed log again.
const REPORT_INTERVALS: (Duration, Duration) = (Duration::from_secs(2), Duration::from_secs(30));

/// What steps hand to the project rather than to their run, on its way to the submitter's project.
#[derive(Default)]
pub(super) struct Spool {
    emitted: Mutex<Vec<Entry>>,
    /// How far each of the project's logs has been read.
    lengths: Mutex<HashMap<PathBuf, u64>>,
}

pub(super) struct Relay<'a> {
    shelf: &'a Arc<dyn Shelf>,
    spool: &'a Spool,
    prefix: &'a str,
    link: &'a mut dyn Link,
    stop: StopSignal,
    unreported: Vec<Record>,
    /// The files that no record will name, as the host last heard of them.
    loose: Survey,
    /// All that the errand has done to the replica's files.
    changed: Files,
    has_yielded: bool,
    is_given_up: bool,
}

impl<'a> Relay<'a> {
    pub fn new(
        shelf: &'a Arc<dyn Shelf>,
        spool: &'a Spool,
        prefix: &'a str,
        link: &'a mut dyn Link,
    ) -> Self {
        Self {
            stop: StopSignal::default(),
            unreported: Vec::new(),
            loose: Survey::new(),
            changed: Files::new(),
            has_yielded: false,
            is_given_up: false,
            shelf,
            spool,
            prefix,
            link,
        }
    }

    /// Returns how it ended and which files it changed; absent if it was given up.
    pub fn carry_out(
        mut self,
        run: &Run,
        relayed: Receiver<Relayed>,
        errand: Errand,
    ) -> Result<Option<(Done, Files)>> {
        let node = errand.node();
        // They have reached the submitter, or belong to an attempt that never will.
        let _ = fs::remove_dir_all(run.folder.node(&run.plan.nodes[node.index()].id));
        self.loose = survey_loose(run, node, &[]);
        let task = match errand {
            Errand::Job(node, job) => Task::Job { node, job, stop: self.stop.clone() },
            Errand::Notify(node) => Task::Notify { node },
        };
        let answer = std::thread::scope(|scope| {
            let job = scope.spawn(|| {
                let answer = worker::perform(run, task);
                run.book.end_relay();
                answer
            });
            let pumped = self.pump(run, node, relayed);
            if pumped.is_err() {
                self.stop.raise();
            }
            let answer = job.join().expect("bug: a job's panic was not caught");
            pumped.map(|()| answer)
        })?;
        if self.is_given_up {
            return Ok(None);
        }
        let has_answer = answer.is_some();
        self.unreported.extend(answer.map(|event| Record { at: 0, event }));
        let mut entries = self.pack(run, node, &[])?;
        let answer = entries.pop_if(|_| has_answer).and_then(|entry| match entry {
            Entry::Record(record) => Some(without_conversation(record.event)),
            _ => None,
        });
        Ok(Some((Done { entries, answer, has_yielded: self.has_yielded }, self.changed)))
    }

    /// Until the job has ended. A flush that is never confirmed fails, so no call leaves then.
    fn pump(&mut self, run: &Run, node: NodeIx, relayed: Receiver<Relayed>) -> Result<()> {
        let began = Instant::now();
        let (mut due, mut was_recalled) = (began + FIRST_REPORT, false);
        loop {
            let first = match relayed.recv_timeout(TICK) {
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            let mut flushes = Vec::new();
            for message in first.into_iter().chain(relayed.try_iter()) {
                match message {
                    // It comes of making way, which ends this errand and not the pass.
                    Relayed::Record(Record {
                        event: Event::Stopping { outcome: Outcome::Interrupted },
                        ..
                    }) => {}
                    Relayed::Record(record) => self.unreported.push(record),
                    Relayed::Flush(confirmation) => flushes.push(confirmation),
                }
            }
            let is_recalled = !was_recalled && self.link.is_recalled();
            let must_ask = is_recalled || !flushes.is_empty();
            if self.is_given_up || !(must_ask || (Instant::now() >= due && !self.has_yielded)) {
                continue;
            }
            was_recalled |= is_recalled;
            let entries = self.pack(run, node, &children_at_work(run, node))?;
            let is_sent = entries.is_empty() || self.link.report(entries);
            if must_ask || !is_sent {
                let standing = if is_sent { self.link.standing() } else { Standing::Void };
                self.obey(run, node, standing, is_recalled);
            }
            let (shortest, longest) = REPORT_INTERVALS;
            due = Instant::now() + (began.elapsed() / 10).clamp(shortest, longest);
            for confirmation in flushes.into_iter().filter(|_| !self.is_given_up) {
                let _ = confirmation.send(());
            }
        }
    }

    fn obey(&mut self, run: &Run, node: NodeIx, standing: Standing, is_recalled: bool) {
        match standing {
            Standing::Go if !is_recalled => return,
            Standing::Yield if !is_recalled => {
                self.has_yielded = true;
                return run.runner.iter().for_each(|runner| runner.wind_down());
            }
            // If the host did not recall it, its own worker is going away.
            Standing::Go | Standing::Yield | Standing::Void => self.is_given_up = true,
            Standing::StopNode => run.book.single_out(node),
            Standing::Stop => {}
        }
        self.stop.raise();
    }

    /// What is new, with every content on the shelf. The records were made before the files are
    /// looked at and come after them, so none arrives without its files.
    fn pack(&mut self, run: &Run, node: NodeIx, unsettled: &[String]) -> Result<Vec<Entry>> {
        let transfer = Transfer { store: &run.store, shelf: self.shelf };
        let records = std::mem::take(&mut self.unreported);
        let missing = transfer.send_kept(records.iter().flat_map(|it| kept_for(&it.event)))?;

        let mut found = survey_loose(run, node, unsettled);
        let is_unsettled = |key: &String| {
            unsettled.iter().any(|root| scope::contains(root, &run.settings.roots.path(key)))
        };
        found.extend(self.loose.extract_if(.., |key, _| is_unsettled(key)));
        let is_new = |key: &String, version: &Version| {
            !is_unsettled(key) && self.loose.get(key).is_none_or(|was| was.version != *version)
        };
        let new = found.iter().filter(|(key, it)| is_new(key, &it.version));
        let new: Vec<_> = new.map(|(_, seen)| seen.clone()).collect();
        let mut files = transfer.send_seen(&run.settings.roots, &new)?;
        for (key, sent) in &files {
            match (found.get_mut(key), sent) {
                (Some(seen), Some(version)) => seen.version = version.clone(),
                _ => drop(found.remove(key)),
            }
        }
        let gone = self.loose.keys().filter(|key| !found.contains_key(*key));
        // A file that git has come to ignore is not gone.
        let gone = gone.filter(|key| stat(&run.settings.roots.path(key)).is_none());
        files.extend(gone.map(|key| (key.clone(), None)));
        self.loose = found;

        let mut entries = Vec::from_iter((!files.is_empty()).then_some(Entry::Files(files)));
        entries.extend(self.spool.take(run));
        entries.extend(records.into_iter().map(Entry::Record));
        for (key, version) in entries.iter().flat_map(changes) {
            if matches!(&version, Some(Version::File { digest, .. }) if missing.contains(digest)) {
                return Err(lacking(&format!("`{key}`, which cannot be read")));
            }
            if !scope::contains(RECORD_FOLDER, &key) {
                self.changed.insert(key, version);
            }
        }
        Ok(entries.into_iter().map(|entry| replace_within(entry, self.prefix, "")).collect())
    }
}

/// The node's logs and, since the journal of a flow knows no files, all that a step may write.
fn survey_loose(run: &Run, node: NodeIx, unsettled: &[String]) -> Survey {
    let (Node { id, .. }, roots) = (&run.plan.nodes[node.index()], &run.settings.roots);
    let mut found = walk(&to_text(&run.folder.node(id)), Coverage::Everything, &[]);
    let mut excluded = vec![format!("{}/{RECORD_FOLDER}", roots.run)];
    excluded.extend_from_slice(unsettled);
    if let Some(call) = run.plan.nodes[node.index()].call() {
        found.extend(walk(&roots.run, Coverage::Everything, &excluded));
        let in_workspace = match &call.tool {
            Tool::Script { access, .. } => access.write.clone(),
            Tool::Review => Vec::new(),
            Tool::Mcp { .. } | Tool::AgentSkill | Tool::Workflow | Tool::Flow => {
                let child = run.plan.flow.as_ref().and_then(|it| it.children.get(&call.address));
                let mut named = child.map(|plan| super::luggage::written(plan)).unwrap_or_default();
                named.push(String::new());
                named
            }
        };
        for path in in_workspace.iter().map(|path| scope::absolute(&roots.workspace, path)) {
            found.extend(walk(&path, Coverage::Workspace, std::slice::from_ref(&roots.run)));
        }
    }
    run.hashes.look_at(found, None).into_iter().map(|it| (run.key(&it.path), it)).collect()
}

/// The folders of a step's child runs that are being written to. Half of one would be no run.
fn children_at_work(run: &Run, node: NodeIx) -> Vec<String> {
    let step = &run.plan.nodes[node.index()];
    let Some(call) = step.call().filter(|call| call.tool.is_child_run()) else { return Vec::new() };
    let folder = |item: &u32| match call.for_each {
        Some(_) => format!("{}/{}.{item}", run.settings.roots.run, step.id),
        None => format!("{}/{}", run.settings.roots.run, step.id),
    };
    run.book.read(|state| {
        let calls = state.history.node(&step.id).calls.iter();
        calls.filter(|(_, call)| call.stage == Stage::InFlight).map(|it| folder(it.0)).collect()
    })
}

impl Spool {
    fn take(&self, run: &Run) -> Vec<Entry> {
        let workspace = run.settings.roots.workspace.as_ref();
        let notices = run.book.news(Duration::ZERO).notices.into_iter();
        let mut entries: Vec<_> = (notices.filter_map(|notice| match notice {
            Notice::Note(text) => Some(Entry::Note(text)),
            _ => None,
        }))
        .collect();
        entries.extend(self.new_lines(flow::audit::path(workspace)).into_iter().map(Entry::Audit));
        entries.extend(self.new_lines(Outbox::path(workspace)).into_iter().map(Entry::Draft));
        entries.append(&mut lock(&self.emitted));
        entries
    }

    /// The whole lines that have been added to a log of JSON values.
    fn new_lines(&self, path: PathBuf) -> Vec<Value> {
        let Ok(file) = fs::File::open(&path) else { return Vec::new() };
        let mut lengths = lock(&self.lengths);
        let (length, mut reader) = (lengths.entry(path).or_default(), BufReader::new(file));
        let (mut lines, mut line) = (Vec::new(), Vec::new());
        let is_placed = reader.seek(SeekFrom::Start(*length)).is_ok();
        while is_placed && reader.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            *length += line.len() as u64;
            lines.extend(serde_json::from_slice::<Value>(&std::mem::take(&mut line)));
        }
        lines
    }
}

impl Listeners for Spool {
    fn emit(&self, emission: &Emission<'_>) -> Result<(), String> {
        let Emission { run, started_at, step, event, payload, depth, .. } = *emission;
        let (run, step, event, payload) = (run.into(), step.into(), event.into(), payload.clone());
        lock(&self.emitted).push(Entry::Emitted { run, started_at, step, event, payload, depth });
        Ok(())
    }
}
