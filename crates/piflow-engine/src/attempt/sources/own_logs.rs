//! The files that take this command's own output. They grow during every run, so they are no input.

use std::fs::{self, Metadata};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::sync::LazyLock;

use crate::files::Found;
use crate::files::names::to_path;

/// A device and an inode.
type Identity = (u64, u64);

pub(super) fn is_own_log(found: &Found) -> bool {
    static OUTLETS: LazyLock<Vec<Identity>> = LazyLock::new(outlets);
    OUTLETS.iter().filter(|(_, inode)| *inode == found.stat.inode).any(|outlet| {
        to_path(&found.path).symlink_metadata().is_ok_and(|file| identity(&file) == *outlet)
    })
}

/// Where stdout and stderr lead, by way of the programs after this one in a pipeline, such as `tee`.
fn outlets() -> Vec<Identity> {
    let streams = ["/dev/fd/1", "/dev/fd/2"].into_iter().flat_map(fs::metadata);
    let (mut unfollowed, mut outlets) = (Vec::from_iter(streams), Vec::new());
    while let Some(outlet) = unfollowed.pop() {
        if outlets.contains(&identity(&outlet)) {
            continue;
        }
        outlets.push(identity(&outlet));
        if outlet.file_type().is_fifo() {
            unfollowed.extend(readers_of(identity(&outlet)).flat_map(written_by));
        }
    }
    outlets
}

/// The descriptor folders of the processes that have the pipe as their stdin.
fn readers_of(pipe: Identity) -> impl Iterator<Item = PathBuf> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    (processes.map(|entry| entry.path().join("fd")))
        .filter(move |folder| fs::metadata(folder.join("0")).is_ok_and(|it| identity(&it) == pipe))
}

/// The mode of a descriptor's link says how it was opened.
fn written_by(descriptors: PathBuf) -> impl Iterator<Item = Metadata> {
    let links = fs::read_dir(descriptors).into_iter().flatten().flatten();
    links
        .filter(|link| link.metadata().is_ok_and(|it| it.mode() & 0o200 != 0))
        .flat_map(|link| fs::metadata(link.path()))
}

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino())
}
