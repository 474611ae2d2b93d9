//! `read`, `write` and `edit`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Write as _};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use piflow_core::text;
use serde::Deserialize;

use super::{Access, Answer, MAX_OUTPUT_BYTES, Place};

const MAX_LINES: usize = 2000;
/// For the tools that hold a whole file.
const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
pub struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct WriteFile {
    path: String,
    content: String,
}

#[derive(Deserialize)]
pub struct EditFile {
    path: String,
    #[serde(default)]
    edits: Vec<Replacement>,
    /// Models also give one replacement without the list.
    #[serde(flatten)]
    single: Option<Replacement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Replacement {
    old_text: String,
    new_text: String,
}

pub fn read(place: &Place, ReadFile { path, offset, limit }: ReadFile) -> Answer {
    let path = place.resolve(Some(&path));
    let refused = |error| place.refusal(Access::Read, &path, &error);
    let mut file = BufReader::new(open(&path, File::options().read(true)).map_err(refused)?);
    let start = file.fill_buf().map_err(refused)?;
    let mark = start.len() - text::without_mark(start)?.len();
    if is_binary(start) {
        return Err(format!("{} is not a text file", path.display()));
    }
    file.consume(mark);

    let first = offset.unwrap_or(1).max(1);
    for skipped in 0..first - 1 {
        place.in_time()?;
        if file.skip_until(b'\n').map_err(refused)? == 0 {
            return Err(format!("the offset is past the end: the file has {skipped} lines"));
        }
    }
    let (mut shown, mut next) = (Vec::new(), first);
    while next - first < limit.unwrap_or(MAX_LINES).clamp(1, MAX_LINES) {
        let (before, room) = (shown.len(), MAX_OUTPUT_BYTES - shown.len());
        let length =
            (&mut file).take(room as u64 + 1).read_until(b'\n', &mut shown).map_err(refused)?;
        if length > room && before == 0 {
            let start = String::from_utf8_lossy(&shown);
            return Ok(format!(
                "{start}\n\n[Line {next} is cut here. The next has offset={}.]",
                next + 1
            ));
        } else if length > room {
            shown.truncate(before);
            return Ok(with_more(&shown, next));
        } else if length == 0 {
            break;
        }
        next += 1;
    }
    let is_all = file.fill_buf().map_err(refused)?.is_empty();
    Ok(if is_all { String::from_utf8_lossy(&shown).into() } else { with_more(&shown, next) })
}

pub fn write(place: &Place, WriteFile { path, content }: WriteFile) -> Answer {
    let path = place.resolve(Some(&path));
    save(place, &path, &content)?;
    Ok(format!("Wrote {} bytes to {}.", content.len(), path.display()))
}

pub fn edit(place: &Place, EditFile { path, mut edits, single }: EditFile) -> Answer {
    let path = place.resolve(Some(&path));
    edits.extend(single);
    if edits.is_empty() {
        return Err("give `edits`: a list of {oldText, newText}".into());
    }
    let bytes = read_whole(&path).map_err(|error| place.refusal(Access::Read, &path, &error))?;
    let old = String::from_utf8(bytes).map_err(|_| format!("{} is not UTF-8", path.display()))?;
    save(place, &path, &replace(&old, &edits)?)?;
    Ok(format!("Edited {}.", path.display()))
}

pub fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    let file = open(path, File::options().read(true))?;
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8192)].contains(&0)
}

fn with_more(shown: &[u8], next: usize) -> String {
    format!("{}\n[There is more. Go on with offset={next}.]", String::from_utf8_lossy(shown))
}

/// Models write `\n` whatever the file has, so a file with CRLF is matched, and stays, in its own
/// line endings.
fn replace(old: &str, edits: &[Replacement]) -> Result<String, String> {
    let has_crlf = old.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r'));
    let as_in_file = |text: &str| {
        if has_crlf { text::unix_lines(text).replace('\n', "\r\n") } else { text.into() }
    };
    let mut found = Vec::new();
    for (number, edit) in (1..).zip(edits) {
        let wrong = |what| Err(format!("`oldText` of edit {number} {what}. Nothing was changed."));
        let sought = Some(as_in_file(&edit.old_text)).filter(|it| old.contains(it));
        let sought = sought.as_deref().unwrap_or(&edit.old_text);
        match (old.find(sought), old.rfind(sought)) {
            _ if sought.is_empty() => return wrong("is empty"),
            (None, _) => {
                return wrong("is not in the file; it must match exactly, with its spaces");
            }
            (first, last) if first != last => {
                return wrong("occurs more than once; add lines around it");
            }
            (Some(at), _) => found.push((at, at + sought.len(), as_in_file(&edit.new_text))),
        }
    }
    found.sort();
    let (mut new, mut done) = (String::new(), 0);
    for (start, end, text) in found {
        new += old.get(done..start).ok_or("two edits overlap; join them. Nothing was changed.")?;
        new += &text;
        done = end;
    }
    Ok(new + &old[done..])
}

/// Writes in place, since a file that is granted alone cannot be replaced.
fn save(place: &Place, path: &Path, content: &str) -> Result<(), String> {
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| open(path, File::options().write(true).create(true).truncate(true)))
        .and_then(|mut file| file.write_all(content.as_bytes()))
        .map_err(|error| place.refusal(Access::Write, path, &error))
}

/// A pipe or a device could hold the driver's thread for ever, and nothing can kill a thread.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    match file.metadata()? {
        found if found.is_file() => Ok(file),
        found if found.is_dir() => Err(io::Error::other("it is a folder")),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}
