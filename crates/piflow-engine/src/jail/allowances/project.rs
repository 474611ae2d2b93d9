//! What tools need from around a project: settings in the folders above it, and the store of a
//! linked git worktree.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use rustix::fs::{AtFlags, Mode, OFlags};

use crate::jail::grants::{Reach, locate};
use crate::sync::lock;

/// Tools look for these in every folder above the project. The jail cannot hide that they exist,
/// and one that exists but cannot be read is fatal. Files that tend to hold tokens, such as
/// `.npmrc`, are left out.
const OPTIONAL_CONFIG: [&str; 21] = [
    ".cargo/config",
    ".cargo/config.toml",
    ".clippy.toml",
    ".editorconfig",
    ".gitattributes",
    ".gitignore",
    ".node-version",
    ".nvmrc",
    ".python-version",
    ".ruby-version",
    ".rustfmt.toml",
    ".tool-versions",
    "Cargo.lock",
    "Cargo.toml",
    "clippy.toml",
    "go.mod",
    "go.work",
    "package.json",
    "rust-toolchain",
    "rust-toolchain.toml",
    "rustfmt.toml",
];
const PYTEST_CONFIG: [&str; 6] =
    [".pytest.ini", "pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini"];
/// What a linked worktree shares with the main `.git`.
const SHARED_BY_WORKTREES: [&str; 9] =
    ["HEAD", "config", "info", "logs", "objects", "packed-refs", "refs", "reftable", "shallow"];
const SEARCH_ONLY: OFlags = OFlags::CLOEXEC.union(cfg_select! {
    target_os = "linux" => { OFlags::PATH }
    _ => { OFlags::RDONLY }
});
const LARGEST_TEXT: u64 = 16 << 20;

/// Remembers which settings each folder holds, until the folder changes.
#[derive(Default)]
pub struct Ancestors(Mutex<HashMap<PathBuf, (SystemTime, Vec<&'static str>)>>);

impl Ancestors {
    pub fn config_files(&self, reach: &Reach, folders: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for folder in folders.iter().filter(|folder| !reach.can_read(folder)) {
            let Ok(modified) = folder.metadata().and_then(|it| it.modified()) else { continue };
            let mut known = lock(&self.0);
            if known.get(folder).is_none_or(|(seen, _)| *seen != modified) {
                known.insert(folder.clone(), (modified, config_in(folder)));
            }
            files.extend(known[folder].1.iter().map(|name| folder.join(name)));
        }
        files.retain(|path| path.is_file());
        files
    }
}

fn config_in(folder: &Path) -> Vec<&'static str> {
    // Looking up from the open folder spares the kernel the path to it, for each name.
    let Ok(folder) = rustix::fs::open(folder, SEARCH_ONLY, Mode::empty()) else {
        return Vec::new();
    };
    // Only the first part of a name changes this folder when it appears.
    let is_present = |name: &&str| {
        let first = name.split('/').next().unwrap_or(name);
        rustix::fs::statat(&folder, first, AtFlags::SYMLINK_NOFOLLOW).is_ok()
    };
    OPTIONAL_CONFIG.into_iter().chain(PYTEST_CONFIG).filter(is_present).collect()
}

/// The working folder, the granted folders, and all that are above them.
pub fn folders(reach: &Reach, cwd: &Path) -> BTreeSet<PathBuf> {
    let cwd = locate(cwd);
    let starts = reach.places.iter().chain(&cwd).filter(|place| place.is_folder);
    let mut folders = BTreeSet::new();
    for start in starts {
        for folder in start.path.ancestors() {
            if !folders.insert(folder.to_owned()) {
                break;
            }
        }
    }
    folders
}

/// The folder above which pytest must not look. Left alone, it would list every folder up to the
/// one with its settings, and fail on those outside the scope.
pub fn pytest_top<'a>(reach: &'a Reach, cwd: &Path, config_above: &[PathBuf]) -> Option<&'a Path> {
    let is_for_pytest = |file: &&PathBuf| PYTEST_CONFIG.iter().any(|name| file.ends_with(name));
    let has_config_above = |folder: &&Path| {
        let mut holders = config_above.iter().filter(is_for_pytest).filter_map(|it| it.parent());
        holders.any(|holder| folder.starts_with(holder))
    };
    let folders = reach.places.iter().filter(|place| place.is_folder).map(|place| &*place.path);
    folders.filter(has_config_above).min_by_key(|it| (!cwd.starts_with(it), it.as_os_str().len()))
}

/// The history of each linked worktree that the node may read, as a main checkout would have it
/// in its own `.git`.
pub fn worktree_stores(reach: &Reach, folders: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let pointers = folders.iter().map(|folder| folder.join(".git"));
    pointers.filter(|it| reach.can_read(it)).filter_map(|it| store_of(&it)).flatten().collect()
}

fn store_of(pointer: &Path) -> Option<Vec<PathBuf>> {
    let named = small_text(pointer)?;
    let own = pointer.parent()?.join(named.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    // A node may have written the pointer, so it counts only if the repository points back.
    let back = own.join(small_text(&own.join("gitdir"))?.trim()).canonicalize().ok()?;
    let shared =
        own.parent().filter(|it| it.ends_with("worktrees") && back == pointer)?.parent()?;
    let mut store = SHARED_BY_WORKTREES.map(|name| shared.join(name)).to_vec();
    let is_repository = shared.join("HEAD").is_file() && shared.join("objects").is_dir();
    store.push(own);
    is_repository.then_some(store)
}

/// Reads a file that a node may have replaced by a link, a pipe or something huge.
pub fn small_text(path: &Path) -> Option<String> {
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= LARGEST_TEXT)?;
    fs::read_to_string(path).ok()
}
