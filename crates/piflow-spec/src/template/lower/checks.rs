//! Checks, wherever they were written: a kind and its `param` become one typed test.

use piflow_core::pattern::Pattern;
use piflow_core::plan::{Check, Consequence, SchemaSource, Severity, Test};
use piflow_core::scope::{self, Entry};
use piflow_core::token::{self, Text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Lowering;
use crate::diagnostic::Code;
use crate::source::Cursor;
use crate::template::authoring::{CheckKind, Expect, ExpectKind, NonEmpty, OnFailure, Op};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Pre,
    Post,
}

/// What a check tests. `at` is the object that holds `path` and `param`.
pub(super) struct Subject<'a> {
    pub kind: CheckKind,
    pub path: Option<Text>,
    pub param: &'a Option<Value>,
    pub at: Cursor<'a>,
}

#[derive(Deserialize, JsonSchema)]
struct CountFloor {
    path: String,
    min: u64,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FencedTail {
    lang: Option<String>,
    field: Option<String>,
    min_items: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Pointer {
    pointer: String,
}

#[derive(Deserialize, JsonSchema)]
struct PointerAndValue {
    pointer: String,
    value: Value,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SchemaParam {
    schema: Option<Value>,
    schema_path: Option<NonEmpty>,
}

impl Lowering<'_, '_> {
    /// `chosen` is a consequence that the check's own op or gate names; it wins over `policy.fail`.
    pub(super) fn check(
        &mut self,
        Subject { kind, path, param, at }: Subject<'_>,
        side: Side,
        severity: Severity,
        chosen: Option<Consequence>,
    ) {
        if path.is_none() && self.intact {
            self.report(Code::AlwaysFails, at, "a check without `path` always fails")
                .help("add the `path` of the file to test");
        }
        let Some(test) = self.test(kind, param, at) else { return };
        let (policy, at) = (self.spec.policy.clone().unwrap_or_default(), self.at.key("policy"));
        let on_failure = match (severity, side, chosen) {
            (Severity::Warn, Side::Pre, _) => Consequence::Warn,
            (Severity::Warn, Side::Post, _) => {
                self.consequence(policy.warn.unwrap_or(OnFailure::Warn), at.key("warn"))
            }
            (Severity::Fail, _, Some(chosen)) => chosen,
            (Severity::Fail, _, None) => {
                self.consequence(policy.fail.unwrap_or(OnFailure::Block), at.key("fail"))
            }
        };
        let ops = &mut self.draft.node.ops;
        let list = if side == Side::Pre { &mut ops.pre_checks } else { &mut ops.checks };
        list.push(Check { path, test, severity, on_failure });
    }

    /// A path under `scripts/` means a file in the node's folder, unless the node writes it.
    pub(super) fn check_path(&mut self, path: &Option<NonEmpty>, at: Cursor<'_>) -> Option<Text> {
        let path = path.as_ref()?;
        let node = &self.draft.node;
        let covers = |entry: &Text| {
            scope::contains(&scope::normalize(Entry::parse(entry).base()), &scope::normalize(path))
        };
        let op_writes = self.spec.op.iter().flatten().flat_map(|op| NonEmpty::texts(&op.writes));
        if !path.starts_with("scripts/")
            || node.write_scope().cloned().chain(op_writes).any(|entry| covers(&entry))
        {
            return Some(path.text());
        }
        let file = node.origin.folder.join(&**path);
        if !file.exists() {
            let message = format!("the node's folder has no `{path}`");
            self.report(Code::UnreadableFile, at.key("path"), message)
                .help(format!("add the file, or write `{{{{RUN}}}}/{path}` for one of the run"));
        }
        Some(file.to_string_lossy().into())
    }

    pub(super) fn expect(&mut self, expect: &Expect, op: &Op, chosen: Consequence, at: Cursor<'_>) {
        let param = &expect.param;
        let test = match expect.kind {
            ExpectKind::FileExists => self.test(CheckKind::Exists, param, at),
            ExpectKind::MinBytes => self.test(CheckKind::NonEmpty, param, at),
            ExpectKind::ContainsMarker => self.text_param(param, at).map(Test::ContainsMarker),
            ExpectKind::JsonParses => self.test(CheckKind::JsonParses, param, at),
            ExpectKind::JsonPointerExists => self.test(CheckKind::JsonPointerExists, param, at),
            ExpectKind::JsonPointerEquals => self.test(CheckKind::JsonPointerEquals, param, at),
            ExpectKind::JsonSchema => self.test(CheckKind::JsonSchema, param, at),
        };
        let paths = expect.path.as_ref().map_or(&*op.writes, std::slice::from_ref);
        if paths.is_empty() {
            let message = "this `expect` has no file to test".into();
            self.lacks(at, message, "give it a `path`, or give the op `writes`");
        }
        let (severity, on_failure) = match op.on_failure.map(|_| chosen) {
            Some(Consequence::Block) => (Severity::Fail, Consequence::Block),
            Some(Consequence::Warn) | None => (Severity::Warn, Consequence::Warn),
        };
        let Some(test) = test else { return };
        self.draft.node.ops.expects.extend(paths.iter().map(|path| Check {
            path: Some(path.text()),
            test: test.clone(),
            severity,
            on_failure,
        }));
    }

    fn test(&mut self, kind: CheckKind, param: &Option<Value>, at: Cursor<'_>) -> Option<Test> {
        if matches!(kind, CheckKind::Exists | CheckKind::JsonParses) && param.is_some() {
            self.report(Code::NoEffect, at.name("param"), "this kind of check takes no `param`")
                .help("remove it");
        }
        Some(match kind {
            CheckKind::Exists => Test::Exists,
            CheckKind::JsonParses => Test::JsonParses,
            CheckKind::NonEmpty if param.is_none() => Test::NonEmpty(1),
            CheckKind::NonEmpty => Test::NonEmpty(self.param(param, at)?),
            CheckKind::RegexPresent => Test::RegexPresent(self.regex(param, at)?),
            CheckKind::RegexAbsent => Test::RegexAbsent(self.regex(param, at)?),
            CheckKind::FieldPresent => Test::FieldPresent(self.text_param(param, at)?),
            CheckKind::CountFloor => {
                let CountFloor { path, min } = self.param(param, at)?;
                Test::CountFloor { path, min }
            }
            CheckKind::FencedTail => {
                let FencedTail { lang, field, min_items } =
                    if param.is_some() { self.param(param, at)? } else { FencedTail::default() };
                let lang = lang.unwrap_or_else(|| "json".into());
                Test::FencedTail { lang, field, min_items: min_items.unwrap_or(1) }
            }
            CheckKind::JsonPointerExists => {
                let Pointer { pointer } = self.param(param, at)?;
                Test::JsonPointerExists { pointer: self.pointer(pointer, at) }
            }
            CheckKind::JsonPointerEquals => {
                let PointerAndValue { pointer, value } = self.param(param, at)?;
                Test::JsonPointerEquals { pointer: self.pointer(pointer, at), value }
            }
            CheckKind::JsonSchema => Test::JsonSchema(self.schema_source(param, at)?),
        })
    }

    fn param<T>(&mut self, param: &Option<Value>, at: Cursor<'_>) -> Option<T>
    where
        T: DeserializeOwned + JsonSchema + 'static,
    {
        if param.is_none() {
            let message = "this kind of check needs `param`".into();
            self.lacks(at, message, "`piflowctl schema` says what each kind takes");
            return None;
        }
        at.key("param").decode("`param`", &mut self.compiler.diagnostics)
    }

    /// `add-node` writes a `param` such as `404` as a number, so scalars count as their text.
    fn text_param(&mut self, param: &Option<Value>, at: Cursor<'_>) -> Option<String> {
        match param {
            Some(scalar @ (Value::Number(_) | Value::Bool(_))) => {
                Some(token::render(scalar).into())
            }
            _ => self.param(param, at),
        }
    }

    fn regex(&mut self, param: &Option<Value>, at: Cursor<'_>) -> Option<String> {
        let pattern = self.text_param(param, at)?;
        if let Err(problem) = Pattern::new(&pattern) {
            let message = format!("this is not a usable regular expression: {problem}");
            self.report(Code::BadRegex, at.key("param"), message)
                .help(r"use JavaScript's syntax; in JSON, a literal `(` is written `\\(`");
        }
        Some(pattern)
    }

    fn pointer(&mut self, pointer: String, at: Cursor<'_>) -> String {
        if !pointer.is_empty() && !pointer.starts_with('/') {
            let at = at.key("param").key("pointer");
            self.report(Code::BadValue, at, "a JSON Pointer starts with `/`")
                .help(format!("write `/{}`", pointer.replace('.', "/")));
        }
        pointer
    }

    fn schema_source(&mut self, param: &Option<Value>, at: Cursor<'_>) -> Option<SchemaSource> {
        let SchemaParam { schema, schema_path } = self.param(param, at)?;
        let keys = [("schema", schema.is_some()), ("schemaPath", schema_path.is_some())];
        self.exactly_one("`param`", &keys, at.key("param"));
        if let Some(schema) = &schema {
            self.check_schema(schema, at.key("param").key("schema"));
        }
        let file = || schema_path.map(|path| SchemaSource::SchemaPath(path.text()));
        schema.map(SchemaSource::Schema).or_else(file)
    }
}
