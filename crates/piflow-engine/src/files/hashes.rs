//! Content hashes, remembered by what `stat` says so that an unchanged file is not read again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};

use piflow_core::digest::Digest;
use piflow_core::record::Version;

use super::names::{to_path, to_text};
use super::{Found, Stat};
use crate::folder::{Flush, replace};

/// A file can change again within one tick of the file system's clock and keep its times, so they
/// vouch for its content only once they are older than this.
const TICK_NANOS: i64 = 20_000_000;
const COARSE_TICK_NANOS: i64 = 2_000_000_000;
/// Reading less than this is quicker than keeping a cache on disk or starting a thread.
const WORTH_CACHING: u64 = 1 << 20;
/// Opening a file costs about as much as hashing this many bytes.
const COST_OF_A_FILE: u64 = 8 * 1024;
const ENTRY_BYTES: usize = 4 * 8 + 32;

#[derive(Default)]
pub struct Hashes(Mutex<HashMap<Signature, Digest>>);

type Signature = [u64; 4];

#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub stat: Stat,
    pub version: Version,
}

pub fn hash_file(path: &Path) -> io::Result<Digest> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().into())
}

impl Hashes {
    /// Reads what is not remembered. `cache` is a file that remembers it for later drivers.
    pub fn look_at(&self, found: Vec<Found>, cache: Option<&Path>) -> Vec<Seen> {
        let cache = cache.filter(|_| cost(found.iter()) >= WORTH_CACHING);
        if let Some(cache) = cache {
            self.load(cache);
        }
        let started = i64::try_from(crate::clock::now()).unwrap_or(0).saturating_mul(1_000_000);
        let known = self.known();
        let mut digests: Vec<_> =
            found.iter().map(|it| known.get(&signature(&it.stat)).copied()).collect();
        drop(known);

        let mut unread: Vec<_> = (found.iter().zip(&mut digests))
            .filter(|(found, digest)| digest.is_none() && is_file(&found.stat))
            .collect();
        read_all(&mut unread);
        let settled = unread.iter().filter(|(found, _)| is_settled(&found.stat, started));
        let learned: Vec<_> = settled
            .filter_map(|(found, digest)| Some((signature(&found.stat), (**digest)?)))
            .collect();
        if !learned.is_empty() {
            self.known().extend(learned);
            if let Some(cache) = cache {
                self.save(&found, cache);
            }
        }
        found.into_iter().zip(digests).map(|(found, digest)| Seen::new(found, digest)).collect()
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Signature, Digest>> {
        self.0.lock().expect("bug: a thread panicked while hashing")
    }

    /// A cache that is missing or damaged only costs time.
    fn load(&self, cache: &Path) {
        let content = fs::read(cache).unwrap_or_default();
        let Some((checksum, entries)) = content.split_first_chunk::<4>() else { return };
        if crc32fast::hash(entries).to_le_bytes() == *checksum {
            self.known().extend(entries.as_chunks::<ENTRY_BYTES>().0.iter().filter_map(|entry| {
                let (words, digest) = entry.split_last_chunk::<32>()?;
                let words = words.as_chunks::<8>().0;
                Some((std::array::from_fn(|at| u64::from_le_bytes(words[at])), Digest(*digest)))
            }));
        }
    }

    fn save(&self, found: &[Found], cache: &Path) {
        let mut content = vec![0; 4];
        let known = self.known();
        for (words, digest) in
            found.iter().filter_map(|it| known.get_key_value(&signature(&it.stat)))
        {
            words.iter().for_each(|word| content.extend(word.to_le_bytes()));
            content.extend(digest.0);
        }
        drop(known);
        let checksum = crc32fast::hash(&content[4..]);
        content[..4].copy_from_slice(&checksum.to_le_bytes());
        let _ = replace(cache, &content, Flush::Later);
    }
}

impl Seen {
    /// A file that cannot be read is known by its times.
    fn new(Found { path, stat }: Found, digest: Option<Digest>) -> Self {
        let version = if stat.is_folder() {
            Version::Folder
        } else if stat.is_link() {
            Version::Link(to_text(&fs::read_link(to_path(&path)).unwrap_or_default()))
        } else {
            Version::File {
                digest: digest.unwrap_or_else(|| Digest::of_json(&signature(&stat))),
                bytes: stat.bytes,
                executable: stat.mode & 0o100 != 0,
                private: stat.mode & 0o077 == 0,
            }
        };
        Self { path, stat, version }
    }
}

fn read_all(unread: &mut [(&Found, &mut Option<Digest>)]) {
    let read = |part: &mut [(&Found, &mut Option<Digest>)]| {
        part.iter_mut()
            .for_each(|(found, digest)| **digest = hash_file(&to_path(&found.path)).ok());
    };
    if unread.len() < 2 || cost(unread.iter().map(|it| it.0)) < WORTH_CACHING {
        return read(unread);
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for part in unread.chunks_mut(unread.len().div_ceil(threads)) {
            scope.spawn(move || read(part));
        }
    });
}

fn cost<'a>(found: impl Iterator<Item = &'a Found>) -> u64 {
    found.fold(0, |sum, it| sum.saturating_add(it.stat.bytes).saturating_add(COST_OF_A_FILE))
}

fn is_file(stat: &Stat) -> bool {
    !stat.is_folder() && !stat.is_link()
}

fn is_settled(stat: &Stat, now: i64) -> bool {
    let whole_seconds = stat.changed % 1_000_000_000 == 0;
    now - stat.changed > if whole_seconds { COARSE_TICK_NANOS } else { TICK_NANOS }
}

fn signature(stat: &Stat) -> Signature {
    [stat.inode, stat.bytes, stat.modified.cast_unsigned(), stat.changed.cast_unsigned()]
}
