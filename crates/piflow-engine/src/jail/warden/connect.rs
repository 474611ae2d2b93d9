//! `connect`, for kernels whose Landlock lets a process reach any Unix socket. Behind one may be a
//! service that runs commands, such as Docker or the user's systemd.
//!
//! A filter cannot see the address, and letting a call go on after a look would let the caller
//! change it. So the warden makes every connection itself, on the caller's own socket.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, thread};

use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use rustix::net::SocketAddrUnix;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

use super::caller::{Caller, Pinned, errno};
use crate::jail::grants::is_within;
use crate::jail::kernel::{checked, drop_capabilities};

const UNIX_FAMILY: [u8; 2] = (libc::AF_UNIX as libc::sa_family_t).to_ne_bytes();

enum Peer {
    Unix(Pinned),
    /// A `sockaddr` of another family.
    Other(Vec<u8>),
}

/// Containers commonly forbid the call that lends a descriptor.
pub(super) fn is_possible() -> bool {
    let own = pidfd_open(getpid(), PidfdFlags::empty());
    own.and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok()
}

pub(super) fn answer(caller: Caller, writable: &[PathBuf]) {
    let begin = || {
        let (socket, peer) = (borrow_socket(&caller)?, peer(&caller, writable)?);
        caller.is_waiting()?;
        // A connection can take minutes, or wait for a process that needs the warden first.
        let waiting = caller.clone();
        let connecting = move || waiting.answer(connect(socket, &peer));
        thread::Builder::new().spawn(connecting).map_err(|_| Errno::AGAIN)
    };
    if let Err(refusal) = begin() {
        caller.answer(Err(refusal));
    }
}

fn borrow_socket(caller: &Caller) -> Result<OwnedFd> {
    // The name of the thread comes first, and can be any bytes.
    let status = fs::read(caller.in_proc("status")).map_err(errno)?;
    let status = String::from_utf8_lossy(&status);
    let process = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
    let process =
        pidfd_open(process.and_then(Pid::from_raw).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    pidfd_getfd(process, caller.argument(0) as i32, PidfdGetfdFlags::empty())
}

fn peer(caller: &Caller, writable: &[PathBuf]) -> Result<Peer> {
    let mut storage = [0; size_of::<libc::sockaddr_storage>()];
    let address = storage.get_mut(..caller.argument(2) as u32 as usize).ok_or(Errno::INVAL)?;
    caller.read(1, address)?;
    let Some(name) = address.strip_prefix(&UNIX_FAMILY) else {
        return Ok(Peer::Other(address.into()));
    };
    // Nothing says whose an abstract name is.
    let path = name.split(|byte| *byte == 0).next().filter(|path| !path.is_empty());
    let path = Path::new(OsStr::from_bytes(path.ok_or(Errno::PERM)?));
    let file = Pinned::open(&caller.resolve(&caller.in_proc("cwd"), path), OFlags::empty())?;
    if is_within(&file.place()?, writable) { Ok(Peer::Unix(file)) } else { Err(Errno::ACCESS) }
}

/// Takes the socket, so that the caller's descriptor is the only one again when it hears the result.
fn connect(socket: OwnedFd, peer: &Peer) -> Result<()> {
    drop_capabilities()?;
    match peer {
        Peer::Unix(file) => rustix::net::connect(socket, &SocketAddrUnix::new(file.handle())?),
        Peer::Other(address) => {
            let (start, length) = (address.as_ptr().cast(), address.len() as libc::socklen_t);
            // SAFETY: the kernel copies `length` bytes from `start`, and `address` holds that many.
            let result = unsafe { libc::connect(socket.as_raw_fd(), start, length) };
            checked(result.into()).map(drop).map_err(errno)
        }
    }
}
