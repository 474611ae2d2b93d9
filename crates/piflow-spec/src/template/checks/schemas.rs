//! Schema files can be read and used, where that can be known before a run.

use std::collections::HashSet;

use piflow_core::json_schema::Schema;
use piflow_core::plan::{Check, StepBody};
use piflow_core::scope::with_parents;
use piflow_core::scope::{self, Entry};
use piflow_core::token::{self, Text, Token};

use crate::diagnostic::Code;
use crate::source::{Document, Place, Source};
use crate::template::compiler::{Compiler, varies};
use crate::template::graph::{Draft, Graph};

pub fn check(graph: &Graph, compiler: &mut Compiler<'_>) {
    let uses: Vec<(&Draft, &Text)> = graph
        .iter()
        .flat_map(|draft| schema_paths(draft).map(move |path| (draft, path)))
        .filter(|(_, path)| !varies(path) && !token::tokens(path).any(|it| it == Token::Run))
        .collect();
    if uses.is_empty() {
        return;
    }
    let writable: HashSet<String> =
        graph.iter().flat_map(written).map(|it| compiler.settle(Entry::parse(it).base())).collect();
    let mut usable = HashSet::new();
    for (draft, written) in uses {
        let path = compiler.settle(written);
        let file = scope::absolute(&compiler.options.workspace.to_string_lossy(), &path);
        let made_by_the_run =
            with_parents(&path).chain(with_parents(&file)).any(|it| writable.contains(it));
        if !made_by_the_run
            && !usable.contains(&file)
            && is_usable(&file, written, draft.place_of("contract", written), compiler)
        {
            usable.insert(file);
        }
    }
}

fn schema_paths(draft: &Draft) -> impl Iterator<Item = &Text> {
    let of_checks = draft.node.ops.all_checks().filter_map(Check::schema_path);
    draft.node.contract.schema.iter().chain(of_checks)
}

fn written(draft: &Draft) -> impl Iterator<Item = &str> {
    draft.node.write_scope().map(|entry| &**entry).chain(transform_targets(draft))
}

pub fn transform_targets(draft: &Draft) -> impl Iterator<Item = &str> {
    draft.node.ops.steps.iter().flat_map(|step| match &step.body {
        StepBody::Transform(transform) => transform.targets(),
        StepBody::Run(_) => Vec::new(),
    })
}

fn is_usable(file: &str, written: &str, place: Place, compiler: &mut Compiler<'_>) -> bool {
    let diagnostics = &mut compiler.diagnostics;
    let help = "a relative path is under the workspace; write `{{RUN}}/…` for a file of the run";
    let source = Source::read(file.as_ref())
        .map_err(|it| it.report(&place, &format!("the schema `{written}`"), help, diagnostics));
    let Some(document) = source.ok().and_then(|it| Document::parse_json(it, diagnostics)) else {
        return false;
    };
    let Err(problem) = Schema::new(&document.tree.to_value()) else { return true };
    diagnostics
        .report(Code::BadSchema, place, format!("`{written}` is not a usable schema: {problem}"))
        .help("write JSON Schema 2020-12, with no `$ref` to other files");
    false
}
