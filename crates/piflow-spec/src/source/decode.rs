//! From a positioned tree to a typed value, reporting every mistake on the way.
//!
//! Serde stops at its first error, so the tree is first held against the type's [`Shape`]. What
//! does not fit is reported and cut out of the tree. The rest still decodes, which lets later
//! checks run, and the tree's lists still line up with the decoded ones.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Number, Value};

use super::shape::{Field, Others, Shape};
use super::{Content, Cursor, Document, Entry, Place, Source, Tree};
use crate::diagnostic::{Code, Diagnostics, Reported, closest};

impl Document {
    /// `Some` does not mean that all was well: look at `diagnostics`.
    pub fn decode<T>(&mut self, diagnostics: &mut Diagnostics) -> Option<T>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        self.decode_or(|| Value::Null, diagnostics)
    }

    /// Like [`Document::decode`], but a required top-level key that is absent or unfit is, once
    /// reported, taken from the object `stand_ins`.
    pub fn decode_or<T>(
        &mut self,
        stand_ins: impl FnOnce() -> Value,
        diagnostics: &mut Diagnostics,
    ) -> Option<T>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        Fitter { source: &self.source, diagnostics }.decode(&mut self.tree, "the file", stand_ins)
    }
}

impl Cursor<'_> {
    /// Decodes a value whose type depends on its neighbours. `name` is what messages call it.
    pub fn decode<T>(self, name: &str, diagnostics: &mut Diagnostics) -> Option<T>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let mut fitter = Fitter { source: self.source, diagnostics };
        fitter.decode(&mut self.tree.clone(), name, || Value::Null)
    }
}

/// What a message calls a value.
#[derive(Clone, Copy)]
enum Name<'a> {
    Whole(&'a str),
    Key(&'a str),
    Item(&'a Name<'a>),
}

struct Fitter<'a> {
    source: &'a Rc<Source>,
    diagnostics: &'a mut Diagnostics,
}

impl Fitter<'_> {
    fn decode<T>(&mut self, tree: &mut Tree, name: &str, or: impl FnOnce() -> Value) -> Option<T>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        let fits = self.fit(tree, Shape::of::<T>(), Name::Whole(name));
        let mut value = tree.to_value();
        if !fits {
            let Value::Object(stand_ins) = or() else { return None };
            for (key, stand_in) in stand_ins {
                value.as_object_mut()?.entry(key).or_insert(stand_in);
            }
        }
        serde_json::from_value(value)
            .map_err(|error| self.report(Code::BadValue, &tree.span, format!("{name}: {error}")))
            .ok()
    }

    /// Whether what is left of `tree` can be decoded.
    fn fit(&mut self, tree: &mut Tree, shape: &Shape, name: Name<'_>) -> bool {
        if !shape.admits(&tree.content) {
            return self.refuse_type(tree, shape, name);
        }
        let span = &tree.span.clone();
        match (shape, &mut tree.content) {
            (Shape::Either(shapes), content) => shapes
                .iter()
                .find(|shape| shape.admits(content))
                .is_some_and(|shape| self.fit(tree, shape, name)),
            (Shape::Bool { only: Some(only) }, Content::Bool(flag)) if flag != only => {
                self.refuse(span, format!("{name} can only be `{only}`"), "leave the key out")
            }
            (Shape::Integer { min, max }, Content::Number(number)) => {
                self.fit_integer(number, *min..*max, span, name)
            }
            (Shape::Text { non_empty: true }, Content::Text(text)) if text.is_empty() => {
                self.refuse(span, format!("{name} is empty"), "give it a value")
            }
            (Shape::Words(words), Content::Text(word)) if !words.contains(word) => {
                self.refuse_word(word, words, span, name)
            }
            (Shape::List { non_empty: true, .. }, Content::List(items)) if items.is_empty() => {
                self.refuse(span, format!("{name} is empty"), "list at least one item")
            }
            (Shape::List { item, unique, .. }, Content::List(items)) => {
                items.retain_mut(|it| self.fit(it, item, Name::Item(&name)));
                if *unique {
                    self.drop_repeats(items, name);
                }
                true
            }
            (Shape::Object { fields, others }, Content::Map(entries)) => {
                self.fit_object(entries, fields, others, span, name)
            }
            (Shape::Tagged { tag, variants }, _) => self.fit_variant(tree, tag, variants, name),
            _ => true,
        }
    }

    fn fit_integer(
        &mut self,
        number: &mut Number,
        Range { start: min, end: max }: Range<f64>,
        span: &Range<usize>,
        name: Name<'_>,
    ) -> bool {
        let value = number.as_f64().unwrap_or(f64::NAN);
        let problem = if value.fract() != 0.0 {
            "must be a whole number".into()
        } else if value < min {
            format!("must be at least {min}")
        } else if value > max {
            format!("must be at most {max}")
        } else {
            // `1e3` and `1000.0` are whole numbers too.
            *number = (value as i64).into();
            return true;
        };
        let nearest = value.round().clamp(min, max);
        self.refuse(span, format!("{name} {problem}"), &format!("the nearest allowed is {nearest}"))
    }

    fn drop_repeats(&mut self, items: &mut Vec<Tree>, name: Name<'_>) {
        let mut seen = HashSet::new();
        items.retain(|item| {
            let text = item.text().unwrap_or_default();
            seen.insert(text.to_owned())
                || self.refuse(&item.span, format!("{name} lists `{text}` twice"), "remove one")
        });
    }

    fn fit_variant(
        &mut self,
        tree: &mut Tree,
        tag: &str,
        variants: &[(String, Shape)],
        name: Name<'_>,
    ) -> bool {
        let word = tree.entry(tag).and_then(|entry| entry.value.text());
        if let Some((_, shape)) = variants.iter().find(|(variant, _)| word == Some(variant)) {
            return self.fit(tree, shape, name);
        }
        let words = Shape::Words(variants.iter().map(|(variant, _)| variant.clone()).collect());
        match tree.entry(tag) {
            Some(entry) => self.fit(&mut entry.value.clone(), &words, Name::Key(tag)),
            None => self.refuse_absence(tag, &words, &tree.span, name),
        }
    }

    fn fit_object(
        &mut self,
        entries: &mut Vec<Entry>,
        fields: &[Field],
        others: &Others,
        span: &Range<usize>,
        name: Name<'_>,
    ) -> bool {
        let position = |key: &str| fields.iter().position(|field| field.name == key);
        let mut written = vec![false; fields.len()];
        entries.iter().filter_map(|it| position(&it.key)).for_each(|index| written[index] = true);
        entries.retain_mut(|entry| match (position(&entry.key), others) {
            (Some(index), _) => {
                self.fit(&mut entry.value, &fields[index].shape, Name::Key(&entry.key))
            }
            (None, Others::Kept(shape)) => self.fit(&mut entry.value, shape, Name::Key(&entry.key)),
            (None, Others::Ignored) => {
                if let Some(meant) = closest(&entry.key, names(fields)) {
                    self.report(Code::NoEffect, &entry.key_span, unknown(&entry.key, name))
                        .help(format!("did you mean `{meant}`?"));
                }
                true
            }
            (None, Others::Refused) => {
                self.report(Code::UnknownKey, &entry.key_span, unknown(&entry.key, name))
                    .suggest(&entry.key, names(fields))
                    .help("remove it; `piflowctl schema` lists the keys");
                let meant = closest(&entry.key, names(fields)).and_then(position);
                meant.is_some_and(|index| {
                    !std::mem::replace(&mut written[index], true)
                        && self.read_as(entry, &fields[index])
                })
            }
        });
        let mut complete = true;
        for (field, written) in fields.iter().zip(written).filter(|(field, _)| field.required) {
            if !written {
                self.refuse_absence(&field.name, &field.shape, span, name);
            }
            if entries.iter().any(|entry| entry.key == field.name) {
                continue;
            }
            if matches!(field.shape, Shape::List { .. }) {
                let value = Tree { span: span.clone(), content: Content::List(Vec::new()) };
                entries.push(Entry { key: field.name.clone(), key_span: span.clone(), value });
            } else {
                complete = false;
            }
        }
        complete
    }

    /// Takes a misspelt key for the one that was meant, so that the slip is reported once. The
    /// guess may be wrong, so a value that does not fit is dropped without a word.
    fn read_as(&self, entry: &mut Entry, field: &Field) -> bool {
        entry.key.clone_from(&field.name);
        let mut quiet = Fitter { source: self.source, diagnostics: &mut Diagnostics::default() };
        quiet.fit(&mut entry.value, &field.shape, Name::Key(&field.name))
    }

    fn refuse_type(&mut self, tree: &Tree, shape: &Shape, name: Name<'_>) -> bool {
        let found = match &tree.content {
            Content::Null => "null",
            Content::Bool(_) => "a boolean",
            Content::Number(_) => "a number",
            Content::Text(_) => "a string",
            Content::List(_) => "a list",
            Content::Map(_) => "an object",
        };
        let wanted = shape.describe();
        let help = if shape.admits(&Content::List(Vec::new())) {
            "put it in brackets: `[…]`".into()
        } else {
            format!("write {wanted} here")
        };
        self.report(Code::WrongType, &tree.span, format!("{name} must be {wanted}, not {found}"))
            .help(help);
        false
    }

    fn refuse_word(&mut self, word: &str, known: &[String], at: &Range<usize>, name: Name) -> bool {
        self.report(Code::UnknownValue, at, format!("{name} cannot be `{word}`"))
            .suggest(word, known);
        false
    }

    fn refuse_absence(&mut self, key: &str, shape: &Shape, at: &Range<usize>, name: Name) -> bool {
        self.report(Code::MissingKey, at, format!("{name} lacks `{key}`"))
            .help(format!("add `{key}`: {}", shape.describe()));
        false
    }

    fn refuse(&mut self, span: &Range<usize>, message: String, help: &str) -> bool {
        self.report(Code::BadValue, span, message).help(help);
        false
    }

    fn report(&mut self, code: Code, span: &Range<usize>, message: String) -> Reported<'_> {
        self.diagnostics.report(code, Place::Span(self.source.clone(), span.clone()), message)
    }
}

fn names(fields: &[Field]) -> impl Iterator<Item = &str> {
    fields.iter().map(|field| field.name.as_str())
}

fn unknown(key: &str, name: Name<'_>) -> String {
    format!("unknown key `{key}` in {name}")
}

impl std::fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Whole(name) => f.write_str(name),
            Self::Key(key) => write!(f, "`{key}`"),
            Self::Item(list) => write!(f, "an item of {list}"),
        }
    }
}
