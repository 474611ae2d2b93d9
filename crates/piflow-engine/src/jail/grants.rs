//! From a contract's paths to grants. The kernel can only allow, so a folder that holds something
//! forbidden is granted as its other entries.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::Confinement;
use super::kernel::Handle;

/// The servers that `.mcp.json` names run outside the jail.
const ENGINE_FILES: [&str; 4] = [".pi", ".harness", ".piflow", ".mcp.json"];
/// The entries of `.git` that can make git run a program later, outside the jail.
const GIT_SETTINGS: [&str; 4] = ["hooks", "config", "config.worktree", "modules"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// The names in a folder, and below it.
    List,
    Read,
    Write,
}

#[derive(Debug)]
pub struct Grant {
    pub path: PathBuf,
    pub access: Access,
}

/// A confinement, with what has to be guarded as found when the attempt began. A repository that
/// the attempt creates is its own.
pub struct Scope {
    pub confinement: Confinement,
    guarded: Vec<PathBuf>,
}

/// What a scope comes to on the disk as it is now.
pub struct Reach {
    pub places: Vec<Place>,
    pub grants: Vec<Grant>,
}

/// An existing file or folder, by a path without links.
pub struct Place {
    pub path: PathBuf,
    pub is_folder: bool,
}

impl Grant {
    pub fn write(path: &Path) -> Self {
        Self { path: path.to_owned(), access: Access::Write }
    }
}

impl Scope {
    pub fn new(confinement: Confinement) -> Self {
        let folders = locate_each(&confinement.write);
        let guarded = folders.filter(|place| place.is_folder).flat_map(guarded_in).collect();
        Self { guarded: with_real_paths(guarded), confinement }
    }

    pub(super) fn reach(&self, extra_reads: &[PathBuf], hidden: &[PathBuf]) -> Reach {
        let Confinement { read, write, protected, fenced, exempt, .. } = &self.confinement;
        let mut places: Vec<Place> = locate_each(write).collect();
        let mut barriers = with_real_paths(protected.clone());
        barriers.extend_from_slice(hidden);
        let allowed = |path: &&Path| !is_within(path, &barriers) && !is_guarded(path);
        let writable: Vec<&Path> =
            places.iter().map(|place| &*place.path).filter(allowed).collect();

        barriers.extend_from_slice(&self.guarded);
        let mut grants = Vec::new();
        for path in writable {
            let inside = fenced.iter().filter(|folder| *folder != path && folder.starts_with(path));
            let barriers: Vec<_> = barriers.iter().chain(inside).cloned().collect();
            grant_around(path, &barriers, Access::Write, &mut grants);
        }
        let whole = places.iter().filter(|place| is_within(&place.path, exempt));
        grants.extend(whole.map(|place| Grant::write(&place.path)));
        places.extend(locate_each(read.iter().chain(extra_reads)));
        grants.extend(readable(places.iter().map(|place| place.path.clone()), hidden));
        Reach { places, grants }
    }
}

impl Reach {
    pub fn can_read(&self, path: &Path) -> bool {
        self.places.iter().any(|place| path.starts_with(&place.path))
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.grants.iter().filter(|grant| grant.access == Access::Write).map(|grant| &*grant.path)
    }

    pub fn can_write(&self, path: &Path) -> bool {
        self.writable().any(|granted| path.starts_with(granted))
    }
}

pub fn readable(paths: impl IntoIterator<Item = PathBuf>, hidden: &[PathBuf]) -> Vec<Grant> {
    let mut grants = Vec::new();
    for path in paths.into_iter().filter(|path| !is_within(path, hidden)) {
        if hidden.iter().any(|folder| folder.starts_with(&path)) {
            grants.push(Grant { path: path.clone(), access: Access::List });
        }
        grant_around(&path, hidden, Access::Read, &mut grants);
    }
    grants
}

pub fn is_within(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// Whether the path is one of the engine's own, or among git's hooks and settings.
pub fn is_guarded(path: &Path) -> bool {
    let in_git_settings = path.ancestors().any(|entry| {
        GIT_SETTINGS.iter().any(|name| entry.ends_with(name))
            && entry.parent().is_some_and(|parent| parent.ends_with(".git"))
    });
    in_git_settings || ENGINE_FILES.iter().any(|name| path.ends_with(name))
}

/// Finds a path, following only links that no node can have made: those of another user, and
/// those directly in `/`, such as `/lib`.
pub fn locate(path: &Path) -> Option<Place> {
    let direct = |path: &Path| {
        let handle = Handle::open(path).ok()??;
        Some(Place { path: path.components().collect(), is_folder: handle.is_folder })
    };
    let climbs = path.components().any(|part| part == Component::ParentDir);
    if !climbs {
        let place = direct(path);
        if place.is_some() || !path.exists() {
            return place;
        }
    }
    let mut real = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            real.pop();
            continue;
        }
        real.push(part);
        let metadata = real.symlink_metadata().ok()?;
        if metadata.is_symlink() {
            let is_ours = metadata.uid() == rustix::process::geteuid().as_raw();
            if is_ours && real.parent() != Some(Path::new("/")) {
                return None;
            }
            real = real.canonicalize().ok()?;
        }
    }
    direct(&real)
}

/// A contract often names a path twice, as an artifact and as owned.
fn locate_each<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> impl Iterator<Item = Place> {
    BTreeSet::from_iter(paths).into_iter().filter_map(|path| locate(path))
}

fn grant_around(path: &Path, barriers: &[PathBuf], access: Access, grants: &mut Vec<Grant>) {
    if !barriers.iter().any(|barrier| barrier.starts_with(path)) {
        grants.push(Grant { path: path.to_owned(), access });
    } else if !barriers.iter().any(|barrier| barrier == path) {
        for entry in entries(path) {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                grant_around(&entry.path(), barriers, access, grants);
            }
        }
    }
}

/// The entries of a folder. One that cannot be listed has nothing to grant.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn guarded_in(folder: Place) -> Vec<PathBuf> {
    let mut guarded = ENGINE_FILES.map(|name| folder.path.join(name)).to_vec();
    guarded.retain(|path| path.symlink_metadata().is_ok());
    let git = if folder.path.ends_with(".git") { folder.path } else { folder.path.join(".git") };
    match git.symlink_metadata() {
        Ok(found) if found.is_dir() => {
            // Each linked worktree names the settings that it uses, in its `commondir`.
            guarded.extend(GIT_SETTINGS.iter().chain(&["worktrees"]).map(|name| git.join(name)));
        }
        Ok(_) => guarded.push(git),
        Err(_) => {}
    }
    guarded
}

/// Something is only safe if neither its name nor what the name leads to can be written.
fn with_real_paths(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let indirect = paths.iter().filter(|path| !matches!(Handle::open(path), Ok(Some(_))));
    let real: Vec<PathBuf> = indirect.filter_map(|path| path.canonicalize().ok()).collect();
    paths.extend(real);
    paths
}
