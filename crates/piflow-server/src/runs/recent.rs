//! The large runs that were read last. Clients ask about a run every second, and each answer should
//! cost only what the journal has gained.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use piflow_engine::error::Result;
use piflow_engine::folder::{Follower, RunFolder, Snapshot};
use piflow_engine::sync::lock;

const MOST_RUNS: usize = 8;
/// A shorter journal is read in a millisecond or two.
const SHORTEST_JOURNAL: u64 = 128 << 10;
const KEPT_FOR: Duration = Duration::from_secs(60);

/// The least recently read first.
#[derive(Default)]
pub(super) struct Recent(Mutex<Vec<Entry>>);

struct Entry {
    folder: RunFolder,
    journal: Mark,
    read_at: Instant,
    follower: Arc<Mutex<Follower>>,
}

/// Tells a journal that has grown from that of a new run under the same name.
struct Mark {
    /// It takes in the checksum and the time of the first record.
    opening: [u8; 64],
    length: u64,
}

impl Recent {
    pub fn read(&self, folder: &RunFolder) -> Result<Arc<Snapshot>> {
        let Some(follower) = self.follower(folder) else { return folder.read().map(Arc::new) };
        let mut follower = lock(&follower);
        follower.share().inspect_err(|_| *follower = Follower::new(folder))
    }

    fn follower(&self, folder: &RunFolder) -> Option<Arc<Mutex<Follower>>> {
        let journal = Mark::of(folder).ok().filter(|it| it.length >= SHORTEST_JOURNAL);
        let mut entries = lock(&self.0);
        entries.retain(|entry| entry.read_at.elapsed() < KEPT_FOR);
        let known = entries.iter().position(|it| it.folder == *folder).map(|at| entries.remove(at));
        let journal = journal?;
        let follower = known
            .filter(|it| {
                it.journal.opening == journal.opening && it.journal.length <= journal.length
            })
            .map_or_else(|| Arc::new(Mutex::new(Follower::new(folder))), |it| it.follower);
        if entries.len() == MOST_RUNS {
            entries.remove(0);
        }
        let (folder, read_at) = (folder.clone(), Instant::now());
        entries.push(Entry { folder, journal, read_at, follower: follower.clone() });
        Some(follower)
    }
}

impl Mark {
    fn of(folder: &RunFolder) -> io::Result<Self> {
        let (mut file, mut opening) = (File::open(folder.journal())?, [0; 64]);
        file.read_exact(&mut opening)?;
        Ok(Self { opening, length: file.metadata()?.len() })
    }
}
