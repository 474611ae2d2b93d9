//! The place where one attempt's processes run.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, io, panic, thread};

use rustix::io::Errno;

use super::launcher::Pool;
use super::slot::Slot;
use super::watch::Watch;
use super::wire::{self, CommandLine, Reply};
use super::{Exit, Flow, Launch, Launcher, ProcessError, StopSignal, Stream};
use crate::jail::{self, Admission, Confinement, Inmate, Jail, Loans, Scope};

/// Where a shell looks when there is no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub struct Cell {
    /// Taken only on drop.
    slot: Option<Slot>,
    scope: Scope,
    pool: Arc<Pool>,
}

/// A long-lived process, such as an MCP server.
pub struct Child {
    pub stdin: OwnedFd,
    pub stdout: OwnedFd,
    pub stderr: OwnedFd,
    pub guard: ChildGuard,
}

/// Dropping this ends the child and its descendants, and waits until they are gone.
pub struct ChildGuard {
    cell: Cell,
    _started: Started,
}

/// A process that the reaper has been asked to start.
struct Started {
    file: PathBuf,
    _loans: Loans,
}

impl Cell {
    pub(super) fn new(pool: Arc<Pool>, slot: Slot, confinement: Confinement) -> Self {
        Self { slot: Some(slot), scope: Scope::new(confinement), pool }
    }

    /// Another cell with the same confinement, and private folders of its own.
    pub fn twin(&self) -> Result<Self, ProcessError> {
        Launcher(Arc::clone(&self.pool)).cell(self.confinement().clone())
    }

    pub fn home(&self) -> &Path {
        &self.slot().folder.home
    }

    pub fn tmp(&self) -> &Path {
        &self.slot().folder.tmp
    }

    /// As given, except that `full_access` is set if the whole run has no jail.
    pub fn confinement(&self) -> &Confinement {
        &self.scope.confinement
    }

    /// Returns only when the process and all its descendants are gone. Output keeps arriving
    /// while a process is being stopped.
    pub fn run(
        &mut self,
        launch: Launch,
        stop: &StopSignal,
        output: &mut dyn FnMut(Stream, &[u8]) -> Flow,
    ) -> Result<Exit, ProcessError> {
        if stop.is_raised() {
            return Ok(Exit::Cancelled);
        }
        let (their_stdin, stdin) = (!launch.stdin.is_empty()).then(pipe).transpose()?.unzip();
        let ((stdout, their_stdout), (stderr, their_stderr)) = (pipe()?, pipe()?);
        let started = match self.start(&launch, their_stdin, [their_stdout, their_stderr], false) {
            Err(ProcessError::NotStarted(why)) => return Ok(Exit::NotStarted(why)),
            started => started?,
        };
        let socket = Arc::clone(self.slot().socket());
        let _subscription = stop.subscribe(&socket);
        if std::mem::replace(&mut self.slot_mut().has_run, true) {
            self.slot_mut().blank = self.jail().and_then(|jail| jail.blank().ok());
        }

        let mut watch = Watch::new(&launch, &socket, stdin, [stdout, stderr], output);
        watch.until_reply().map_err(ProcessError::Pipe)?;
        match self.slot_mut().receive() {
            Ok(Reply::Ended { wait_status, terminated }) => Ok(watch.exit(wait_status, terminated)),
            Ok(Reply::NotStarted { errno }) => {
                Ok(Exit::NotStarted(self.why_not_started(&started.file, &launch.cwd, errno)))
            }
            Ok(Reply::Started) => Err(ProcessError::ReaperLost(io::ErrorKind::InvalidData.into())),
            // Ctrl-C also hits a reaper so young that it has not left the terminal yet.
            Err(_) if stop.is_raised() => Ok(Exit::Cancelled),
            Err(error) => Err(error),
        }
    }

    /// Starts a process that lives until the guard is dropped. The launch's `stdin`, `deadline`
    /// and `stall` play no part.
    pub fn spawn(mut self, launch: Launch) -> Result<Child, ProcessError> {
        let (their_stdin, stdin) = pipe()?;
        let ((stdout, their_stdout), (stderr, their_stderr)) = (pipe()?, pipe()?);
        let started = self.start(&launch, Some(their_stdin), [their_stdout, their_stderr], true)?;
        if let Reply::NotStarted { errno } = self.slot_mut().receive()? {
            let why = self.why_not_started(&started.file, &launch.cwd, errno);
            return Err(ProcessError::NotStarted(why));
        }
        Ok(Child { stdin, stdout, stderr, guard: ChildGuard { cell: self, _started: started } })
    }

    /// Runs `work` under this cell's file rules, on a thread that ends with it.
    pub fn confined<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T, ProcessError> {
        let Some(jail) = self.jail() else { return Ok(work()) };
        let outcome = jail.file_rules(&self.scope, [self.home(), self.tmp()]).and_then(|ruleset| {
            thread::scope(|scope| {
                let inside = || jail::enter(ruleset.as_fd()).map(|()| work());
                let thread = thread::Builder::new().spawn_scoped(scope, inside)?;
                thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
            })
        });
        outcome.map_err(ProcessError::Jail)
    }

    fn start(
        &mut self,
        launch: &Launch,
        stdin: Option<OwnedFd>,
        [stdout, stderr]: [OwnedFd; 2],
        confirm: bool,
    ) -> Result<Started, ProcessError> {
        let file = find_program(launch).map_err(ProcessError::NotStarted)?;
        let is_jailed = self.jail().is_some();
        Arc::clone(&self.pool).staff(self.slot_mut(), is_jailed)?;
        let (ruleset, writable, mut environment, loans) = match self.admit(launch, &file)? {
            Some(Admission { ruleset, writable, environment, loans }) => {
                (Some(ruleset), writable, environment, loans)
            }
            None => (None, Vec::new(), env::vars_os().collect(), Loans::new()),
        };
        environment.retain(|name, _| !launch.withheld.contains(name));
        environment.insert("PWD".into(), launch.cwd.clone().into());
        environment.extend(launch.env.iter().cloned());
        let command = CommandLine::new(&file, &launch.cwd, &writable, &launch.args, &environment)
            .ok_or_else(|| {
            ProcessError::NotStarted("the command holds a NUL character".into())
        })?;

        self.slot_mut().busy = true;
        if ruleset.is_some() {
            self.slot_mut().note_jailed_start();
        }
        let stdin = stdin.as_ref().map_or(self.pool.no_input.as_fd(), AsFd::as_fd);
        let mut descriptors: Vec<BorrowedFd> = vec![stdin, stdout.as_fd(), stderr.as_fd()];
        descriptors.extend(ruleset.as_ref().map(AsFd::as_fd));
        wire::send_start(self.slot().socket(), &command, &descriptors, confirm)
            .map_err(ProcessError::ReaperLost)?;
        Ok(Started { file, _loans: loans })
    }

    fn admit(&mut self, launch: &Launch, file: &Path) -> Result<Option<Admission>, ProcessError> {
        let blank = self.slot_mut().blank.take();
        let inmate = Inmate {
            scope: &self.scope,
            home: self.home(),
            tmp: self.tmp(),
            program: file,
            args: &launch.args,
            has_input: !launch.stdin.is_empty(),
            cwd: &launch.cwd,
            extra_reads: &launch.extra_reads,
        };
        self.jail().map(|jail| jail.admit(&inmate, blank)).transpose().map_err(ProcessError::Jail)
    }

    fn why_not_started(&self, file: &Path, cwd: &Path, errno: i32) -> String {
        if !cwd.is_dir() {
            return format!("the working folder {} does not exist", cwd.display());
        }
        let why = match Errno::from_raw_os_error(errno) {
            Errno::NOENT if file.exists() => {
                "the interpreter on its #! line does not exist, or that line ends in CRLF".into()
            }
            Errno::NOENT => "it does not exist".into(),
            Errno::NOEXEC => "it is no program for this machine, and has no #! line".into(),
            Errno::ACCESS if !jail::is_executable(file) => "it is not executable (chmod +x)".into(),
            Errno::ACCESS if self.jail().is_some() => {
                "it or its interpreter lies outside the jail; add it to contract.readScope".into()
            }
            errno => errno.to_string(),
        };
        format!("cannot start {}: {why}", file.display())
    }

    fn jail(&self) -> Option<&Jail> {
        self.pool.jail.as_deref().filter(|_| !self.scope.confinement.full_access)
    }

    fn slot(&self) -> &Slot {
        self.slot.as_ref().expect("a cell keeps its slot until it is dropped")
    }

    fn slot_mut(&mut self) -> &mut Slot {
        self.slot.as_mut().expect("a cell keeps its slot until it is dropped")
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        if let Some(slot) = self.slot.take() {
            self.pool.take_back(slot);
        }
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let slot = self.cell.slot_mut();
        wire::send_terminate(slot.socket());
        // Without an answer the slot stays busy, and is not used again.
        let _ = slot.receive();
    }
}

fn pipe() -> Result<(OwnedFd, OwnedFd), ProcessError> {
    let (reader, writer) = io::pipe().map_err(ProcessError::Pipe)?;
    Ok((reader.into(), writer.into()))
}

fn find_program(launch: &Launch) -> Result<PathBuf, String> {
    if launch.program.as_bytes().contains(&b'/') {
        return Ok(launch.cwd.join(&launch.program).components().collect());
    }
    let own = launch.env.iter().rfind(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
    let path = own.or_else(|| env::var_os("PATH"));
    env::split_paths(path.as_deref().unwrap_or(OsStr::new(DEFAULT_PATH)))
        .map(|folder| launch.cwd.join(folder).join(&launch.program))
        .find(|file| jail::is_executable(file))
        .ok_or_else(|| format!("`{}` was not found on PATH", launch.program.display()))
}
