//! The bearer token.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use piflow_engine::folder::places;
use piflow_engine::telegram::setting;
use piflow_engine::{LARGEST_SETTINGS, read_at_most};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{Kind, Result};

#[derive(Clone)]
pub struct Token {
    secret: String,
    /// Absent for one from the environment.
    pub file: Option<PathBuf>,
}

impl Token {
    /// `PIFLOW_TOKEN`, else the user's token file, which is made if there is none.
    pub fn load() -> Result<Self> {
        if let Some(secret) = setting("PIFLOW_TOKEN") {
            return Ok(Self { secret, file: None });
        }
        let file = places::server_folder().join("token");
        let secret = read_or_create(&file).map_err(|error| {
            Kind::Internal.because(format!("cannot use the token in {}: {error}", file.display()))
        })?;
        Ok(Self { secret, file: Some(file) })
    }

    /// A new one, which is stored nowhere and so may be shown to the person who asked for it.
    pub fn fresh() -> io::Result<Self> {
        Ok(Self { secret: random_secret()?, file: None })
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        let value = headers.get(header::AUTHORIZATION).map_or(&[][..], |it| it.as_bytes());
        let Some((scheme, offered)) = value.split_at_checked("Bearer ".len()) else { return false };
        // Hashed first, so that the time taken does not even tell the length.
        let (offered, own) = (Sha256::digest(offered.trim_ascii()), Sha256::digest(&self.secret));
        scheme.eq_ignore_ascii_case(b"Bearer ") && offered[..].ct_eq(&own[..]).into()
    }
}

fn read_or_create(file: &Path) -> io::Result<String> {
    if !file.exists() {
        create(file)?;
    }
    if fs::metadata(file)?.mode() & 0o077 != 0 {
        return Err(io::Error::other("others can read it; delete it to get a new one"));
    }
    let bytes = read_at_most(file, LARGEST_SETTINGS)?;
    match piflow_core::text::decode(&bytes).map_err(io::Error::other)?.trim() {
        "" => Err(io::Error::other("it is empty; delete it to get a new one")),
        secret => Ok(secret.into()),
    }
}

fn random_secret() -> io::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(BASE64_URL_SAFE_NO_PAD.encode(random))
}

fn create(file: &Path) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", random_secret()?)?;
    draft.as_file().sync_data()?;
    match draft.persist_noclobber(file) {
        // Another server has just made one.
        Err(lost) if lost.error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        placed => placed.map(drop).map_err(|it| it.error),
    }
}
