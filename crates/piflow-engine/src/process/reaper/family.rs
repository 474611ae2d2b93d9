//! A process and all that descends from it.
//!
//! On Linux every orphan among them becomes the reaper's child, whatever session it has moved to,
//! so the family is gone exactly when the reaper has no children. Elsewhere only the leader's
//! process group can be found.

use std::collections::HashSet;
use std::time::Duration;
use std::{fs, io, thread};

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, getpgid, kill_process, kill_process_group,
};

/// How many times to look for a child that may be killed. One that `sudo` started may not.
const FRUITLESS_SEARCHES: u32 = 100;

/// Dropping it kills it.
pub struct Family {
    leader: Pid,
    leader_status: Option<i32>,
    has_children: bool,
    asked_to_end: HashSet<Pid>,
    killed: bool,
}

pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    {
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        rustix::thread::set_name(&std::ffi::CString::new(super::NAME)?)?;
    }
    Ok(())
}

impl Family {
    pub fn of(leader: Pid) -> Self {
        let asked_to_end = HashSet::new();
        Self { leader, leader_status: None, has_children: true, asked_to_end, killed: false }
    }

    pub fn leader_has_ended(&self) -> bool {
        self.leader_status.is_some()
    }

    pub fn is_gone(&self) -> bool {
        !self.has_children
    }

    /// Collects those that have ended, without waiting.
    pub fn reap(&mut self) {
        while self.reap_one(WaitOptions::NOHANG) {}
    }

    /// Sends `SIGTERM` once to the leader's group, and once to each orphan outside it.
    pub fn ask_to_end(&mut self) {
        // A signal fails only for a process that has gone, or is out of reach.
        if self.asked_to_end.insert(self.leader) {
            let _ = kill_process_group(self.leader, Signal::TERM);
        }
        for child in children() {
            if getpgid(Some(child)) != Ok(self.leader) && self.asked_to_end.insert(child) {
                let _ = kill_process(child, Signal::TERM);
            }
        }
    }

    /// Ends all that is left, and returns the leader's wait status.
    pub fn kill(mut self) -> i32 {
        self.kill_all();
        self.leader_status.unwrap_or(libc::SIGKILL)
    }

    fn kill_all(&mut self) {
        if std::mem::replace(&mut self.killed, true) {
            return;
        }
        if self.has_children || cfg!(not(target_os = "linux")) {
            let _ = kill_process_group(self.leader, Signal::KILL);
        }
        let mut fruitless = 0;
        while self.has_children && fruitless < FRUITLESS_SEARCHES {
            // Each death hands over the next generation.
            let hit = children().filter(|child| kill_process(*child, Signal::KILL).is_ok()).count();
            if hit > 0 {
                self.reap_one(WaitOptions::empty());
            } else {
                fruitless += 1;
                thread::sleep(Duration::from_millis(1));
            }
            self.reap();
        }
    }

    /// Whether there may be more to collect.
    fn reap_one(&mut self, options: WaitOptions) -> bool {
        match rustix::process::wait(options) {
            Ok(Some((pid, status))) => {
                if pid == self.leader {
                    self.leader_status.get_or_insert(status.as_raw());
                }
                true
            }
            Ok(None) => false,
            Err(Errno::INTR) => true,
            Err(_) => {
                self.has_children = false;
                false
            }
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        self.kill_all();
    }
}

/// Not every kernel lists a process's children, so each process is tried. A child's id cannot be
/// given to another process before it is reaped, which makes it safe to signal.
fn children() -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?));
    let look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    ids.filter(move |pid| rustix::process::waitid(WaitId::Pid(*pid), look).is_ok())
}
