//! Feeds a running process, reads its output and keeps its time.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;

use super::{Exit, Flow, Launch, Stream, wire};

const STREAMS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];
const CHUNK: usize = 64 << 10;
/// Empties the largest pipe. The bound matters only if a writer has escaped the reaper.
const CHUNKS_AFTER_THE_END: usize = 64;
/// Some systems cannot wait for more than a few weeks at a time.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

pub struct Watch<'a> {
    launch: &'a Launch,
    reaper: &'a UnixStream,
    stdin: Option<OwnedFd>,
    unsent: &'a [u8],
    /// In the order of [`STREAMS`], until each ends.
    outputs: [Option<OwnedFd>; 2],
    deliver: &'a mut dyn FnMut(Stream, &[u8]) -> Flow,
    last_output: Instant,
    stop_at: Option<Instant>,
    /// Why this side has asked for the process to be ended.
    cause: Option<Exit>,
}

impl<'a> Watch<'a> {
    pub fn new(
        launch: &'a Launch,
        reaper: &'a UnixStream,
        stdin: Option<OwnedFd>,
        outputs: [OwnedFd; 2],
        deliver: &'a mut dyn FnMut(Stream, &[u8]) -> Flow,
    ) -> Self {
        Self {
            launch,
            reaper,
            stdin,
            unsent: &launch.stdin,
            outputs: outputs.map(Some),
            deliver,
            last_output: Instant::now(),
            stop_at: None,
            cause: None,
        }
    }

    /// Returns when the reaper has something to say, and all output is delivered.
    pub fn until_reply(&mut self) -> io::Result<()> {
        if let Some(stdin) = &self.stdin {
            rustix::io::ioctl_fionbio(stdin, true)?;
        }
        let mut buffer = Vec::with_capacity(CHUNK);
        let mut chunks_left = CHUNKS_AFTER_THE_END;
        loop {
            let [replied, takes_input, stdout, stderr] = self.wait()?;
            if takes_input {
                self.feed();
            }
            for (index, _) in [stdout, stderr].iter().enumerate().filter(|(_, ready)| **ready) {
                self.read(index, &mut buffer)?;
            }
            if replied {
                chunks_left -= 1;
                if !(stdout || stderr) || chunks_left == 0 {
                    return Ok(());
                }
            } else if let Some((_, cause)) = self.next_limit().filter(|it| it.0 <= Instant::now()) {
                self.terminate(cause);
            }
        }
    }

    pub fn exit(self, wait_status: i32, terminated: bool) -> Exit {
        let status = ExitStatus::from_raw(wait_status);
        match self.cause {
            Some(cause) if terminated => cause,
            // The reader has seen enough, even if the process was quick to finish.
            Some(Exit::Stopped) if self.stop_at.is_none() => Exit::Stopped,
            None if terminated => Exit::Cancelled,
            Some(_) | None => match status.signal() {
                Some(signal) => Exit::Signal(signal),
                None => Exit::Code(status.code().unwrap_or(wait_status)),
            },
        }
    }

    /// Which are ready: the reaper, the input, and the two outputs.
    fn wait(&self) -> io::Result<[bool; 4]> {
        let [stdout, stderr] = &self.outputs;
        let sources = [
            Some((self.reaper.as_fd(), PollFlags::IN)),
            self.stdin.as_ref().map(|fd| (fd.as_fd(), PollFlags::OUT)),
            stdout.as_ref().map(|fd| (fd.as_fd(), PollFlags::IN)),
            stderr.as_ref().map(|fd| (fd.as_fd(), PollFlags::IN)),
        ];
        let open = sources.iter().flatten();
        let mut polled: Vec<_> = open.map(|it| PollFd::from_borrowed_fd(it.0, it.1)).collect();
        poll_until(&mut polled, self.next_limit().map(|(at, _)| at))?;
        let mut ready = polled.iter().map(|fd| !fd.revents().is_empty());
        Ok(sources.map(|source| source.is_some() && ready.next() == Some(true)))
    }

    fn next_limit(&self) -> Option<(Instant, Exit)> {
        let stall = self.launch.stall.and_then(|silence| self.last_output.checked_add(silence));
        // A process that has been given a while to exit may well spend it in silence.
        let stall = stall.filter(|_| self.stop_at.is_none());
        let limits = [
            (self.stop_at, Exit::Stopped),
            (self.launch.deadline, Exit::TimedOut),
            (stall, Exit::Stalled),
        ];
        let set = limits.into_iter().filter_map(|(at, cause)| Some((at?, cause)));
        set.min_by_key(|(at, _)| *at).filter(|_| self.cause.is_none())
    }

    fn feed(&mut self) {
        let Some(stdin) = &self.stdin else { return };
        match rustix::io::write(stdin, self.unsent) {
            Ok(written) => self.unsent = &self.unsent[written..],
            Err(Errno::AGAIN | Errno::INTR) => {}
            // A process need not read its input.
            Err(_) => self.unsent = &[],
        }
        if self.unsent.is_empty() {
            self.stdin = None;
        }
    }

    fn read(&mut self, index: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        let Some(output) = &self.outputs[index] else { return Ok(()) };
        buffer.clear();
        if rustix::io::retry_on_intr(|| rustix::io::read(output, spare_capacity(buffer)))? == 0 {
            self.outputs[index] = None;
            return Ok(());
        }
        let flow = (self.deliver)(STREAMS[index], buffer);
        self.last_output = Instant::now();
        match flow {
            Flow::Continue => {}
            Flow::Stop => {
                self.stop_at = None;
                self.terminate(Exit::Stopped);
            }
            Flow::StopAfter(wait) if self.cause.is_none() => {
                let asked = self.last_output.checked_add(wait);
                self.stop_at = self.stop_at.into_iter().chain(asked).min();
            }
            Flow::StopAfter(_) => {}
        }
        Ok(())
    }

    fn terminate(&mut self, cause: Exit) {
        if self.cause.is_none() {
            self.cause = Some(cause);
            wire::send_terminate(self.reaper);
        }
    }
}

/// Waits until a descriptor is ready. May return before `deadline` with none that is.
pub fn poll_until(descriptors: &mut [PollFd], deadline: Option<Instant>) -> io::Result<()> {
    let wait = deadline.map(|at| at.saturating_duration_since(Instant::now()).min(LONGEST_WAIT));
    let timeout = wait.and_then(|wait| Timespec::try_from(wait).ok());
    match rustix::event::poll(descriptors, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}
