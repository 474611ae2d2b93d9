//! `elidePhases`: leaves out nodes, unless another needs what they make.

use std::collections::{BTreeSet, HashMap};

use piflow_core::scope;

use super::profile::Profile;
use crate::diagnostic::Code;
use crate::template::compiler::Compiler;
use crate::template::graph::{Graph, Sugar, paths};

/// The nodes to dissolve. They are stripped of their sugar, so they get no judges or candidates.
pub fn choose(
    graph: &mut Graph,
    profile: &Profile,
    compiler: &mut Compiler<'_>,
) -> BTreeSet<usize> {
    let is_elided = |&node: &usize| profile.elided_phases.contains(&graph[node].node.phase);
    let elided: BTreeSet<usize> = (0..graph.len()).filter(is_elided).collect();
    if elided.is_empty() {
        return elided;
    }
    let mut lost_files = HashMap::new();
    for &node in &elided {
        let draft = &mut graph[node];
        lost_files.extend(paths(draft.produced()).into_iter().map(|path| (path, node)));
        compiler.elided_channels.extend(draft.channels().map(|it| (it, draft.label().into())));
        draft.sugar = Sugar::default();
    }
    for node in (0..graph.len()).filter(|node| !elided.contains(node)) {
        let mut needed = Vec::new();
        for reroute in graph[node].reroutes() {
            let target = reroute.targets.iter().find(|target| elided.contains(target));
            needed
                .extend(target.map(|&it| (reroute.place.clone(), "the loop starts at".into(), it)));
        }
        for file in &graph[node].node.ops.reads {
            if let Some(&producer) = lost_files.get(&scope::normalize(file)) {
                let place = graph[node].place_of("inject", file);
                needed.push((place, format!("`{file}` comes from"), producer));
            }
        }
        for (place, what, lost) in needed {
            let lost = &graph[lost].node;
            let message = format!("{what} `{}`, which the profile leaves out", lost.label);
            compiler
                .diagnostics
                .report(Code::ElidedOutput, place, message)
                .help(format!("take `{}` out of `elidePhases`", lost.phase));
        }
    }
    elided
}
