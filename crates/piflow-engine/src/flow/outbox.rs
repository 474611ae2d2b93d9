//! `.harness/outbox.jsonl`: the approved drafts of a project that has no bot to send them.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::harness;
use crate::error::{At, Result};

pub(crate) struct Outbox {
    file: File,
    path: PathBuf,
}

impl Outbox {
    pub fn path(workspace: &Path) -> PathBuf {
        harness(workspace).join("outbox.jsonl")
    }

    /// Owner-only, because the text is exact and may quote a variable.
    pub fn open(workspace: &Path) -> Result<Self> {
        let path = Self::path(workspace);
        let file = File::options().mode(0o600).read(true).append(true).create(true).open(&path);
        Ok(Self { file: file.at("write", &path)?, path })
    }

    pub fn post(self, draft: &Value) -> Result<()> {
        append(&self.file, draft).at("write", &self.path)
    }
}

fn append(mut file: &File, draft: &Value) -> io::Result<()> {
    file.lock()?;
    let mut last = [b'\n'];
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    // A draft that a crash has torn must not take the next one with it.
    let gap = if last == [b'\n'] { "" } else { "\n" };
    file.write_all(format!("{gap}{draft}\n").as_bytes())?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_draft_after_a_torn_one_has_a_line_of_its_own() {
        let project = tempfile::tempdir().unwrap();
        let (root, path) = (project.path(), Outbox::path(project.path()));
        fs::create_dir(harness(root)).unwrap();
        for (before, after) in [("", "1\n"), ("0\n", "0\n1\n"), ("{\"dra", "{\"dra\n1\n")] {
            fs::write(&path, before).unwrap();
            Outbox::open(root).unwrap().post(&1.into()).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), after);
        }
    }
}
