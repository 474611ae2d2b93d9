//! The part of a plan that a trial runs: the edited node and what follows it, as far as that can be
//! done without acting on the world or asking a person.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use piflow_core::plan::{Node, Plan, StepBody, ToolAddress, When, Work};
use piflow_core::record::Settings;
use piflow_core::scheduler::{Pass, Phase};
use piflow_core::scope::{self, Entry};
use piflow_core::token::{self, Bindings, Token};
use piflow_engine::folder::places::{piflow_home, real_path};
use piflow_engine::{skill, tools};

use crate::optimize::lineage::affected;

pub struct Excerpt {
    /// The nodes whose results are taken from the case come first, in stages of their own.
    pub plan: Plan,
    /// The first stage that runs.
    pub first_stage: u32,
    /// For each node that keeps the trial from going further, the reason.
    pub left_out: BTreeMap<String, String>,
}

pub struct Cutter<'a> {
    pub plan: &'a Plan,
    /// The folder of the edited node.
    pub folder: &'a Path,
    pub case: &'a Pass,
    /// Of the trial.
    pub settings: &'a Settings,
    /// The nodes whose effects the user accepts, with their rounds and judges.
    pub allowed: &'a [String],
}

impl Cutter<'_> {
    /// The error says why the edited node itself cannot be tried on this case.
    pub fn cut(&self) -> Result<Excerpt, String> {
        let (nodes, affected) = (&self.plan.nodes, affected(self.plan, self.folder));
        let settled = self.settled(&affected);
        let verifiers: HashSet<_> =
            nodes.iter().filter_map(|node| node.round.as_ref()).map(|it| &*it.after).collect();
        let mut verifying_folders = HashSet::new();
        let (mut tried, mut unapproved) = (HashSet::new(), HashSet::new());
        let mut left_out = BTreeMap::new();
        for node in nodes.iter().filter(|node| affected.contains(&*node.id)) {
            let is_own = node.origin.folder == self.folder;
            let needs = || node.needs.iter().map(|edge| edge.from.as_str());
            // The last round verifies like the others, although no round follows it.
            if verifiers.contains(&*node.id) && node.origin.source.is_some() {
                verifying_folders.insert(&node.origin.folder);
            }
            let lacking = needs().find(|id| !tried.contains(id) && !settled.contains_key(id));
            let waits = needs().any(|id| unapproved.contains(id));
            let obstacle = match lacking {
                Some(id) if affected.contains(id) => continue,
                Some(id) => Some(format!("needs `{id}`, which did not pass in that run")),
                None if !is_own && (waits || node.question.is_some()) => {
                    Some("waits for a person".into())
                }
                None => self
                    .stray_write(node)
                    .or_else(|| self.effect(node, verifying_folders.contains(&node.origin.folder))),
            };
            match obstacle {
                Some(why) if is_own && node.round.is_none() => {
                    return Err(format!("`{}` {why}", node.id));
                }
                Some(why) => drop(left_out.insert(node.id.clone(), why)),
                None => {
                    tried.insert(node.id.as_str());
                    unapproved.extend((waits || node.question.is_some()).then_some(&*node.id));
                }
            }
        }
        let given = self.given(&tried, &settled);
        let mut kept = restaged(nodes.iter().filter(|it| given.contains(&*it.id)).map(inert), 0);
        let first_stage = kept.last().map_or(0, |node| node.stage + 1);
        let quiet = |node: &Node| Node { question: None, ..without_notice(node) };
        let tried = nodes.iter().filter(|node| tried.contains(&*node.id)).map(quiet);
        kept.extend(restaged(tried, first_stage));
        Ok(Excerpt { plan: Plan { nodes: kept, ..self.plan.clone() }, first_stage, left_out })
    }

    /// The other nodes that have a result in the case, as have all before them.
    fn settled(&self, affected: &HashSet<&str>) -> BTreeMap<&str, Phase> {
        let phase = |(at, vertex): (_, &piflow_core::record::Vertex)| {
            (vertex.id.clone(), self.case.node(at).phase)
        };
        let phases: BTreeMap<_, _> = self.case.graph.iter().map(phase).collect();
        let mut settled = BTreeMap::new();
        for node in self.plan.nodes.iter().filter(|node| !affected.contains(&*node.id)) {
            let is_founded = node.needs.iter().all(|edge| settled.contains_key(&*edge.from));
            let phase = phases.get(&*node.id).filter(|it| is_founded && is_settled(**it));
            settled.extend(phase.map(|phase| (node.id.as_str(), *phase)));
        }
        settled
    }

    /// What the tried nodes need, and the earlier stages, whose files they may read unannounced.
    fn given(&self, tried: &HashSet<&str>, settled: &BTreeMap<&str, Phase>) -> HashSet<&str> {
        let nodes = &self.plan.nodes;
        let start = nodes.iter().find(|it| tried.contains(&*it.id)).map_or(0, |it| it.stage);
        let mut wanted = HashSet::new();
        for node in nodes.iter().rev() {
            let id = node.id.as_str();
            let is_earlier = node.stage < start && settled.get(id) == Some(&Phase::Passed);
            if is_earlier || tried.contains(id) || wanted.contains(id) {
                wanted.insert(id);
                wanted.extend(node.needs.iter().map(|edge| edge.from.as_str()));
            }
        }
        wanted.retain(|id| !tried.contains(id));
        wanted
    }

    /// A path that the node may write and that is not in the trial's own folders.
    fn stray_write(&self, node: &Node) -> Option<String> {
        let roots = &self.settings.roots;
        let targets = node.ops.steps.iter().flat_map(|step| match &step.body {
            StepBody::Transform(transform) => transform.targets(),
            StepBody::Run(_) => Vec::new(),
        });
        let seeds = node.ops.seeds.iter().map(|seed| &seed.to);
        let declared = node.write_scope().chain(&node.contract.scratch).chain(seeds);
        let texts = declared.map(|it| &**it).chain(targets.into_iter().map(|it| -> &str { it }));
        texts.into_iter().find_map(|text| {
            let path = scope::absolute(&roots.run, &self.resolve(Entry::parse(text).base()));
            let real = real_path(path.as_ref()).unwrap_or(path);
            let is_inside = [&roots.run, &roots.workspace, "/dev"]
                .into_iter()
                .any(|root| scope::contains(root, &real));
            (!is_inside).then(|| format!("writes {real}, of which a trial has no copy"))
        })
    }

    /// How the node could act beyond its files, unless the user has allowed that.
    fn effect(&self, node: &Node, verifies: bool) -> Option<String> {
        let mut allowed = self.allowed.iter().filter_map(|id| self.plan.node(id));
        if allowed.any(|it| it.origin.folder == node.origin.folder) {
            return None;
        }
        // The engine itself runs gates again, and skips a command that declares all its files.
        let command = node.ops.steps.iter().find(|step| match &step.body {
            StepBody::Run(command) => {
                step.when != When::Success || !(command.is_gate || step.idempotent || verifies)
            }
            StepBody::Transform(_) => false,
        });
        let effect = if node.contract.full_access {
            "runs outside the jail".into()
        } else if let Some(name) = node.contract.env.first() {
            format!("is given the variable {name}")
        } else if let Some(tool) = self.outside_tool(node) {
            format!("may call `{tool}`")
        } else {
            format!("runs the command {}", command?.name)
        };
        Some(format!("{effect}; `--allow {}` lets a trial do that", node.id))
    }

    fn outside_tool(&self, node: &Node) -> Option<ToolAddress> {
        let agent = node.agent()?;
        let workspace = Path::new(&self.settings.roots.workspace);
        let find = |name: &str| skill::find(&self.resolve(name), workspace, &piflow_home()).ok()?;
        let skill = agent.skill.as_deref().and_then(find);
        // With a skill that cannot be used, the agent does not start.
        let tools = tools::with_skill(&agent.tools, skill.as_ref()).ok()?;
        let is_own = |it: &&_| matches!(it, ToolAddress::Builtin(_) | ToolAddress::SubmitResult);
        tools.allow.iter().find(|tool| !is_own(tool)).cloned()
    }

    /// With the state that the case ended in; a token without a value stays as it is.
    fn resolve(&self, text: &str) -> String {
        let state = self.case.state();
        let bindings = Bindings::new(self.settings, &state);
        let value = |name: &str| {
            let value = Token::parse(name).and_then(|token| bindings.value(token).ok());
            Ok::<_, std::convert::Infallible>(value)
        };
        let Ok(resolved) = token::substitute(text, value);
        resolved
    }
}

/// Whether the nodes after it could go on.
pub fn is_settled(phase: Phase) -> bool {
    matches!(phase, Phase::Passed | Phase::Rerouted | Phase::Skipped)
}

fn without_notice(node: &Node) -> Node {
    let mut node = node.clone();
    node.recovery.notify = None;
    node
}

/// The engine runs a node whose files its store has lost. This one would then do nothing.
fn inert(node: &Node) -> Node {
    let mut node = Node { work: Work::Programmatic, ..without_notice(node) };
    node.ops.seeds.clear();
    node.ops.steps.clear();
    node
}

/// Numbers the stages from `first`, without gaps.
fn restaged(nodes: impl Iterator<Item = Node>, first: u32) -> Vec<Node> {
    let mut nodes: Vec<_> = nodes.collect();
    for (stage, number) in nodes.chunk_by_mut(|a, b| a.stage == b.stage).zip(first..) {
        stage.iter_mut().for_each(|node| node.stage = number);
    }
    nodes
}
