//! Copying a file or a tree over what is there.

use std::fs;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use super::names::{parent, to_path};
use super::{Coverage, walk};
use crate::error::{At, Result};

/// Links are copied as links, and one that is in the way is replaced, never written through. The
/// copies are writable even if the originals are not.
pub fn copy_tree(from: &str, to: &str) -> Result<()> {
    copy_covered(from, to, Coverage::Everything)
}

pub fn copy_covered(from: &str, to: &str, coverage: Coverage) -> Result<()> {
    fs::create_dir_all(to_path(parent(to))).at("create", parent(to))?;
    let mut all = walk(from, coverage, &[to.to_owned()]);
    // Each folder comes before its entries.
    all.sort_by_key(|found| found.path.len());
    for found in all {
        let name = format!("{to}{}", &found.path[from.len()..]);
        let (source, target) = (to_path(&found.path), to_path(&name));
        let copy = || {
            match target.symlink_metadata() {
                Ok(there) if there.is_dir() && found.stat.is_folder() => return Ok(()),
                Ok(_) => fs::remove_file(&target)?,
                Err(_) => {}
            }
            if found.stat.is_folder() {
                fs::create_dir(&target)
            } else if found.stat.is_link() {
                symlink(fs::read_link(&source)?, &target)
            } else {
                copy_file(&source, &target, found.stat.mode)
            }
        };
        copy().at("copy to", &target)?;
    }
    Ok(())
}

fn copy_file(source: &Path, target: &Path, mode: u32) -> io::Result<()> {
    fs::copy(source, target)?;
    fs::set_permissions(target, fs::Permissions::from_mode(mode & 0o777 | 0o200))
}
