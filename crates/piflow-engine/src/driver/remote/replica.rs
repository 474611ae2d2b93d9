//! A worker's copy of one pass, for one errand at a time.
//!
//! It holds the submitter's files under their own absolute paths, below a folder of its own. Paths
//! lose that folder on their way to the journal, and those into the run regain it on their way here.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use piflow_core::plan::{Plan, Tool, Work};
use piflow_core::record::{Event, Files, Roots, Settings};
use piflow_core::scheduler::{State, apply};
use piflow_core::{scope, token};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::relay::{Relay, Spool};
use super::transfer::{Transfer, changes};
use super::{Done, Entry, Errand, Link, Order, Shelf};
use crate::driver::book::Book;
use crate::driver::{Purse, Request, Run, run};
use crate::error::{At, EngineError, Result};
use crate::files::names::to_text;
use crate::flow::{Runner, Session, Setup};
use crate::folder::lock::RunLock;
use crate::folder::{RECORD_FOLDER, RunFolder};

pub struct Replica {
    order: Order,
    /// Absolute and without links.
    prefix: String,
    shelf: Arc<dyn Shelf>,
    /// How many entries it has taken in.
    position: usize,
    state: State,
    /// What the files hold by those entries.
    wanted: Files,
    /// What they hold on this disk.
    held: Files,
    /// The keys for which the two may differ.
    doubtful: BTreeSet<String>,
    spool: Arc<Spool>,
    /// Kept between errands for its processes, servers and hashes.
    run: Option<Run>,
    lock: Option<RunLock>,
    is_unpacked: bool,
}

impl Replica {
    /// `folder` is empty, absolute and without links. The caller deletes it afterwards.
    pub fn new(folder: &Path, order: Order, shelf: Arc<dyn Shelf>) -> Self {
        Self {
            prefix: to_text(folder),
            position: 0,
            state: State::default(),
            wanted: Files::new(),
            held: Files::new(),
            doubtful: BTreeSet::new(),
            spool: Arc::default(),
            run: None,
            lock: None,
            is_unpacked: false,
            order,
            shelf,
        }
    }

    /// The position of the first entry that it lacks.
    pub fn position(&self) -> usize {
        self.position
    }

    pub fn describe(&self, errand: Errand) -> String {
        let id = &self.order.plan.nodes[errand.node().index()].id;
        match errand {
            Errand::Job(..) => format!("`{id}`"),
            Errand::Notify(_) => format!("notifying of `{id}`"),
        }
    }

    /// `entries` are those from [`Self::position`] on. The result is absent if the errand was given
    /// up; after that or an error, the replica is of no further use.
    pub fn carry_out(
        &mut self,
        entries: Vec<Entry>,
        errand: Errand,
        link: &mut dyn Link,
    ) -> Result<Option<Done>> {
        let own = env!("CARGO_PKG_VERSION");
        if self.order.version != own {
            let theirs = &self.order.version;
            return Err(EngineError::NotReady(vec![format!(
                "the run was submitted by piflowctl {theirs}, and a worker has {own}"
            )]));
        }
        entries.into_iter().for_each(|entry| self.take_in(entry));
        let mut run = self.run.take().map_or_else(|| self.equip(), Ok)?;
        self.lay_files(&run)?;
        let relay = Relay::new(&self.shelf, &self.spool, &self.prefix, link);
        let (book, relayed) = Book::relayed(self.state.clone());
        run.book = book;
        run.purse = Arc::new(Purse::new(run.settings.budget, self.state.history.usage));
        let Some((done, changed)) = relay.carry_out(&run, relayed, errand)? else {
            return Ok(None);
        };
        // The host may yet refuse them, and then they have to be undone.
        self.doubtful.extend(changed.keys().cloned());
        self.held.extend(changed);
        self.run = (!done.has_yielded).then_some(run);
        Ok(Some(done))
    }

    fn take_in(&mut self, entry: Entry) {
        let run = &self.order.settings.roots.run;
        let entry = replace_within(entry, run, &format!("{}{run}", self.prefix));
        if self.position >= self.order.base {
            let mut files = changes(&entry);
            files.retain(|key, _| !scope::contains(RECORD_FOLDER, key));
            self.doubtful.extend(files.keys().cloned());
            self.wanted.extend(files);
        }
        if let Entry::Record(record) = &entry {
            apply(&mut self.state, record).expect("bug: the host kept an unfounded record");
        }
        self.position += 1;
    }

    fn equip(&mut self) -> Result<Run> {
        let Order { plan, settings, unattended, .. } = &self.order;
        let moved = |path: &str| scope::normalize(&format!("{}{path}", self.prefix));
        let roots =
            Roots { run: moved(&settings.roots.run), workspace: moved(&settings.roots.workspace) };
        std::fs::create_dir_all(&roots.workspace).at("create", &roots.workspace)?;
        let lock = match &mut self.lock {
            Some(lock) => lock,
            empty => empty.insert(RunLock::acquire(&RunFolder::at(&roots.run))?),
        };
        let listeners = Some(self.spool.clone() as _);
        let runner = Runner::new(Setup { listeners, ..Setup::of(roots.workspace.as_ref())? });
        let settings = Settings { roots, source: moved(&settings.source), ..settings.clone() };
        let request = Request {
            unattended: *unattended,
            runner: Some(runner),
            ..Request::new(relocate(plan, &self.prefix), settings)?
        };
        let session = |flow| Session::new(&request, flow, &self.state, lock.for_reapers()?);
        let session = request.plan.flow.as_ref().map(session).transpose()?.map(Arc::new);
        let launcher = session.is_none().then(|| run::launcher(&request, lock)).transpose()?;
        let mut run = Run::new(&request, Book::new(State::default(), None), launcher, session);
        run.store.stand_before(self.shelf.clone());
        run.replica = Some(self.prefix.clone());
        Ok(run)
    }

    fn lay_files(&mut self, run: &Run) -> Result<()> {
        let transfer = Transfer { store: &run.store, shelf: &self.shelf };
        if !std::mem::replace(&mut self.is_unpacked, true) {
            for (key, version) in transfer.receive_list(self.order.luggage)? {
                let key = if key.starts_with('/') { format!("{}{key}", self.prefix) } else { key };
                self.doubtful.insert(key.clone());
                self.wanted.entry(key).or_insert(version);
            }
        }
        let of = |files: &Files, key: &String| files.get(key).cloned().flatten();
        let files: Files = (std::mem::take(&mut self.doubtful).into_iter())
            .filter(|key| of(&self.held, key) != of(&self.wanted, key))
            .map(|key| (key.clone(), of(&self.wanted, &key)))
            .collect();
        transfer.receive(&run.settings.roots, &files)?;
        self.held.extend(files);
        Ok(())
    }
}

/// The same value, with `from` replaced wherever a string has it as a whole path or its start.
pub(super) fn replace_within<T: Serialize + DeserializeOwned>(value: T, from: &str, to: &str) -> T {
    let mut tree = serde_json::to_value(&value).expect("bug: an entry does not serialize");
    let mut is_changed = false;
    token::each_string_mut(&mut tree, &mut |text| {
        if text.contains(from) {
            (*text, is_changed) = (replace_path(text, from, to), true);
        }
    });
    if is_changed { serde_json::from_value(tree).unwrap_or(value) } else { value }
}

fn replace_path(text: &str, from: &str, to: &str) -> String {
    let goes_on = |c: char| c.is_alphanumeric() || "-_+@".contains(c);
    let (mut replaced, mut done) = (String::new(), 0);
    for (at, _) in text.match_indices(from) {
        let after = &text[at + from.len()..];
        if !after.strip_prefix('.').unwrap_or(after).starts_with(goes_on) {
            replaced.extend([&text[done..at], to]);
            done = at + from.len();
        }
    }
    replaced + &text[done..]
}

fn relocate(plan: &Plan, prefix: &str) -> Plan {
    let shift = |path: &mut PathBuf| {
        if let Ok(rest) = path.strip_prefix("/") {
            *path = Path::new(prefix).join(rest);
        }
    };
    let mut plan = plan.clone();
    shift(&mut plan.folder);
    for node in &mut plan.nodes {
        match &mut node.work {
            Work::Call(call) => {
                if let Tool::Script { folder, .. } = &mut call.tool {
                    shift(folder);
                }
            }
            // The skill of a flow's step is the node's own folder.
            Work::Agent(agent) => {
                let own = agent.skill.as_mut().filter(|it| Path::new(&it.0) == node.origin.folder);
                own.into_iter().for_each(|skill| skill.0.insert_str(0, prefix));
            }
            Work::Programmatic => {}
        }
        shift(&mut node.origin.template);
        shift(&mut node.origin.folder);
    }
    if let Some(flow) = plan.flow.as_mut().map(Arc::make_mut) {
        shift(&mut flow.file);
        flow.children.values_mut().for_each(|child| *child = relocate(child, prefix).into());
    }
    plan
}

/// A conversation stays on its worker and speaks of that worker's paths, so none is continued.
pub(super) fn without_conversation(mut event: Event) -> Event {
    if let Event::Ended { attempt, .. } = &mut event
        && let Some(agent) = &mut Arc::make_mut(attempt).agent
    {
        agent.session_id = None;
    }
    event
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_not_mistaken_for_the_start_of_a_longer_name() {
        let text = "/r/one/a, /r/one. /r/one2/a /r/one.b/a /r/one";
        let expected = "/w/r/one/a, /w/r/one. /r/one2/a /r/one.b/a /w/r/one";
        assert_eq!(replace_path(text, "/r/one", "/w/r/one"), expected);
    }
}
