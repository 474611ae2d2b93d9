//! YAML to a positioned tree, by the core schema of YAML 1.2: `NO` and `007` are strings.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, Span, Tag};

use super::{Content, Document, Entry, Place, Source, Tree};
use crate::diagnostic::{Code, Diagnostics};
use crate::limits;

/// What aliases may add to a file, counting each value and each byte of text.
const MOST_ALIASED: usize = 1 << 20;
const MERGE_KEY: &str = "<<";

struct Mistake {
    code: Code,
    span: Range<usize>,
    message: String,
    help: &'static str,
}

struct Builder<'a, I> {
    events: I,
    source: &'a Rc<Source>,
    diagnostics: &'a mut Diagnostics,
    anchors: HashMap<usize, Tree>,
    aliased: usize,
}

type Step<'t> = Result<(Event<'t>, Range<usize>), Mistake>;

impl Document {
    /// JSON if the file is called so, and otherwise YAML.
    pub fn parse(source: Rc<Source>, diagnostics: &mut Diagnostics) -> Option<Self> {
        if source.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
            return Self::parse_json(source, diagnostics);
        }
        let events = Parser::new_from_str(&source.text).map(|event| {
            let range = |span: Span| span.byte_range().unwrap_or_default();
            event.map(|(event, span)| (event, range(span))).map_err(|error| {
                let at = error.marker().byte_offset().unwrap_or_default();
                if let Some(space) = false_space(source.text.get(..at).unwrap_or_default()) {
                    let message = "not valid YAML: this is a no-break space";
                    return Mistake::new(Code::Syntax, space, message, "type a plain space");
                }
                let help =
                    "check the indentation, and quote a value that holds `: ` or starts with `{{`";
                Mistake::new(
                    Code::Syntax,
                    at..at + 1,
                    format!("not valid YAML: {}", error.info()),
                    help,
                )
            })
        });
        let mut builder =
            Builder { events, source: &source, diagnostics, anchors: HashMap::new(), aliased: 0 };
        match builder.document() {
            Ok(tree) => Some(Self { source: source.clone(), tree }),
            Err(Mistake { code, span, message, help }) => {
                builder
                    .diagnostics
                    .report(code, Place::Span(source.clone(), span), message)
                    .help(help);
                None
            }
        }
    }
}

impl Mistake {
    fn new(code: Code, span: Range<usize>, message: impl Into<String>, help: &'static str) -> Self {
        Self { code, span, message: message.into(), help }
    }

    fn too_deep(span: Range<usize>) -> Self {
        let message = format!("values are nested more than {} deep", limits::NESTING);
        Self::new(Code::Limit, span, message, "flatten this value")
    }
}

impl<'t, I: Iterator<Item = Step<'t>>> Builder<'_, I> {
    fn document(&mut self) -> Result<Tree, Mistake> {
        let empty = || Mistake::new(Code::Syntax, 0..0, "the file is empty", "write its content");
        let tree = self.value(0)?.ok_or_else(empty)?;
        match self.value(0)? {
            None | Some(Tree { content: Content::Null, .. }) => Ok(tree),
            Some(second) => Err(Mistake::new(
                Code::Syntax,
                second.span,
                "the file has a second document",
                "keep one in each file",
            )),
        }
    }

    /// Absent at the end of a list, a map or the file.
    fn value(&mut self, depth: usize) -> Result<Option<Tree>, Mistake> {
        while let Some((event, mut span)) = self.events.next().transpose()? {
            if depth > limits::NESTING {
                return Err(Mistake::too_deep(span));
            }
            let (anchor, is_text) = (event.anchor_id(), says_text(event.tag(), &span)?);
            let content = match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                Event::Alias { anchor_id, .. } => {
                    return self.alias(anchor_id, span, depth).map(Some);
                }
                Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } if !is_text => {
                    scalar(&value)
                }
                Event::Scalar { value, .. } => Content::Text(value.into()),
                Event::SequenceStart { .. } => {
                    let items = std::iter::from_fn(|| self.value(depth + 1).transpose());
                    Content::List(items.collect::<Result<_, _>>()?)
                }
                Event::MappingStart { .. } => Content::Map(self.entries(depth + 1)?),
                _ => continue,
            };
            let tree = Tree { span: span.clone(), content };
            // A block map has no mark of its own, so its first key stands for it.
            span = tree.entries().first().map_or(span, |first| first.key_span.clone());
            let tree = Tree { span, ..tree };
            if let Some(anchor) = anchor {
                self.charge(&tree, depth, &tree.span)?;
                self.anchors.insert(anchor, tree.clone());
            }
            return Ok(Some(tree));
        }
        Ok(None)
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Mistake> {
        let (mut entries, mut merged) = (Vec::<Entry>::new(), Vec::new());
        let mut seen = HashMap::new();
        while let Some(Tree { span: key_span, content }) = self.value(depth)? {
            let key = match content {
                Content::Text(key) => key,
                Content::Null | Content::Bool(_) | Content::Number(_) => {
                    self.source.text[key_span.clone()].into()
                }
                Content::List(_) | Content::Map(_) => {
                    let help = "put quotes around a value that starts with `{{`";
                    return Err(Mistake::new(
                        Code::Syntax,
                        key_span,
                        "YAML reads this as a map inside a key",
                        help,
                    ));
                }
            };
            let value = self
                .value(depth)?
                .unwrap_or(Tree { span: key_span.clone(), content: Content::Null });
            if key == MERGE_KEY && !matches!(value.content, Content::Text(_)) {
                let maps = std::iter::once(&value).chain(value.items());
                merged.extend(maps.flat_map(Tree::entries).cloned());
            } else if let Some(first) =
                entries.get(*seen.entry(key.clone()).or_insert(entries.len()))
            {
                self.source.report_repeat(&key, key_span, first, self.diagnostics);
            } else {
                entries.push(Entry { key, key_span, value });
            }
        }
        entries
            .extend(merged.into_iter().filter(|entry| seen.insert(entry.key.clone(), 0).is_none()));
        Ok(entries)
    }

    fn alias(&mut self, anchor: usize, span: Range<usize>, depth: usize) -> Result<Tree, Mistake> {
        let inside = || {
            Mistake::new(
                Code::Syntax,
                span.clone(),
                "an alias is inside its own anchor",
                "remove it",
            )
        };
        let tree = self.anchors.get(&anchor).cloned().ok_or_else(inside)?;
        self.charge(&tree, depth, &span).map(|()| tree)
    }

    /// Counts a copy of `tree` against the limits.
    fn charge(&mut self, tree: &Tree, depth: usize, at: &Range<usize>) -> Result<(), Mistake> {
        self.aliased += 8 + tree.text().map_or(0, str::len);
        self.aliased += tree.entries().iter().map(|entry| entry.key.len()).sum::<usize>();
        if self.aliased > MOST_ALIASED {
            let message = format!("aliases expand to more than {} MiB", MOST_ALIASED >> 20);
            return Err(Mistake::new(
                Code::Limit,
                at.clone(),
                message,
                "repeat less through aliases",
            ));
        }
        if depth > limits::NESTING {
            return Err(Mistake::too_deep(at.clone()));
        }
        let mut inner = tree.items().iter().chain(tree.entries().iter().map(|entry| &entry.value));
        inner.try_for_each(|inner| self.charge(inner, depth + 1, at))
    }
}

/// A no-break space where YAML needs a space, in the last two lines of `text`. Text pasted from a
/// page has them, and the parser stumbles only on the line after.
fn false_space(text: &str) -> Option<Range<usize>> {
    let start = text.rmatch_indices('\n').nth(1).map_or(0, |(at, _)| at);
    let mut found = text[start..].match_indices('\u{a0}').map(|(at, it)| (start + at, it.len()));
    let is_syntax = |at: usize| text[..at].trim_end_matches(' ').ends_with([':', '-', '\n']);
    found.find(|(at, _)| is_syntax(*at)).map(|(at, length)| at..at + length)
}

/// `!!str` is the one tag that a flow has a use for.
fn says_text(tag: Option<&Tag>, span: &Range<usize>) -> Result<bool, Mistake> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema_tag("str") => {
            let message = format!("the tag `{}` is not supported", tag.original());
            Err(Mistake::new(Code::Syntax, span.clone(), message, "remove it, or quote the value"))
        }
        tag => Ok(tag.is_some()),
    }
}

/// A number is one only as JSON spells it, and only if it is exact where it is whole.
fn scalar(text: &str) -> Content {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Content::Null,
        "true" | "True" | "TRUE" => Content::Bool(true),
        "false" | "False" | "FALSE" => Content::Bool(false),
        _ => match text.parse::<serde_json::Number>() {
            Ok(number) if !number.is_f64() || text.contains(['.', 'e', 'E']) => {
                Content::Number(number)
            }
            Ok(_) | Err(_) => Content::Text(text.into()),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(text: &str) -> Result<Value, String> {
        let mut diagnostics = Diagnostics::default();
        let source = Rc::new(Source { path: "a.yaml".into(), text: text.into() });
        let document = Document::parse(source, &mut diagnostics);
        match diagnostics.finish().0.first() {
            Some(it) => Err(format!("{}: {}", it.location.line.unwrap(), it.message)),
            None => Ok(document.unwrap().tree.to_value()),
        }
    }

    #[test]
    fn only_plain_numbers_and_booleans_are_typed() {
        let text = "[NO, off, 00731, 1_000, 0x1F, 99999999999999999999, !!str 1, '2', -1001234567890, 2.5, True, ~]";
        let strings = ["NO", "off", "00731", "1_000", "0x1F", "99999999999999999999", "1", "2"];
        let typed = [json!(-1_001_234_567_890_i64), json!(2.5), json!(true), json!(null)];
        assert_eq!(
            parse(text).unwrap(),
            strings.map(Value::from).into_iter().chain(typed).collect::<Value>()
        );
    }

    #[test]
    fn aliases_and_merges_expand_and_written_keys_win() {
        let parsed = parse("# é\na: &base {x: 1, y: 2}\nb:\n  y: 3\n  <<: *base\n---\n").unwrap();
        assert_eq!(parsed["b"], json!({"x": 1, "y": 3}));
    }

    #[test]
    fn mistakes_are_given_with_their_line() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
        let doubling = format!("a0: &a0 x\n{}", levels.collect::<String>());
        for (text, expected) in [
            ("# nothing", "1: the file is empty"),
            ("a: 1\n'1': x\n1: y", "3: `1` is given twice"),
            ("a:\n  b: {{ctx.x}}", "2: YAML reads this as a map inside a key"),
            ("a: 1\nb: c: d", "2: not valid YAML"),
            ("a:\n  b:\u{a0}1\n  c: 2", "2: not valid YAML: this is a no-break space"),
            ("a: 1\n---\nb: 2", "3: the file has a second document"),
            ("a: !include x", "1: the tag `!include` is not supported"),
            ("a: &a [*a]", "1: an alias is inside its own anchor"),
            (&"[".repeat(70), "1: "),
            (&doubling, "15: aliases expand to more than 1 MiB"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
