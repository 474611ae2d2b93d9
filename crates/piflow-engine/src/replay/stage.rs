//! A throwaway workspace, run folder and home folder, for one test or trial.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use piflow_core::record::Roots;
use tempfile::TempDir;

use crate::error::{At, Result};
use crate::files::names::{parent, to_path, to_text};
use crate::files::{Coverage, copy_covered};
use crate::folder::in_folder;
use crate::folder::places::real_path;

/// Dropping it deletes everything.
pub struct Stage {
    folder: TempDir,
    pub roots: Roots,
    pub home: PathBuf,
}

impl Stage {
    pub fn new() -> Result<Self> {
        let made = tempfile::Builder::new().prefix("piflow-test-").tempdir();
        let folder = made.at("create a folder in", std::env::temp_dir())?;
        let base = real_path(folder.path())?;
        let roots = Roots { run: format!("{base}/run"), workspace: format!("{base}/workspace") };
        fs::create_dir(&roots.workspace).at("create", &roots.workspace)?;
        Ok(Self { folder, roots, home: format!("{base}/home").into() })
    }

    /// Copies a folder to `below` in the workspace, without what git ignores.
    pub fn copy(&self, from: &Path, below: &Path) -> Result<()> {
        self.copy_in(from, below, Coverage::Workspace)
    }

    /// The same for a file or a folder, whatever git ignores.
    pub fn copy_all(&self, from: &Path, below: &Path) -> Result<()> {
        self.copy_in(from, below, Coverage::Everything)
    }

    fn copy_in(&self, from: &Path, below: &Path, coverage: Coverage) -> Result<()> {
        let to = to_text(&Path::new(&self.roots.workspace).join(below));
        self.remove_link_to(&to)?;
        copy_covered(&real_path(from)?, to.trim_end_matches('/'), coverage)
    }

    /// A link that was copied here may lead back to the user's own files.
    pub(super) fn remove_link_to(&self, path: &str) -> Result<()> {
        let link = crate::files::first_link(path, parent(&self.roots.workspace));
        link.map_or(Ok(()), |(link, _)| fs::remove_file(to_path(link)).at("remove", link))
    }

    /// Replaces a link rather than write through it. A script is executable.
    pub fn write(&self, key: &str, text: Option<&str>) -> Result<()> {
        let name = self.roots.path(key);
        let path = to_path(&name);
        self.remove_link_to(&name)?;
        let Some(text) = text else { return fs::remove_file(&path).at("remove", &path) };
        let mode = Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 });
        in_folder(&to_path(parent(&name)), || fs::write(&path, text))
            .and_then(|()| fs::set_permissions(&path, mode))
            .at("write", &path)
    }

    /// Makes the workspace a git repository with its files in one commit.
    pub fn commit(&self) -> Result<()> {
        crate::worktree::make_repository(&self.roots.workspace)
    }

    /// Leaves everything in place.
    pub fn keep(self) {
        drop(self.folder.keep());
    }
}
