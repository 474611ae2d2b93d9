//! Makes the system calls that Landlock cannot confine on behalf of jailed processes, within their
//! write scope, as `seccomp_unotify(2)` describes.
//!
//! The warden opens the file, looks at where it is, and acts on that very file, so a process gains
//! nothing by swapping a link or its own memory in between.

mod caller;
mod connect;
pub(super) mod metadata;
#[cfg(test)]
mod tests;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, mpsc};
use std::{fs, io, thread};

use self::caller::Caller;
use super::filter::{self, Watched};
use super::kernel::Abi;
use crate::sync::lock;

pub struct Warden {
    writable: Arc<Mutex<Vec<PathBuf>>>,
}

impl Warden {
    /// Filters the calling thread for good, with all that it starts.
    pub fn start() -> io::Result<Self> {
        Self::start_for(Abi::detect().map_err(io::Error::other)?)
    }

    fn start_for(abi: Abi) -> io::Result<Self> {
        let writable = Arc::<Mutex<Vec<PathBuf>>>::default();
        let (sender, receiver) = mpsc::channel();
        let shared = Arc::clone(&writable);
        // Started first, so that it is not filtered itself.
        thread::Builder::new().spawn(move || receiver.recv().map(|it| serve(it, &shared)))?;
        let listener = match filter::install(abi, watchable(abi)) {
            // A process can have only one listener, and an outer jail or container has it.
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {
                filter::install(abi, Watched::Nothing)
            }
            installed => installed,
        };
        listener?.map(|it| sender.send(it)).transpose().map_err(io::Error::other)?;
        Ok(Self { writable })
    }

    /// Sets the write scope of the processes that start from now on, as paths without links.
    pub fn admit(&self, writable: Vec<PathBuf>) {
        *lock(&self.writable) = writable;
    }
}

fn watchable(abi: Abi) -> Watched {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(scope.trim(), "2" | "3") {
        Watched::Nothing
    } else if abi.guards_sockets() || !connect::is_possible() {
        Watched::Metadata
    } else {
        Watched::MetadataAndConnections
    }
}

fn serve(listener: OwnedFd, writable: &Mutex<Vec<PathBuf>>) {
    let listener = Arc::new(listener);
    while let Some(caller) = Caller::next(&listener) {
        let writable = lock(writable);
        if caller.call() == libc::SYS_connect {
            connect::answer(caller, &writable);
        } else {
            caller.answer(metadata::change(&caller, &writable));
        }
    }
}
