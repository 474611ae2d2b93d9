//! The shape of the graph: no cycles, and injected files that are there in time.

use std::collections::HashSet;

use indexmap::IndexMap;
use piflow_core::scope::with_parents;
use piflow_core::scope::{self, Entry};

use crate::diagnostic::{Code, Diagnostics};
use crate::source::Cursor;
use crate::template::compiler::{Compiler, varies};
use crate::template::graph::{Damage, Draft, Graph, paths};
use crate::template::order::Query;

/// Reports each cycle and cuts it, so that the checks that follow can run.
pub fn break_cycles(graph: &mut Graph, diagnostics: &mut Diagnostics) {
    graph.cut_cycles(|graph, cycle| {
        let (node, need) = (&graph[cycle[cycle.len() - 1]], &graph[cycle[0]]);
        let produced = paths(need.produced());
        let dep = node.at().key("deps").find(&|dep| need.at().key("id").text() == Some(dep));
        let file = node.node.ops.reads.iter().find(|it| produced.contains(&scope::normalize(it)));
        let (place, help) = match (dep, file) {
            (None, Some(file)) => (
                node.place_of("op", file),
                "remove this read: a node waits for the producer of what it reads",
            ),
            _ => (
                dep.unwrap_or(node.at().key("deps")).into(),
                "remove one dependency; to repeat work after a failure, use a `rerouteTo` action",
            ),
        };
        let message = format!("nodes wait for each other: {}", describe(graph, cycle));
        diagnostics.report(Code::Cycle, place, message).help(help);
    });
}

pub fn describe(graph: &Graph, cycle: &[usize]) -> String {
    const MOST_NAMED: usize = 8;
    let label = |&node: &usize| format!("`{}`", graph[node].label());
    let last = label(&cycle[cycle.len() - 1]);
    let mut labels: Vec<_> = cycle[..cycle.len() - 1].iter().take(MOST_NAMED).map(label).collect();
    labels.extend((cycle.len() - 1 > MOST_NAMED).then(|| "…".into()));
    labels.push(last.clone());
    format!("{last} → {}", labels.join(" → "))
}

/// Each entry of `inject` is readable, and its producer, if any, is upstream through `deps`.
pub fn check_injected(graph: &Graph, compiler: &mut Compiler<'_>) {
    let mut producers = IndexMap::<String, Vec<usize>>::new();
    let (mut queries, mut places) = (Vec::new(), Vec::new());
    for (node, draft) in graph.iter().enumerate() {
        check_readable(draft, compiler);
        for (path, at) in injected(draft) {
            if path.starts_with("{{RUN}}/") {
                let entry = producers.entry(scope::normalize(path));
                queries.push(Query { node, group: entry.index() });
                places.push(at);
                entry.or_default();
            }
        }
    }
    if queries.is_empty() {
        return;
    }
    for (node, draft) in graph.iter().enumerate() {
        for artifact in paths(draft.node.contract.artifacts.iter()) {
            producers.entry(artifact).and_modify(|nodes| nodes.push(node));
        }
    }
    let (files, producers): (Vec<_>, Vec<_>) = producers.into_iter().unzip();
    let (answers, damage) = (graph.follow(&producers, &queries), graph.damage());
    for ((query, at), upstream) in queries.into_iter().zip(places).zip(answers) {
        let producer = producers[query.group].iter().find(|&&producer| producer != query.node);
        if let (Some(&producer), false) = (producer, upstream || damage[query.node] == Damage::Deps)
        {
            let (file, producer) = (&files[query.group], graph[producer].label());
            let message = format!("`{file}` comes from `{producer}`, which is not upstream");
            let help = format!("add `{producer}` to `deps`");
            compiler.diagnostics.report(Code::MissingDep, at, message).help(help);
        }
    }
}

fn injected(draft: &Draft) -> impl Iterator<Item = (&str, Cursor<'_>)> {
    let list = draft.at().children().filter(|(key, _)| *key == Some("inject"));
    list.flat_map(|(_, list)| list.children()).filter_map(|(_, at)| Some((at.text()?, at)))
}

fn check_readable(draft: &Draft, compiler: &mut Compiler<'_>) {
    let contract = &draft.node.contract;
    if contract.full_access || draft.damage != Damage::None || injected(draft).next().is_none() {
        return;
    }
    let scopes = contract.read_scope.iter().chain(&contract.exec_reads).chain(&contract.exec_cwd);
    let readable: HashSet<String> = (scopes.chain(draft.node.write_scope()))
        .map(|entry| compiler.settle(Entry::parse(entry).base()))
        .collect();
    // A run may give such a scope any value.
    if readable.iter().any(|scope| varies(scope)) {
        return;
    }
    for (path, at) in injected(draft) {
        let file = compiler.settle(path);
        if !varies(&file) && !with_parents(&file).any(|it| readable.contains(it)) {
            let message = format!("`{path}` is injected, but lies outside the node's `readScope`");
            compiler
                .diagnostics
                .report(Code::InjectOutsideScope, at, message)
                .help("add it, or a folder that holds it, to `contract.readScope`");
        }
    }
}
