//! The graph that the passes rewrite. Nodes refer to each other by their index in it.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;

use piflow_core::plan::{Consequence, Edge, ModelChoice, Node, Origin, Question, answer_channel};
use piflow_core::scope;
use piflow_core::token::Text;

use super::authoring::{Fusion, Subworkflow};
use super::compiler::Compiler;
use super::names::Ids;
use crate::diagnostic::{Code, Diagnostics};
use crate::limits;
use crate::source::{Cursor, Document, Place, Source};

/// Free of cycles between passes.
#[derive(Default)]
pub struct Graph(Vec<Draft>);

#[derive(Clone)]
pub struct Draft {
    /// Its `stage` and `needs` are filled in last.
    pub node: Node,
    pub needs: BTreeSet<usize>,
    pub sugar: Sugar,
    /// The `node.json` that it came from, directly or not.
    pub file: Rc<Document>,
    pub prose: Option<Rc<Source>>,
    pub rank: Rank,
    pub damage: Damage,
}

/// What errors have cost a node. That something is absent proves nothing if it may have been lost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Damage {
    None,
    /// It may promote, produce or read more than is known.
    Body,
    /// Its place in the graph is uncertain too.
    Deps,
}

/// The order within a stage.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// Judges, approvals and clones follow the other nodes.
    pub late: bool,
    /// That of the top-level node folder that it came from.
    pub position: usize,
}

/// What a node asks of later passes.
#[derive(Clone, Default)]
pub struct Sugar {
    pub judge: Option<Box<Judge>>,
    pub approval: Option<Box<Approval>>,
    pub fusion: Option<Box<Fusion>>,
    pub subworkflow: Option<Box<Subworkflow>>,
    pub reroute: Option<Box<Reroute>>,
}

#[derive(Clone)]
pub struct Judge {
    pub tier: String,
    pub rubric: String,
    pub threshold: Option<String>,
    pub on_fail: Consequence,
    pub reroute: Option<Reroute>,
}

/// A question that needs a node of its own, because others stand between it and the work.
#[derive(Clone)]
pub struct Approval {
    pub question: Question,
    pub reroute: Option<Reroute>,
}

/// A loop that ends at the node that carries it.
#[derive(Clone)]
pub struct Reroute {
    /// Where a round starts: one node, or the roots of the subworkflow that replaced it.
    pub targets: Vec<usize>,
    /// Counting the first.
    pub rounds: u32,
    pub evidence: Vec<Text>,
    /// The id of a node, and the model that it uses in the last round.
    pub escalation: Option<(String, ModelChoice)>,
    pub place: Place,
}

impl Draft {
    /// A node that serves this one, labelled `<label>__<role>`, with nothing to do yet.
    pub fn companion(&self, role: &str, ids: &mut Ids) -> Self {
        let Node { id, label, phase, origin, timeout_ms, queue, .. } = &self.node;
        let (template, folder) = (origin.template.clone(), origin.folder.clone());
        let node = Node {
            id: ids.claim(&format!("{id}-{role}")),
            label: format!("{label}__{role}"),
            phase: phase.clone(),
            origin: Origin { template, folder, ..Origin::default() },
            timeout_ms: *timeout_ms,
            queue: queue.clone(),
            ..Node::default()
        };
        Self {
            node,
            needs: BTreeSet::new(),
            sugar: Sugar::default(),
            file: self.file.clone(),
            prose: self.prose.clone(),
            ..*self
        }
    }

    /// What a copy counts towards [`limits::PLAN_BYTES`].
    pub fn bytes(&self) -> usize {
        let prompt = self.node.agent().map_or(0, |agent| agent.prompt.len());
        self.file.source.text.len() + prompt + self.needs.len() * limits::EDGE_BYTES
    }

    pub fn label(&self) -> &str {
        &self.node.label
    }

    pub fn at(&self) -> Cursor<'_> {
        self.file.root()
    }

    /// Where the node's file has `text`, looking first under `key`; failing that, its id.
    pub fn place_of(&self, key: &str, text: &str) -> Place {
        let search = |matches: &dyn Fn(&str) -> bool| {
            self.at().key(key).find(matches).or_else(|| self.at().find(matches))
        };
        let found = search(&|it| it == text).or_else(|| search(&|it| it.contains(text)));
        found.unwrap_or(self.at().key("id")).into()
    }

    pub fn produced(&self) -> impl Iterator<Item = &Text> {
        self.node.contract.artifacts.iter().chain(&self.node.ops.writes)
    }

    /// The state channels that later nodes can use because of this one.
    pub fn channels(&self) -> impl Iterator<Item = String> {
        let question = self.node.question.as_ref();
        let answer = question.or(self.sugar.approval.as_ref().map(|it| &it.question));
        let promotes = self.node.ops.promotes.iter().map(|promote| promote.channel.clone());
        promotes.chain(answer.map(|question| answer_channel(&question.asked_as)))
    }

    pub fn reroutes(&mut self) -> impl Iterator<Item = &mut Reroute> {
        let Sugar { judge, approval, reroute, .. } = &mut self.sugar;
        let judge = judge.as_mut().and_then(|judge| judge.reroute.as_mut());
        let approval = approval.as_mut().and_then(|approval| approval.reroute.as_mut());
        reroute.as_deref_mut().into_iter().chain(judge).chain(approval)
    }

    /// Rewrites every reference to another node, dropping those mapped to `None`.
    pub fn renumber(&mut self, new_index: impl Fn(usize) -> Option<usize>) {
        self.needs = self.needs.iter().copied().filter_map(&new_index).collect();
        for reroute in self.reroutes() {
            reroute.targets = reroute.targets.iter().copied().filter_map(&new_index).collect();
        }
    }
}

impl Graph {
    pub fn add(&mut self, draft: Draft) -> usize {
        self.0.push(draft);
        self.0.len() - 1
    }

    /// Removes nodes. Whoever needed one needs what it needed.
    pub fn dissolve(&mut self, nodes: impl Iterator<Item = usize>, compiler: &mut Compiler<'_>) {
        let gone: BTreeSet<usize> = nodes.collect();
        if gone.is_empty() {
            return;
        }
        for index in self.upstream_first() {
            let lost: Vec<usize> = self[index].needs.intersection(&gone).copied().collect();
            let inherited: BTreeSet<usize> =
                lost.iter().flat_map(|&need| &self[need].needs).copied().collect();
            if !compiler.may_grow(inherited.len() * limits::EDGE_BYTES, self[index].at()) {
                break;
            }
            self[index].needs.extend(inherited);
            self[index].needs.retain(|need| !gone.contains(need));
        }
        let mut new_index = vec![None; self.len()];
        for (index, draft) in std::mem::take(&mut self.0).into_iter().enumerate() {
            if !gone.contains(&index) {
                new_index[index] = Some(self.add(draft));
            }
        }
        self.iter_mut().for_each(|draft| draft.renumber(|index| new_index[index]));
    }

    /// The nodes of the plan: staged, sorted, and with the files on their edges.
    pub fn into_nodes(self, diagnostics: &mut Diagnostics) -> Vec<Node> {
        let stages = self.stages();
        let ids: Vec<String> = self.iter().map(|draft| draft.node.id.clone()).collect();
        let produced: Vec<_> = self.iter().map(|draft| paths(draft.produced())).collect();
        let mut ranked = Vec::with_capacity(self.len());
        for (mut draft, stage) in self.into_iter().zip(stages) {
            if draft.node.id.len() > limits::ID_BYTES {
                let message = format!("a node's id has more than {} characters", limits::ID_BYTES);
                diagnostics
                    .report(Code::Limit, draft.at().key("id"), message)
                    .help("shorten it; subworkflows, judges and rounds add to its length");
            }
            let reads = paths(draft.node.ops.reads.iter());
            let edge = |&need: &usize| Edge {
                from: ids[need].clone(),
                files: reads.intersection(&produced[need]).cloned().collect(),
            };
            draft.node.needs = draft.needs.iter().map(edge).collect();
            draft.node.stage = stage;
            ranked.push((draft.rank, draft.node));
        }
        ranked.sort_by_cached_key(|(rank, node)| (node.stage, *rank));
        ranked.into_iter().map(|(_, node)| node).collect()
    }
}

/// The distinct paths among `texts`, normalized.
pub fn paths<'a>(texts: impl Iterator<Item = &'a Text>) -> BTreeSet<String> {
    texts.map(|text| scope::normalize(text)).collect()
}

impl Deref for Graph {
    type Target = [Draft];

    fn deref(&self) -> &[Draft] {
        &self.0
    }
}

impl DerefMut for Graph {
    fn deref_mut(&mut self) -> &mut [Draft] {
        &mut self.0
    }
}

impl FromIterator<Draft> for Graph {
    fn from_iter<I: IntoIterator<Item = Draft>>(drafts: I) -> Self {
        Self(drafts.into_iter().collect())
    }
}

impl IntoIterator for Graph {
    type Item = Draft;
    type IntoIter = std::vec::IntoIter<Draft>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
