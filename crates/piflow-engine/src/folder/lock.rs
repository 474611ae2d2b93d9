//! One driver for each run, by kernel file locks, which no crash leaves behind.
//!
//! `driver.lock` is held by the driver alone, so it says whether one is alive. `run.lock` is also
//! held by its reapers, so whoever gets it knows that every node's process is gone.

use std::fs::{File, TryLockError};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::{RunFolder, in_folder};
use crate::error::{At, EngineError, Result};

/// A reader's probe holds the lock for an instant, and so does a driver that was just killed.
const DRIVER_PATIENCE: Duration = Duration::from_millis(100);
const CLEAN_UP_PATIENCE: Duration = Duration::from_secs(30);

pub struct RunLock {
    _driver: File,
    run: File,
    path: PathBuf,
}

impl RunLock {
    pub fn acquire(folder: &RunFolder) -> Result<Self> {
        let driver = lock_within(&folder.record("driver.lock"), DRIVER_PATIENCE)?
            .ok_or_else(|| EngineError::Driven(folder.root().into()))?;
        let path = folder.record("run.lock");
        let run = lock_within(&path, CLEAN_UP_PATIENCE)?
            .ok_or_else(|| EngineError::Survivors(path.clone()))?;
        Ok(Self { _driver: driver, run, path })
    }

    pub fn for_reapers(&self) -> Result<OwnedFd> {
        Ok(self.run.try_clone().at("lock", &self.path)?.into())
    }
}

pub fn is_driven(folder: &RunFolder) -> bool {
    let probe = File::open(folder.record("driver.lock")).map(|file| file.try_lock_shared());
    matches!(probe, Ok(Err(TryLockError::WouldBlock)))
}

fn lock_within(path: &Path, patience: Duration) -> Result<Option<File>> {
    let open = || File::options().append(true).create(true).open(path);
    let file = in_folder(path.parent().unwrap_or(path), open).at("write", path)?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error).at("lock", path),
            Err(TryLockError::WouldBlock) if start.elapsed() > patience => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}
