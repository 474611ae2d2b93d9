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

pub struct Slot {
    reaper: Child,
    pub socket: Arc<UnixStream>,
    pub folder: PrivateFolder,
    /// Made while the last process ran, when the driver had nothing else to do.
    pub blank: Option<Blank>,
    /// From a start until its end has been read. A slot that is left busy cannot be used again.
    pub busy: bool,
}

impl Slot {
    /// Does not wait for the reaper to be ready.
    pub fn start(
        program: &Path,
        folder: PrivateFolder,
        run_lock: Option<BorrowedFd>,
    ) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let locks: Vec<BorrowedFd> = run_lock.into_iter().chain([folder.lock()]).collect();
        wire::send_hold(&socket, &locks)?;
        let reaper = Command::new(program)
            .arg0(reaper::NAME)
            .arg(&folder.path)
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { reaper, socket: Arc::new(socket), folder, blank: None, busy: false })
    }

    pub fn receive(&mut self) -> Result<Reply, ProcessError> {
        let reply = Reply::receive(&self.socket).map_err(ProcessError::ReaperLost)?;
        self.busy = matches!(reply, Reply::Started);
        Ok(reply)
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.reaper.try_wait(), Ok(None))
    }

    /// Tells the reaper to end what it runs, clean up and exit.
    pub fn dismiss(&self) {
        // This fails only if it has gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.dismiss();
        // Waiting fails only if the reaper is gone already.
        let _ = self.reaper.wait();
        if self.folder.is_in_place() {
            // The reaper was killed. If this fails too, the next owner empties the folder.
            let _ = private::remove(&self.folder.path);
        }
    }
}
