//! The driver's handle on one reaper.

use std::io;
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use super::private::{self, PrivateFolder};
use super::wire::{self, Reply};
use super::{ProcessError, reaper};
use crate::jail::Blank;

/// A private folder, and from its first process on a reaper.
pub struct Slot {
    reaper: Option<Reaper>,
    pub folder: PrivateFolder,
    /// Made while the last process ran, when the driver had nothing else to do.
    pub blank: Option<Blank>,
    /// From a start until its end has been read. A slot that is left busy cannot be used again.
    pub busy: bool,
    /// Its reaper has run a jailed process, and would pass the jail's filter on to any other.
    pub is_filtered: bool,
}

struct Reaper {
    process: Child,
    socket: Arc<UnixStream>,
}

impl Slot {
    pub fn new(folder: PrivateFolder) -> Self {
        Self { reaper: None, folder, blank: None, busy: false, is_filtered: false }
    }

    /// Starts the reaper unless there is one. Does not wait for it to be ready.
    pub fn staff(&mut self, program: &Path, run_lock: Option<BorrowedFd>) -> io::Result<()> {
        if self.reaper.is_some() {
            return Ok(());
        }
        let (socket, theirs) = UnixStream::pair()?;
        let locks: Vec<BorrowedFd> = run_lock.into_iter().chain([self.folder.lock()]).collect();
        wire::send_hold(&socket, &locks)?;
        let process = Command::new(program)
            .arg0(reaper::NAME)
            .arg(&self.folder.path)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        self.reaper = Some(Reaper { process, socket: Arc::new(socket) });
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
        self.reaper.as_mut().is_none_or(|it| matches!(it.process.try_wait(), Ok(None)))
    }

    /// Tells the reaper to end what it runs, clean up and exit.
    pub fn dismiss(&self) {
        // This fails only if it has gone already.
        let _ = self.reaper.as_ref().map(|it| it.socket.shutdown(Shutdown::Both));
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.dismiss();
        // Waiting fails only if the reaper is gone already.
        let _ = self.reaper.as_mut().map(|it| it.process.wait());
        if self.folder.is_in_place() {
            // No reaper has removed it. If this fails, the next owner empties the folder.
            let _ = private::remove(&self.folder.path);
        }
    }
}
