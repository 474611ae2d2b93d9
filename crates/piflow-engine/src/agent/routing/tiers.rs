//! `model-tiers.json`: the user's names for models, so that a workflow need not name any.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use piflow_core::json;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::files::{LARGEST_SETTINGS, read_at_most};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tiers {
    pub active: bool,
    pub tiers: IndexMap<String, String>,
    /// Takes the place of `tiers` for Claude Code.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub claude: IndexMap<String, String>,
    /// Takes the place of `tiers` for Codex.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub codex: IndexMap<String, String>,
    /// Keys that mean nothing to us, so that writing the file does not lose them.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct TiersError {
    action: &'static str,
    path: PathBuf,
    source: io::Error,
}

impl Tiers {
    pub fn path(piflow_home: &Path) -> PathBuf {
        piflow_home.join("model-tiers.json")
    }

    /// A missing file reads as no tiers.
    pub fn read(piflow_home: &Path) -> Result<Self, TiersError> {
        let path = Self::path(piflow_home);
        let read =
            || Ok(serde_json::from_value(json::parse(&read_at_most(&path, LARGEST_SETTINGS)?)?)?);
        match read() {
            Ok(tiers) => Ok(tiers),
            Err(error) if io::Error::kind(&error) == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(source) => Err(TiersError { action: "read", path, source }),
        }
    }

    /// Replaces the file in one step, so a run that starts meanwhile sees the old one or the new.
    pub fn write(&self, piflow_home: &Path) -> Result<(), TiersError> {
        let path = Self::path(piflow_home);
        let write = || {
            std::fs::create_dir_all(piflow_home)?;
            crate::agent::home::replace(&path, |file| file.write_all(json::pretty(self).as_bytes()))
        };
        write().map_err(|source| TiersError { action: "write", path, source })
    }
}
