//! Subworkflows: a node stands for the nodes of another template.
//!
//! [`load`] compiles the child and leaves the node as its stand-in, reading and producing what the
//! child does. File edges, judges and profiles then treat the child as one node, until [`splice`].

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use piflow_core::plan::{Contract, Ops, Work};
use piflow_core::scope;

use super::profile::Profile;
use super::rename::Renaming;
use crate::diagnostic::Code;
use crate::limits;
use crate::template::compiler::Compiler;
use crate::template::graph::{Damage, Draft, Graph, paths};
use crate::template::{expand, load, lower_and_check};

/// The compiled children, each with the index of its stand-in.
pub fn load(graph: &mut Graph, compiler: &mut Compiler<'_>) -> Vec<(usize, Graph)> {
    let folders: Vec<(usize, PathBuf)> = (graph.iter_mut().enumerate())
        .filter_map(|(node, draft)| Some((node, folder(draft, compiler)?)))
        .collect();
    if folders.is_empty() {
        return Vec::new();
    }
    let mut uses = HashMap::<&PathBuf, usize>::new();
    folders.iter().for_each(|(_, folder)| *uses.entry(folder).or_default() += 1);
    let read = paths(graph.iter().flat_map(|draft| &draft.node.ops.reads));
    let mut children = Vec::new();
    for (node, folder) in &folders {
        let stand_in = &mut graph[*node];
        let Some(template) = load::template(folder, compiler) else {
            stand_in.damage = stand_in.damage.max(Damage::Body);
            continue;
        };
        compiler.open_templates.push(folder.clone());
        let mut child = lower_and_check(&template, &Profile::default(), Some(stand_in), compiler);
        expand(&mut child, &Profile::default(), compiler);
        compiler.open_templates.pop();
        let roots = child.iter().filter(|draft| draft.needs.is_empty()).count();
        if !compiler.may_grow(roots * stand_in.needs.len() * limits::EDGE_BYTES, stand_in.at()) {
            stand_in.damage = stand_in.damage.max(Damage::Body);
            continue;
        }
        let inputs = Renaming::apply(stand_in, &mut child, uses[folder] > 1, compiler);
        check_declared(stand_in, &child, &read, compiler);
        stand_in_for(stand_in, &child);
        stand_in.node.ops.reads.extend(inputs);
        children.push((*node, child));
    }
    children
}

/// Puts each child where its stand-in is, and returns the stand-ins, to be dissolved.
pub fn splice(graph: &mut Graph, children: Vec<(usize, Graph)>) -> Vec<usize> {
    let mut roots_of = HashMap::new();
    for (stand_in, child) in children {
        // An elided stand-in has lost its sugar.
        if graph[stand_in].sugar.subworkflow.is_none() || child.is_empty() {
            continue;
        }
        let (offset, consumers) = (graph.len(), child.consumers());
        let needs = std::mem::take(&mut graph[stand_in].needs);
        let roots: &mut Vec<usize> = roots_of.entry(stand_in).or_default();
        for (mut draft, consumers) in child.into_iter().zip(consumers) {
            draft.renumber(|index| Some(offset + index));
            if draft.needs.is_empty() {
                draft.needs.clone_from(&needs);
                roots.push(graph.len());
            }
            let index = graph.add(draft);
            graph[stand_in].needs.extend(consumers.is_empty().then_some(index));
        }
    }
    for reroute in graph.iter_mut().flat_map(Draft::reroutes) {
        let roots = |target: &usize| roots_of.get(target).cloned().unwrap_or(vec![*target]);
        reroute.targets = reroute.targets.iter().flat_map(roots).collect();
    }
    roots_of.into_keys().collect()
}

/// The folder of the node's child, if it has one that may be entered.
fn folder(draft: &mut Draft, compiler: &mut Compiler<'_>) -> Option<PathBuf> {
    let reference = &draft.sugar.subworkflow.as_ref()?.reference;
    let found = compiler.root.join(&**reference).canonicalize().ok();
    let (code, message, help) = match found.filter(|folder| folder.join("meta.json").exists()) {
        None => (
            Code::UnreadableFile,
            format!("there is no template at `{reference}`"),
            "name the folder that holds its `meta.json`, relative to the top-level template",
        ),
        Some(folder) if compiler.open_templates.contains(&folder) => (
            Code::SubworkflowCycle,
            format!("the template at `{reference}` would contain itself"),
            "to repeat work after a failure, use a `rerouteTo` action",
        ),
        Some(_) if compiler.open_templates.len() > limits::SUBWORKFLOW_DEPTH => (
            Code::Limit,
            format!("subworkflows are nested more than {} deep", limits::SUBWORKFLOW_DEPTH),
            "move this template's nodes into the one that uses it",
        ),
        Some(folder) => return Some(folder),
    };
    compiler.diagnostics.report(code, draft.at().key("subworkflow").key("ref"), message).help(help);
    draft.damage = draft.damage.max(Damage::Body);
    None
}

fn check_declared(
    stand_in: &Draft,
    child: &Graph,
    read: &BTreeSet<String>,
    compiler: &mut Compiler,
) {
    let produced = paths(child.iter().flat_map(Draft::produced));
    let is_whole = child.iter().all(|draft| draft.damage == Damage::None);
    for file in stand_in.produced() {
        let path = scope::normalize(file);
        if read.contains(&path) && !produced.contains(&path) && is_whole {
            let message = format!("another node reads `{file}`, but the child does not produce it");
            compiler
                .diagnostics
                .report(Code::MissingOutput, stand_in.place_of("contract", file), message)
                .help("map one of the child's files to it in `subworkflow.outputs`");
        }
    }
    let ops = &stand_in.node.ops;
    let work = ops.steps.len() + ops.seeds.len() + ops.promotes.len();
    // A run must not pass because what could have failed it was dropped.
    let (code, message) = if ops.all_checks().count() + ops.commands().count() > 0 {
        (
            Code::ConflictingKeys,
            "the node's own checks, commands and execution gates would never run",
        )
    } else if work > 0 || stand_in.sugar.reroute.is_some() {
        (Code::NoEffect, "the node's own ops are discarded")
    } else {
        return;
    };
    compiler
        .diagnostics
        .report(code, stand_in.at().name("subworkflow"), message)
        .help("move them to a node that depends on this one");
}

/// Keeps of the node what a judge or a person needs to review the child's work.
fn stand_in_for(stand_in: &mut Draft, child: &Graph) {
    let nodes = || child.iter().map(|draft| &draft.node);
    let produced = paths(child.iter().flat_map(Draft::produced));
    let node = &mut stand_in.node;
    let mut artifacts = std::mem::take(&mut node.contract.artifacts);
    artifacts.retain(|file| produced.contains(&scope::normalize(file)));
    if artifacts.is_empty() {
        artifacts = nodes().flat_map(|node| &node.contract.artifacts).cloned().collect();
    }
    let read_scope = std::mem::take(&mut node.contract.read_scope);
    node.work = Work::Programmatic;
    node.contract = Contract { artifacts, read_scope, ..Contract::default() };
    node.ops = Ops {
        reads: nodes().chain([&*node]).flat_map(|node| &node.ops.reads).cloned().collect(),
        writes: produced.into_iter().map(Into::into).collect(),
        ..Ops::default()
    };
    stand_in.sugar.reroute = None;
}
