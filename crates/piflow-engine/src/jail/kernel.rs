//! Landlock, as `landlock(7)` describes it.
//!
//! The three system calls are made directly: [`enter`] runs between `vfork` and `exec`, where
//! nothing may allocate, and each node adds some two hundred rules, where a look at every file's
//! type would double the cost.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::grants::Access;

const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIR: u64 = 1 << 3;
const MAKE_CHAR: u64 = 1 << 6;
const MAKE_BLOCK: u64 = 1 << 11;
const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
const IOCTL_DEV: u64 = 1 << 15;
const RESOLVE_UNIX: u64 = 1 << 16;
const FIRST_ABI_RIGHTS: u64 = REFER - 1;
/// The rights that make sense for something that is not a folder.
const FILE_RIGHTS: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX;

const SCOPE_ABSTRACT_UNIX_SOCKET: u64 = 1 << 0;
const SCOPE_SIGNAL: u64 = 1 << 1;
const CREATE_RULESET_VERSION: u32 = 1;
const RULE_PATH_BENEATH: u32 = 1;

/// The version of Landlock in the running kernel.
#[derive(Clone, Copy)]
pub struct Abi(pub(super) libc::c_long);

/// A file or folder that was reached without following any link.
pub struct Handle {
    fd: OwnedFd,
    pub is_folder: bool,
}

pub struct Ruleset {
    fd: OwnedFd,
    handled: u64,
}

#[repr(C)]
struct RulesetAttr {
    handled_access_fs: u64,
    handled_access_net: u64,
    scoped: u64,
}

#[repr(C, packed)]
struct PathBeneathAttr {
    allowed_access: u64,
    parent_fd: RawFd,
}

impl Abi {
    pub fn detect() -> Result<Self, String> {
        let none = std::ptr::null::<RulesetAttr>();
        // SAFETY: with this flag the kernel reads no memory.
        let version = unsafe {
            libc::syscall(libc::SYS_landlock_create_ruleset, none, 0_usize, CREATE_RULESET_VERSION)
        };
        checked(version).map(Self).map_err(|error| match Errno::from_io_error(&error) {
            Some(Errno::OPNOTSUPP) => "Landlock is turned off in this kernel".to_owned(),
            _ => format!("Landlock (Linux 5.13 or later) is missing or blocked here: {error}"),
        })
    }

    pub(super) fn guards_truncation(self) -> bool {
        self.since(3, TRUNCATE) != 0
    }

    pub(super) fn guards_sockets(self) -> bool {
        self.since(9, RESOLVE_UNIX) != 0
    }

    pub(super) fn since(self, version: libc::c_long, bits: u64) -> u64 {
        if self.0 >= version { bits } else { 0 }
    }
}

impl Handle {
    /// `None` if the path is missing, out of the user's reach, or leads through a link.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        match rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(fd) => {
                let is_folder = FileType::from_raw_mode(rustix::fs::fstat(&fd)?.st_mode).is_dir();
                Ok(Some(Self { fd, is_folder }))
            }
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS | Errno::LOOP) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }
}

impl Ruleset {
    /// Denies all that this kernel can deny, the network aside.
    pub fn new(abi: Abi) -> io::Result<Self> {
        let handled = FIRST_ABI_RIGHTS
            | abi.since(2, REFER)
            | abi.since(3, TRUNCATE)
            | abi.since(5, IOCTL_DEV)
            | abi.since(9, RESOLVE_UNIX);
        let scoped = abi.since(6, SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL);
        let attr = RulesetAttr { handled_access_fs: handled, handled_access_net: 0, scoped };
        // SAFETY: the pointer and the size are those of `attr`. An older kernel accepts fields
        // that it does not know as long as they are zero.
        let fd = checked(unsafe {
            libc::syscall(libc::SYS_landlock_create_ruleset, &attr, size_of_val(&attr), 0_u32)
        })?;
        // SAFETY: the call has returned a new descriptor, which nothing else owns.
        Ok(Self { fd: unsafe { OwnedFd::from_raw_fd(fd as RawFd) }, handled })
    }

    pub fn allow(&self, handle: &Handle, access: Access) -> io::Result<()> {
        let wanted = match access {
            Access::List => READ_DIR,
            Access::Read => READ_DIR | READ_FILE | EXECUTE,
            Access::Write => !(MAKE_CHAR | MAKE_BLOCK),
        };
        let possible = if handle.is_folder { self.handled } else { self.handled & FILE_RIGHTS };
        let attr =
            PathBeneathAttr { allowed_access: wanted & possible, parent_fd: handle.fd.as_raw_fd() };
        let ruleset = self.fd.as_raw_fd();
        // SAFETY: `attr` has the layout that this type of rule asks for, and outlives the call.
        let result = unsafe {
            libc::syscall(libc::SYS_landlock_add_rule, ruleset, RULE_PATH_BENEATH, &attr, 0_u32)
        };
        checked(result).map(drop)
    }
}

impl AsFd for Ruleset {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Confines the calling thread for good, with all that it starts. Allocates nothing.
pub fn enter(ruleset: BorrowedFd) -> io::Result<()> {
    // This also keeps root from regaining its capabilities at the next `exec`.
    rustix::thread::set_no_new_privs(true)?;
    drop_capabilities()?;
    // SAFETY: the call takes no pointers.
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0_u32) })
        .map(drop)
}

/// Of the calling thread.
pub(super) fn drop_capabilities() -> rustix::io::Result<()> {
    let none = CapabilitySet::empty();
    let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, sets)
}

pub(super) fn checked(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
