//! A reaper that is a copy of the driver, for a fifth of the cost of starting the binary again.

use std::ffi::c_char;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::{env, io, panic, slice};

use rustix::process::Pid;

use super::{NAME, jailed, live};

/// Of `/proc/self/task`: two, and one for each thread.
const LINKS_WITH_ONE_THREAD: u64 = 3;

unsafe extern "C" {
    /// The C library's pointer to the first argument.
    static program_invocation_name: *mut c_char;
}

/// Forks a reaper for jailed processes. `None` if that fails, or if this process has threads.
///
/// The copy keeps every open descriptor and signal handler, so call this before there are any.
pub fn start() -> Option<(Pid, UnixStream)> {
    fs::metadata("/proc/self/task").ok().filter(|it| it.nlink() == LINKS_WITH_ONE_THREAD)?;
    let (socket, theirs) = UnixStream::pair().ok()?;
    // SAFETY: there is no other thread, so the copy holds no lock and may do all that this
    // process may. It never returns to the caller.
    match unsafe { libc::fork() } {
        0 => {
            drop(socket);
            // The first process meets the same failure, and reports it.
            let filter = || drop(jailed::warden());
            let life = panic::catch_unwind(|| part_from_driver(theirs).is_ok() && live(filter));
            // SAFETY: it takes no pointers. Unlike `exit`, it leaves the driver's buffers alone.
            unsafe { libc::_exit((!matches!(life, Ok(true))).into()) }
        }
        id => Some((Pid::from_raw(id.max(0))?, socket)),
    }
}

fn part_from_driver(socket: UnixStream) -> io::Result<()> {
    rename();
    let nowhere = File::options().write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(socket)?;
    rustix::stdio::dup2_stdout(&nowhere)?;
    Ok(rustix::stdio::dup2_stderr(&nowhere)?)
}

/// Writes over the command line, so that `pkill -f piflowctl` leaves this process to clean up.
fn rename() {
    let length: usize = env::args_os().map(|argument| argument.len() + 1).sum();
    // SAFETY: Linux lays the arguments out end to end in writable memory, each with its NUL, and
    // nothing in this process reads them again.
    let line = unsafe { slice::from_raw_parts_mut(program_invocation_name.cast::<u8>(), length) };
    line.fill(0);
    let kept = NAME.len().min(length - 1);
    line[..kept].copy_from_slice(&NAME.as_bytes()[..kept]);
}
