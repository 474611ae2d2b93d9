//! Reading a run while it goes on, at the cost of what is new each time.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::mem::swap;
use std::path::PathBuf;
use std::sync::Arc;

use piflow_core::record::Record;
use piflow_core::scheduler::State;

use super::{Replayed, RunFolder, Snapshot, lock};
use crate::error::{EngineError, Result};

/// Longer lines come in pieces. No event that is logged is longer.
const LONGEST_LINE: u64 = 64 << 20;

pub struct Follower {
    folder: RunFolder,
    /// Between polls, its state is on loan to the snapshot.
    replayed: Replayed,
    snapshot: Arc<Snapshot>,
}

/// A place in a log that may still grow, or not exist yet.
pub struct Tail {
    path: PathBuf,
    offset: u64,
}

impl Follower {
    pub fn new(folder: &RunFolder) -> Self {
        let snapshot = Arc::new(Snapshot { state: State::default(), is_driven: false });
        Self { folder: folder.clone(), replayed: Replayed::default(), snapshot }
    }

    /// The run as it is now.
    pub fn poll(&mut self) -> Result<&Snapshot> {
        self.poll_with(&mut |_, _| {})
    }

    /// The same, showing `visit` each new record and the state after it.
    pub fn poll_with(&mut self, visit: &mut dyn FnMut(&Record, &State)) -> Result<&Snapshot> {
        let Self { folder, replayed, snapshot } = self;
        let snapshot = Arc::make_mut(snapshot);
        // Asked first, so that a run which ends meanwhile is not taken for a crashed one.
        let was_driven = lock::is_driven(folder);
        swap(&mut replayed.state, &mut snapshot.state);
        let read =
            replayed.catch_up(&folder.journal(), &mut |_, record, state| visit(record, state));
        swap(&mut replayed.state, &mut snapshot.state);
        read?;
        if snapshot.state.pass.is_none() {
            return Err(EngineError::NotARun(folder.root().into()));
        }
        snapshot.is_driven = was_driven || lock::is_driven(folder);
        Ok(snapshot)
    }

    /// The run as it is now, to keep. A later poll copies it only if it is still kept.
    pub fn share(&mut self) -> Result<Arc<Snapshot>> {
        self.poll()?;
        Ok(self.snapshot.clone())
    }

    pub(super) fn into_snapshot(self) -> Snapshot {
        Arc::unwrap_or_clone(self.snapshot)
    }
}

impl Tail {
    pub fn new(path: PathBuf) -> Self {
        Self { path, offset: 0 }
    }

    /// The whole lines that were not read yet, without their ends.
    pub fn lines(&mut self) -> impl Iterator<Item = String> {
        self.read(false)
    }

    /// The same for a log that has ended, whose last line may lack its end.
    pub fn rest(&mut self) -> impl Iterator<Item = String> {
        self.read(true)
    }

    fn read(&mut self, has_ended: bool) -> impl Iterator<Item = String> {
        let opened = File::open(&self.path)
            .and_then(|mut file| file.seek(SeekFrom::Start(self.offset)).map(|_| file));
        let (mut reader, mut line) = (opened.ok().map(BufReader::new), Vec::new());
        std::iter::from_fn(move || {
            line.clear();
            let length = reader.as_mut()?.take(LONGEST_LINE).read_until(b'\n', &mut line).ok()?;
            let is_whole = has_ended || line.ends_with(b"\n") || length as u64 == LONGEST_LINE;
            (length > 0 && is_whole).then(|| {
                self.offset += length as u64;
                String::from_utf8_lossy(line.trim_ascii_end()).into_owned()
            })
        })
    }
}
