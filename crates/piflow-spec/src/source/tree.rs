//! Values that remember where they were written.

use std::ops::Range;
use std::rc::Rc;

use serde_json::{Number, Value};

use super::{Place, Source};

#[derive(Debug)]
pub struct Document {
    pub source: Rc<Source>,
    pub tree: Tree,
}

#[derive(Clone, Debug)]
pub struct Tree {
    pub span: Range<usize>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Tree>),
    /// Keys are unique.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Range<usize>,
    pub value: Tree,
}

/// A position in a document. A step to something absent stays where it is, so there is always a
/// place to point at.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub(super) source: &'a Rc<Source>,
    pub(super) tree: &'a Tree,
}

impl Document {
    pub fn root(&self) -> Cursor<'_> {
        Cursor { source: &self.source, tree: &self.tree }
    }
}

impl Tree {
    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Null => Value::Null,
            Content::Bool(flag) => Value::Bool(*flag),
            Content::Number(number) => Value::Number(number.clone()),
            Content::Text(text) => Value::String(text.clone()),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(entries) => {
                entries.iter().map(|entry| (entry.key.clone(), entry.value.to_value())).collect()
            }
        }
    }

    pub fn text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn items(&self) -> &[Tree] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }
}

impl<'a> Cursor<'a> {
    pub fn text(self) -> Option<&'a str> {
        self.tree.text()
    }

    pub fn value(self) -> Value {
        self.tree.to_value()
    }

    /// The characters of a string, a number or a boolean.
    pub fn as_written(self) -> Option<&'a str> {
        match &self.tree.content {
            Content::Text(text) => Some(text),
            Content::Bool(_) | Content::Number(_) => self.source.text.get(self.tree.span.clone()),
            Content::Null | Content::List(_) | Content::Map(_) => None,
        }
    }

    /// Gives the places of parts of this string, asked for in their order. Once escapes hide one,
    /// it gives the place of the whole.
    pub fn finder(self) -> impl FnMut(&str) -> Place {
        let Range { start, end } = self.tree.span;
        let mut from = start;
        move |part| {
            let found = self.source.text.get(from..end).and_then(|rest| rest.find(part));
            let span = found.map_or(start..end, |offset| from + offset..from + offset + part.len());
            from = span.end;
            Place::Span(self.source.clone(), span)
        }
    }

    /// The value under `key`.
    pub fn key(self, key: &str) -> Self {
        self.tree.entry(key).map_or(self, |entry| self.at(&entry.value))
    }

    /// The place of `key` itself.
    pub fn name(self, key: &str) -> Place {
        let span = self.tree.entry(key).map_or(&self.tree.span, |entry| &entry.key_span);
        Place::Span(self.source.clone(), span.clone())
    }

    /// Pairs the values decoded from this list with their positions.
    pub fn zip<T>(self, values: &[T]) -> impl Iterator<Item = (&T, Self)> {
        let item = move |index| self.tree.items().get(index).map_or(self, |item| self.at(item));
        values.iter().enumerate().map(move |(index, value)| (value, item(index)))
    }

    /// The values directly inside, with their keys if they have any.
    pub fn children(self) -> impl Iterator<Item = (Option<&'a str>, Self)> {
        let items = self.tree.items().iter().map(move |item| (None, self.at(item)));
        let entries = self.tree.entries().iter();
        items.chain(entries.map(move |entry| (Some(entry.key.as_str()), self.at(&entry.value))))
    }

    /// The first string at or below this position that `matches`.
    pub fn find(self, matches: &dyn Fn(&str) -> bool) -> Option<Self> {
        match self.text() {
            Some(text) => matches(text).then_some(self),
            None => self.children().find_map(|(_, child)| child.find(matches)),
        }
    }

    fn at(self, tree: &'a Tree) -> Self {
        Self { tree, ..self }
    }
}

impl From<Cursor<'_>> for Place {
    fn from(cursor: Cursor<'_>) -> Self {
        Self::Span(cursor.source.clone(), cursor.tree.span.clone())
    }
}
