//! `grep`, `find` and `ls`.

use std::collections::BinaryHeap;
use std::fs;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use piflow_core::text;
use regex::RegexBuilder;
use serde::Deserialize;

use super::files::{is_binary, read_whole};
use super::{Access, Answer, MAX_OUTPUT_BYTES, Place};

const MAX_LINE_CHARS: usize = 500;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    ignore_case: Option<bool>,
    literal: Option<bool>,
    context: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct Find {
    pattern: String,
    path: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
pub struct List {
    path: Option<String>,
    limit: Option<usize>,
}

/// Results, up to a number and a size.
struct Listing {
    text: String,
    room: usize,
    is_cut: bool,
    /// Files and folders that could not be searched.
    skipped: usize,
}

pub fn grep(place: &Place, grep: Grep) -> Answer {
    let source =
        if grep.literal == Some(true) { regex::escape(&grep.pattern) } else { grep.pattern };
    let pattern =
        RegexBuilder::new(&source).case_insensitive(grep.ignore_case == Some(true)).build();
    let pattern = pattern.map_err(|error| text::shorten(&error.to_string(), 2000).into_owned())?;
    let root = place.resolve(grep.path.as_deref());
    let context = grep.context.unwrap_or(0);
    let mut listing = Listing::of(grep.limit, 100);
    walk(place, &root, grep.glob.as_deref(), &mut listing, |path, is_folder, listing| {
        let bytes = match read_whole(path) {
            _ if is_folder => return,
            Ok(bytes) => bytes,
            Err(_) => return listing.skipped += 1,
        };
        let Some(content) = text::decode(&bytes).ok().filter(|_| !is_binary(&bytes)) else {
            return;
        };
        let (name, lines) = (shown(place, path), content.lines().collect::<Vec<_>>());
        let mut unshown = 0;
        for at in (0..lines.len()).filter(|at| pattern.is_match(lines[*at])) {
            let end = at.saturating_add(context).min(lines.len() - 1) + 1;
            let around = (at.saturating_sub(context).max(unshown)..end).map(|at| {
                let mark = if pattern.is_match(lines[at]) { ':' } else { '-' };
                format!("{name}{mark}{}{mark} {}", at + 1, text::shorten(lines[at], MAX_LINE_CHARS))
            });
            if !listing.add(around) {
                return;
            }
            unshown = end;
        }
    })?;
    Ok(listing.finish("No matches."))
}

pub fn find(place: &Place, Find { pattern, path, limit }: Find) -> Answer {
    let root = place.resolve(path.as_deref());
    let mut listing = Listing::of(limit, 1000);
    walk(place, &root, Some(&pattern), &mut listing, |path, is_folder, listing| {
        if path != root {
            listing.add([shown(place, path) + if is_folder { "/" } else { "" }]);
        }
    })?;
    Ok(listing.finish("Nothing found."))
}

pub fn ls(place: &Place, List { path, limit }: List) -> Answer {
    let folder = place.resolve(path.as_deref());
    let entries =
        fs::read_dir(&folder).map_err(|error| place.refusal(Access::Read, &folder, &error))?;
    let mut listing = Listing::of(limit, 500);
    let mut first = BinaryHeap::new();
    for entry in entries.flatten() {
        first.push(entry.file_name());
        if first.len() - 1 > listing.room {
            first.pop();
        }
    }
    for name in first.into_sorted_vec() {
        listing.add([format!(
            "{}{}",
            name.display(),
            if folder.join(&name).is_dir() { "/" } else { "" }
        )]);
    }
    Ok(listing.finish("The folder is empty."))
}

/// Visits what matches `glob` in the order of names, until the listing is full. Follows no links.
fn walk(
    place: &Place,
    root: &Path,
    glob: Option<&str>,
    listing: &mut Listing,
    mut visit: impl FnMut(&Path, bool, &mut Listing),
) -> Result<(), String> {
    let readable =
        if root.is_dir() { fs::read_dir(root).map(drop) } else { read_whole(root).map(drop) };
    readable.map_err(|error| place.refusal(Access::Read, root, &error))?;
    let glob = glob.filter(|glob| !glob.is_empty()).map(matcher).transpose()?;
    // A run folder is usually ignored as a whole, which must not hide what is in it.
    let is_in_run = root.components().any(|part| part.as_os_str() == ".piflow");
    let mut walker = ignore::WalkBuilder::new(root);
    walker.hidden(false).git_global(false).require_git(false).parents(!is_in_run);
    walker.filter_entry(|entry| {
        ![".git", ".piflow", ".pi"].iter().any(|it| entry.file_name() == *it)
    });
    for entry in walker.sort_by_file_name(Ord::cmp).build() {
        place.in_time()?;
        match entry {
            _ if listing.is_cut => break,
            Ok(entry) => {
                let path = entry.path();
                let below = path.strip_prefix(root).ok().filter(|_| path != root).unwrap_or(path);
                let is_match = |glob: &GlobMatcher| {
                    glob.is_match(below)
                        || (glob.glob().glob().starts_with('/') && glob.is_match(path))
                };
                if glob.as_ref().is_none_or(is_match) {
                    visit(path, path.is_dir(), listing);
                }
            }
            Err(error) => listing.skipped += usize::from(error.depth().is_some_and(|it| it > 0)),
        }
    }
    Ok(())
}

/// A relative glob matches at any depth.
fn matcher(glob: &str) -> Result<GlobMatcher, String> {
    let anywhere = PathBuf::from("**").join(glob.trim_start_matches("./"));
    let built = GlobBuilder::new(&anywhere.to_string_lossy()).literal_separator(true).build();
    built.map(|glob| glob.compile_matcher()).map_err(|error| error.kind().to_string())
}

/// As another tool call can use it.
fn shown(place: &Place, path: &Path) -> String {
    path.strip_prefix(place.cwd).unwrap_or(path).display().to_string()
}

impl Listing {
    fn of(limit: Option<usize>, usual: usize) -> Self {
        Self { text: String::new(), room: limit.unwrap_or(usual).max(1), is_cut: false, skipped: 0 }
    }

    /// Adds the lines of one result. False if they did not all fit.
    fn add(&mut self, lines: impl IntoIterator<Item = String>) -> bool {
        for line in lines {
            self.is_cut |= self.room == 0 || self.text.len() + line.len() > MAX_OUTPUT_BYTES;
            if self.is_cut {
                return false;
            }
            self.text.extend([line.as_str(), "\n"]);
        }
        self.room = self.room.saturating_sub(1);
        true
    }

    fn finish(self, if_empty: &str) -> String {
        let mut text = if self.text.is_empty() { format!("{if_empty}\n") } else { self.text };
        if self.is_cut {
            text += "[There is more. Narrow the search, or raise `limit`.]\n";
        }
        if self.skipped > 0 {
            text += &format!("[Not searched, as too large or not readable: {}]\n", self.skipped);
        }
        text
    }
}
