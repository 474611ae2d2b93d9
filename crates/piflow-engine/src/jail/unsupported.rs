//! Stands in for Landlock on other systems. No [`Abi`] can be had, so no jail is ever built.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use super::grants::Access;

#[derive(Clone, Copy)]
pub enum Abi {}

pub struct Handle {
    pub is_folder: bool,
}

pub struct Ruleset(Abi);

impl Abi {
    pub fn detect() -> Result<Self, String> {
        Err("the jail needs Linux".to_owned())
    }
}

impl Handle {
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let direct = path.canonicalize().is_ok_and(|real| real == path);
        Ok(direct.then(|| Self { is_folder: path.is_dir() }))
    }
}

impl Ruleset {
    pub fn new(abi: Abi) -> io::Result<Self> {
        Ok(Self(abi))
    }

    pub fn allow(&self, _: &Handle, _: Access) -> io::Result<()> {
        match self.0 {}
    }
}

impl AsFd for Ruleset {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self.0 {}
    }
}

pub fn enter(_: BorrowedFd) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
