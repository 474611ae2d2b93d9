//! Finding what lies below a path.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, UNIX_EPOCH};

use ignore::{WalkBuilder, WalkState};

use super::names::{parent, to_path, to_text};
use crate::folder::{RunFolder, in_folder};

/// The modification time that marks an empty file as made only so that it can be granted. Any
/// write changes it, and until then the file counts as absent, also after a crash.
const PLACEHOLDER_TIME: Duration = Duration::from_secs(1);

/// Never part of a workspace, at any depth.
const NOT_WORKSPACE: [&str; 3] = [".git", ".piflow", ".harness"];

#[derive(Clone, Debug)]
pub struct Found {
    pub path: String,
    pub stat: Stat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stat {
    pub mode: u32,
    pub inode: u64,
    pub bytes: u64,
    /// In nanoseconds, like `changed`.
    pub modified: i64,
    pub changed: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coverage {
    Everything,
    /// Leaves out what git ignores, the tools' own folders, and run folders.
    Workspace,
    /// Stays on one file system and gives up past this many entries.
    AtMost(usize),
}

impl Stat {
    /// Absent for sockets, pipes, devices and placeholders.
    fn of(metadata: &Metadata) -> Option<Self> {
        let nanos = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        let is_content = metadata.is_file() || metadata.is_dir() || metadata.is_symlink();
        (is_content && !is_placeholder(metadata)).then(|| Self {
            mode: metadata.mode(),
            inode: metadata.ino(),
            bytes: metadata.len(),
            modified: nanos(metadata.mtime(), metadata.mtime_nsec()),
            changed: nanos(metadata.ctime(), metadata.ctime_nsec()),
        })
    }

    pub fn is_folder(&self) -> bool {
        self.file_type().is_dir()
    }

    pub fn is_link(&self) -> bool {
        self.file_type().is_symlink()
    }

    fn file_type(&self) -> rustix::fs::FileType {
        rustix::fs::FileType::from_raw_mode(self.mode as rustix::fs::RawMode)
    }
}

pub fn stat(path: &str) -> Option<Stat> {
    Stat::of(&to_path(path).symlink_metadata().ok()?)
}

/// `root` and what lies below it, in no order, without the paths in `excluded`. A folder that
/// cannot be listed counts as empty.
pub fn walk(root: &str, coverage: Coverage, excluded: &[String]) -> Vec<Found> {
    let Some(stat) = stat(root) else { return Vec::new() };
    let mut found = vec![Found { path: root.into(), stat }];
    if !stat.is_folder() {
        return found;
    }
    let excluded: Vec<_> =
        excluded.iter().filter(|path| piflow_core::scope::contains(root, path)).collect();
    match coverage {
        Coverage::Workspace => found.extend(walk_workspace(root, &excluded)),
        Coverage::Everything => walk_plainly(&mut found, &excluded, None),
        Coverage::AtMost(limit) => walk_plainly(&mut found, &excluded, Some(limit)),
    }
    found
}

fn walk_plainly(found: &mut Vec<Found>, excluded: &[&String], limit: Option<usize>) {
    let device = |path: &str| to_path(path).symlink_metadata().map(|it| it.dev()).ok();
    let home_device = limit.map(|_| device(&found[0].path));
    let mut next = 0;
    while next < found.len() && limit.is_none_or(|limit| found.len() <= limit) {
        let Found { path, stat } = &found[next];
        next += 1;
        if !stat.is_folder() || home_device.is_some_and(|home| home != device(path)) {
            continue;
        }
        for entry in fs::read_dir(to_path(path)).into_iter().flatten().flatten() {
            let path = to_text(&entry.path());
            let stat = entry.metadata().ok().as_ref().and_then(Stat::of);
            found.extend(
                stat.filter(|_| !excluded.contains(&&path)).map(|stat| Found { path, stat }),
            );
        }
    }
}

fn walk_workspace(root: &str, excluded: &[&String]) -> Vec<Found> {
    let found = Mutex::new(Vec::new());
    let walker = WalkBuilder::new(to_path(root)).hidden(false).ignore(false).build_parallel();
    walker.run(|| {
        Box::new(|entry| {
            let Some(entry) = entry.ok().filter(|entry| entry.depth() > 0) else {
                return WalkState::Continue;
            };
            let path = to_text(entry.path());
            let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
            if NOT_WORKSPACE.iter().any(|name| entry.file_name() == *name)
                || excluded.contains(&&path)
                || (is_folder && RunFolder::at(entry.path()).exists())
            {
                return WalkState::Skip;
            }
            if let Some(stat) = entry.metadata().ok().as_ref().and_then(Stat::of) {
                found.lock().expect("bug: a walker panicked").push(Found { path, stat });
            }
            WalkState::Continue
        })
    });
    found.into_inner().expect("bug: a walker panicked")
}

/// The first link on the way to `path`, and where it points. `known` is a folder without links.
pub fn first_link<'p>(path: &'p str, known: &str) -> Option<(&'p str, String)> {
    let start = if piflow_core::scope::contains(known, path) { known.len() } else { 0 };
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    let target = |link| Some((link, to_text(&fs::read_link(to_path(link)).ok()?)));
    ends.filter(|end| *end > start).find_map(|end| target(&path[..end]))
}

/// Makes sure that `path` exists, so that it can be granted alone.
pub fn make_placeholder(path: &str) -> io::Result<()> {
    match in_folder(&to_path(parent(path)), || File::create_new(to_path(path))) {
        Ok(file) => file.set_modified(UNIX_EPOCH + PLACEHOLDER_TIME),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        Err(error) => Err(error),
    }
}

pub fn remove_placeholder(path: &str) -> io::Result<()> {
    let path: &Path = &to_path(path);
    if path.symlink_metadata().is_ok_and(|metadata| is_placeholder(&metadata)) {
        fs::remove_file(path)?;
    }
    Ok(())
}

fn is_placeholder(metadata: &Metadata) -> bool {
    metadata.is_file()
        && metadata.len() == 0
        && metadata.modified().is_ok_and(|time| time == UNIX_EPOCH + PLACEHOLDER_TIME)
}
