//! Noticing that the workspace changes during a pass, since its owner may go on working there.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use piflow_core::digest::Digest;
use piflow_core::record::{Absorbed, Event, Key, Version};
use piflow_core::reuse::workspace_root;
use piflow_core::scope::{self, is_litter};

use super::Sources;
use super::look::Look;
use crate::driver::Run;
use crate::error::Result;
use crate::files::Coverage;
use crate::sync::lock;

#[derive(Default)]
pub(super) struct Watching {
    /// The latest file that was seen to change.
    moved: Mutex<Option<String>>,
    is_off: AtomicBool,
    /// How many attempts are running outside the jail.
    unjailed: Mutex<usize>,
}

impl Watching {
    pub fn is_on(&self) -> bool {
        !self.is_off.load(Ordering::Relaxed)
    }

    /// Takes note of a file by which two looks at `root` differ.
    pub fn compare(&self, root: &str, then: &Look, now: &Look) {
        if then.digest == now.digest {
            return;
        }
        let is_file = |it: Option<&Version>| it.is_some_and(|it| *it != Version::Folder);
        let differs = |name: &&String| {
            let (then, now) = (then.files.get(*name), now.files.get(*name));
            then != now && (is_file(then) || is_file(now)) && !is_litter(name)
        };
        let name = now.files.keys().chain(then.files.keys()).find(differs);
        *lock(&self.moved) = name.map(|name| scope::absolute(root, name));
    }
}

impl Sources {
    pub fn is_watching(&self) -> bool {
        self.watching.is_on()
    }

    /// From the start of an attempt outside the jail, any change in the workspace may be its doing.
    pub fn unwatched<T>(&self, attempt: impl FnOnce() -> T) -> T {
        *lock(&self.watching.unjailed) += 1;
        self.watching.is_off.store(true, Ordering::Relaxed);
        let outcome = attempt();
        *lock(&self.watching.unjailed) -= 1;
        outcome
    }

    /// Before a person is asked: puts the changes so far down to such attempts, if they are over.
    /// The journal keeps that, since the answer may come to a later pass.
    pub fn watch_again(&self, run: &Run) -> Result<()> {
        let unjailed = lock(&self.watching.unjailed);
        if self.watching.is_on() || *unjailed > 0 {
            return Ok(());
        }
        let looks = lock(&self.looks).clone();
        for ((root, _), shared) in looks.iter().filter(|it| it.0.1 == Coverage::Workspace) {
            if let Some(last) = lock(shared).as_mut() {
                let mut look = Look::on_disk(run, root, Coverage::Workspace, Some(last));
                let digests = Absorbed { keyed: last.digest, left: look.digest };
                if digests.keyed != digests.left {
                    run.book.record(Event::Absorbed { root: root.clone(), digests })?;
                }
                look.digest = last.digest;
                *last = look;
            }
        }
        self.watching.is_off.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Keeps a result from being reused for a workspace that changed under its attempt.
    pub fn void_moved(&self, run: &Run, key: &mut Key) {
        for (name, digest) in key {
            if self.is_outdated(run, name, *digest) {
                *digest = Digest::of("changed during the attempt");
            }
        }
    }

    /// A file by which the workspace, as it is this very moment, differs from what a key says.
    pub fn moved_from<'k>(
        &self,
        run: &Run,
        mut keys: impl Iterator<Item = &'k Key>,
    ) -> Option<String> {
        let looks: Vec<_> = lock(&self.looks).values().cloned().collect();
        for look in looks {
            lock(&look).iter_mut().for_each(Look::expire);
        }
        let has_moved =
            keys.any(|key| key.iter().any(|(name, it)| self.is_outdated(run, name, *it)));
        lock(&self.watching.moved).clone().filter(|_| has_moved)
    }

    fn is_outdated(&self, run: &Run, part: &str, digest: Digest) -> bool {
        workspace_root(part).is_some_and(|root| {
            let is_seed = || lock(&self.looks).contains_key(&(root.into(), Coverage::Everything));
            self.within(run, root) != Some(digest)
                && !(is_seed() && self.whole(run, root) == Some(digest))
        })
    }
}
