//! The part of a plan that scheduling and reporting need. It is journalled, so a run folder can be
//! read without its workflow.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::plan::{
    Consequence, ModelChoice, Node, OnError, Plan, ReturnMode, Session, StepBody, Transform,
    VerdictRule, When, answer_channel,
};
use crate::scope::Entry;
use crate::token::{Text, Token};

/// The position of a node in its plan and graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NodeIx(pub u32);

/// Sorted by stage, like the plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Graph(pub Vec<Vertex>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Vertex {
    pub id: Arc<str>,
    pub label: String,
    pub phase: String,
    pub stage: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Vec<NodeIx>,
    /// As authored, like the other paths here.
    #[serde(skip_serializing_if = "is_default")]
    pub artifacts: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Vec<(Claim, String)>,
    /// The state channels that it reads.
    #[serde(skip_serializing_if = "is_default")]
    pub uses: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub promotes: Vec<String>,
    pub runs_process: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub retry: RetryPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub question: Option<QuestionPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub round: Option<RoundLinks>,
    /// Another round follows when this node is blocked.
    #[serde(skip_serializing_if = "is_default")]
    pub reroutes: bool,
    /// Its own verdict can block it.
    #[serde(skip_serializing_if = "is_default")]
    pub judges: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub notify: Option<When>,
    /// The nodes after it run although it has failed.
    #[serde(skip_serializing_if = "is_default")]
    pub may_fail: bool,
    pub config: NodeConfig,
}

/// How a node uses a path, which settles who may run beside it and who comes after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Claim {
    /// Exclusive, and ordered by stage.
    Write,
    /// Exclusive, in any order.
    Scratch,
    /// Shared, and ordered by stage.
    Fold,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RetryPolicy {
    pub retries: u32,
    pub feedback: Option<Session>,
    pub on_warn: bool,
    pub escalates: bool,
    pub is_unrepeatable: bool,
    /// See [`Node::effects`].
    #[serde(skip_serializing_if = "is_default")]
    pub has_effects: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QuestionPolicy {
    pub asked_as: String,
    pub on_refusal: Consequence,
    pub retry_on_refusal: bool,
    /// Absent when a promote already uses the name.
    pub channel: Option<String>,
}

/// See [`crate::plan::Round`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoundLinks {
    pub number: u32,
    pub after: NodeIx,
    pub replaces: NodeIx,
}

/// Settings that reports show.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeConfig {
    pub programmatic: bool,
    pub timeout_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub agent_type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub return_mode: Option<ReturnMode>,
    #[serde(skip_serializing_if = "is_default")]
    pub full_access: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub read_scope: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub owns: Vec<String>,
}

impl NodeIx {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Graph {
    pub fn of(plan: &Plan) -> Self {
        let positions: HashMap<_, _> =
            plan.nodes.iter().zip(0..).map(|(node, at)| (node.id.as_str(), NodeIx(at))).collect();
        let promotes = plan.nodes.iter().flat_map(|node| &node.ops.promotes);
        let promoted = promotes.map(|promote| promote.channel.as_str()).collect();
        let mut graph =
            Self(plan.nodes.iter().map(|node| Vertex::of(node, &positions, &promoted)).collect());
        for at in 0..graph.0.len() {
            if let Some(round) = graph.0[at].round {
                graph.0[round.after.index()].reroutes = true;
            }
        }
        graph
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeIx, &Vertex)> {
        self.0.iter().enumerate().map(|(at, vertex)| (NodeIx(at as u32), vertex))
    }

    pub fn find(&self, id: &str) -> Option<NodeIx> {
        self.iter().find(|(_, vertex)| &*vertex.id == id).map(|(node, _)| node)
    }

    /// Whether it has the order that the scheduler relies on, and ids that can name folders. One
    /// from a journal may have been written by anybody.
    pub fn is_sound(&self) -> bool {
        self.iter().all(|(node, vertex)| {
            let before = &self.0[..node.index()];
            let is_earlier = |other: &NodeIx| {
                before.get(other.index()).is_some_and(|it| it.stage < vertex.stage)
            };
            let step = vertex.stage.checked_sub(before.last().map_or(0, |it| it.stage));
            step.is_some_and(|step| step <= u32::from(!before.is_empty()))
                && vertex.needs.iter().all(is_earlier)
                && vertex.round.is_none_or(|it| it.after < node && it.replaces < node)
                && !matches!(&*vertex.id, "" | "." | "..")
                && !vertex.id.contains(|c: char| c == '/' || c.is_control())
        })
    }

    pub fn stage_count(&self) -> u32 {
        self.0.last().map_or(0, |vertex| vertex.stage + 1)
    }

    pub fn stage(&self, stage: u32) -> impl Iterator<Item = NodeIx> + use<> {
        let start = |stage| self.0.partition_point(|vertex| vertex.stage < stage) as u32;
        (start(stage)..start(stage + 1)).map(NodeIx)
    }

    /// The earlier clones of a node, nearest first, ending with the authored one.
    pub fn replaced_by(&self, node: NodeIx) -> impl Iterator<Item = NodeIx> {
        let before = |node: &NodeIx| self[*node].round.map(|round| round.replaces);
        std::iter::successors(before(&node), before)
    }
}

impl std::ops::Index<NodeIx> for Graph {
    type Output = Vertex;

    fn index(&self, node: NodeIx) -> &Vertex {
        &self.0[node.index()]
    }
}

impl Vertex {
    fn of(node: &Node, positions: &HashMap<&str, NodeIx>, promoted: &BTreeSet<&str>) -> Self {
        let mut uses = BTreeSet::new();
        node.each_token(&mut |token| {
            if let Token::State(channel) = token {
                uses.insert(channel.to_owned());
            }
        });
        let question = node.question.as_ref().map(|question| QuestionPolicy {
            asked_as: question.asked_as.clone(),
            on_refusal: question.on_refusal,
            retry_on_refusal: question.retry_on_refusal,
            channel: Some(answer_channel(&question.asked_as))
                .filter(|channel| !promoted.contains(channel.as_str())),
        });
        let answers = question.iter().filter_map(|question| question.channel.clone());
        let promotes = node.ops.promotes.iter().map(|promote| promote.channel.clone());
        Self {
            id: node.id.as_str().into(),
            label: node.label.clone(),
            phase: node.phase.clone(),
            stage: node.stage,
            needs: node.needs.iter().map(|edge| positions[edge.from.as_str()]).collect(),
            artifacts: strings(&node.contract.artifacts),
            claims: claims(node),
            uses: uses.into_iter().collect(),
            promotes: promotes.chain(answers).collect::<BTreeSet<_>>().into_iter().collect(),
            runs_process: node.agent().is_some()
                || node.call().is_some()
                || node.ops.commands().next().is_some(),
            retry: RetryPolicy {
                retries: node.recovery.retries,
                feedback: node.recovery.feedback,
                on_warn: node.recovery.retry_on_warn,
                escalates: node.recovery.escalate.is_some(),
                is_unrepeatable: node.recovery.is_unrepeatable,
                has_effects: node.has_effects(),
            },
            question,
            judges: node.verdict != VerdictRule::Ignored,
            round: node.round.as_ref().map(|round| RoundLinks {
                number: round.number,
                after: positions[round.after.as_str()],
                replaces: positions[round.replaces.as_str()],
            }),
            reroutes: false,
            notify: node.recovery.notify.as_ref().map(|notify| notify.when),
            may_fail: node.call().is_some_and(|call| call.on_error == OnError::LogAndContinue),
            config: NodeConfig::of(node),
        }
    }
}

impl NodeConfig {
    fn of(node: &Node) -> Self {
        let agent = node.agent();
        let required = node.contract.requires_return();
        Self {
            programmatic: agent.is_none(),
            timeout_ms: node.timeout_ms,
            agent_type: agent.and_then(|agent| agent.agent_type.clone()),
            tier: agent.and_then(|agent| match &agent.model {
                ModelChoice::Tier(tier) => Some(tier.clone()),
                ModelChoice::Default | ModelChoice::Model(_) | ModelChoice::TierOrModel(_) => None,
            }),
            tools: (agent.iter().flat_map(|it| &it.tools.allow).map(ToString::to_string))
                .chain(node.call().map(|call| call.address.clone()))
                .collect(),
            return_mode: agent
                .map(|_| if required { ReturnMode::Required } else { ReturnMode::Optional }),
            full_access: node.contract.full_access,
            read_scope: strings(&node.contract.read_scope),
            owns: strings(&node.contract.owns),
        }
    }
}

fn claims(node: &Node) -> Vec<(Claim, String)> {
    let claim = |claim, text: &str| (claim, Entry::parse(text).base().to_owned());
    let mut claims: Vec<_> = node.write_scope().map(|text| claim(Claim::Write, text)).collect();
    claims.extend(node.contract.scratch.iter().map(|text| claim(Claim::Scratch, text)));
    for step in &node.ops.steps {
        if let StepBody::Transform(transform) = &step.body {
            let shared = matches!(transform, Transform::Fold(_));
            let kind = if shared { Claim::Fold } else { Claim::Write };
            claims.extend(transform.targets().into_iter().map(|text| claim(kind, text)));
        }
    }
    claims.sort_unstable();
    claims.dedup();
    claims
}

fn strings(texts: &[Text]) -> Vec<String> {
    texts.iter().map(|text| text.0.clone()).collect()
}
