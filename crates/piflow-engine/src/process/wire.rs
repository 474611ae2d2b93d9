//! What the driver and a reaper say to each other over their socket. Both are the same binary.

use std::ffi::{CStr, OsStr, OsString};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::io::{FdFlags, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use crate::jail::Environment;

const HOLD: u32 = 0;
const RUN: u32 = 1;
const SPAWN: u32 = 2;
const TERMINATE: u32 = 3;
const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(4));

/// A kind of message and two numbers.
type Header = [[u8; 4]; 3];

pub enum Request {
    /// The private folder to remove at the end, and the locks to keep until then.
    Hold(PathBuf, Vec<OwnedFd>),
    Start(Start),
    /// Ignored if nothing runs: it may cross the news that the process has ended.
    Terminate,
}

pub struct Start {
    pub command: CommandLine,
    pub stdio: [OwnedFd; 3],
    pub ruleset: Option<OwnedFd>,
    /// Whether the driver waits for [`Reply::Started`].
    pub confirm: bool,
}

/// The program's file, the working folder, the writable paths, an empty string, the arguments and
/// the variables, each ending in NUL.
pub struct CommandLine {
    strings: Vec<u8>,
    arguments: usize,
}

pub struct CommandParts<'a> {
    pub file: &'a CStr,
    pub cwd: &'a CStr,
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub writable: Vec<&'a CStr>,
    /// From the program's own name on.
    pub arguments: Vec<&'a CStr>,
    pub variables: Vec<&'a CStr>,
}

#[derive(Clone, Copy, Debug)]
pub enum Reply {
    Started,
    NotStarted {
        errno: i32,
    },
    /// The process and its descendants are gone.
    Ended {
        wait_status: i32,
        terminated: bool,
    },
}

impl CommandLine {
    /// `None` if any part holds a NUL.
    pub fn new(
        file: &Path,
        cwd: &Path,
        writable: &[PathBuf],
        args: &[OsString],
        env: &Environment,
    ) -> Option<Self> {
        let mut strings = Vec::with_capacity(4096);
        let mut push = |pieces: &[&OsStr]| {
            pieces.iter().for_each(|piece| strings.extend_from_slice(piece.as_bytes()));
            strings.push(0);
            pieces.iter().all(|piece| !piece.as_bytes().contains(&0))
        };
        let paths = [file, cwd].into_iter().chain(writable.iter().map(PathBuf::as_path));
        let is_clean = paths.chain([Path::new(""), file]).all(|path| push(&[path.as_os_str()]))
            && args.iter().all(|arg| push(&[arg]))
            && env.iter().all(|(name, value)| push(&[name, OsStr::new("="), value]));
        is_clean.then_some(Self { strings, arguments: 1 + args.len() })
    }

    pub fn parts(&self) -> CommandParts<'_> {
        let terminated = self.strings.split_inclusive(|byte| *byte == 0);
        let mut strings = terminated.filter_map(|it| CStr::from_bytes_with_nul(it).ok());
        CommandParts {
            file: strings.next().unwrap_or_default(),
            cwd: strings.next().unwrap_or_default(),
            writable: strings.by_ref().take_while(|path| !path.is_empty()).collect(),
            arguments: strings.by_ref().take(self.arguments).collect(),
            variables: strings.collect(),
        }
    }
}

pub fn send_hold(socket: &UnixStream, folder: &Path, locks: &[BorrowedFd]) -> io::Result<()> {
    let folder = folder.as_os_str().as_bytes();
    send(socket, [HOLD, number(folder.len())?, 0], folder, locks)
}

/// The descriptors are the three standard streams, and then the ruleset if there is one.
pub fn send_start(
    socket: &UnixStream,
    command: &CommandLine,
    descriptors: &[BorrowedFd],
    confirm: bool,
) -> io::Result<()> {
    let kind = if confirm { SPAWN } else { RUN };
    let header = [kind, number(command.strings.len())?, number(command.arguments)?];
    send(socket, header, &command.strings, descriptors)
}

pub fn send_terminate(socket: &UnixStream) {
    // Whoever waits for the reply finds out if the reaper is gone.
    let _ = send(socket, [TERMINATE, 0, 0], &[], &[]);
}

/// Fails when the driver is gone.
pub fn receive_request(mut socket: &UnixStream) -> io::Result<Request> {
    let mut header = Header::default();
    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut buffers = [IoSliceMut::new(header.as_flattened_mut())];
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(socket, &mut buffers, &mut control, RecvFlags::empty())
    })?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            descriptors.extend(passed);
        }
    }
    descriptors.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, FdFlags::CLOEXEC))?;
    socket.read_exact(&mut header.as_flattened_mut()[received.bytes..])?;

    let [kind, length, arguments] = header.map(u32::from_ne_bytes);
    let mut strings = vec![0; length as usize];
    socket.read_exact(&mut strings)?;
    match kind {
        HOLD => Ok(Request::Hold(OsStr::from_bytes(&strings).into(), descriptors)),
        TERMINATE => Ok(Request::Terminate),
        // A ruleset that got lost on the way must not pass for an unjailed start.
        RUN | SPAWN if !received.flags.contains(rustix::net::ReturnFlags::CTRUNC) => {
            let ruleset = if descriptors.len() > 3 { descriptors.pop() } else { None };
            let stdio = descriptors.try_into().map_err(|_| io::ErrorKind::InvalidData)?;
            let command = CommandLine { strings, arguments: arguments as usize };
            Ok(Request::Start(Start { command, stdio, ruleset, confirm: kind == SPAWN }))
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

impl Reply {
    pub fn send(self, mut socket: &UnixStream) -> io::Result<()> {
        let words = match self {
            Self::Started => [0, 0, 0],
            Self::NotStarted { errno } => [1, errno, 0],
            Self::Ended { wait_status, terminated } => [2, wait_status, terminated.into()],
        };
        socket.write_all(words.map(i32::to_ne_bytes).as_flattened())
    }

    pub fn receive(mut socket: &UnixStream) -> io::Result<Self> {
        let mut header = Header::default();
        socket.read_exact(header.as_flattened_mut())?;
        match header.map(i32::from_ne_bytes) {
            [0, ..] => Ok(Self::Started),
            [1, errno, _] => Ok(Self::NotStarted { errno }),
            [2, wait_status, flag] => Ok(Self::Ended { wait_status, terminated: flag != 0 }),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

fn number(count: usize) -> io::Result<u32> {
    u32::try_from(count).map_err(io::Error::other)
}

fn send(
    mut socket: &UnixStream,
    header: [u32; 3],
    body: &[u8],
    descriptors: &[BorrowedFd],
) -> io::Result<()> {
    let message = [header.map(u32::to_ne_bytes).as_flattened(), body].concat();
    let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let sent = retry_on_intr(|| {
        rustix::net::sendmsg(socket, &[IoSlice::new(&message)], &mut control, SendFlags::empty())
    })?;
    socket.write_all(&message[sent..])
}
