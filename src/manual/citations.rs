//! The files and symbols that a project's page cites, and whether they are still there.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Page, prose};

pub struct Citation<'a> {
    /// In the page, from 1.
    pub at: usize,
    path: &'a str,
    /// A link is relative to its page, and anything else to the project.
    is_link: bool,
    line: Option<usize>,
    symbol: Option<&'a str>,
}

pub enum Standing {
    Holds,
    /// The symbol is there, on another line.
    Moved(String),
    Gone(String),
}

/// Reads each cited file once.
#[derive(Default)]
pub struct Checker {
    texts: HashMap<PathBuf, String>,
}

pub fn of(page: &str) -> Vec<Citation<'_>> {
    let mut found = Vec::new();
    for line in prose(page) {
        // Prose and code spans take turns.
        let parts: Vec<_> = line.text.split('`').collect();
        for (index, part) in parts.iter().enumerate() {
            if index % 2 == 0 {
                found.extend(links(part, line.number));
                continue;
            }
            let joins = |between: &&&str| ["—", "–", "-", ":"].contains(&between.trim());
            let follower = parts.get(index + 1).filter(joins).and(parts.get(index + 2));
            found.extend(span(part, follower.copied(), line.number));
        }
    }
    found
}

fn links(text: &str, at: usize) -> impl Iterator<Item = Citation<'_>> {
    text.split("](").skip(1).filter_map(move |rest| {
        let path = rest.split([')', '#', ' ']).next()?;
        is_plain_path(path).then_some(Citation {
            at,
            path,
            is_link: true,
            line: None,
            symbol: None,
        })
    })
}

/// `follower` is the next code span, if only a dash or a colon comes between.
fn span<'a>(text: &'a str, follower: Option<&'a str>, at: usize) -> Option<Citation<'a>> {
    let (path, detail) = text.split_at(text.find([':', '#']).unwrap_or(text.len()));
    let detail = detail.trim_start_matches([':', '#']);
    let line = detail.trim_start_matches('L').split('-').next().and_then(|it| it.parse().ok());
    let symbol = symbol(detail).filter(|_| line.is_none());
    let is_anchor = line.is_some() || symbol.is_some();
    let extension = Path::new(path).extension().map(|it| it.to_string_lossy());
    let is_file = extension.is_some_and(|it| it.starts_with(|c: char| c.is_ascii_alphabetic()));
    // `run.json` alone, `and/or` and `1.2:3` are words, not places.
    let is_place = match is_anchor {
        true => is_file || path.contains('/'),
        false => detail.is_empty() && path.contains('/') && (is_file || path.ends_with('/')),
    };
    let symbol = symbol.or(follower.and_then(self::symbol).filter(|_| is_file));
    (is_place && is_plain_path(path)).then_some(Citation { at, path, is_link: false, line, symbol })
}

/// The last name of one such as `Runner::start()`.
fn symbol(text: &str) -> Option<&str> {
    let whole = text.trim_end_matches("()");
    let is_symbol = whole.chars().all(|c| is_word(c) || ":.-".contains(c));
    whole.rsplit([':', '.']).next().filter(|name| is_symbol && !name.is_empty())
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// No pattern, placeholder, address, or path outside the project.
fn is_plain_path(path: &str) -> bool {
    let is_plain = path.chars().all(|c| c.is_alphanumeric() || "/._-@+[]".contains(c));
    is_plain && !path.is_empty() && !path.starts_with(['/', '@', '-'])
}

impl Checker {
    pub fn check(&mut self, citation: &Citation, page: &Page, root: &Path) -> Standing {
        let &Citation { path: name, is_link, line, symbol, .. } = citation;
        let path = page.path.parent().filter(|_| is_link).unwrap_or(root).join(name);
        if !path.exists() {
            return Standing::Gone(format!("{name} is gone"));
        }
        if !path.is_file() || (line.is_none() && symbol.is_none()) {
            return Standing::Holds;
        }
        let text = self.texts.entry(path).or_insert_with_key(|path| {
            String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
        });
        let Some(symbol) = symbol else {
            return match line.filter(|line| *line > text.lines().count()) {
                Some(line) => Standing::Gone(format!("{name} has no line {line}")),
                None => Standing::Holds,
            };
        };
        let has_symbol = |text: &str| {
            text.match_indices(symbol).any(|(at, _)| {
                !text[..at].ends_with(is_word) && !text[at + symbol.len()..].starts_with(is_word)
            })
        };
        let lines = text.lines().zip(1..).filter(|(text, _)| has_symbol(text));
        let nearest = lines.map(|it| it.1).min_by_key(|it: &usize| it.abs_diff(line.unwrap_or(0)));
        match (nearest, line) {
            (None, _) => Standing::Gone(format!("`{symbol}` is gone from {name}")),
            (Some(now), Some(then)) if now != then => {
                Standing::Moved(format!("`{symbol}` is now at {name}:{now}, not at line {then}"))
            }
            (Some(_), _) => Standing::Holds,
        }
    }
}
