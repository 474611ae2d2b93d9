//! Every version of every output, by content hash.
//!
//! Small contents are appended to a pack, because making a file costs more than a small node's
//! whole attempt. Each driver starts a pack of its own, so a torn one is never written to again.
//! Large contents are files, copied by the kernel, which shares their blocks where it can.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use piflow_core::digest::Digest;
use piflow_core::record::{Files, Version, WORKSPACE_KEY};
use piflow_core::scope;
use tempfile::TempPath;

use super::{RunFolder, in_folder};
use crate::error::{At, EngineError, Result};
use crate::files::{hash_file, names};

const LARGEST_PACKED: u64 = 32 * 1024;
/// A digest, then the length.
const ENTRY_HEADER: usize = 32 + 4;

/// Contents by their hash, where all the machines of a fleet can reach them.
pub trait Shelf: Send + Sync {
    fn has(&self, digest: Digest) -> io::Result<bool>;
    fn put(&self, digest: Digest, from: &Path) -> io::Result<()>;
    /// Writes to an existing file. False if there is no such content.
    fn get(&self, digest: Digest, to: &Path) -> io::Result<bool>;
}

pub struct Store {
    folder: PathBuf,
    shelf: Option<Arc<dyn Shelf>>,
    /// Read when first needed.
    packs: Mutex<Option<Packs>>,
}

/// The store, for reading only.
pub struct Contents(pub(super) Store);

#[derive(Default)]
struct Packs {
    index: HashMap<Digest, (Arc<Path>, u64)>,
    appending: Option<(File, Arc<Path>, u64)>,
    unflushed: Vec<PathBuf>,
}

impl Store {
    pub fn open(run: &RunFolder) -> Self {
        Self { folder: run.record("store"), shelf: None, packs: Mutex::new(None) }
    }

    /// From now on, what the store lacks is fetched from the shelf.
    pub fn stand_before(&mut self, shelf: Arc<dyn Shelf>) {
        self.shelf = Some(shelf);
    }

    /// Keeps the content of the file at `path`, which is `version`. One that its own writer made
    /// unreadable cannot be kept, and is then never restored.
    pub fn keep(&self, path: &Path, version: &Version) -> Result<()> {
        let &Version::File { digest, bytes, .. } = version else { return Ok(()) };
        let kept = if bytes > LARGEST_PACKED {
            self.keep_loose(path, digest, bytes)
        } else if self.packs().as_ref().is_some_and(|packs| packs.index.contains_key(&digest)) {
            Ok(())
        } else {
            fs::read(path).and_then(|content| self.pack(&content))
        };
        match kept {
            Err(_) if File::open(path).is_err() => Ok(()),
            kept => kept.at("write", &self.folder),
        }
    }

    pub fn keep_bytes(&self, content: &[u8]) -> Result<()> {
        if content.len() as u64 <= LARGEST_PACKED {
            return self.pack(content).at("write", &self.folder);
        }
        let draft = self.draft(0o600, content)?;
        self.adopt(draft, Digest::of(content)).at("write", &self.folder)
    }

    /// Keeps a version that another store has. One that it lacks stays missing.
    pub fn take_over(&self, theirs: &Self, version: &Version) -> Result<()> {
        theirs.fetch(version, self)?.map_or(Ok(()), |draft| self.keep(&draft, version))
    }

    /// A verified copy of a version, ready to be renamed into place; absent if the store lacks it.
    pub fn fetch(&self, version: &Version, staging: &Self) -> Result<Option<TempPath>> {
        let &Version::File { digest, bytes, executable, private } = version else {
            return Ok(None);
        };
        let mode = if executable { 0o777 } else { 0o666 } & if private { 0o700 } else { 0o777 };
        if bytes <= LARGEST_PACKED {
            return match self.unpack(digest, bytes).filter(|it| Digest::of(it) == digest) {
                Some(content) => staging.draft(mode, &content).map(Some),
                None => self.download(digest, mode),
            };
        }
        let loose = self.loose(digest);
        if hash_file(&loose).ok() != Some(digest) {
            return self.download(digest, mode);
        }
        let draft = staging.draft(mode, &[])?;
        copy_content(&loose, &draft).at("write", &draft)?;
        Ok(Some(draft))
    }

    /// A verified copy from the shelf; absent if there is none, or it lacks the content.
    pub fn download(&self, digest: Digest, mode: u32) -> Result<Option<TempPath>> {
        let Some(shelf) = &self.shelf else { return Ok(None) };
        let draft = self.draft(mode, &[])?;
        let is_there = shelf.get(digest, &draft).map_err(EngineError::Fleet)?;
        Ok((is_there && hash_file(&draft).ok() == Some(digest)).then_some(draft))
    }

    /// A new file on the run folder's file system, removed unless it is persisted.
    pub fn draft(&self, mode: u32, content: &[u8]) -> Result<TempPath> {
        let open = |path: &Path| File::options().write(true).create_new(true).mode(mode).open(path);
        let write = || {
            self.make_folder()?;
            let mut draft =
                tempfile::Builder::new().prefix("draft-").make_in(&self.folder, open)?;
            draft.write_all(content).map(|()| draft.into_temp_path())
        };
        write().at("write", &self.folder)
    }

    pub fn flush(&self) -> Result<()> {
        let mut packs = self.packs.lock().expect("bug: a thread panicked in the store");
        let unflushed = packs.as_mut().map(|packs| std::mem::take(&mut packs.unflushed));
        drop(packs);
        for path in unflushed.unwrap_or_default() {
            File::open(&path).and_then(|file| file.sync_data()).at("flush", &path)?;
        }
        Ok(())
    }

    /// Writes files out below `to`; those from the workspace go under `workspace/`.
    pub fn export(&self, files: &Files, to: &Path) -> Result<Vec<String>> {
        let staging = Self { folder: to.into(), shelf: None, packs: Mutex::new(None) };
        let mut exported = Vec::new();
        for (key, version) in files {
            let Some(version) = version else { continue };
            let Some(draft) = self.fetch(version, &staging)? else { continue };
            let name =
                scope::normalize(&format!("/{}", key.replacen(WORKSPACE_KEY, "workspace", 1)));
            let path = to.join(names::to_path(&name[1..]));
            let rename = || fs::rename(&draft, &path);
            in_folder(path.parent().unwrap_or(to), rename).at("write", &path)?;
            exported.push(key.clone());
        }
        Ok(exported)
    }

    fn loose(&self, digest: Digest) -> PathBuf {
        self.folder.join(digest.to_string())
    }

    fn keep_loose(&self, path: &Path, digest: Digest, bytes: u64) -> io::Result<()> {
        if self.loose(digest).metadata().is_ok_and(|kept| kept.len() == bytes) {
            return Ok(());
        }
        self.make_folder()?;
        let draft = tempfile::Builder::new().prefix("draft-").tempfile_in(&self.folder)?;
        copy_content(path, draft.path())?;
        self.adopt(draft.into_temp_path(), digest)
    }

    fn adopt(&self, draft: TempPath, digest: Digest) -> io::Result<()> {
        draft.persist(self.loose(digest))?;
        self.packs().get_or_insert_default().unflushed.push(self.loose(digest));
        Ok(())
    }

    fn pack(&self, content: &[u8]) -> io::Result<()> {
        let digest = Digest::of(content);
        let mut guard = self.packs();
        let packs = guard.get_or_insert_default();
        // Taken out, so that a pack whose last write failed is left alone.
        let (mut file, path, length) = match packs.appending.take() {
            Some(appending) => appending,
            None => {
                self.make_folder()?;
                let pack = tempfile::Builder::new().prefix("pack-").tempfile_in(&self.folder)?;
                pack.keep().map(|(file, path)| (file, Arc::from(path), 0))?
            }
        };
        file.write_all(&[&digest.0[..], &(content.len() as u32).to_le_bytes(), content].concat())?;
        let start = length + ENTRY_HEADER as u64;
        packs.index.insert(digest, (path.clone(), start));
        if !packs.unflushed.iter().any(|listed| *listed == *path) {
            packs.unflushed.push(path.to_path_buf());
        }
        packs.appending = Some((file, path, start + content.len() as u64));
        Ok(())
    }

    fn unpack(&self, digest: Digest, bytes: u64) -> Option<Vec<u8>> {
        let (path, start) = self.packs().as_ref()?.index.get(&digest)?.clone();
        let mut content = vec![0; bytes as usize];
        File::open(path).and_then(|file| file.read_exact_at(&mut content, start)).ok()?;
        Some(content)
    }

    fn packs(&self) -> MutexGuard<'_, Option<Packs>> {
        let mut packs = self.packs.lock().expect("bug: a thread panicked in the store");
        packs.get_or_insert_with(|| {
            let mut packs = Packs::default();
            for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
                if entry.file_name().as_encoded_bytes().starts_with(b"pack-") {
                    // A pack is read as far as it goes; what lies beyond counts as missing.
                    let _ = index_pack(entry.path().into(), &mut packs.index);
                }
            }
            packs
        });
        packs
    }

    /// Owner-only, since outputs are kept exactly, secrets and all.
    fn make_folder(&self) -> io::Result<()> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
    }
}

impl Contents {
    /// At most `limit` bytes of a version; absent if the store lacks it.
    pub fn start_of(&self, version: &Version, limit: u64) -> Option<Vec<u8>> {
        let &Version::File { digest, bytes, .. } = version else { return None };
        if bytes <= LARGEST_PACKED {
            return self.0.unpack(digest, bytes.min(limit));
        }
        let (loose, mut content) = (self.0.loose(digest), Vec::new());
        loose.symlink_metadata().ok().filter(|kept| kept.is_file() && kept.len() == bytes)?;
        File::open(loose).and_then(|file| file.take(limit).read_to_end(&mut content)).ok()?;
        Some(content)
    }
}

fn index_pack(path: Arc<Path>, index: &mut HashMap<Digest, (Arc<Path>, u64)>) -> io::Result<()> {
    let mut reader = BufReader::new(File::open(&path)?);
    let (mut digest, mut length, mut content, mut start) = ([0; 32], [0; 4], Vec::new(), 0);
    loop {
        reader.read_exact(&mut digest)?;
        reader.read_exact(&mut length)?;
        content.resize(u64::from(u32::from_le_bytes(length)).min(LARGEST_PACKED) as usize, 0);
        reader.read_exact(&mut content)?;
        start += ENTRY_HEADER as u64;
        if Digest::of(&content) == Digest(digest) {
            index.insert(Digest(digest), (path.clone(), start));
        }
        start += content.len() as u64;
    }
}

/// Between two files `io::copy` uses `copy_file_range`, which makes a reflink where it can.
fn copy_content(from: &Path, to: &Path) -> io::Result<()> {
    io::copy(&mut File::open(from)?, &mut File::options().write(true).open(to)?).map(drop)
}
