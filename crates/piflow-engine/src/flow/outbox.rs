//! `.harness/outbox.jsonl`: the approved drafts of a project that has no bot to send them.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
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
        let file = File::options().mode(0o600).append(true).create(true).open(&path);
        Ok(Self { file: file.at("write", &path)?, path })
    }

    pub fn post(mut self, draft: &Value) -> Result<()> {
        let written = self.file.write_all(format!("{draft}\n").as_bytes());
        written.and_then(|()| self.file.sync_data()).at("write", &self.path)
    }
}
