//! What a step's tokens and its condition quote, and whether anything supplies that.

use piflow_core::flow::condition::{self, Condition};
use piflow_core::flow::{Ambient, Reference};
use piflow_core::plan::Tool;
use piflow_core::secret::is_secret_name;
use piflow_core::token::placeholders;
use serde_json::{Value, json};

use super::Steps;
use crate::diagnostic::Code;
use crate::flow::{Compiler, schemas};
use crate::source::{Cursor, Place};

const TOKENS: &str =
    "a token is `ctx.KEY`, `STEP.output`, `item`, `env.NAME`, `utc_now`, `date` or `user_tz`";

impl Steps<'_, '_> {
    pub(super) fn check_tokens(&mut self, position: usize, at: Cursor<'_>, has_item: bool) {
        at.children().for_each(|(_, inner)| self.check_tokens(position, inner, has_item));
        let text = at.text().unwrap_or_default();
        if let Some(token) = unclosed_token(text) {
            self.compiler
                .diagnostics
                .report(Code::UnknownToken, at.finder()(token), format!("`{token}` is not closed"))
                .help("end it with `}}`");
        }
        let mut find = at.finder();
        for (range, name) in placeholders(text) {
            let place = find(&text[range]);
            match Reference::parse(name) {
                Some(Reference::Context { key, path }) => self.check_context(key, path, &place),
                Some(Reference::Output { step, path }) => {
                    self.check_output(position, step, path, place)
                }
                Some(Reference::Ambient(Ambient::Env(name))) => {
                    self.check_variable(position, name, place)
                }
                Some(Reference::Ambient(_)) => {}
                Some(Reference::Item { .. }) if has_item => {}
                Some(Reference::Item { .. }) => {
                    let message =
                        "`{{item}}` has a value only in the `args` of a step with `for_each`";
                    self.compiler
                        .diagnostics
                        .report(Code::UnknownToken, place, message)
                        .help("add `for_each`");
                }
                None => {
                    let message = format!("nothing can supply `{{{{{name}}}}}`");
                    self.compiler
                        .diagnostics
                        .report(Code::UnknownToken, place, message)
                        .help(TOKENS);
                }
            }
        }
    }

    pub(super) fn check_condition(&mut self, position: usize, when: &str, at: Cursor<'_>) {
        let refuse = |compiler: &mut Compiler<'_>, cause: String| {
            compiler
                .diagnostics
                .report(
                    Code::BadWhen,
                    at,
                    format!("`when` is not a usable CEL expression: {cause}"),
                )
                .help(
                    "write it without `{{ }}`, like `ctx.depth == 'deep' && count.output.open > 0`",
                );
        };
        let reading = Condition::parse(when)
            .and_then(|it| it.read())
            .map_err(|cause| refuse(self.compiler, cause));
        let condition::Reading { paths, equalities, .. } = reading.unwrap_or_default();
        equalities.iter().for_each(|(path, literal)| self.check_equality(path, literal, at));
        for path in paths {
            let parts: Vec<_> = path.iter().map(String::as_str).collect();
            let dashed =
                || self.positions.keys().copied().find(|id| condition::variable(id) == parts[0]);
            match (
                &parts[..],
                self.positions.get_key_value(parts[0]).map(|it| *it.0).or_else(dashed),
            ) {
                (["ctx"], _) => {}
                (["ctx", key, rest @ ..], _) => {
                    self.check_context(key, &rest.join("."), &at.into())
                }
                ([name], None) if condition::is_type_name(name) => {}
                ([name, "output", rest @ ..], id) => {
                    self.check_output(position, id.unwrap_or(name), &rest.join("."), at.into())
                }
                _ => refuse(
                    self.compiler,
                    format!("`{}` is neither `ctx.KEY` nor `STEP.output`", parts.join(".")),
                ),
            }
        }
    }

    /// `ctx.dry != true` holds for the string `true`, and would run what was meant to be skipped.
    fn check_equality(&mut self, path: &[String], literal: &Value, at: Cursor<'_>) {
        let [root, key] = path else { return };
        let field = self.flow.field(key).filter(|it| root == "ctx" && !it.kind.admits(literal));
        let Some(kind) = field.map(|it| &it.kind) else { return };
        self.compiler
            .diagnostics
            .report(Code::BadWhen, at, format!("`ctx.{key}` is {kind}, so it is never {literal}"))
            .help("change the value, or the key's `type`");
    }

    fn check_context(&mut self, key: &str, path: &str, place: &Place) {
        let diagnostics = &mut self.compiler.diagnostics;
        match self.flow.field(key).map(|field| schemas::check_path(&field.kind.schema(), path)) {
            Some(Err(cause)) => drop(
                diagnostics
                    .report(Code::UnknownToken, place, format!("in `ctx.{key}`, {cause}"))
                    .help("change the path, or the key's `type`"),
            ),
            None if !self.flow.supplied_keys().any(|supplied| supplied == key) => {
                diagnostics
                    .report(
                        Code::UnknownToken,
                        place,
                        format!("`{key}` is not in `context_schema`"),
                    )
                    .suggest(key, self.flow.context.iter().map(|field| &field.name))
                    .help("declare it there");
            }
            Some(Ok(())) | None => {}
        }
    }

    fn check_output(&mut self, position: usize, id: &str, path: &str, place: Place) {
        let Some(quoted) = self.find(id, &place) else { return };
        let output = self.tools[quoted].as_ref().and_then(|tool| tool.signature.output.as_ref());
        let output = output.unwrap_or(&Value::Null);
        let checked = match self.specs[quoted].0.for_each {
            Some(_) => schemas::check_path(&json!({"type": "array", "items": output}), path),
            None => schemas::check_path(output, path),
        };
        if let Err(cause) = checked {
            self.compiler
                .diagnostics
                .report(Code::UnknownToken, &place, format!("in the output of `{id}`, {cause}"))
                .help("`piflowctl tools` shows what each tool gives");
        }
        self.quotes[position].push((quoted, place));
    }

    /// Arguments are in a run's journal, which each of its nodes that may read `{{RUN}}` can open.
    fn check_variable(&mut self, position: usize, name: &str, place: Place) {
        let is_workflow = self.tools[position].as_ref().is_some_and(|it| it.tool == Tool::Workflow);
        if is_workflow && is_secret_name(name) {
            let message = format!("as an argument, every node of the workflow could read `{name}`");
            self.compiler
                .diagnostics
                .report(Code::LiteralSecret, place, message)
                .help("name it in `contract.env` of the node that needs it");
        }
        self.flow.env.insert(name.into());
    }
}

/// A token with one closing brace, which would reach the tool as it is written.
fn unclosed_token(text: &str) -> Option<&str> {
    text.match_indices("{{").find_map(|(start, _)| {
        let rest = &text[start + "{{".len()..];
        let (name, after) = rest.split_at(rest.find(['{', '}'])?);
        let is_short = after.starts_with('}') && !after.starts_with("}}");
        let token = &text[start..=start + "{{".len() + name.len()];
        (is_short && Reference::parse(name.trim()).is_some()).then_some(token)
    })
}
