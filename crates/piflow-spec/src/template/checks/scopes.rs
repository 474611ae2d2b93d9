//! Write scopes: apart within a stage, and clear of what no node may write.

use std::collections::HashMap;
use std::path::Path;

use piflow_core::scope::with_parents;
use piflow_core::scope::{self, Entry};
use piflow_core::token::{self, Token};

use super::schemas::transform_targets;
use crate::diagnostic::{Code, Diagnostics};
use crate::source::Cursor;
use crate::template::compiler::Compiler;
use crate::template::graph::{Damage, Draft, Graph};

/// Under the workspace, besides the template.
const NEVER_WRITABLE: [&str; 3] = [".harness", ".git/hooks", ".git/config"];
/// What the jail keeps from a node when it lies directly in a granted folder.
const GUARDED_NAMES: [&str; 5] = [".piflow", ".git", ".pi", ".harness", ".mcp.json"];

pub fn check_shared_owns(graph: &Graph, diagnostics: &mut Diagnostics) {
    let (stages, damage) = (graph.stages(), graph.damage());
    // A subworkflow's node is replaced, contract and all.
    let nodes = graph.iter().enumerate().filter(|(_, draft)| draft.sugar.subworkflow.is_none());
    let claims: Vec<(usize, &str, String)> = nodes
        .filter(|(node, _)| damage[*node] < Damage::Deps)
        .flat_map(|(node, draft)| draft.node.contract.owns.iter().map(move |it| (node, &**it)))
        .map(|(node, entry)| (node, entry, scope::normalize(entry.trim_end_matches(['*', '/']))))
        .collect();
    let mut first_claims = HashMap::new();
    for (node, entry, path) in &claims {
        first_claims.entry((stages[*node], path.as_str())).or_insert((*node, *entry));
    }
    for (node, entry, path) in &claims {
        let mut around = with_parents(path).filter_map(|it| first_claims.get(&(stages[*node], it)));
        if let Some(&(other, other_entry)) = around.find(|(other, _)| other != node) {
            let (draft, other) = (&graph[*node], &graph[other]);
            let (one, two) = (draft.label(), other.label());
            let message = format!("`{one}` and `{two}` run side by side, and both own `{entry}`");
            diagnostics
                .report(Code::SharedOwns, owned(draft, entry), message)
                .also(owned(other, other_entry), format!("`{two}` owns it here"))
                .help("give each its own folder, or make one depend on the other");
        }
    }
}

fn owned<'a>(draft: &'a Draft, entry: &str) -> Cursor<'a> {
    let owns = draft.at().key("contract").key("owns");
    owns.find(&|it| it == entry).unwrap_or(owns)
}

pub fn check_writes(graph: &Graph, compiler: &mut Compiler<'_>) {
    let mut guarded = HashMap::new();
    for draft in graph.iter() {
        let contract = &draft.node.contract;
        let scopes = contract.owns.iter().chain(&contract.scratch).map(|entry| (&**entry, true));
        let files = draft.produced().map(|it| &**it).chain(transform_targets(draft));
        for (entry, is_scope) in scopes.chain(files.map(|file| (file, false))) {
            let base = compiler.settle(Entry::parse(entry).base());
            if let Some((problem, help)) = forbidden(entry, &base, draft, compiler) {
                let place = draft.place_of("contract", entry);
                let message = format!("`{entry}` {problem}");
                compiler.diagnostics.report(Code::ForbiddenWrite, place, message).help(help);
                continue;
            }
            let may_hold_more = base.is_empty() || (is_scope && base.starts_with('/'));
            if contract.full_access || !may_hold_more {
                continue;
            }
            let held = guarded.entry(base).or_insert_with_key(|it| guarded_in(it, &compiler.root));
            if let Some(held) = held {
                let message = format!(
                    "`{entry}` takes in {held}, which no node may write, so the node cannot \
                    create, rename or delete anything directly in that folder"
                );
                compiler
                    .diagnostics
                    .report(Code::NarrowedScope, draft.place_of("contract", entry), message)
                    .help("own a subfolder, such as `out/**`, or name each new file");
            }
        }
    }
}

fn forbidden(
    entry: &str,
    base: &str,
    draft: &Draft,
    compiler: &Compiler<'_>,
) -> Option<(String, &'static str)> {
    let workspace = compiler.options.workspace.to_string_lossy();
    let from_workspace =
        entry.starts_with("{{") && token::tokens(entry).next() == Some(Token::Workspace);
    if scope::contains("..", base) {
        let help = "to write in the project, start the path with `{{WORKSPACE}}/`";
        return Some(("leads out of the run folder".into(), help));
    }
    if from_workspace && !scope::contains(&workspace, base) {
        return Some(("leads out of the workspace".into(), "write the absolute path"));
    }
    let mut templates = [&compiler.root, &draft.node.origin.template].into_iter();
    let in_workspace = scope::below(&workspace, base).unwrap_or_default();
    let inside = if scope::contains(".pi", base) {
        "`.pi/`, the run's record".into()
    } else if templates.any(|template| Path::new(base).starts_with(template)) {
        "the template".into()
    } else {
        format!("`{}`", NEVER_WRITABLE.iter().find(|it| scope::contains(it, in_workspace))?)
    };
    Some((format!("is inside {inside}, which no node may write"), "choose a path such as `out/…`"))
}

fn guarded_in(folder: &str, template: &Path) -> Option<String> {
    if folder.is_empty() {
        return Some("the run's `.pi/`".into());
    }
    let name = || GUARDED_NAMES.iter().find(|name| Path::new(folder).join(name).exists());
    if template.starts_with(folder) {
        Some("the template".into())
    } else {
        name().map(|name| format!("`{name}`"))
    }
}
