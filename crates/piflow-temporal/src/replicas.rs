//! A worker's folder: one replica for each errand at work, and a few that wait for their pass's next.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use piflow_engine::driver::remote::{Order, Replica, Shelf};
use piflow_engine::error::EngineError;
use piflow_engine::sync::lock;
use tempfile::TempDir;

use crate::Error;

/// After this a replica's files are more likely to waste the disk than to save a download.
const LONGEST_IDLE: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Replicas(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    shelf: Arc<dyn Shelf>,
    most_idle: usize,
    /// The longest idle first.
    idle: Mutex<Vec<(Instant, Lease)>>,
    _lock: File,
}

/// Dropping it ends the replica's processes, and then deletes its files.
pub struct Lease {
    pub replica: Replica,
    workflow: String,
    _folder: TempDir,
}

impl Replicas {
    /// Clears away what an earlier worker left in `folder`.
    pub fn open(folder: &Path, shelf: Arc<dyn Shelf>, slots: usize) -> Result<Self, Error> {
        let open = || {
            let make = |path: &Path| DirBuilder::new().recursive(true).mode(0o700).create(path);
            make(folder)?;
            let lock = File::create(folder.join("piflow-worker.lock"))?;
            lock.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => {
                    std::io::Error::other("another worker does; give each its own `--dir`")
                }
                TryLockError::Error(error) => error,
            })?;
            let folder = folder.canonicalize()?.join("piflow-replicas");
            // What cannot be deleted is only in the way of the disk, since names are never reused.
            let _ = fs::remove_dir_all(&folder);
            make(&folder)?;
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
            let idle = Mutex::default();
            Ok(Self(Arc::new(Shared { folder, shelf, most_idle: 2 * slots, idle, _lock: lock })))
        };
        open().map_err(|error: std::io::Error| Error::Folder {
            folder: folder.into(),
            cause: error.to_string(),
        })
    }

    /// The replica of this workflow that was used last.
    pub fn take(&self, workflow: &str) -> Option<Lease> {
        let mut idle = self.idle();
        let position = idle.iter().rposition(|(_, lease)| lease.workflow == workflow)?;
        Some(idle.remove(position).1)
    }

    pub fn make(&self, workflow: &str, order: Order) -> Result<Lease, EngineError> {
        let Shared { folder, shelf, .. } = &*self.0;
        let own = tempfile::Builder::new().prefix("").rand_bytes(12).tempdir_in(folder).map_err(
            |source| EngineError::Storage {
                action: "create a folder in",
                path: folder.into(),
                source,
            },
        )?;
        let replica = Replica::new(own.path(), order, shelf.clone());
        Ok(Lease { replica, workflow: workflow.into(), _folder: own })
    }

    pub fn give_back(&self, lease: Lease) {
        self.idle().push((Instant::now(), lease));
    }

    pub fn remove(&self, workflow: &str) {
        self.evict(|_, _, lease| lease.workflow == workflow);
    }

    /// Deletes those that have waited too long, or are too many.
    pub fn tidy(&self) {
        self.evict(|newer, since, _| newer >= self.0.most_idle || since.elapsed() > LONGEST_IDLE);
    }

    pub fn clear(&self) {
        self.evict(|_, _, _| true);
    }

    /// `is_doomed` is told how many replicas were used more recently.
    fn evict(&self, is_doomed: impl Fn(usize, Instant, &Lease) -> bool) {
        let mut idle = self.idle();
        let mut newer = idle.len();
        let doomed = idle.extract_if(.., |(since, lease)| {
            newer -= 1;
            is_doomed(newer, *since, lease)
        });
        let doomed: Vec<_> = doomed.collect();
        // Deleting takes a while, and errands need the list meanwhile.
        drop(idle);
        drop(doomed);
    }

    fn idle(&self) -> MutexGuard<'_, Vec<(Instant, Lease)>> {
        lock(&self.0.idle)
    }
}
