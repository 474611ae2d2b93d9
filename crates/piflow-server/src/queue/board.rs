//! Where each of the server's runs is at this moment. One thread at a time has a run in hand.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::ops::Bound;
use std::sync::{Condvar, Mutex, PoisonError};

use piflow_core::record::Millis;
use piflow_engine::folder::RunFolder;
use piflow_engine::sync::lock;
use tokio::sync::oneshot;

use super::Charge;
use super::standing::Watch;
use crate::runs::InHand;

#[derive(Default)]
pub struct Board {
    inner: Mutex<Inner>,
    for_workers: Condvar,
}

#[derive(Default)]
struct Inner {
    runs: BTreeMap<OsString, Entry>,
    line: VecDeque<RunFolder>,
    is_closed: bool,
}

struct Entry {
    place: Place,
    charge: Charge,
    /// How often in a row it was driven and came no further.
    setbacks: u32,
    trouble: Option<String>,
    /// Dropped when it parks or ends.
    waiters: Vec<oneshot::Sender<()>>,
}

enum Place {
    /// It is in the line, or about to be.
    Queued,
    /// A worker has it.
    Taken,
    Parked(Watch),
    /// It is parked, and being looked at. The flag says that it has to be looked at again.
    Examined(bool),
}

impl Board {
    /// Enters a run that the caller has in hand.
    pub fn expect(&self, folder: &RunFolder, charge: Charge) {
        let entry =
            Entry { place: Place::Queued, charge, setbacks: 0, trouble: None, waiters: Vec::new() };
        lock(&self.inner).runs.insert(folder.root().into(), entry);
    }

    pub fn enqueue(&self, folder: &RunFolder) {
        self.edit(folder, |entry| entry.place = Place::Queued);
        lock(&self.inner).line.push_back(folder.clone());
        self.for_workers.notify_one();
    }

    /// Waits for the next run in line. Absent once the board is closed.
    pub fn take(&self) -> Option<(RunFolder, Charge)> {
        let mut inner = lock(&self.inner);
        loop {
            let waited =
                self.for_workers.wait_while(inner, |it| it.line.is_empty() && !it.is_closed);
            inner = waited.unwrap_or_else(PoisonError::into_inner);
            let folder = inner.line.pop_front().filter(|_| !inner.is_closed)?;
            let entry = inner.runs.get_mut(folder.root().as_os_str());
            // Two requests to resume may have put it in line twice.
            if let Some(entry) = entry.filter(|it| matches!(it.place, Place::Queued)) {
                entry.place = Place::Taken;
                return Some((folder, entry.charge));
            }
        }
    }

    /// Takes a parked run in hand, to look at it.
    pub fn take_parked(&self, folder: &RunFolder) -> Option<Charge> {
        self.edit(folder, |entry| match entry.place {
            Place::Parked(_) => {
                entry.place = Place::Examined(false);
                Some(entry.charge)
            }
            Place::Examined(_) => {
                entry.place = Place::Examined(true);
                None
            }
            Place::Queued | Place::Taken => None,
        })?
    }

    pub fn park(&self, folder: &RunFolder, watch: Watch) {
        self.edit(folder, |entry| {
            let is_stale = matches!(entry.place, Place::Examined(true));
            entry.place = Place::Parked(if is_stale { Watch::until(0) } else { watch });
            entry.waiters.clear();
        });
    }

    pub fn remove(&self, folder: &RunFolder) -> Option<Charge> {
        lock(&self.inner).runs.remove(folder.root().as_os_str()).map(|entry| entry.charge)
    }

    /// Returns how many there have been in a row, before this one.
    pub fn note_setback(&self, folder: &RunFolder, trouble: Option<String>) -> u32 {
        let note = |entry: &mut Entry| {
            (entry.trouble, entry.setbacks) = (trouble, entry.setbacks + 1);
            entry.setbacks - 1
        };
        self.edit(folder, note).unwrap_or(0)
    }

    pub fn note_progress(&self, folder: &RunFolder) {
        self.edit(folder, |entry| (entry.setbacks, entry.trouble) = (0, None));
    }

    pub fn trouble(&self, folder: &RunFolder) -> Option<String> {
        self.edit(folder, |entry| entry.trouble.clone())?
    }

    pub fn in_hand(&self, folder: &RunFolder) -> Option<InHand> {
        self.edit(folder, |entry| entry.in_hand())?
    }

    /// Completes when the run has parked or ended.
    pub fn rested(&self, folder: &RunFolder) -> impl Future<Output = ()> + use<> {
        let (waiter, rested) = oneshot::channel();
        self.edit(folder, |entry| entry.waiters.extend(entry.in_hand().map(|_| waiter)));
        async { drop(rested.await) }
    }

    /// The length of the line; absent once the board is closed.
    pub fn queued(&self) -> Option<usize> {
        let inner = lock(&self.inner);
        (!inner.is_closed).then(|| inner.line.len())
    }

    /// The parked runs whose time has come.
    pub fn ripe(&self, now: Millis, is_paused: bool) -> Vec<RunFolder> {
        let inner = lock(&self.inner);
        let ripe = inner.runs.iter().filter(|(_, entry)| {
            matches!(&entry.place, Place::Parked(watch) if watch.is_ripe(now, is_paused))
        });
        ripe.map(|(root, _)| RunFolder::at(root)).collect()
    }

    /// Up to `most` parked runs that come after this one.
    pub fn parked_after(&self, last: Option<&RunFolder>, most: usize) -> Vec<(RunFolder, Watch)> {
        let from = last.map_or(Bound::Unbounded, |it| Bound::Excluded(OsString::from(it.root())));
        let inner = lock(&self.inner);
        let parked = inner.runs.range((from, Bound::Unbounded)).filter_map(|(root, entry)| {
            let Place::Parked(watch) = &entry.place else { return None };
            Some((RunFolder::at(root), watch.clone()))
        });
        parked.take(most).collect()
    }

    /// Workers take nothing more.
    pub fn close(&self) {
        lock(&self.inner).is_closed = true;
        self.for_workers.notify_all();
    }

    pub fn dismiss_waiters(&self) {
        lock(&self.inner).runs.values_mut().for_each(|entry| entry.waiters.clear());
    }

    fn edit<T>(&self, folder: &RunFolder, edit: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        lock(&self.inner).runs.get_mut(folder.root().as_os_str()).map(edit)
    }
}

impl Entry {
    fn in_hand(&self) -> Option<InHand> {
        let is_queued = match self.place {
            Place::Queued => true,
            Place::Taken => false,
            Place::Parked(_) | Place::Examined(_) => return None,
        };
        Some(InHand { is_queued, resume_past: self.charge.resume_past })
    }
}
