//! Changes of a file's mode, owner and times.

use std::path::{Path, PathBuf};

use libc::c_long;
use rustix::fs::{AtFlags, CWD, Gid, Mode, OFlags, Stat, Timespec, Timestamps, UTIME_NOW};
use rustix::io::{Errno, Result};
use rustix::process::{getegid, geteuid, getgroups};

use super::caller::{Caller, Pinned};
use crate::jail::grants::is_within;

/// Calls added since Linux 5.1 have one number everywhere.
const FCHMODAT2: c_long = 452;
/// As a user or group id.
const UNCHANGED: u32 = u32::MAX;

/// Each call, how its first arguments name the file, and what those after them say.
pub const CALLS: &[(c_long, Naming, Change)] = &[
    (libc::SYS_fchmod, Naming::Descriptor, Change::Mode),
    (libc::SYS_fchmodat, Naming::At { flags: None }, Change::Mode),
    (FCHMODAT2, Naming::At { flags: Some(3) }, Change::Mode),
    (libc::SYS_fchown, Naming::Descriptor, Change::Owner),
    (libc::SYS_fchownat, Naming::At { flags: Some(4) }, Change::Owner),
    (libc::SYS_utimensat, Naming::At { flags: Some(3) }, Change::Times(Unit::Nanoseconds)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Naming::Path(OFlags::empty()), Change::Mode),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Naming::Path(OFlags::empty()), Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Naming::Path(OFlags::NOFOLLOW), Change::Owner),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Naming::Path(OFlags::empty()), Change::Times(Unit::Seconds)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Naming::Path(OFlags::empty()), Change::Times(Unit::Microseconds)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Naming::At { flags: None }, Change::Times(Unit::Microseconds)),
];

#[derive(Clone, Copy)]
pub enum Naming {
    Descriptor,
    #[cfg(target_arch = "x86_64")]
    Path(OFlags),
    /// A folder's descriptor and a path, and the position of the flags if it takes any.
    At {
        flags: Option<usize>,
    },
}

#[derive(Clone, Copy)]
pub enum Change {
    Mode,
    Owner,
    Times(Unit),
}

#[derive(Clone, Copy)]
pub enum Unit {
    #[cfg(target_arch = "x86_64")]
    Seconds,
    #[cfg(target_arch = "x86_64")]
    Microseconds,
    Nanoseconds,
}

enum Value {
    Mode(Mode),
    Owner { user: u32, group: u32 },
    Times(Timestamps),
    Now,
}

pub(super) fn change(caller: &Caller, writable: &[PathBuf]) -> Result<()> {
    let known = CALLS.iter().find(|(call, ..)| *call == caller.call());
    let &(_, naming, change) = known.ok_or(Errno::NOSYS)?;
    let file = pin(caller, naming, change)?;
    let position = if let Naming::At { .. } = naming { 2 } else { 1 };
    let value = Value::read(caller, change, position)?;
    let (place, stat) = (file.place()?, rustix::fs::fstat(&file.0)?);
    // Pipes, sockets, deleted files and the times of `/dev/null` are nobody else's concern.
    let is_nameless = stat.st_nlink == 0 || place.is_relative();
    let is_harmless =
        is_nameless || (matches!(value, Value::Now) && place == Path::new("/dev/null"));
    if !caller.is_reaper() {
        if !is_harmless && !is_within(&place, writable) {
            return Err(Errno::ACCESS);
        }
        if !value.needs_no_privilege(&stat)? {
            return Err(Errno::PERM);
        }
    }
    caller.is_waiting()?;
    value.apply(&file.handle())
}

fn pin(caller: &Caller, naming: Naming, change: Change) -> Result<Pinned> {
    let descriptor = caller.argument(0) as i32;
    let opened = caller.in_proc(&format!("fd/{descriptor}"));
    let flags = match naming {
        #[cfg(target_arch = "x86_64")]
        Naming::Path(links) => {
            let path = Some(caller.read_path(0)?).filter(|path| !path.as_os_str().is_empty());
            let path = caller.resolve(&caller.in_proc("cwd"), &path.ok_or(Errno::NOENT)?);
            return Pinned::open(&path, links);
        }
        // For times, no path at all stands for the descriptor itself.
        Naming::At { flags } if caller.argument(1) != 0 || !matches!(change, Change::Times(_)) => {
            flags.map_or(0, |position| caller.argument(position) as i32)
        }
        Naming::Descriptor | Naming::At { .. } => return Pinned::open(&opened, OFlags::empty()),
    };
    let start = if descriptor == libc::AT_FDCWD { caller.in_proc("cwd") } else { opened };
    let path = caller.read_path(1)?;
    if !path.as_os_str().is_empty() {
        let follows = flags & libc::AT_SYMLINK_NOFOLLOW == 0;
        let links = if follows { OFlags::empty() } else { OFlags::NOFOLLOW };
        Pinned::open(&caller.resolve(&start, &path), links)
    } else if flags & libc::AT_EMPTY_PATH != 0 {
        Pinned::open(&start, OFlags::empty())
    } else {
        Err(Errno::NOENT)
    }
}

impl Value {
    fn read(caller: &Caller, change: Change, position: usize) -> Result<Self> {
        let first = caller.argument(position);
        Ok(match change {
            Change::Mode => Self::Mode(Mode::from_raw_mode(first as u32)),
            Change::Owner => {
                Self::Owner { user: first as u32, group: caller.argument(position + 1) as u32 }
            }
            Change::Times(_) if first == 0 => Self::Now,
            Change::Times(unit) => Self::Times(read_times(caller, unit, position)?),
        })
    }

    /// A jailed root has given up its rights over other people's files, and we have not.
    fn needs_no_privilege(&self, file: &Stat) -> Result<bool> {
        let is_own = file.st_uid == geteuid().as_raw();
        Ok(match *self {
            Self::Now => true,
            Self::Mode(_) | Self::Times(_) => is_own,
            Self::Owner { user, group } => {
                let may_join = [UNCHANGED, file.st_gid, getegid().as_raw()].contains(&group)
                    || getgroups()?.iter().any(|it| it.as_raw() == group);
                is_own && [UNCHANGED, file.st_uid].contains(&user) && may_join
            }
        })
    }

    fn apply(self, file: &str) -> Result<()> {
        let set_times = |times| rustix::fs::utimensat(CWD, file, &times, AtFlags::empty());
        match self {
            Self::Mode(mode) => rustix::fs::chmod(file, mode),
            Self::Owner { group, .. } => {
                rustix::fs::chown(file, None, (group != UNCHANGED).then(|| Gid::from_raw(group)))
            }
            Self::Times(times) => set_times(times),
            Self::Now => {
                let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
                set_times(Timestamps { last_access: now, last_modification: now })
            }
        }
    }
}

/// Two times, each of seconds and, unless that is the unit, a fraction.
fn read_times(caller: &Caller, unit: Unit, position: usize) -> Result<Timestamps> {
    let (words, scale) = match unit {
        #[cfg(target_arch = "x86_64")]
        Unit::Seconds => (1, 0),
        #[cfg(target_arch = "x86_64")]
        Unit::Microseconds => (2, 1000),
        Unit::Nanoseconds => (2, 1),
    };
    let mut numbers = [[0; size_of::<i64>()]; 4];
    caller.read(position, numbers[..2 * words].as_flattened_mut())?;
    let numbers = numbers.map(i64::from_ne_bytes);
    let time = |at: usize| Timespec {
        tv_sec: numbers[at],
        tv_nsec: numbers[at + 1].saturating_mul(scale),
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(words) })
}
