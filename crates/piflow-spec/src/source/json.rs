//! Strict JSON to a positioned tree.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use jsonc_parser::ast::{self, ObjectProp};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions, parse_to_ast};

use super::{Content, Document, Entry, Place, Source, Tree};
use crate::diagnostic::{Code, Diagnostics};
use crate::limits;

const STRICT: ParseOptions = ParseOptions {
    allow_comments: false,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

impl Document {
    pub fn parse_json(source: Rc<Source>, diagnostics: &mut Diagnostics) -> Option<Self> {
        let mut builder = Builder { source: &source, diagnostics };
        let tree = match parse_to_ast(&source.text, &CollectOptions::default(), &STRICT) {
            Ok(parsed) => match &parsed.value {
                Some(value) => builder.tree(value, 0),
                None => builder.refuse(0..0, "the file is empty".into()),
            },
            Err(error) => {
                let span = error.range().start..error.range().end;
                match error.kind() {
                    ParseErrorKind::NestingDepthExceeded => builder.refuse_depth(span),
                    kind => builder.refuse(span, kind.to_string().to_lowercase()),
                }
            }
        }?;
        Some(Self { source, tree })
    }
}

struct Builder<'a> {
    source: &'a Rc<Source>,
    diagnostics: &'a mut Diagnostics,
}

impl Builder<'_> {
    fn tree(&mut self, value: &ast::Value<'_>, depth: usize) -> Option<Tree> {
        let span = value.start()..value.end();
        if depth > limits::NESTING {
            return self.refuse_depth(span);
        }
        let content = match value {
            ast::Value::NullKeyword(_) => Content::Null,
            ast::Value::BooleanLit(flag) => Content::Bool(flag.value),
            ast::Value::StringLit(text) => Content::Text(text.value.to_string()),
            ast::Value::NumberLit(number) => match number.value.parse() {
                Ok(number) => Content::Number(number),
                Err(_) => return self.refuse(span, "the number is malformed or too large".into()),
            },
            ast::Value::Array(list) => {
                let items = list.elements.iter().map(|item| self.tree(item, depth + 1));
                Content::List(items.collect::<Option<_>>()?)
            }
            ast::Value::Object(map) => Content::Map(self.entries(&map.properties, depth + 1)?),
        };
        Some(Tree { span, content })
    }

    fn entries(&mut self, properties: &[ObjectProp<'_>], depth: usize) -> Option<Vec<Entry>> {
        let mut entries = Vec::<Entry>::with_capacity(properties.len());
        let mut seen = HashMap::with_capacity(properties.len());
        for ObjectProp { name, value } in properties {
            let (key, key_span) = (name.as_str(), name.start()..name.end());
            let index = *seen.entry(key).or_insert(entries.len());
            if let Some(first) = entries.get(index) {
                self.source.report_repeat(key, key_span, first, self.diagnostics);
            } else {
                entries.push(Entry { key: key.into(), key_span, value: self.tree(value, depth)? });
            }
        }
        Some(entries)
    }

    fn refuse(&mut self, span: Range<usize>, problem: String) -> Option<Tree> {
        let place = self.place(span);
        self.diagnostics
            .report(Code::Syntax, place, format!("not valid JSON: {problem}"))
            .help("write strict JSON: double quotes, no comments, no comma after the last item");
        None
    }

    fn refuse_depth(&mut self, span: Range<usize>) -> Option<Tree> {
        let message = format!("values are nested more than {} deep", limits::NESTING);
        let place = self.place(span);
        self.diagnostics.report(Code::Limit, place, message).help("flatten this value");
        None
    }

    fn place(&self, span: Range<usize>) -> Place {
        Place::Span(self.source.clone(), span)
    }
}
