//! The home and the temporary folder of one attempt.
//!
//! They live in numbered folders under one folder per user, which the jail hides from every node.
//! The lowest free number is taken, so that build caches, which record paths, stay valid.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::jail::PROFILE;

const OWNER_ONLY: u32 = 0o700;

pub struct PrivateFolder {
    pub path: PathBuf,
    pub home: PathBuf,
    pub tmp: PathBuf,
    /// Whoever holds this owns the folder. One that a killed reaper has left is free to take.
    lock: File,
}

/// The name of the user's folder within a folder for temporary files.
pub fn root_in(temporary: &Path) -> PathBuf {
    temporary.join(format!("piflow-{}", rustix::process::geteuid().as_raw()))
}

/// Makes the user's folder, and returns its path without links.
pub fn make_root(root: &Path) -> io::Result<PathBuf> {
    make_folder(root)?;
    let found = root.symlink_metadata()?;
    if !found.is_dir() || found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it is not a folder of your own"));
    }
    if found.mode() & 0o777 != OWNER_ONLY {
        fs::set_permissions(root, Permissions::from_mode(OWNER_ONLY))?;
    }
    root.canonicalize()
}

impl PrivateFolder {
    /// Takes the first free folder among `numbers`. It still has to be furnished.
    pub fn claim(root: &Path, mut numbers: impl FnMut() -> usize) -> io::Result<Self> {
        loop {
            let path = root.join(numbers().to_string());
            make_folder(&path)?;
            // Its last owner may be removing it at this moment.
            let lock = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            match lock.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => continue,
                Err(TryLockError::Error(error)) => return Err(error),
            }
            let folder = Self { home: path.join("home"), tmp: path.join("tmp"), path, lock };
            if folder.is_in_place() {
                return Ok(folder);
            }
        }
    }

    /// Once it is removed, its path may be another driver's.
    pub fn is_in_place(&self) -> bool {
        let inodes = [self.lock.metadata(), self.path.metadata()].map(|it| Some(it.ok()?.ino()));
        inodes[0].is_some() && inodes[0] == inodes[1]
    }

    pub fn lock(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }

    /// Leaves both folders as a node must find them. Most commands touch neither, and looking is
    /// far cheaper than making them again.
    pub fn furnish(&self) -> io::Result<()> {
        let profile = self.home.join(".profile");
        let has_profile = || {
            let is_as_long = |it: fs::Metadata| it.is_file() && it.len() == PROFILE.len() as u64;
            profile.symlink_metadata().is_ok_and(is_as_long)
                && fs::read(&profile).is_ok_and(|content| content == PROFILE.as_bytes())
        };
        if !holds(&self.home, 1) || !has_profile() {
            renew(&self.home)?;
            fs::write(&profile, PROFILE)?;
        }
        if !holds(&self.tmp, 0) {
            renew(&self.tmp)?;
        }
        Ok(())
    }
}

/// Removes a folder, even if parts of it are read-only, as Go's module cache is.
pub fn remove(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            make_writable(folder)?;
            fs::remove_dir_all(folder)
        }
        result => result,
    }
}

fn make_writable(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(OWNER_ONLY))?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}

fn holds(folder: &Path, entries: usize) -> bool {
    folder.symlink_metadata().is_ok_and(|it| it.is_dir() && it.mode() & 0o777 == OWNER_ONLY)
        && fs::read_dir(folder).is_ok_and(|found| found.take(entries + 1).count() == entries)
}

fn renew(folder: &Path) -> io::Result<()> {
    remove(folder)?;
    make_folder(folder)
}

fn make_folder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(OWNER_ONLY).create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}
