//! A node's `memory.md`: what was tried on it and how that went. Its own agent is not shown this.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use piflow_engine::clock;

use super::guard::Target;
use crate::error::{CommandError, CommandResult};
use crate::render::format::one_line;

/// How much of the notes a fixing agent finds in its brief. It can read the file for the rest.
const MOST_LINES: usize = 60;

/// Its path within the template.
pub fn file(target: &Target) -> String {
    format!("{}/memory.md", target.folder)
}

pub fn latest(template: &Path, target: &Target) -> Option<String> {
    let notes = fs::read(template.join(file(target))).ok()?;
    let notes = String::from_utf8_lossy(&notes);
    let lines: Vec<_> = notes.lines().collect();
    Some(lines[lines.len().saturating_sub(MOST_LINES)..].join("\n"))
}

/// Appends one line, and leaves what a person wrote as it is.
pub fn add(template: &Path, target: &Target, lesson: &str) -> CommandResult<()> {
    let path = template.join(file(target));
    let lead = match fs::read(&path).unwrap_or_default().last() {
        None => format!("# Lessons about `{}`\n\n", target.node.id),
        Some(b'\n') => String::new(),
        Some(_) => "\n".into(),
    };
    let day = clock::timestamp(clock::now()).strftime("%F");
    let line = format!("{lead}- {day}, {}\n", one_line(lesson, 1_200));
    let file = File::options().create(true).append(true).open(&path);
    file.and_then(|mut file| file.write_all(line.as_bytes()))
        .map_err(|error| CommandError::failed(format!("cannot write {}: {error}", path.display())))
}
