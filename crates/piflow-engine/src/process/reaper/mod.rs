//! The reaper: starts one process at a time for the driver, and leaves nothing of it behind.

mod family;
#[cfg(target_os = "linux")]
pub mod forked;
#[cfg(target_os = "linux")]
mod jailed;

use std::convert::Infallible;
use std::ffi::{CStr, OsStr};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};
use std::{env, fs};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Resource, Rlimit};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};

use super::private;
use super::watch::poll_until;
use super::wire::{self, Reply, Request, Start};
use family::Family;

/// Not the binary's name, so that `killall piflowctl` leaves the reapers to clean up.
pub const NAME: &str = "piflow-reaper";
/// From `SIGTERM` to `SIGKILL`.
const GRACE: Duration = Duration::from_secs(2);
/// More than the jail's fixed rules and a few dozen nodes keep open.
const EXPECTED_DESCRIPTORS: RawFd = 511;
/// A running node takes about eight, and the usual limit is 1,024. macOS allows no more than this.
const MOST_DESCRIPTORS: u64 = 10_240;

/// The first thing for `main` to call. Returns `Some` if this process was started as a reaper.
pub fn reaper_main() -> Option<ExitCode> {
    if env::args_os().next().is_none_or(|name| name != NAME) {
        make_room_for_descriptors();
        return None;
    }
    Some(if live(|| ()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A reaper's whole life, with the driver's socket as its input. Returns whether it has cleaned up.
fn live(prepare: fn()) -> bool {
    let mut held = None;
    // Serving ends in an error, which as a rule says that the driver has hung up.
    let Err(_) = serve(prepare, &mut held);
    held.is_some_and(|(folder, _locks)| private::remove(&folder).is_ok())
}

/// A failure of either step costs only speed, or room for very many nodes at once.
fn make_room_for_descriptors() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let wanted = Some(limit.maximum.map_or(MOST_DESCRIPTORS, |hard| hard.min(MOST_DESCRIPTORS)));
    if limit.current.is_some() && limit.current < wanted {
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: wanted, ..limit });
    }
    // Once there are threads, Linux stalls for milliseconds each time that it has to grow the table
    // of descriptors. Now it is free.
    drop(rustix::io::fcntl_dupfd_cloexec(io::stderr(), EXPECTED_DESCRIPTORS));
}

fn serve(prepare: fn(), held: &mut Option<(PathBuf, Vec<OwnedFd>)>) -> io::Result<Infallible> {
    // Outside the driver's process group, so that a kill of the group leaves this one to clean up.
    rustix::process::setsid()?;
    family::adopt_orphans()?;
    withhold_inherited_descriptors()?;
    let driver = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let signals = listen_for_signals()?;
    prepare();
    loop {
        match wire::receive_request(&driver)? {
            Request::Hold(folder, locks) => *held = Some((folder, locks)),
            Request::Terminate => {}
            Request::Start(start) => run(start, &driver, &signals)?.send(&driver)?,
        }
    }
}

fn run(start: Start, driver: &UnixStream, mut signals: &UnixStream) -> io::Result<Reply> {
    let confirm = start.confirm;
    let mut family = match spawn(start) {
        Ok(leader) => Family::of(leader),
        Err(error) => {
            return Ok(Reply::NotStarted { errno: error.raw_os_error().unwrap_or(libc::EINVAL) });
        }
    };
    if confirm {
        Reply::Started.send(driver)?;
    }
    let mut kill_at = None;
    loop {
        let mut polled = [PollFd::new(driver, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
        poll_until(&mut polled, kill_at)?;
        let [asked, signalled] = polled.map(|fd| !fd.revents().is_empty());
        if signalled {
            // How many signals there were, and which, makes no difference.
            let _ = signals.read(&mut [0; 64]);
        }
        family.reap();
        let is_over = match kill_at {
            None => family.leader_has_ended(),
            Some(at) => family.is_gone() || at <= Instant::now(),
        };
        if is_over {
            return Ok(Reply::Ended { wait_status: family.kill(), terminated: kill_at.is_some() });
        }
        // If the driver is gone, dropping the family kills it.
        if asked && matches!(wire::receive_request(driver)?, Request::Terminate) {
            kill_at.get_or_insert_with(|| Instant::now() + GRACE);
        }
        if kill_at.is_some() {
            family.ask_to_end();
        }
    }
}

/// Starts the process as the leader of a new process group.
fn spawn(start: Start) -> io::Result<Pid> {
    let parts = start.command.parts();
    match &start.ruleset {
        #[cfg(target_os = "linux")]
        Some(ruleset) => jailed::spawn(&parts, &start.stdio, ruleset.as_fd()),
        #[cfg(not(target_os = "linux"))]
        Some(_) => Err(io::ErrorKind::Unsupported.into()),
        None => {
            let variables = parts.variables.iter().filter_map(|variable| {
                let mut halves = variable.to_bytes().splitn(2, |byte| *byte == b'=');
                Some((OsStr::from_bytes(halves.next()?), OsStr::from_bytes(halves.next()?)))
            });
            let [stdin, stdout, stderr] = start.stdio;
            let mut command = Command::new(os_str(parts.file));
            command.args(parts.arguments.iter().skip(1).map(|argument| os_str(argument)));
            command.current_dir(os_str(parts.cwd)).env_clear().envs(variables).process_group(0);
            Ok(Pid::from_child(&command.stdin(stdin).stdout(stdout).stderr(stderr).spawn()?))
        }
    }
}

fn os_str(text: &CStr) -> &OsStr {
    OsStr::from_bytes(text.to_bytes())
}

/// Makes a child's end readable on a socket. The usual requests to exit do no more than that: the
/// reaper leaves when the driver has, and not before its processes.
fn listen_for_signals() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for signal in [SIGCHLD, SIGHUP, SIGINT, SIGTERM] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

/// What the user's shell left open for the driver would be a way around the jail.
fn withhold_inherited_descriptors() -> io::Result<()> {
    for entry in fs::read_dir(if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" })?
    {
        let number = entry?.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok());
        if let Some(number) = number.filter(|number| *number > 2) {
            // SAFETY: it is listed as open, and this process has no other thread to close it.
            let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
            rustix::io::fcntl_setfd(descriptor, rustix::io::FdFlags::CLOEXEC)?;
        }
    }
    Ok(())
}
