//! A digest of one run: what it cost, what looks wrong, where failures began, and what took the
//! time.

mod anomalies;
mod background;
pub mod otlp;
mod paths;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use piflow_core::record::{Attempt, AttemptKind, Millis, NodeIx};
use piflow_core::scheduler::{Phase, Status};
use piflow_core::usage::Usage;
use serde::Serialize;

pub use self::anomalies::{Anomaly, AnomalyKind};
pub use self::background::Background;
pub use self::paths::{CriticalPath, RootCause};
use crate::clock;
use crate::folder::{RunStatus, Snapshot};
use crate::secrets::Secrets;
use crate::views::node_status;

/// How the providers say that a reply ran into its token limit.
const CUT_OFF: [&str; 3] = ["length", "max_tokens", "model_context_window_exceeded"];
const TOP_TOOLS: usize = 5;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Telemetry {
    pub run: String,
    /// The workflow's name.
    pub source: String,
    pub status: RunStatus,
    pub done: bool,
    pub ok: Option<bool>,
    /// Of the latest pass, so far.
    pub duration_ms: u64,
    /// Why the engine itself could not go on.
    pub error: Option<String>,
    pub totals: Totals,
    pub nodes: Vec<NodeTelemetry>,
    /// The most serious kind first.
    pub anomalies: Vec<Anomaly>,
    pub root_causes: Vec<RootCause>,
    pub critical_path: CriticalPath,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub nodes: usize,
    pub ok: usize,
    pub failed: usize,
    #[serde(flatten)]
    pub spending: Spending,
    pub tool_calls: u64,
}

/// Over all attempts and passes.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    input_tokens: u64,
    output_tokens: u64,
    cache_read: u64,
    cache_creation: u64,
    tokens: u64,
    /// In US dollars; absent if a response had no price.
    cost: Option<f64>,
    model_calls: u32,
    #[serde(skip)]
    pub usage: Usage,
}

/// Spending and tool calls count all attempts. The rest is about the latest one.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeTelemetry {
    #[serde(skip)]
    pub index: NodeIx,
    pub id: Arc<str>,
    pub label: String,
    pub phase: String,
    pub outcome: Status,
    pub executor: Option<String>,
    pub model: Option<String>,
    pub provider: Option<String>,
    pub attempts: usize,
    /// With the retries that led to the latest attempt.
    pub duration_ms: Option<u64>,
    pub expected_ms: Option<u64>,
    pub slow_ratio: Option<f64>,
    #[serde(flatten)]
    pub spending: Spending,
    pub context_peak: Option<u64>,
    pub context_window: Option<u64>,
    /// From 0 to 1.
    pub context_pct: Option<f64>,
    pub tool_calls: u64,
    /// The most used first.
    pub top_tools: indexmap::IndexMap<String, u64>,
    pub max_tool_repeat: u32,
    pub repeated_tool: Option<String>,
    /// Of model calls, within the attempt.
    pub retries: u32,
    pub stop_reason: Option<String>,
    pub truncated: bool,
    pub missing: Vec<String>,
    pub issues: Vec<String>,
    pub anomalies: Vec<AnomalyKind>,
}

impl Telemetry {
    /// Reads no file. With a default background no node is `slow`, and the tool calls of an attempt
    /// count once it has ended.
    pub fn of(run: &Snapshot, background: &Background, secrets: &Secrets) -> Self {
        let (pass, status) = (run.pass(), run.status());
        let now =
            if run.is_driven && pass.closed.is_none() { clock::now() } else { pass.updated_at };
        let describe = |node| NodeTelemetry::of(run, node, now, background, secrets);
        let mut nodes: Vec<_> = pass.selected().map(describe).collect();
        let mut anomalies = Vec::new();
        for node in &mut nodes {
            let found = anomalies::of(node, has_failed(run, node.index));
            node.anomalies = found.iter().map(|anomaly| anomaly.kind).collect();
            anomalies.extend(found);
        }
        anomalies.sort_by_key(|anomaly| anomaly.kind);
        let count =
            |wanted: &dyn Fn(&NodeTelemetry) -> bool| nodes.iter().filter(|it| wanted(it)).count();
        Self {
            run: pass.settings.run.clone(),
            source: pass.settings.name.clone(),
            status,
            done: status.is_finished(),
            ok: (status.is_finished() && status != RunStatus::Dry)
                .then_some(status == RunStatus::Completed),
            duration_ms: now.saturating_sub(pass.opened_at),
            error: pass.error.as_ref().map(|error| secrets.mask(&error.message).into()),
            totals: Totals {
                nodes: nodes.len(),
                ok: count(&|it| matches!(it.outcome, Status::Ok | Status::Reused)),
                failed: count(&|it| has_failed(run, it.index)),
                spending: run.state.history.usage.into(),
                tool_calls: nodes.iter().map(|node| node.tool_calls).sum(),
            },
            anomalies,
            root_causes: paths::root_causes(run, secrets),
            critical_path: paths::critical_path(pass, &nodes),
            nodes,
        }
    }
}

/// Whether a node has failed by its own doing, and not because the run was stopped.
pub fn has_failed(run: &Snapshot, node: NodeIx) -> bool {
    let progress = run.pass().node(node);
    progress.phase == Phase::Failed
        && !progress.attempt.as_deref().is_some_and(Attempt::was_cut_short)
}

impl NodeTelemetry {
    fn of(
        run: &Snapshot,
        node: NodeIx,
        now: Millis,
        background: &Background,
        secrets: &Secrets,
    ) -> Self {
        let pass = run.pass();
        let (vertex, progress) = (&pass.graph[node], pass.node(node));
        let history = run.state.history.node(&vertex.id);
        let attempt = progress.attempt.as_deref().filter(|_| progress.running.is_none());
        let agent = attempt.and_then(|attempt| attempt.agent.as_deref());
        let live = background.running.get(&vertex.id);
        let conduct = live.or(agent.map(|agent| &agent.conduct));

        let worked = history.attempts.iter().filter(|it| it.kind == AttemptKind::Worked);
        let conducts = worked.clone().filter_map(|it| Some(&it.agent.as_ref()?.conduct));
        let mut tools = BTreeMap::new();
        for (name, calls) in conducts.chain(live).flat_map(|conduct| &conduct.tool_calls) {
            *tools.entry(name.clone()).or_default() += u64::from(*calls);
        }
        let sent = history.calls.values().filter(|call| call.args.is_some()).count();
        if let Some(step) = run.state.step(node).filter(|_| sent > 0) {
            tools.insert(step.address.clone(), sent as u64);
        }
        let mut tools: Vec<(String, u64)> = tools.into_iter().collect();
        tools.sort_by_key(|(_, calls)| Reverse(*calls));

        let span = progress.running.map(|(_, since)| (since, now));
        let span = span.or(attempt.map(|attempt| (attempt.started_at, attempt.ended_at)));
        let duration_ms = span.map(|(from, to)| to.saturating_sub(from));
        let expected_ms = background.usual_ms.get(&vertex.id).copied();
        let (context_peak, context_window) =
            agent.map_or((None, None), |agent| (agent.context_peak, agent.context_window));
        let stop_reason = agent.and_then(|agent| agent.stop_reason.clone());
        let repeated = conduct.and_then(|conduct| conduct.most_repeated.as_ref());
        let artifacts = attempt.iter().flat_map(|attempt| &attempt.artifacts);
        let issues = attempt.iter().flat_map(|_| progress.issues());
        Self {
            index: node,
            id: vertex.id.clone(),
            label: vertex.label.clone(),
            phase: vertex.phase.clone(),
            outcome: node_status(&run.state, node),
            executor: agent.map(|agent| agent.executor.clone()),
            model: agent.and_then(|agent| agent.model.clone()),
            provider: agent.and_then(|agent| agent.provider.clone()),
            attempts: worked.count() + usize::from(progress.running.is_some()),
            duration_ms,
            expected_ms,
            slow_ratio: ratio(duration_ms, expected_ms),
            spending: history.usage.into(),
            context_peak,
            context_window,
            context_pct: ratio(context_peak, context_window),
            tool_calls: tools.iter().map(|(_, calls)| calls).sum(),
            top_tools: tools.into_iter().take(TOP_TOOLS).collect(),
            max_tool_repeat: repeated.map_or(0, |(_, times)| *times),
            repeated_tool: repeated.filter(|(_, times)| *times > 1).map(|(name, _)| name.clone()),
            retries: conduct.map_or(0, |conduct| conduct.provider_retries),
            truncated: stop_reason.as_deref().is_some_and(|reason| CUT_OFF.contains(&reason)),
            stop_reason,
            missing: artifacts.filter(|it| !it.exists).map(|it| it.path.clone()).collect(),
            issues: issues.map(|issue| secrets.mask(&issue).into()).collect(),
            anomalies: Vec::new(),
        }
    }
}

impl From<Usage> for Spending {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cache_read: usage.cache_read,
            cache_creation: usage.cache_creation,
            tokens: usage.tokens(),
            cost: usage.cost(),
            model_calls: usage.responses,
            usage,
        }
    }
}

fn ratio(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    Some(part? as f64 / whole.filter(|whole| *whole > 0)? as f64)
}
