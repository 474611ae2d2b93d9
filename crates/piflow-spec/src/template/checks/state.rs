//! State channels: promoted before they are used, and never set twice at once.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexMap;
use piflow_core::plan::Reducer;
use piflow_core::token::Token;

use crate::diagnostic::{Code, Diagnostics};
use crate::source::Place;
use crate::template::compiler::Compiler;
use crate::template::graph::{Damage, Draft, Graph};
use crate::template::order::Query;

pub fn check(graph: &Graph, compiler: &mut Compiler<'_>) {
    check_uses(graph, compiler);
    check_parallel_sets(graph, &mut compiler.diagnostics);
}

fn check_uses(graph: &Graph, compiler: &mut Compiler<'_>) {
    let mut promoters = IndexMap::<String, Vec<usize>>::new();
    let mut queries = Vec::new();
    for (node, draft) in graph.iter().enumerate() {
        draft.channels().for_each(|channel| promoters.entry(channel).or_default().push(node));
        let mut groups = BTreeSet::new();
        draft.node.each_token(&mut |token| {
            if let Token::State(channel) = token {
                let entry = promoters.entry(channel.into());
                groups.insert(entry.index());
                entry.or_default();
            }
        });
        queries.extend(groups.into_iter().map(|group| Query { node, group }));
    }
    let (channels, promoters): (Vec<_>, Vec<_>) = promoters.into_iter().unzip();
    let (answers, damage) = (graph.follow(&promoters, &queries), graph.damage());
    for (Query { node, group }, _) in queries.into_iter().zip(answers).filter(|(_, met)| !met) {
        let channel = &channels[group];
        let (place, token) = (use_of(&graph[node], channel), format!("`{{{{state.{channel}}}}}`"));
        if let Some(elided) = compiler.elided_channels.get(channel) {
            let message = format!("{token} comes from `{elided}`, which the profile leaves out");
            compiler
                .diagnostics
                .report(Code::ElidedOutput, place, message)
                .help("take that node's phase out of `elidePhases`");
        } else if damage[node] == Damage::None {
            let message = format!("no node upstream promotes {token}");
            let reported = compiler.diagnostics.report(Code::UnpromotedState, place, message);
            let promoted = channels.iter().zip(&promoters).filter(|(_, by)| !by.is_empty());
            match promoters[group].iter().find(|&&promoter| promoter != node) {
                Some(&other) => reported.help(format!("add `{}` to `deps`", graph[other].label())),
                None => reported
                    .suggest(channel, promoted.map(|(it, _)| it).filter(|it| *it != channel))
                    .help("add a `promote` to a node that this one depends on"),
            };
        }
    }
}

fn use_of(draft: &Draft, channel: &str) -> Place {
    let name = format!("state.{channel}");
    let in_prose = |end| draft.prose.as_ref()?.find(&format!("{name}{end}"));
    match in_prose("}}").or_else(|| in_prose(" ")) {
        Some(Place::Span(source, span)) => Place::Span(source, span.start..span.start + name.len()),
        Some(Place::File(_)) | None => draft.place_of("contract", &name),
    }
}

fn check_parallel_sets(graph: &Graph, diagnostics: &mut Diagnostics) {
    let mut first_writes = HashMap::new();
    let nodes = graph.iter().zip(graph.stages()).zip(graph.damage());
    for ((draft, stage), _) in nodes.filter(|(_, damage)| *damage < Damage::Deps) {
        for promote in &draft.node.ops.promotes {
            let channel = &promote.channel;
            let Some(&(first, reducer)) = first_writes.get(&(stage, channel)) else {
                first_writes.insert((stage, channel), (draft, promote.reducer));
                continue;
            };
            if [reducer, promote.reducer].contains(&Reducer::Set) {
                let (one, two) = (draft.label(), first.label());
                let message = format!(
                    "`{one}` and `{two}` promote to `{channel}` in the same stage, and `set` would \
                    lose one value"
                );
                diagnostics
                    .report(Code::ParallelSet, promote_of(draft, channel), message)
                    .also(promote_of(first, channel), "the other promote")
                    .help("use `append` or `deepMerge` on both, or two channels");
            }
        }
    }
}

fn promote_of(draft: &Draft, channel: &str) -> Place {
    let in_hooks = draft.at().key("hooks").children().any(|(key, _)| key == Some("promote"));
    draft.place_of(if in_hooks { "hooks" } else { "op" }, channel)
}
