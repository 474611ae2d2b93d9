//! The files in an attempt's folder: its prompt, its agent's events and its commands' output.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use piflow_engine::agent::transcript::{self, EVENTS_FILE, Entry};
use piflow_engine::folder::RECORD_FOLDER;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Place;
use super::bounds::{self, LONGEST_TEXT, MARGIN};
use crate::{Kind, Result};

/// In bytes. A page of the transcript ends with the line that passes it.
const PAGE: u64 = 256 << 10;
/// A longer event is passed over.
const LONGEST_EVENT: u64 = 4 << 20;
const LOG_TAIL: u64 = 128 << 10;
const MOST_LOGS: usize = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Page {
    /// The `next` of the page before.
    #[serde(default)]
    from: u64,
}

pub fn prompt(place: &Place<'_>) -> Result<Value> {
    Ok(prompt_text(place)?
        .map_or(json!({}), |(text, is_cut)| json!({"text": text, "isCut": is_cut})))
}

/// Absent for an attempt without an agent.
pub fn prompt_text(place: &Place<'_>) -> Result<Option<(String, bool)>> {
    read(place, "prompt.md", |file, length| {
        let text = text_of(file.take((LONGEST_TEXT + MARGIN) as u64))?;
        Ok(bounds::head(&text, length, &place.run.secrets))
    })
}

pub fn transcript(place: &Place<'_>, Page { from }: Page) -> Result<Value> {
    let page = read(place, EVENTS_FILE, |mut file, length| {
        let start = file.seek(SeekFrom::Start(from.min(length)))?;
        let (mut reader, mut line) = (BufReader::new(file), Vec::new());
        let (mut entries, mut next) = (Vec::new(), start);
        while next - start < PAGE {
            line.clear();
            let bytes = reader.by_ref().take(LONGEST_EVENT).read_until(b'\n', &mut line)? as u64;
            // The rest of this line is still to be written.
            if !line.ends_with(b"\n") && bytes < LONGEST_EVENT {
                break;
            }
            next += bytes;
            let found = transcript::entries(&String::from_utf8_lossy(&line));
            entries.extend(found.into_iter().map(|it| entry(place, it)));
        }
        Ok(json!({"entries": entries, "next": next, "hasMore": next - start >= PAGE}))
    })?;
    Ok(page.unwrap_or_else(|| json!({"entries": [], "next": 0, "hasMore": false})))
}

/// The end of what each command printed. The folder tells which there are, because the journal
/// learns of them only when the attempt ends.
pub fn output(place: &Place<'_>) -> Result<Value> {
    let names = transcript::command_logs(&folder(place));
    let mut logs = Vec::new();
    for (position, name) in names.iter().skip(names.len().saturating_sub(MOST_LOGS)) {
        let mut steps = place.attempt().into_iter().flat_map(|attempt| &attempt.steps);
        let step = steps.find(|step| step.log.as_ref() == Some(name));
        let title = step.map_or_else(|| format!("op {position}"), |step| step.name.clone());
        logs.extend(read(place, name, |mut file, length| {
            let start = file.seek(SeekFrom::Start(length.saturating_sub(LOG_TAIL)))?;
            let text = text_of(file.take(LOG_TAIL))?;
            let secrets = &place.run.secrets;
            let text = secrets.mask(&text);
            let text = &text[text.ceil_char_boundary(if start > 0 { MARGIN } else { 0 })..];
            Ok(json!({"name": secrets.mask(&title), "text": text, "isCut": start > 0}))
        })?);
    }
    Ok(json!({"logs": logs}))
}

fn entry(place: &Place<'_>, entry: Entry) -> Value {
    let secrets = &place.run.secrets;
    let shown = match entry {
        Entry::Thinking(text) => json!({"type": "thinking", "text": text}),
        Entry::Reply(text) => json!({"type": "reply", "text": text}),
        Entry::ToolCall { name, arguments } => json!({
            "type": "call",
            "title": bounds::line(&transcript::describe_call(&name, &arguments), secrets),
            "text": bounds::pretty(&arguments, secrets),
        }),
        Entry::ToolResult { name, is_error, text } => {
            json!({"type": if is_error { "failure" } else { "result" }, "title": name, "text": text})
        }
        Entry::Error(text) => json!({"type": "error", "text": text}),
        Entry::Stderr(text) | Entry::Raw(text) => json!({"type": "printed", "text": text}),
    };
    bounds::value(shown, secrets)
}

fn folder(place: &Place<'_>) -> PathBuf {
    place.run.folder.attempt(place.id, place.number)
}

/// Gives `read` the file and its length. A run folder may have come from anywhere, so a link out
/// of its record, or a pipe, counts as no file.
fn read<T>(
    place: &Place<'_>,
    name: &str,
    read: impl FnOnce(File, u64) -> io::Result<T>,
) -> Result<Option<T>> {
    let path = folder(place).join(name);
    let found = || {
        let record = place.run.folder.root().canonicalize()?.join(RECORD_FOLDER);
        let real = path.canonicalize()?;
        let about = real.metadata()?;
        let is_own = real.starts_with(record) && about.is_file();
        is_own.then(|| read(File::open(&real)?, about.len())).transpose()
    };
    found().or_else(|error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Ok(None),
        _ => Err(Kind::Internal.because(format!("cannot read {}: {error}", path.display()))),
    })
}

fn text_of(mut reader: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
