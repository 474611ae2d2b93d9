//! The driver's handle on one reaper.

use std::io;
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, WaitOptions, waitpid};

use super::private::{self, PrivateFolder};
use super::wire::{self, Reply};
use super::{ProcessError, reaper};
use crate::jail::Blank;

/// A private folder, and from its first process on a reaper.
pub struct Slot {
    reaper: Option<Reaper>,
    pub folder: PrivateFolder,
    /// Made while the last process ran, when the driver had nothing else to do. Not during the
    /// first, which is often the only one.
    pub blank: Option<Blank>,
    pub has_run: bool,
    /// From a start until its end has been read. A slot that is left busy cannot be used again.
    pub busy: bool,
}

/// Dropping it ends the process, and waits for that.
pub struct Reaper {
    /// Absent once it has been waited for.
    process: Option<Pid>,
    socket: Arc<UnixStream>,
    /// It has the jail's filter, and would pass that on to any process.
    is_filtered: bool,
}

impl Reaper {
    /// Does not wait for it to be ready.
    pub fn start(program: &Path) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let process = Command::new(program)
            .arg0(reaper::NAME)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let process = Some(Pid::from_child(&process));
        Ok(Self { process, socket: Arc::new(socket), is_filtered: false })
    }

    /// One for jailed processes only, if this process can still be copied.
    pub fn fork() -> Option<Self> {
        cfg_select! {
            target_os = "linux" => {
                let (process, socket) = reaper::forked::start()?;
                Some(Self { process: Some(process), socket: Arc::new(socket), is_filtered: true })
            }
            _ => { None }
        }
    }

    fn is_alive(&mut self) -> bool {
        self.process.take_if(|it| !matches!(waitpid(Some(*it), WaitOptions::NOHANG), Ok(None)));
        self.process.is_some()
    }

    fn dismiss(&self) {
        // This fails only if it has gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.dismiss();
        if let Some(process) = self.process {
            // Waiting fails only if it is gone already.
            let _ = rustix::io::retry_on_intr(|| waitpid(Some(process), WaitOptions::empty()));
        }
    }
}

impl Slot {
    pub fn new(folder: PrivateFolder) -> Self {
        Self { reaper: None, folder, blank: None, has_run: false, busy: false }
    }

    pub fn is_staffed(&self) -> bool {
        self.reaper.is_some()
    }

    pub fn is_filtered(&self) -> bool {
        self.reaper.as_ref().is_some_and(|reaper| reaper.is_filtered)
    }

    /// A reaper installs the filter for its first jailed process.
    pub fn note_jailed_start(&mut self) {
        self.reaper.iter_mut().for_each(|reaper| reaper.is_filtered = true);
    }

    pub fn staff(&mut self, reaper: Reaper, run_lock: Option<BorrowedFd>) -> io::Result<()> {
        let locks: Vec<BorrowedFd> = run_lock.into_iter().chain([self.folder.lock()]).collect();
        wire::send_hold(&reaper.socket, &self.folder.path, &locks)?;
        self.reaper = Some(reaper);
        Ok(())
    }

    pub fn socket(&self) -> &Arc<UnixStream> {
        &self.reaper.as_ref().expect("bug: a slot was used without a reaper").socket
    }

    pub fn receive(&mut self) -> Result<Reply, ProcessError> {
        let reply = Reply::receive(self.socket()).map_err(ProcessError::ReaperLost)?;
        self.busy = matches!(reply, Reply::Started);
        Ok(reply)
    }

    /// False if its reaper has died.
    pub fn is_alive(&mut self) -> bool {
        self.reaper.as_mut().is_none_or(Reaper::is_alive)
    }

    /// Tells the reaper to end what it runs, clean up and exit.
    pub fn dismiss(&self) {
        self.reaper.iter().for_each(Reaper::dismiss);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.reaper = None;
        if self.folder.is_in_place() {
            // No reaper has removed it. If this fails, the next owner empties the folder.
            let _ = private::remove(&self.folder.path);
        }
    }
}
