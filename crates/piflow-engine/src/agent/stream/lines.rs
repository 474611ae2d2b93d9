//! Splits a stream at line feeds, in bounded memory.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

/// Several times the largest event that an agent is known to print.
pub const MAX_LINE_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Lines {
    start: Vec<u8>,
    length: usize,
}

pub struct Line<'a> {
    /// All of it, unless `length` is over [`MAX_LINE_BYTES`].
    pub start: &'a [u8],
    pub length: usize,
}

impl Line<'_> {
    /// JavaScript can cut a string inside a character and print the half as an escape, which our
    /// parser refuses. The event still counts.
    pub fn event(&self) -> Option<Value> {
        static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
            let escape = r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.";
            Regex::new(escape).expect("the pattern is a constant")
        });
        if !self.start.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        serde_json::from_slice(self.start).ok().or_else(|| {
            let mend = |it: &Captures| it.get(1).map_or(&it[0], |_| "\u{fffd}").to_owned();
            serde_json::from_str(&ESCAPE.replace_all(&String::from_utf8_lossy(self.start), mend))
                .ok()
        })
    }
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8], mut each: impl FnMut(Line)) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let content = piece.strip_suffix(b"\n").unwrap_or(piece);
            let room = MAX_LINE_BYTES - self.start.len();
            self.start.extend_from_slice(&content[..content.len().min(room)]);
            self.length += content.len();
            if content.len() < piece.len() {
                if !self.start.trim_ascii().is_empty() {
                    each(Line { start: self.start.trim_ascii_end(), length: self.length });
                }
                self.start.clear();
                self.length = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_however_the_bytes_arrive() {
        let text = "one\r\n\nzwei \u{2028} drei\nfour\n".as_bytes();
        for size in 1..=text.len() {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            for chunk in text.chunks(size) {
                lines.push(chunk, |line| seen.push(String::from_utf8(line.start.into()).unwrap()));
            }
            assert_eq!(seen, ["one", "zwei \u{2028} drei", "four"]);
        }
    }

    #[test]
    fn an_overlong_line_is_cut_and_the_next_is_whole() {
        let (mut lines, mut seen) = (Lines::default(), Vec::new());
        let bytes = [vec![b'x'; MAX_LINE_BYTES + 5], b"\nnext\n".into()].concat();
        lines.push(&bytes, |line| seen.push((line.start.len(), line.length)));
        assert_eq!(seen, [(MAX_LINE_BYTES, MAX_LINE_BYTES + 5), (4, 4)]);
    }
}
