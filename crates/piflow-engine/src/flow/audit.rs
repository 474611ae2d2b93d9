//! `.harness/swarm.jsonl`: one JSON object a line. A whole line is never changed.
//!
//! A line ends with the hash of all that precedes that field, and holds the hash of the line
//! before it. Writers take turns by a kernel lock, so there is one chain whatever the processes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use piflow_core::digest::Digest;
use serde_json::{Value, json};

use super::harness;
use crate::clock;
use crate::error::{At, Result};
use crate::folder::keep_out_of_git;
use crate::sync::lock;

const HASH_FIELD: &[u8] = b",\"hash\":\"";
/// Holds the end of any whole line: the hash field and what closes it.
const TAIL_BYTES: u64 = 256;

pub(crate) struct Audit {
    path: PathBuf,
    /// With its inode, which tells when the log has been moved away.
    open: Mutex<Option<(File, u64)>>,
}

#[derive(Debug, Default)]
pub struct Verified {
    pub lines: usize,
    /// Whoever notes this down can later tell that no line was cut off the end.
    pub last_hash: String,
    /// Line numbers, from 1.
    pub faults: Vec<(usize, Fault)>,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("it was altered")]
    Altered,
    #[error("it does not follow the line before it: lines were removed, added or rewritten")]
    Unchained,
}

pub fn path(workspace: &Path) -> PathBuf {
    harness(workspace).join("swarm.jsonl")
}

pub fn verify(workspace: &Path) -> Result<Verified> {
    let path = path(workspace);
    let file = File::open(&path).at("read", &path)?;
    let written = file.lock_shared().and_then(|()| file.metadata()).at("read", &path)?.len();
    let (length, _) = whole_lines(&file, written).at("read", &path)?;
    file.unlock().at("read", &path)?;
    let mut verified = Verified::default();
    for line in BufReader::new(io::Read::take(file, length)).split(b'\n') {
        let line = line.at("read", &path)?;
        let (body, hash) = split(&line).unwrap_or_default();
        let previous = serde_json::from_slice::<Value>(&line).map(|mut it| it["prev"].take());
        let follows_fault =
            verified.faults.last().is_some_and(|it| *it == (verified.lines, Fault::Altered));
        verified.lines += 1;
        if Digest::of(body).to_string() != hash {
            verified.faults.push((verified.lines, Fault::Altered));
        } else if !follows_fault && !previous.is_ok_and(|it| it == *verified.last_hash) {
            verified.faults.push((verified.lines, Fault::Unchained));
        }
        verified.last_hash = hash.into();
    }
    Ok(verified)
}

impl Audit {
    pub fn of(workspace: &Path) -> Self {
        Self { path: path(workspace), open: Mutex::default() }
    }

    /// `details` is an object, already masked.
    pub fn append(&self, kind: &str, flow_id: Option<&str>, details: Value) -> Result<()> {
        let mut line = json!({"ts": clock::iso(clock::now()), "type": kind, "flow_id": flow_id});
        if let (Some(line), Value::Object(details)) = (line.as_object_mut(), details) {
            line.extend(details.into_iter().filter(|(_, value)| !value.is_null()));
        }
        let mut open = lock(&self.open);
        let inode = self.path.metadata().ok().map(|it| it.ino());
        let (file, _) = match open.take().filter(|(_, opened)| Some(*opened) == inode) {
            Some(same) => open.insert(same),
            None => open.insert(self.open_file().at("write", &self.path)?),
        };
        file.lock().at("lock", &self.path)?;
        append_line(file, line).and(file.unlock()).at("write", &self.path)
    }

    fn open_file(&self) -> io::Result<(File, u64)> {
        keep_out_of_git(self.path.parent().unwrap_or(&self.path))?;
        let file = File::options().read(true).append(true).create(true).open(&self.path)?;
        let inode = file.metadata()?.ino();
        Ok((file, inode))
    }
}

fn append_line(mut file: &File, mut line: Value) -> io::Result<()> {
    let written = file.metadata()?.len();
    let (length, tail) = whole_lines(file, written)?;
    if length < written {
        file.set_len(length)?;
    }
    line["prev"] = split(&tail).unwrap_or_default().1.into();
    let text = line.to_string();
    let body = &text[..text.len() - "}".len()];
    let gap = if tail.last().is_some_and(|last| *last != b'\n') { "\n" } else { "" };
    file.write_all(format!("{gap}{body},\"hash\":\"{}\"}}\n", Digest::of(body)).as_bytes())
}

/// The length of the log and its last bytes, less a line that was never finished: a kill can end a
/// write between two pages. A line that lacks only its line end counts as whole.
fn whole_lines(file: &File, written: u64) -> io::Result<(u64, Vec<u8>)> {
    let mut length = written;
    loop {
        let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
        file.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES))?;
        let unended = tail.iter().rev().take_while(|byte| **byte != b'\n').count();
        if unended == 0 || (length == written && split(&tail).is_some()) {
            return Ok((length, tail));
        }
        length -= unended as u64;
    }
}

/// What the hash of a line covers, and the hash that it claims.
fn split(line: &[u8]) -> Option<(&[u8], &str)> {
    let line = line.trim_ascii_end().strip_suffix(b"\"}")?;
    let field = line.windows(HASH_FIELD.len()).rposition(|it| it == HASH_FIELD)?;
    Some((&line[..field], str::from_utf8(&line[field + HASH_FIELD.len()..]).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_damage_is_found_at_its_line() {
        let project = tempfile::tempdir().unwrap();
        let (root, log) = (project.path(), path(project.path()));
        let append =
            |step| Audit::of(root).append("step_start", Some("r"), json!({"step_id": step}));
        ["a", "b", "c"].into_iter().try_for_each(append).unwrap();
        let text = std::fs::read_to_string(&log).unwrap();
        let faults = |text: &str| {
            std::fs::write(&log, text).unwrap();
            append("d").unwrap();
            verify(root).unwrap().faults
        };
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        assert_eq!(faults(&text), []);
        assert_eq!(faults(&text.replace('\n', "\r\n")), []);
        assert_eq!(faults(&text.replace(r#""b""#, r#""x""#)), [(2, Fault::Altered)]);
        assert_eq!(faults(&[lines[0], lines[2]].concat()), [(2, Fault::Unchained)]);
        assert_eq!(faults(&lines[1..].concat()), [(1, Fault::Unchained)]);
        assert_eq!(faults(&format!("{}\n", &text[..text.len() - 9])), [(3, Fault::Altered)]);
    }

    #[test]
    fn a_line_that_a_kill_tore_at_any_byte_is_no_damage() {
        let project = tempfile::tempdir().unwrap();
        let (root, log) = (project.path(), path(project.path()));
        let append = || Audit::of(root).append("note", None, json!({"text": "x".repeat(300)}));
        append().and_then(|()| append()).unwrap();
        let text = std::fs::read(&log).unwrap();
        let line_ends: Vec<_> = (0..text.len()).filter(|at| text[*at] == b'\n').collect();
        for cut in 0..text.len() {
            std::fs::write(&log, &text[..cut]).unwrap();
            let whole = line_ends.iter().filter(|end| **end <= cut).count();
            let seen = || verify(root).map(|it| (it.lines, it.faults)).unwrap();
            assert_eq!(seen(), (whole, vec![]), "cut at {cut}");
            append().unwrap();
            assert_eq!(seen(), (whole + 1, vec![]), "cut at {cut}");
        }
    }
}
