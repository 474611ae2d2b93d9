//! Taking a run's work out of a copy of its workspace, so that it can be done again.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use piflow_core::record::{Files, Version, WORKSPACE_KEY};
use piflow_core::scheduler::State;
use piflow_core::scope;

use super::Stage;
use crate::error::{At, Result};
use crate::files::hash_file;
use crate::files::names::{to_path, to_text};
use crate::folder::{RunFolder, in_folder};
use crate::worktree::find_committed;

pub struct Rewind<'a> {
    pub state: &'a State,
    /// Whether the work of the node with this id stays.
    pub keeps: &'a dyn Fn(&str) -> bool,
    /// A run keeps what its nodes wrote to the workspace, but not what they found there. That may
    /// be in the history of this folder, or be what another of these runs wrote.
    pub project: &'a Path,
    pub runs: Vec<&'a RunFolder>,
}

impl Rewind<'_> {
    /// Returns the name of a file whose earlier content is nowhere to be had.
    pub fn apply(&self, stage: &Stage) -> Result<Option<String>> {
        let stores: Vec<_> = self.runs.iter().map(|run| run.contents()).collect();
        let worktree = self.state.pass().settings.worktree.as_ref();
        let start = worktree.map_or("HEAD", |checkout| &checkout.base);
        // In reverse order, the entries of a folder come before it.
        for (key, version) in self.wanted().iter().rev() {
            let name = scope::below(WORKSPACE_KEY, key).filter(|name| !name.is_empty());
            let Some(name) = name else { continue };
            let place = stage.roots.path(key);
            stage.remove_link_to(&place)?;
            let path = to_path(&place);
            let content = match version {
                Some(Version::File { digest, .. }) if hash_file(&path).ok() == Some(*digest) => {
                    continue;
                }
                Some(file @ Version::File { digest, .. }) => {
                    let kept = stores.iter().find_map(|store| store.start_of(file, u64::MAX));
                    let committed = || find_committed(&to_text(self.project), start, name, *digest);
                    // The copy lacks what git ignores, and so any work that was done there.
                    let was_left_out =
                        !path.exists() && self.state.history.files.current(key).is_some();
                    match kept.or_else(committed) {
                        Some(content) => content,
                        None if was_left_out => continue,
                        None => return Ok(Some(name.into())),
                    }
                }
                None | Some(Version::Link(_) | Version::Folder) => Vec::new(),
            };
            put(&path, version.as_ref(), &content).at("write", &path)?;
        }
        Ok(None)
    }

    /// What each file that a node wrote holds if only the kept nodes have worked.
    fn wanted(&self) -> Files {
        let pass = self.state.pass();
        let written = self.state.history.files.iter().filter(|(_, entry)| entry.written_at > 0);
        let mut files: Files =
            written.map(|(key, it)| (key.clone(), it.original.clone())).collect();
        for (node, _) in pass.graph.iter().filter(|(_, vertex)| (self.keeps)(&vertex.id)) {
            files.extend(pass.node(node).attempt.iter().flat_map(|it| it.outputs.clone()));
        }
        files
    }
}

/// A folder that holds other files stays.
fn put(path: &Path, version: Option<&Version>, content: &[u8]) -> std::io::Result<()> {
    if path.is_file() {
        fs::remove_file(path)?;
    } else if path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        fs::remove_dir(path)?;
    }
    let folder = path.parent().unwrap_or(path);
    match version {
        None => Ok(()),
        Some(Version::Folder) => fs::create_dir_all(path),
        Some(Version::Link(target)) => in_folder(folder, || symlink(to_path(target), path)),
        Some(Version::File { executable, .. }) => {
            in_folder(folder, || fs::write(path, content))?;
            fs::set_permissions(
                path,
                Permissions::from_mode(if *executable { 0o755 } else { 0o644 }),
            )
        }
    }
}
