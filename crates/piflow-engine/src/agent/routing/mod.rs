//! Decides which program, provider and model a node's agent runs on.

#[cfg(test)]
mod tests;
mod tiers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::OnceLock;

use indexmap::IndexMap;
use piflow_core::plan::{Agent, Executor, ModelChoice, Node, Plan, Thinking};
use serde::Serialize;

pub use self::tiers::{Tiers, TiersError};
use super::builtin;
use super::programs::{self, PiConfig};

/// In a field that takes a tier or a model, these are tiers even before they are set.
const USUAL_TIERS: [&str; 3] = ["fast", "balanced", "deep"];

/// What the command line chose for the run.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    pub provider: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// Wins over what the nodes say.
    pub executor: Option<Executor>,
    /// By node id. Wins over `executor`.
    pub node_executors: BTreeMap<String, Executor>,
}

pub struct Router {
    defaults: Defaults,
    /// An unreadable file matters only to a node that asks for a tier.
    tiers: Result<Tiers, TiersError>,
    /// Read when the first node needs it.
    pi: OnceLock<Result<PiConfig, String>>,
    /// For a node that names none.
    usual_executor: OnceLock<Executor>,
}

/// What is `None` here is left to the agent program.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Route {
    pub executor: Executor,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// With no `model`, the one that the settings name. Changing it there reruns the node.
    pub default_model: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RouteError {
    #[error("node `{node}` needs the tier `{tier}`, but {problem}")]
    Tier { node: String, tier: String, problem: String },
    #[error(
        "the judge `{judge}` would run on the same model as `{producer}` ({model}); \
         give one of them another model or tier"
    )]
    SharedModel { judge: String, producer: String, model: String },
    #[error("--executor names `{0}`, but no agent node has that id")]
    UnknownNode(String),
    #[error("node `{node}` cannot run: {problem}")]
    Program { node: String, problem: String },
}

impl Defaults {
    /// Lets an executor chosen for a node hold in every round of a fix loop too.
    pub fn covering_rounds(mut self, plan: &Plan) -> Self {
        for node in &plan.nodes {
            let earlier = node.round.as_ref().map(|round| &round.replaces);
            if let Some(&executor) = earlier.and_then(|id| self.node_executors.get(id)) {
                self.node_executors.entry(node.id.clone()).or_insert(executor);
            }
        }
        self
    }
}

impl Router {
    pub fn load(piflow_home: &Path, defaults: Defaults) -> Self {
        Self {
            defaults,
            tiers: Tiers::read(piflow_home),
            pi: OnceLock::new(),
            usual_executor: OnceLock::new(),
        }
    }

    pub fn route(
        &self,
        node_id: &str,
        agent: &Agent,
        escalation: Option<&ModelChoice>,
    ) -> Result<Route, RouteError> {
        let executor = self.executor(node_id, agent);
        let model = self.model(node_id, executor, escalation.unwrap_or(&agent.model))?;
        let thinking = agent.thinking.or(self.defaults.thinking);
        let mut route = Route { executor, provider: None, model, thinking, default_model: None };
        let (own, of_run) = (agent.provider.as_deref(), self.defaults.provider.as_deref());
        let provider = match executor {
            Executor::Pi | Executor::Builtin => {
                let pi = self.pi_config().map_err(|problem| cannot_run(node_id, problem))?;
                let listing = route.model.as_deref().map_or(Vec::new(), |it| pi.listing(it));
                // An escalation's model may be one that the node's own provider does not have.
                let own = own.filter(|own| {
                    escalation.is_none() || listing.is_empty() || listing.contains(own)
                });
                let listed = of_run.filter(|it| listing.contains(it)).or(listing.first().copied());
                let provider = own.or(listed).or(of_run);
                // With no model to be had, `check_programs` says how to get one.
                if executor == Executor::Builtin
                    && let Ok((provider, model)) =
                        builtin::choose_model(pi, provider, route.model.as_deref())
                {
                    let place = if route.model.is_some() {
                        &mut route.model
                    } else {
                        &mut route.default_model
                    };
                    *place = Some(model);
                    return Ok(Route { provider: Some(provider), ..route });
                }
                if route.model.is_none() {
                    route.default_model = pi.default_model(provider).map(String::from);
                }
                provider
            }
            Executor::ClaudeCode => None,
            Executor::Codex => own.or(of_run.filter(|_| self.defaults.executor == Some(executor))),
        };
        Ok(Route { provider: provider.map(String::from), ..route })
    }

    /// Finds tiers that are not set and judges on their producer's model. Starts nothing.
    pub fn check_models(&self, plan: &Plan) -> Vec<RouteError> {
        let by_id: IndexMap<_, _> = agents(plan).map(|it| (it.0.id.as_str(), it)).collect();
        let named = self.defaults.node_executors.keys();
        let unknown = named.filter(|id| !by_id.contains_key(id.as_str()));
        let mut errors: Vec<_> = unknown.cloned().map(RouteError::UnknownNode).collect();
        for &(node, agent) in by_id.values().filter(|(node, _)| node.round.is_none()) {
            let escalation = node.recovery.escalate.as_ref();
            let escalated = escalation.map(|it| self.route(&node.id, agent, Some(&it.model)));
            let route = match self.route(&node.id, agent, None) {
                Ok(route) => route,
                Err(error) => {
                    errors.push(error);
                    continue;
                }
            };
            errors.extend(escalated.and_then(Result::err));
            if let Some((producer, its_agent)) =
                agent.judges.as_deref().and_then(|id| by_id.get(id))
                && let Ok(judged) = self.route(&producer.id, its_agent, None)
                && let Some(model) = route.model_shared_with(&judged)
            {
                let (judge, producer) = (node.id.clone(), producer.id.clone());
                errors.push(RouteError::SharedModel { judge, producer, model });
            }
        }
        errors
    }

    /// Finds agent programs that are missing or too old, and built-in agents without a model or a
    /// key. Starts nothing.
    pub fn check_programs(&self, plan: &Plan) -> Vec<RouteError> {
        let (mut checked, mut errors) = (Vec::new(), Vec::new());
        let mut reported = BTreeSet::new();
        for (node, agent) in agents(plan).filter(|(node, _)| node.round.is_none()) {
            let executor = self.executor(&node.id, agent);
            let Some(program) = programs::of(executor) else {
                let escalation = node.recovery.escalate.as_ref().map(|it| &it.model);
                let routes = [None, escalation].map(|model| self.route(&node.id, agent, model));
                for route in routes.iter().flatten() {
                    if let Err(problem) =
                        self.pi_config().and_then(|pi| builtin::Model::find(pi, route))
                        && reported.insert(problem.clone())
                    {
                        errors.push(cannot_run(&node.id, problem));
                    }
                }
                continue;
            };
            if !checked.contains(&executor) {
                checked.push(executor);
                errors.extend(
                    programs::check_installed(program).err().map(|it| cannot_run(&node.id, it)),
                );
            }
        }
        errors
    }

    /// The executor of the nodes that nothing gives one, if the plan has such nodes.
    pub fn implied_executor(&self, plan: &Plan) -> Option<Executor> {
        let mut unnamed =
            agents(plan).filter(|(node, it)| self.named_executor(&node.id, it).is_none());
        unnamed.next().map(|(node, agent)| self.executor(&node.id, agent))
    }

    fn pi_config(&self) -> Result<&PiConfig, String> {
        self.pi.get_or_init(PiConfig::read).as_ref().map_err(String::clone)
    }

    fn executor(&self, node_id: &str, agent: &Agent) -> Executor {
        let usual = || *self.usual_executor.get_or_init(usual_executor);
        self.named_executor(node_id, agent).unwrap_or_else(usual)
    }

    fn named_executor(&self, node_id: &str, agent: &Agent) -> Option<Executor> {
        let chosen = self.defaults.node_executors.get(node_id).copied();
        chosen.or(self.defaults.executor).or(agent.executor)
    }

    fn model(
        &self,
        node_id: &str,
        executor: Executor,
        choice: &ModelChoice,
    ) -> Result<Option<String>, RouteError> {
        // `--model` is for pi unless the run has another executor or the model is of that make.
        let of_run =
            self.defaults.model.clone().filter(|model| {
                self.defaults.executor == Some(executor) || is_for(executor, model)
            });
        Ok(match choice {
            ModelChoice::Default => of_run,
            ModelChoice::Model(model) => Some(model.clone()),
            ModelChoice::TierOrModel(name) if !self.is_tier(executor, name) => Some(name.clone()),
            ModelChoice::Tier(tier) | ModelChoice::TierOrModel(tier) => {
                match self.tier(executor, tier) {
                    None if matches!(executor, Executor::Pi | Executor::Builtin) => {
                        return Err(self.unusable(node_id, tier));
                    }
                    model => model.or(of_run),
                }
            }
        })
    }

    fn is_tier(&self, executor: Executor, name: &str) -> bool {
        USUAL_TIERS.contains(&name)
            || self.tiers.as_ref().is_ok_and(|tiers| tiers.tiers.contains_key(name))
            || self.tier(executor, name).is_some()
    }

    fn tier(&self, executor: Executor, name: &str) -> Option<String> {
        let tiers = self.tiers.as_ref().ok().filter(|tiers| tiers.active)?;
        let own = match executor {
            Executor::Pi | Executor::Builtin => &tiers.tiers,
            Executor::ClaudeCode => &tiers.claude,
            Executor::Codex => &tiers.codex,
        };
        let find = |map: &IndexMap<String, String>| {
            Some(map.get(name)?.trim().to_owned()).filter(|model| !model.is_empty())
        };
        find(own).or_else(|| find(&tiers.tiers).filter(|model| is_for(executor, model)))
    }

    fn unusable(&self, node_id: &str, tier: &str) -> RouteError {
        let problem = match &self.tiers {
            Err(error) => format!("Piflow {error}"),
            Ok(tiers) if !tiers.active && tiers.tiers.contains_key(tier) => {
                "tiers are switched off; run `piflowctl model activate`".into()
            }
            Ok(_) => format!("no model is set for it; run `piflowctl model set {tier} <model>`"),
        };
        RouteError::Tier { node: node_id.into(), tier: tier.into(), problem }
    }
}

impl Route {
    fn model_shared_with(&self, other: &Self) -> Option<String> {
        let known = |route: &Self| {
            let model = route.model.as_ref().or(route.default_model.as_ref())?;
            // `provider/model` and `model` are one model.
            model.rsplit('/').next().map(str::to_lowercase)
        };
        match (known(self), known(other)) {
            (None, None)
                if (self.executor, &self.provider) == (other.executor, &other.provider) =>
            {
                Some("the agent program's default".into())
            }
            (ours, theirs) => ours.filter(|ours| Some(ours) == theirs.as_ref()),
        }
    }
}

pub fn usual_executor() -> Executor {
    if programs::find_on_path("pi").is_some() { Executor::Pi } else { Executor::Builtin }
}

/// Whether a model that was not chosen for this executor can run on it.
fn is_for(executor: Executor, model: &str) -> bool {
    match executor {
        Executor::Pi | Executor::Builtin => true,
        Executor::ClaudeCode => {
            let alias = model.trim_end_matches("[1m]");
            model.starts_with("claude-") || ["fable", "opus", "sonnet", "haiku"].contains(&alias)
        }
        Executor::Codex => model.starts_with("gpt-"),
    }
}

fn agents(plan: &Plan) -> impl Iterator<Item = (&Node, &Agent)> {
    plan.nodes.iter().filter_map(|node| Some((node, node.agent()?)))
}

fn cannot_run(node_id: &str, problem: String) -> RouteError {
    RouteError::Program { node: node_id.into(), problem }
}
