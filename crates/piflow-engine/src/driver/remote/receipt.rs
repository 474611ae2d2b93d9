//! `remote.json`: while it is in a run's record, a pass may be going on elsewhere, and the journal
//! here may lack its latest records.

use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Address, Order};
use crate::error::{At, EngineError, Result};
use crate::folder::{Flush, RunFolder, replace_privately};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Receipt {
    pub id: String,
    pub address: Address,
    /// The fleet has confirmed the start, so a pass that it does not know is one that it forgot.
    pub is_started: bool,
    pub order: Order,
}

pub(crate) fn check_is_here(folder: &RunFolder) -> Result<()> {
    match Receipt::read(folder)? {
        Some(Receipt { address, .. }) => {
            Err(EngineError::Elsewhere { folder: folder.root().into(), address })
        }
        None => Ok(()),
    }
}

impl Receipt {
    pub fn path(folder: &RunFolder) -> PathBuf {
        folder.record("remote.json")
    }

    pub fn read(folder: &RunFolder) -> Result<Option<Self>> {
        let path = Self::path(folder);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.and_then(|it| Ok(serde_json::from_slice(&it)?)).at("read", path),
        }
    }

    /// Owner-only like the journal, for the arguments in it.
    pub fn write(&self, folder: &RunFolder) -> Result<()> {
        let content = serde_json::to_vec(self).expect("bug: a receipt does not serialize");
        replace_privately(&Self::path(folder), &content, Flush::Now)
    }

    pub fn remove(folder: &RunFolder) -> Result<()> {
        fs::remove_file(Self::path(folder)).at("remove", Self::path(folder))
    }
}
