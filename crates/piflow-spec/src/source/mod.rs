//! Source files, places in them, and the way from text to typed values.
//!
//! A parser turns a [`Source`] into a [`Document`], and [`Document::decode`] turns that into any
//! type with a JSON Schema. Neither step knows a workflow format.

mod decode;
mod json;
mod shape;
mod tree;
mod yaml;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

pub use self::tree::{Content, Cursor, Document, Entry, Tree};
use crate::diagnostic::{Code, Diagnostics};
use crate::limits;

/// A longer line is named by its number but not shown.
const EXCERPT_BYTES: usize = 2_000;

#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    /// Without a byte order mark, and with `\n` for each CRLF or CR.
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no such file")]
    Missing,
    #[error("it is larger than {} MiB", limits::FILE_BYTES >> 20)]
    TooLarge,
    #[error("it is not UTF-8 text")]
    NotUtf8,
    #[error(transparent)]
    Other(#[from] io::Error),
}

/// Something to point at. Lines and columns are worked out only for a diagnostic.
#[derive(Clone, Debug)]
pub enum Place {
    File(PathBuf),
    Span(Rc<Source>, Range<usize>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Location {
    pub file: PathBuf,
    /// From 1; absent when the file as a whole is meant.
    pub line: Option<usize>,
    /// From 1, in characters.
    pub column: Option<usize>,
    #[serde(skip)]
    pub excerpt: Option<Excerpt>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Excerpt {
    pub line: String,
    /// The bytes of `line` to underline.
    pub marked: Range<usize>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Rc<Self>, ReadError> {
        let file = File::open(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => ReadError::Missing,
            _ => error.into(),
        })?;
        // Room for a usual file spares the small probing reads of an empty buffer.
        let mut bytes = Vec::with_capacity(4096);
        file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)?;
        Self::from_bytes(path, &bytes)
    }

    pub fn from_bytes(path: &Path, bytes: &[u8]) -> Result<Rc<Self>, ReadError> {
        if bytes.len() as u64 > limits::FILE_BYTES {
            return Err(ReadError::TooLarge);
        }
        let text = str::from_utf8(bytes).map_err(|_| ReadError::NotUtf8)?;
        let text =
            text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n");
        Ok(Rc::new(Self { path: path.into(), text }))
    }

    fn report_repeat(
        self: &Rc<Self>,
        key: &str,
        span: Range<usize>,
        first: &Entry,
        diagnostics: &mut Diagnostics,
    ) {
        let place = |span| Place::Span(self.clone(), span);
        diagnostics
            .report(Code::DuplicateKey, place(span), format!("`{key}` is given twice"))
            .also(place(first.key_span.clone()), "first given here")
            .help("keep one of the two");
    }

    /// The first occurrence of `text`.
    pub fn find(self: &Rc<Self>, text: &str) -> Option<Place> {
        self.text.find(text).map(|start| Place::Span(self.clone(), start..start + text.len()))
    }
}

impl ReadError {
    /// Reports that `what` cannot be read. `if_missing` says how to provide it.
    pub fn report(
        &self,
        place: impl Into<Place>,
        what: &str,
        if_missing: &str,
        diagnostics: &mut Diagnostics,
    ) {
        let (code, help) = match self {
            Self::Missing => (Code::UnreadableFile, if_missing),
            Self::TooLarge => (Code::Limit, "move the bulk to a file that the node reads"),
            Self::NotUtf8 => (Code::UnreadableFile, "save it as UTF-8"),
            Self::Other(_) => (Code::UnreadableFile, "make it a file that you may read"),
        };
        diagnostics.report(code, place, format!("cannot read {what}: {self}")).help(help);
    }
}

impl Place {
    pub fn locate(&self) -> Location {
        let (source, span) = match self {
            Self::Span(source, span) => (source, span),
            Self::File(file) => {
                return Location { file: file.clone(), line: None, column: None, excerpt: None };
            }
        };
        let text = &source.text;
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |length| start + length);
        let end = text.ceil_char_boundary(span.end.clamp(start, line_end));
        Location {
            file: source.path.clone(),
            line: Some(text[..line_start].matches('\n').count() + 1),
            column: Some(text[line_start..start].chars().count() + 1),
            excerpt: (line_end - line_start <= EXCERPT_BYTES).then(|| Excerpt {
                line: text[line_start..line_end].into(),
                marked: start - line_start..end - line_start,
            }),
        }
    }
}

impl From<&Path> for Place {
    fn from(file: &Path) -> Self {
        Self::File(file.into())
    }
}

impl From<&Place> for Place {
    fn from(place: &Place) -> Self {
        place.clone()
    }
}
