//! What a node may read, write and see in its environment, and the kernel rules that enforce it.

mod allowances;
mod denial;
mod environment;
#[cfg(target_os = "linux")]
mod filter;
mod grants;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod kernel;
#[cfg(target_os = "linux")]
mod warden;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub(crate) use allowances::toolchains::is_executable;
pub use denial::explain_denial;
pub(crate) use environment::PROFILE;
pub(crate) use grants::Scope;
pub(crate) use kernel::{Ruleset, enter};
#[cfg(target_os = "linux")]
pub(crate) use warden::Warden;

use allowances::toolchains::{self, Toolchains};
use allowances::{cargo, project, system};
use grants::{Access, Grant};
use kernel::{Abi, Handle};

use crate::sync::lock;

/// A rule holds on to an inode, so it is lost when a file such as `/etc/hosts` is replaced.
const FIXED_RULES_LAST: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sandbox {
    #[default]
    Local,
    DangerFullAccess,
}

/// What one attempt may touch. A path that leads through a link which a node could have made
/// grants nothing: resolve the links that you trust beforehand.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// Absolute. One that does not exist is skipped.
    pub read: Vec<PathBuf>,
    /// Absolute files or folders that exist. They are readable too.
    pub write: Vec<PathBuf>,
    /// Never writable. A granted folder that contains one is split into its other entries.
    pub protected: Vec<PathBuf>,
    /// Writable only where `write` names them or a path inside them, never through a folder above.
    pub fenced: Vec<PathBuf>,
    /// A worktree's folders. Within them, `write` is granted whole, whatever is protected or guarded.
    pub exempt: Vec<PathBuf>,
    /// Variables to pass on, besides the allowlist.
    pub env: Vec<String>,
    pub full_access: bool,
}

pub(crate) type Environment = BTreeMap<OsString, OsString>;

/// The part of the jail that all nodes share.
pub(crate) struct Jail {
    abi: Abi,
    /// The folders that hold every node's private ones.
    hidden: Vec<PathBuf>,
    toolchains: Toolchains,
    inherited: Environment,
    ancestors: project::Ancestors,
    lock_files: cargo::LockFiles,
}

/// The grants for the system and the toolchains, opened once.
pub(crate) struct FixedRules {
    expires: Instant,
    rules: Vec<(Handle, Access)>,
}

/// A ruleset with only the fixed rules, which can be made before the next node is known.
pub(crate) struct Blank {
    expires: Instant,
    ruleset: Ruleset,
}

/// One process that is about to start, and the private folders of its attempt.
pub(crate) struct Inmate<'a> {
    pub scope: &'a Scope,
    pub home: &'a Path,
    pub tmp: &'a Path,
    pub program: &'a Path,
    pub args: &'a [OsString],
    pub has_input: bool,
    pub cwd: &'a Path,
    pub extra_reads: &'a [PathBuf],
}

pub(crate) struct Admission {
    pub ruleset: Ruleset,
    /// What the ruleset lets the process write, devices aside.
    pub writable: Vec<PathBuf>,
    pub environment: Environment,
    /// To be kept while the process runs.
    pub loans: Loans,
}

pub(crate) type Loans = Vec<cargo::LentFile>;

impl Jail {
    /// Fails with the reason why this machine has no jail.
    pub fn new(hidden: Vec<PathBuf>) -> Result<Self, String> {
        let toolchains = Toolchains::from_environment();
        Ok(Self {
            abi: Abi::detect()?,
            hidden,
            inherited: environment::inherited(&toolchains),
            toolchains,
            ancestors: project::Ancestors::default(),
            lock_files: cargo::LockFiles::default(),
        })
    }

    /// Surveys the system and the toolchains, unless that has been done lately.
    pub fn fixed_rules(&self) -> io::Result<Arc<FixedRules>> {
        // They follow from this process's environment alone, so all its runs share them.
        static FIXED: Mutex<Option<Arc<FixedRules>>> = Mutex::new(None);
        let mut fixed = lock(&FIXED);
        let current = fixed.take().filter(|fixed| Instant::now() < fixed.expires);
        let rules = current.map_or_else(|| self.open_fixed_rules().map(Arc::new), Ok)?;
        Ok(Arc::clone(fixed.insert(rules)))
    }

    pub fn blank(&self) -> io::Result<Blank> {
        let fixed = self.fixed_rules()?;
        let ruleset = Ruleset::new(self.abi)?;
        for (handle, access) in &fixed.rules {
            ruleset.allow(handle, *access)?;
        }
        Ok(Blank { expires: fixed.expires, ruleset })
    }

    pub fn admit(&self, inmate: &Inmate, blank: Option<Blank>) -> io::Result<Admission> {
        let reach = inmate.scope.reach(inmate.extra_reads, &self.hidden);
        let folders = project::folders(&reach, inmate.cwd);
        let cargo = cargo::prepare(inmate, &reach, &folders, &self.toolchains, &self.lock_files)?;

        let mut reads = self.ancestors.config_files(&reach, &folders);
        let pytest_top = project::pytest_top(&reach, inmate.cwd, &reads);
        reads.extend(project::worktree_stores(&reach, &folders));
        reads.extend(toolchains::behind_system_link(inmate.program));
        // Only a process gets `/proc`: a thread of the driver would find the driver's secrets there.
        reads.push("/proc".into());
        let mut grants = grants::readable(reads, &self.hidden);
        let lent = cargo.loans.iter().map(|file| &*file.path);
        grants.extend(lent.chain([inmate.home, inmate.tmp]).map(Grant::write));

        let environment = environment::of(inmate, &self.inherited, cargo.settings, pytest_top);
        grants.extend(reach.grants);
        let ruleset = self.complete(blank, &grants)?;
        let writable = grants.into_iter().filter(|it| it.access == Access::Write).map(|it| it.path);
        Ok(Admission { ruleset, writable: writable.collect(), environment, loans: cargo.loans })
    }

    /// The rules for a thread of the driver that touches files on a node's behalf.
    pub fn file_rules(&self, scope: &Scope, private: [&Path; 2]) -> io::Result<Ruleset> {
        let mut grants = scope.reach(&[], &self.hidden).grants;
        grants.extend(private.map(Grant::write));
        self.complete(None, &grants)
    }

    fn complete(&self, blank: Option<Blank>, grants: &[Grant]) -> io::Result<Ruleset> {
        let current = blank.filter(|blank| Instant::now() < blank.expires);
        let Blank { ruleset, .. } = current.map_or_else(|| self.blank(), Ok)?;
        for grant in grants {
            if let Some(handle) = Handle::open(&grant.path)? {
                ruleset.allow(&handle, grant.access)?;
            }
        }
        Ok(ruleset)
    }

    fn open_fixed_rules(&self) -> io::Result<FixedRules> {
        let mut grants = system::grants(&self.hidden);
        let reads = self.toolchains.reads().into_iter().chain(environment::named_files());
        grants.extend(grants::readable(reads, &self.hidden));
        let mut rules = Vec::with_capacity(grants.len());
        for grant in grants {
            rules.extend(Handle::open(&grant.path)?.map(|handle| (handle, grant.access)));
        }
        Ok(FixedRules { expires: Instant::now() + FIXED_RULES_LAST, rules })
    }
}
