//! Changes the mode of files on behalf of jailed processes, within their write scope.
//!
//! The warden opens the file, looks at where it is, and changes that very file, so a process gains
//! nothing by swapping a link or its own memory in between.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};
use std::{io, thread};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::filter::{self, MODE_CALLS};
use super::grants::is_within;
use super::kernel::{Abi, checked};
use crate::sync::lock;

/// Paths that mean another file in each process, and their place in its folder in `/proc`.
const OWN_PATHS: [(&str, &str); 4] =
    [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd"), ("/", "root")];

pub struct Warden {
    writable: Arc<Mutex<Vec<PathBuf>>>,
}

impl Warden {
    /// Filters the calling thread for good, with all that it starts.
    pub fn start() -> io::Result<Self> {
        let abi = Abi::detect().map_err(io::Error::other)?;
        let writable = Arc::<Mutex<Vec<PathBuf>>>::default();
        let (sender, receiver) = mpsc::channel();
        let shared = Arc::clone(&writable);
        // Started first, so that it is not filtered itself.
        thread::Builder::new().spawn(move || receiver.recv().map(|it| serve(&it, &shared)))?;
        let listener = match filter::install(abi, may_read_children()) {
            // A process can have only one listener, and an outer jail or container has it.
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => filter::install(abi, false),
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

fn may_read_children() -> bool {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    !matches!(scope.trim(), "2" | "3")
}

fn serve(listener: &OwnedFd, writable: &Mutex<Vec<PathBuf>>) {
    let listener = listener.as_raw_fd();
    loop {
        // SAFETY: it consists of integers, and the kernel wants it zeroed.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the argument has the type that this request fills in.
        let got = unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) };
        match checked(got.into()).map_err(errno) {
            Ok(_) => {}
            // The second means that the caller has died meanwhile.
            Err(Errno::INTR | Errno::NOENT) => continue,
            Err(_) => return,
        }
        let error = change_mode(&request, writable).err().map_or(0, |it| -it.raw_os_error());
        let mut response = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags: 0 };
        // SAFETY: the argument has the type that this request reads. It fails only if the caller
        // has stopped waiting.
        unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response) };
    }
}

fn change_mode(request: &libc::seccomp_notif, writable: &Mutex<Vec<PathBuf>>) -> Result<(), Errno> {
    let call = MODE_CALLS.iter().find(|(call, _)| *call == libc::c_long::from(request.data.nr));
    let (operands, arguments) = (&call.ok_or(Errno::NOSYS)?.1, request.data.args);
    let process = Path::new("/proc").join(request.pid.to_string());
    let flags = operands.flags.map_or(0, |position| arguments[position] as i32);
    let path =
        operands.path.map(|position| read_path(&process, arguments[position])).transpose()?;
    let start = match operands.descriptor.map(|position| arguments[position] as i32) {
        None | Some(libc::AT_FDCWD) if path.is_some() => process.join("cwd"),
        descriptor => process.join(format!("fd/{}", descriptor.unwrap_or(-1))),
    };
    let (named, follows) = match path {
        Some(path) if !path.as_os_str().is_empty() => {
            let own = |(prefix, place): &(&str, &str)| {
                Some(process.join(place).join(path.strip_prefix(prefix).ok()?))
            };
            let named = OWN_PATHS.iter().find_map(own).unwrap_or_else(|| start.join(&path));
            (named, flags & libc::AT_SYMLINK_NOFOLLOW == 0)
        }
        Some(_) if flags & libc::AT_EMPTY_PATH == 0 => return Err(Errno::NOENT),
        Some(_) | None => (start, true),
    };
    let links = if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
    let file = rustix::fs::open(named, OFlags::PATH | OFlags::CLOEXEC | links, Mode::empty())?;
    let pinned = format!("/proc/self/fd/{}", file.as_raw_fd());
    let (real, stat) = (fs::read_link(&pinned).map_err(errno)?, rustix::fs::fstat(&file)?);
    // Pipes, sockets and deleted files are nobody else's concern.
    let is_nameless = stat.st_nlink == 0 || real.is_relative();
    // The reaper's own clean-up is filtered as well.
    if request.pid != std::process::id() {
        if !is_nameless && !is_within(&real, &lock(writable)) {
            return Err(Errno::ACCESS);
        }
        // A jailed root has given up the right to change other people's files, and we have not.
        if stat.st_uid != rustix::process::geteuid().as_raw() {
            return Err(Errno::PERM);
        }
    }
    rustix::fs::chmod(pinned, Mode::from_raw_mode(arguments[operands.mode] as u32))
}

fn read_path(process: &Path, address: u64) -> Result<PathBuf, Errno> {
    let memory = File::open(process.join("mem")).map_err(errno)?;
    let mut bytes = [0; libc::PATH_MAX as usize];
    let length = memory.read_at(&mut bytes, address).map_err(|_| Errno::FAULT)?;
    let path = CStr::from_bytes_until_nul(&bytes[..length]).map_err(|_| Errno::NAMETOOLONG)?;
    Ok(OsStr::from_bytes(path.to_bytes()).into())
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}
