//! The process of a stdio server, and what it writes to its stderr.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::unix::pipe::{Receiver, Sender};

use crate::jail::{self, Confinement};
use crate::process::{Child, ChildGuard, Launch, StopSignal};
use crate::secrets::Secrets;
use crate::sync::lock;
use crate::tools::{Host, Tail};

const MAX_LOG_BYTES: u64 = 1 << 20;
/// How long a server gets to exit by itself once a pipe has closed. TERM and KILL follow.
const EXIT_GRACE: Duration = Duration::from_millis(500);

/// Dropping it ends the server and all that it started.
pub(super) struct Process {
    stderr: Arc<Mutex<Tail>>,
    stderr_closed: StopSignal,
    secrets: Secrets,
    confinement: Confinement,
    cwd: PathBuf,
    _guard: ChildGuard,
}

/// The start of all that servers of one name wrote. It is made on the first write.
struct Log {
    path: PathBuf,
    /// With the number of bytes that it may still take.
    opened: Option<(File, u64)>,
}

impl Process {
    /// Also returns its stdout and its stdin. Must be called inside the runtime.
    pub fn start(
        name: &str,
        launch: Launch,
        confinement: Confinement,
        host: &Host,
    ) -> Result<(Self, Receiver, Sender), String> {
        let cwd = launch.cwd.clone();
        let cell = host.launcher.cell(confinement).map_err(|error| error.to_string())?;
        let confinement = cell.confinement().clone();
        let Child { stdin, stdout, stderr, guard } =
            cell.spawn(launch).map_err(|error| error.to_string())?;
        let process = Self {
            stderr: Arc::default(),
            stderr_closed: StopSignal::default(),
            secrets: host.secrets.clone(),
            confinement,
            cwd,
            _guard: guard,
        };
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let log = Log { path: host.log_folder.join(format!("mcp-{name}.log")), opened: None };
        let connect = || {
            process.drain(stderr.into(), log)?;
            io::Result::Ok((Receiver::from_owned_fd(stdout)?, Sender::from_owned_fd(stdin)?))
        };
        let (stdout, stdin) =
            connect().map_err(|error| format!("cannot use its pipes: {error}"))?;
        Ok((process, stdout, stdin))
    }

    /// [`Self::recent_words`] of a server that seems to be dying, once it has said all.
    pub fn last_words(&self) -> String {
        self.stderr_closed.sleep(EXIT_GRACE);
        self.recent_words()
    }

    /// What to add to a message about the server's failure.
    pub fn recent_words(&self) -> String {
        let tail = lock(&self.stderr).shown(&self.secrets);
        if tail.is_empty() {
            return tail;
        }
        let denial = jail::explain_denial(&tail, &self.confinement, &self.cwd);
        let denial = denial.map(|advice| format!("\n{advice}")).unwrap_or_default();
        format!("\nIts stderr ends with:\n{tail}{denial}")
    }

    /// Reads to the end, because a server blocks once the pipe is full.
    fn drain(&self, mut pipe: io::PipeReader, log: Log) -> io::Result<()> {
        let (tail, closed) = (self.stderr.clone(), self.stderr_closed.clone());
        let mut log = self.secrets.writer(log);
        let drain = move || {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let chunk = match pipe.read(&mut buffer) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    Ok(0) | Err(_) => break,
                    Ok(length) => &buffer[..length],
                };
                lock(&tail).push(chunk);
                // A log that cannot be written is no reason to stall the server.
                let _ = log.write_all(chunk);
            }
            drop(log);
            closed.raise();
        };
        std::thread::Builder::new().name("mcp-stderr".into()).spawn(drain).map(drop)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stderr_closed.sleep(EXIT_GRACE);
    }
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (file, room) = match &mut self.opened {
            Some(opened) => opened,
            None => {
                self.path.parent().map(fs::create_dir_all).transpose()?;
                let file = File::options().create(true).append(true).open(&self.path)?;
                let room = MAX_LOG_BYTES.saturating_sub(file.metadata()?.len());
                self.opened.insert((file, room))
            }
        };
        *room -= io::copy(&mut bytes.take(*room), file)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
