//! A thread that waits in a system call for the warden's answer, seen through `/proc`.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result};

use crate::jail::kernel::checked;

/// Paths that mean another file in each process, and their place in its folder in `/proc`.
const OWN_PATHS: [(&str, &str); 4] =
    [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd"), ("/", "root")];

#[derive(Clone)]
pub struct Caller {
    listener: Arc<OwnedFd>,
    request: libc::seccomp_notif,
}

/// A file that stays the same whatever happens to its name.
pub struct Pinned(pub OwnedFd);

impl Caller {
    /// Waits for a call. `None` once nobody is left to make one.
    pub fn next(listener: &Arc<OwnedFd>) -> Option<Self> {
        loop {
            // SAFETY: it consists of integers, and the kernel wants it zeroed.
            let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the argument has the type that this request fills in.
            let got = unsafe {
                libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request)
            };
            match checked(got.into()).map_err(errno) {
                Ok(_) => return Some(Self { listener: listener.clone(), request }),
                // The second means that the caller has died meanwhile.
                Err(Errno::INTR | Errno::NOENT) if !is_deserted(listener) => {}
                Err(_) => return None,
            }
        }
    }

    pub fn call(&self) -> libc::c_long {
        self.request.data.nr.into()
    }

    pub fn argument(&self, position: usize) -> u64 {
        self.request.data.args[position]
    }

    /// The reaper's own clean-up is filtered as well.
    pub fn is_reaper(&self) -> bool {
        self.request.pid == std::process::id()
    }

    pub fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.request.pid).into()
    }

    /// Fills `bytes` from the address in an argument.
    pub fn read(&self, position: usize, bytes: &mut [u8]) -> Result<()> {
        self.memory()?.read_exact_at(bytes, self.argument(position)).map_err(|_| Errno::FAULT)
    }

    pub fn read_path(&self, position: usize) -> Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = self.memory()?.read_at(&mut bytes, self.argument(position));
        let bytes = &bytes[..length.map_err(|_| Errno::FAULT)?];
        let path = CStr::from_bytes_until_nul(bytes).map_err(|_| Errno::NAMETOOLONG)?;
        Ok(OsStr::from_bytes(path.to_bytes()).into())
    }

    /// What `path` means to the caller, if a relative one starts at `start`.
    pub fn resolve(&self, start: &Path, path: &Path) -> PathBuf {
        let own = |(prefix, place): &(&str, &str)| {
            Some(self.in_proc(place).join(path.strip_prefix(prefix).ok()?))
        };
        OWN_PATHS.iter().find_map(own).unwrap_or_else(|| start.join(path))
    }

    /// To be asked between the last look and the deed. If the caller has stopped waiting, its memory
    /// may have changed and its number may be another process's.
    pub fn is_waiting(&self) -> Result<()> {
        let (listener, id) = (self.listener.as_raw_fd(), &self.request.id);
        // SAFETY: the argument has the type that this request reads.
        let valid = unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, id) };
        checked(valid.into()).map(drop).map_err(errno)
    }

    pub fn answer(&self, result: Result<()>) {
        let error = result.err().map_or(0, |errno| -errno.raw_os_error());
        let response = libc::seccomp_notif_resp { id: self.request.id, val: 0, error, flags: 0 };
        // SAFETY: the argument has the type that this request reads. It fails only if the caller
        // has stopped waiting.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response)
        };
    }

    fn memory(&self) -> Result<File> {
        File::open(self.in_proc("mem")).map_err(errno)
    }
}

impl Pinned {
    /// `links` is `NOFOLLOW` or empty.
    pub fn open(path: &Path, links: OFlags) -> Result<Self> {
        rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC | links, Mode::empty()).map(Self)
    }

    /// Leads to this very file, even if it is a link.
    pub fn handle(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    /// Relative for a pipe or a socket without a name.
    pub fn place(&self) -> Result<PathBuf> {
        fs::read_link(self.handle()).map_err(errno)
    }
}

fn is_deserted(listener: &OwnedFd) -> bool {
    let mut state = [PollFd::new(listener, PollFlags::IN)];
    poll(&mut state, Some(&Timespec::default())).is_ok() && state[0].revents() == PollFlags::HUP
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
