//! The pages that `piflowctl understand` prints: this manual's, and a project's own.

pub mod citations;

use std::borrow::Cow;
use std::path::PathBuf;

use piflow_core::text;
use piflow_engine::folder::places::children;
use piflow_engine::{LARGEST_SETTINGS, read_at_most};
use piflow_spec::template::slug;

use crate::error::{CommandError, CommandResult};

pub const PROJECT_PAGES: &str = ".agents/okf";

/// Every page under `docs/`, by name.
pub const PAGES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/pages.rs"));

/// Other names for areas, among them Pi Flow's, with the pages and sections that cover each.
pub const ALIASES: &[(&str, &[&str])] = &[
    ("checkpoint", &["gates#answering"]),
    ("executors", &["agents"]),
    ("memory", &["optimize#lessons"]),
    ("node-action-protocol", &["templates#checks", "templates#ops", "templates#gates", "gates"]),
    ("runner", &["runs"]),
    ("sandbox", &["jail"]),
];

/// The nearest folder, from the current one up, that has pages of its own.
pub struct Project {
    pub root: PathBuf,
    /// Sorted by name.
    pub pages: Vec<Page>,
}

pub struct Page {
    /// Its path among the pages, without `.md`.
    pub name: String,
    pub path: PathBuf,
}

impl Project {
    pub fn find() -> Option<Self> {
        let here = std::env::current_dir().ok()?;
        let root = here.ancestors().find(|folder| folder.join(PROJECT_PAGES).is_dir())?;
        let base = root.join(PROJECT_PAGES);
        let (mut folders, mut pages) = (vec![base.clone()], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in children(&folder) {
                if path.is_dir() && !path.is_symlink() {
                    folders.push(path);
                } else if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md")) {
                    let name = path.strip_prefix(&base).ok()?.with_extension("");
                    pages.push(Page { name: name.to_string_lossy().into(), path });
                }
            }
        }
        pages.sort_by(|a, b| a.name.cmp(&b.name));
        Some(Self { root: root.into(), pages })
    }

    /// By its whole name or, failing that, by its file's.
    pub fn page(&self, name: &str) -> Option<&Page> {
        let named = |part: fn(&str) -> &str| {
            self.pages.iter().find(|page| part(&page.name).eq_ignore_ascii_case(name))
        };
        named(|whole| whole).or_else(|| named(|whole| whole.rsplit('/').next().unwrap_or(whole)))
    }
}

impl Page {
    pub fn read(&self) -> CommandResult<String> {
        let failed = |cause: &dyn std::fmt::Display| {
            CommandError::failed(format!("cannot read {}: {cause}", self.path.display()))
        };
        let bytes = read_at_most(&self.path, LARGEST_SETTINGS).map_err(|error| failed(&error))?;
        let decoded = text::decode(&bytes).map_err(|cause| failed(&cause))?;
        Ok(text::unix_lines(&decoded).into_owned())
    }
}

/// The manual's text for a page's name, an alias, or `PAGE#HEADING`.
pub fn look_up(area: &str) -> Option<Cow<'static, str>> {
    let area = area.to_lowercase();
    let (name, heading) = area.split_once('#').map_or((&*area, None), |(a, b)| (a, Some(b)));
    // As the pages write it in their links.
    let name = name.trim_start_matches("docs/").trim_end_matches(".md");
    if let Some((_, page)) = PAGES.iter().find(|(page, _)| *page == name) {
        return heading.map_or(Some(*page), |heading| section(page, heading)).map(Cow::from);
    }
    let (_, parts) = ALIASES.iter().find(|(alias, _)| *alias == area)?;
    let parts = parts.iter().map(|part| look_up(part)).collect::<Option<Vec<_>>>()?;
    Some(parts.join("\n").into())
}

/// Every section of the manual, as the page's name and the heading's slug.
pub fn sections() -> impl Iterator<Item = (&'static str, String)> {
    let of = |&(name, page): &(&'static str, &'static str)| {
        headings(page).skip(1).map(move |(_, _, title)| (name, slug(title)))
    };
    PAGES.iter().flat_map(of)
}

/// From a heading to the next one of its level or above.
pub fn section<'a>(page: &'a str, name: &str) -> Option<&'a str> {
    let mut headings = headings(page).skip_while(|(_, _, title)| slug(title) != slug(name));
    let (start, level, _) = headings.next()?;
    let end = headings.find(|(_, other, _)| *other <= level).map_or(page.len(), |it| it.0);
    Some(&page[start..end])
}

pub fn title(page: &str) -> &str {
    headings(page).next().map_or("", |(_, _, title)| title)
}

/// The offset, level and title of each.
fn headings(page: &str) -> impl Iterator<Item = (usize, usize, &str)> {
    prose(page).filter_map(|line| {
        let (marks, title) = line.text.split_once(' ')?;
        let is_heading = !marks.is_empty() && marks.bytes().all(|mark| mark == b'#');
        is_heading.then(|| (line.offset, marks.len(), title.trim()))
    })
}

struct Line<'a> {
    /// From 1.
    number: usize,
    offset: usize,
    text: &'a str,
}

/// The lines outside fenced code.
fn prose(page: &str) -> impl Iterator<Item = Line<'_>> {
    let (mut end, mut is_code) = (0, false);
    page.split_inclusive('\n').zip(1..).filter_map(move |(text, number)| {
        let offset = end;
        end += text.len();
        let is_fence = ["```", "~~~"].iter().any(|fence| text.trim_start().starts_with(fence));
        is_code ^= is_fence;
        (!is_code && !is_fence).then_some(Line { number, offset, text })
    })
}
