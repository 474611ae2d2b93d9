//! The append-only record of a run: one line for each record, as `CRC-32 SPACE JSON NEWLINE`. The
//! first line gives the format version.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use piflow_core::record::Record;
use piflow_core::scheduler::{State, apply};
use serde::{Deserialize, Serialize};

use crate::error::{At, EngineError, Result};

const FORMAT: u32 = 1;
const CHECKSUM_WIDTH: usize = 8;

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
}

#[derive(Default)]
pub struct Replayed {
    pub state: State,
    /// The length of the whole records. Whatever follows was torn by a crash.
    pub length: u64,
    lines: usize,
}

/// The writing end. Only the holder of the run's lock has one.
pub struct Journal {
    file: Arc<File>,
    path: PathBuf,
    length: u64,
    line: Vec<u8>,
}

/// A missing journal is an empty one.
pub fn replay(path: &Path) -> Result<Replayed> {
    let mut replayed = Replayed::default();
    replayed.catch_up(path, &mut |_, _, _| {})?;
    Ok(replayed)
}

impl Replayed {
    /// Applies the records written since the last call. `visit` gets each with its line number and
    /// the state after it, so following a run costs only what is new.
    pub fn catch_up(
        &mut self,
        path: &Path,
        visit: &mut dyn FnMut(usize, &Record, &State),
    ) -> Result<()> {
        use io::ErrorKind::{NotADirectory, NotFound};
        let mut file = match File::open(path) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(()),
            opened => opened.at("read", path)?,
        };
        file.seek(io::SeekFrom::Start(self.length)).at("read", path)?;
        let (mut reader, mut line) = (BufReader::with_capacity(1 << 16, file), Vec::new());
        loop {
            let number = self.lines + 1;
            let corrupt =
                |cause: String| EngineError::Corrupt { path: path.into(), line: number, cause };
            line.clear();
            reader.read_until(b'\n', &mut line).at("read", path)?;
            let Some(json) = verified(&line) else {
                let is_last =
                    !line.ends_with(b"\n") || reader.fill_buf().at("read", path)?.is_empty();
                return if is_last { Ok(()) } else { Err(corrupt("its checksum is wrong".into())) };
            };
            if number == 1 {
                let Header { format } =
                    serde_json::from_slice(json).map_err(|it| corrupt(it.to_string()))?;
                if format > FORMAT {
                    return Err(EngineError::NewerFormat { path: path.into(), found: format });
                }
            } else {
                let record: Record =
                    serde_json::from_slice(json).map_err(|it| corrupt(it.to_string()))?;
                apply(&mut self.state, &record).map_err(|it| corrupt(it.to_string()))?;
                visit(number, &record, &self.state);
            }
            self.length += line.len() as u64;
            self.lines = number;
        }
    }
}

fn verified(line: &[u8]) -> Option<&[u8]> {
    let (checksum, rest) = line.strip_suffix(b"\n")?.split_at_checked(CHECKSUM_WIDTH)?;
    // A checkout on Windows may have turned the line ends into CRLF.
    let json = rest.strip_prefix(b" ")?.trim_ascii_end();
    let expected = u32::from_str_radix(str::from_utf8(checksum).ok()?, 16).ok()?;
    (crc32fast::hash(json) == expected).then_some(json)
}

impl Journal {
    /// Opens the journal for appending after `length`, dropping a torn record. It is owner-only
    /// because it holds arguments and promoted values exactly.
    pub fn open(path: PathBuf, length: u64) -> Result<Self> {
        let file = File::options().append(true).create(true).mode(0o600).open(&path);
        let file = file.at("write", &path)?;
        if file.metadata().at("read", &path)?.len() != length {
            file.set_len(length).at("write", &path)?;
        }
        let mut journal = Self { file: Arc::new(file), path, length, line: Vec::new() };
        if length == 0 {
            let record = journal.path.parent().unwrap_or(&journal.path);
            super::keep_out_of_git(record).at("write", record)?;
            journal.write_line(&Header { format: FORMAT })?;
        }
        Ok(journal)
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        self.write_line(record)
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// A flush that can be made without holding the journal.
    pub fn flusher(&self) -> impl FnOnce() -> Result<()> + use<> {
        let (file, path) = (self.file.clone(), self.path.clone());
        move || file.sync_data().at("flush", path)
    }

    fn write_line(&mut self, value: &impl Serialize) -> Result<()> {
        self.line.clear();
        self.line.resize(CHECKSUM_WIDTH + 1, b' ');
        serde_json::to_writer(&mut self.line, value).expect("bug: a record does not serialize");
        let checksum = format!("{:08x}", crc32fast::hash(&self.line[CHECKSUM_WIDTH + 1..]));
        self.line[..CHECKSUM_WIDTH].copy_from_slice(checksum.as_bytes());
        self.line.push(b'\n');
        if let Err(error) = (&*self.file).write_all(&self.line) {
            // Half a record would end up in the middle once a later one fits again.
            self.file.set_len(self.length).at("write", &self.path)?;
            return Err(error).at("write", &self.path);
        }
        self.length += self.line.len() as u64;
        Ok(())
    }
}
