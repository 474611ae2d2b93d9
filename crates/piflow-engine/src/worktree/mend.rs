//! Undoing whatever a node wrote that would steer git outside the jail: to other settings, and so
//! to a program, or through a link to another file.

use std::fs::{self, DirEntry, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::Worktree;
use crate::error::{At, Result};
use crate::folder::{Flush, replace};

/// In the clone, the folder for the worktree's `HEAD` and index.
pub(super) const OWN_FOLDER: &str = "worktrees/tree";

impl Worktree {
    /// No node may be writing.
    pub(super) fn mend(&self) -> Result<()> {
        let (tree, own) = (self.checkout.tree(), self.clone_path(OWN_FOLDER));
        let pointer = Path::new(&tree).join(".git");
        let to_own = format!("gitdir: {}\n", own.display());
        sweep(tree.as_ref(), &mut |entry| {
            let is_ours = || entry.path() == pointer && holds(&pointer, to_own.as_bytes());
            let is_repository = entry.file_name().eq_ignore_ascii_case(".git") && !is_ours();
            if is_repository { self.set_aside(&entry.path()).map(|()| false) } else { Ok(true) }
        })?;
        restore(&pointer, to_own.as_bytes())?;

        let files = [
            (own.join("HEAD"), format!("ref: refs/heads/{}\n", self.checkout.branch)),
            (own.join("commondir"), "../..\n".into()),
            (own.join("gitdir"), format!("{}\n", pointer.display())),
            (self.clone_path("objects/info/alternates"), self.borrowed()),
        ];
        for folder in self.writable() {
            fs::create_dir_all(&folder).at("create", &folder)?;
            sweep(&folder, &mut |entry| {
                let is_plain = entry.file_type().is_ok_and(|it| it.is_file() || it.is_dir());
                // Beside these may lie a rebase that is under way, with commands still to run.
                let is_needed = folder != own
                    || entry.file_name() == "index"
                    || files.iter().any(|(path, _)| *path == entry.path());
                let stays = is_plain && is_needed;
                if stays { Ok(true) } else { remove_all(&entry.path()).map(|()| false) }
            })?;
        }
        files.iter().try_for_each(|(path, content)| restore(path, content.as_bytes()))
    }

    fn set_aside(&self, path: &Path) -> Result<()> {
        let folder = self.path("set-aside");
        let relocate = || {
            fs::create_dir_all(&folder)?;
            let place = tempfile::Builder::new().prefix("git-").tempdir_in(&folder)?.keep();
            open_up(path.parent().unwrap_or(path))?;
            open_up(path)?;
            fs::rename(path, place.join("git"))
        };
        relocate().at("set aside", path)
    }
}

/// Makes `path` a plain file with this content.
pub(super) fn restore(path: &Path, content: &[u8]) -> Result<()> {
    if holds(path, content) {
        return Ok(());
    }
    if path.is_dir() {
        remove_all(path)?;
    }
    replace(path, content, Flush::Now)
}

/// Follows no link. Folders that a tool made read-only go too.
pub(super) fn remove_all(path: &Path) -> Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    if !found.is_dir() {
        return fs::remove_file(path).at("remove", path);
    }
    open_up(path).at("remove", path)?;
    sweep(path, &mut |entry| open_up(&entry.path()).at("remove", entry.path()).map(|()| true))?;
    fs::remove_dir_all(path).at("remove", path)
}

fn holds(path: &Path, content: &[u8]) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == content.len() as u64)
        && fs::read(path).is_ok_and(|found| found == content)
}

/// Shows `visit` all that lies below `root`; it returns whether the entry is still there.
fn sweep(root: &Path, visit: &mut dyn FnMut(&DirEntry) -> Result<bool>) -> Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        // Git needs no listing to find a name, so a folder that hides its entries is opened.
        let listed = fs::read_dir(&folder).or_else(|_| open_up(&folder).and(fs::read_dir(&folder)));
        for entry in listed.and_then(Iterator::collect::<io::Result<Vec<_>>>).at("read", &folder)? {
            if visit(&entry)? && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(entry.path());
            }
        }
    }
    Ok(())
}

/// Gives a folder's owner every right to it.
fn open_up(path: &Path) -> io::Result<()> {
    let found = path.symlink_metadata()?;
    let mode = found.permissions().mode();
    if found.is_dir() && mode & 0o700 != 0o700 {
        fs::set_permissions(path, Permissions::from_mode(mode | 0o700))?;
    }
    Ok(())
}
