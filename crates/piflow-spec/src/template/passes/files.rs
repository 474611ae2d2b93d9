//! File edges: a node waits for the producer of each file that it reads.

use std::collections::HashMap;

use piflow_core::scope;

use crate::diagnostic::{Code, Diagnostics};
use crate::template::checks::structure::break_cycles;
use crate::template::graph::Graph;

pub fn link(graph: &mut Graph, diagnostics: &mut Diagnostics) {
    let producers = producers(graph, diagnostics);
    for (node, draft) in graph.iter_mut().enumerate() {
        let reads = draft.node.ops.reads.iter();
        let found = reads.filter_map(|file| producers.get(&scope::normalize(file)).copied());
        draft.needs.extend(found.filter(|&producer| producer != node));
    }
    break_cycles(graph, diagnostics);
}

fn producers(graph: &Graph, diagnostics: &mut Diagnostics) -> HashMap<String, usize> {
    let mut producers = HashMap::new();
    for (node, draft) in graph.iter().enumerate() {
        for file in draft.produced() {
            let (first, first_file) =
                *producers.entry(scope::normalize(file)).or_insert((node, file));
            if first == node {
                continue;
            }
            let first = &graph[first];
            let help = if [draft, first].iter().any(|it| it.sugar.subworkflow.is_some()) {
                "give the file another name in `subworkflow.outputs`"
            } else {
                "give each node its own file; to edit another's, list it in `owns` only"
            };
            let (one, two) = (draft.label(), first.label());
            let message = format!("`{one}` and `{two}` both produce `{file}`");
            diagnostics
                .report(Code::TwoProducers, draft.place_of("contract", file), message)
                .also(first.place_of("contract", first_file), "the other producer")
                .help(help);
        }
    }
    producers.into_iter().map(|(path, (node, _))| (path, node)).collect()
}
