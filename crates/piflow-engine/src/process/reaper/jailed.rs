//! Starts a process inside a ruleset, at the cost of `vfork`.
//!
//! `std::process::Command` can run code before `exec` only by copying the whole address space.

use std::convert::Infallible;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};
use std::{io, ptr};

use rustix::process::{Pid, Signal, WaitOptions};

use crate::jail::Warden;
use crate::process::wire::CommandParts;

/// In units that keep a stack aligned: 64 KiB.
const STACK_WORDS: usize = 4096;

/// One for all the processes of a reaper: compiling a filter costs a good part of a start.
static WARDEN: OnceLock<Warden> = OnceLock::new();

/// All that the child needs, made beforehand: it shares the reaper's memory and may not allocate.
struct Plan<'a> {
    command: &'a CommandParts<'a>,
    arguments: Vec<*const c_char>,
    variables: Vec<*const c_char>,
    stdio: &'a [OwnedFd; 3],
    ruleset: BorrowedFd<'a>,
    errno: AtomicI32,
}

/// Filters this process for good, the first time.
pub fn warden() -> io::Result<&'static Warden> {
    match WARDEN.get() {
        Some(warden) => Ok(warden),
        None => Warden::start().map(|warden| WARDEN.get_or_init(|| warden)),
    }
}

pub fn spawn(command: &CommandParts, stdio: &[OwnedFd; 3], ruleset: BorrowedFd) -> io::Result<Pid> {
    warden()?.admit(command.writable.iter().map(|path| super::os_str(path).into()).collect());
    let plan = Plan {
        command,
        arguments: null_terminated(&command.arguments),
        variables: null_terminated(&command.variables),
        stdio,
        ruleset,
        errno: AtomicI32::new(0),
    };
    let mut stack = [MaybeUninit::<u128>::uninit(); STACK_WORDS];
    let top = stack.as_mut_ptr_range().end.cast();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: `CLONE_VFORK` suspends this thread until the child has called `exec`
    // or exited, so the child has the stack and the plan to itself, and both outlive its use.
    let id = unsafe { libc::clone(child_main, top, flags, ptr::from_ref(&plan).cast_mut().cast()) };
    let child = Pid::from_raw(id.max(0)).ok_or_else(io::Error::last_os_error)?;
    match plan.errno.into_inner() {
        0 => Ok(child),
        errno => {
            rustix::io::retry_on_intr(|| {
                rustix::process::waitpid(Some(child), WaitOptions::empty())
            })?;
            Err(io::Error::from_raw_os_error(errno))
        }
    }
}

extern "C" fn child_main(plan: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes a pointer to its plan, and keeps that alive.
    let plan = unsafe { &*plan.cast::<Plan>() };
    let Err(error) = become_program(plan);
    plan.errno.store(error.raw_os_error().unwrap_or(libc::EINVAL), Ordering::SeqCst);
    127
}

fn become_program(plan: &Plan) -> io::Result<Infallible> {
    rustix::process::setpgid(None, None)?;
    let [stdin, stdout, stderr] = plan.stdio;
    rustix::stdio::dup2_stdin(stdin)?;
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)?;
    rustix::process::chdir(plan.command.cwd)?;
    crate::jail::enter(plan.ruleset)?;
    // If the reaper itself is killed, at least this process goes with it.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // SAFETY: the child has its own table of signal actions, in which Rust's start-up code has
    // left `SIGPIPE` ignored. Both lists end in null, and point to strings that the plan borrows.
    unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::execve(plan.command.file.as_ptr(), plan.arguments.as_ptr(), plan.variables.as_ptr());
    }
    Err(io::Error::last_os_error())
}

fn null_terminated(strings: &[&CStr]) -> Vec<*const c_char> {
    strings.iter().map(|string| string.as_ptr()).chain([ptr::null()]).collect()
}
