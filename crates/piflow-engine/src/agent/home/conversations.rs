//! Keeps a conversation when the private folder that it was written in goes away.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use piflow_core::usage::Usage;

use crate::agent::{AgentError, Setback, failed_to};
use crate::secrets::Secrets;

/// Every program writes a conversation to `.jsonl` files that have its id in their names.
pub struct Conversations {
    kept: PathBuf,
    private: PathBuf,
    subfolder: &'static str,
}

impl Conversations {
    /// The program writes them under `subfolder` of its `private` settings folder.
    pub fn new(kept: &Path, private: &Path, subfolder: &'static str) -> Self {
        let private = private.canonicalize().unwrap_or_else(|_| private.into());
        Self { kept: kept.into(), private, subfolder }
    }

    /// Puts a conversation in place, and returns the total that was kept with it.
    pub fn restore(&self, id: &str) -> Result<Usage, Setback> {
        let copy = |from: &mut File, to: &mut File| io::copy(from, to).map(drop);
        if !self.copy(id, &self.kept, &self.private, copy)? {
            let folder = self.kept.display();
            return Err(format!("there is no conversation {id} to continue in {folder}").into());
        }
        let total = fs::read(self.total_file(id)).ok();
        Ok(total.and_then(|total| serde_json::from_slice(&total).ok()).unwrap_or_default())
    }

    /// False if the agent left no such conversation.
    pub fn keep(&self, id: &str, total: Usage, secrets: &Secrets) -> Result<bool, AgentError> {
        // The id comes from the agent, and goes into a file name and a command line.
        let is_plain = id.starts_with(|c: char| c.is_ascii_alphanumeric())
            && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let copy =
            |from: &mut File, to: &mut File| io::copy(from, &mut secrets.writer(to)).map(drop);
        let is_in_place = self.private.canonicalize().is_ok_and(|it| it == self.private);
        if !is_plain || !is_in_place || !self.copy(id, &self.private, &self.kept, copy)? {
            return Ok(false);
        }
        let file = self.total_file(id);
        fs::write(&file, piflow_core::json::pretty(&total)).map_err(failed_to("write", &file))?;
        Ok(true)
    }

    fn total_file(&self, id: &str) -> PathBuf {
        self.kept.join(format!("{id}.total.json"))
    }

    /// Follows no link below `from`. Returns whether there was anything to copy.
    fn copy(
        &self,
        id: &str,
        from: &Path,
        to: &Path,
        copy: impl Fn(&mut File, &mut File) -> io::Result<()>,
    ) -> Result<bool, AgentError> {
        let root = from.join(self.subfolder);
        if root.is_symlink() {
            return Ok(false);
        }
        let mut copied = false;
        for entry in ignore::WalkBuilder::new(root).standard_filters(false).build().flatten() {
            let name = entry.file_name().to_string_lossy();
            if entry.file_type().is_some_and(|kind| kind.is_file())
                && name.ends_with(".jsonl")
                && name.contains(id)
                && let Ok(relative) = entry.path().strip_prefix(from)
                && let Ok(mut source) = File::open(entry.path())
            {
                let target = to.join(relative);
                let mut options = File::options();
                options.write(true).create(true).truncate(true).mode(0o600);
                fs::create_dir_all(target.parent().unwrap_or(to))
                    .and_then(|()| copy(&mut source, &mut options.open(&target)?))
                    .map_err(failed_to("write", &target))?;
                copied = true;
            }
        }
        Ok(copied)
    }
}
