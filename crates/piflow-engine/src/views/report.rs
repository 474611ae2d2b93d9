//! The shapes of `run.json` and `io.json`.

use std::sync::Arc;

use indexmap::IndexMap;
use piflow_core::plan::{ReturnMode, Schedule, Severity};
use piflow_core::record::{
    Artifact, Attempt, CheckResult, FailureClass, Kill, NodeIx, Outcome, RunError, SchemaViolation,
    StepResult, Vertex, is_default,
};
use piflow_core::scheduler::{Phase, Progress, State, Status};
use piflow_core::usage::Usage;
use serde::Serialize;
use serde_json::{Value, json};

use crate::clock::iso;
use crate::folder::RunStatus;

/// `run.json`, with its nodes in whatever form the caller holds them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunReport<N> {
    run: String,
    name: String,
    #[serde(skip_serializing_if = "is_default")]
    prompt_id: Option<String>,
    source: String,
    profile: Option<String>,
    provider: Option<String>,
    model: Option<String>,
    controller_pid: u32,
    sandbox: &'static str,
    /// Where the results came from, if they are replayed.
    #[serde(skip_serializing_if = "is_default")]
    replay: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    branch: Option<String>,
    schedule: Schedule,
    started_at: String,
    updated_at: String,
    status: RunStatus,
    done: bool,
    ok: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    error: Option<RunError>,
    duration_ms: Option<u64>,
    stage: Option<Value>,
    totals: Option<Value>,
    usage: Value,
    pub nodes: IndexMap<Arc<str>, N>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport<'a> {
    id: &'a str,
    label: &'a str,
    phase: &'a str,
    status: &'static str,
    artifacts: Vec<Artifact>,
    issues: Vec<String>,
    /// It was blocked, and a later round took over.
    #[serde(skip_serializing_if = "is_default")]
    rerouted: bool,
    #[serde(skip_serializing_if = "is_default")]
    reason: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    attempt: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    wakes_at: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    agent_type: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    return_mode: Option<ReturnMode>,
    #[serde(skip_serializing_if = "is_default")]
    started_at: Option<String>,
    #[serde(flatten)]
    ended: Option<Ended<'a>>,
    #[serde(skip_serializing_if = "is_default")]
    usage: Option<Value>,
    config: Config<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ended<'a> {
    ended_at: String,
    duration_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    failure_class: Option<&'static str>,
    #[serde(skip_serializing_if = "is_default")]
    summary: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    exit_code: Option<i32>,
    #[serde(skip_serializing_if = "is_default")]
    executor: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    command: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    session_id: Option<&'a str>,
    #[serde(skip_serializing_if = "is_default")]
    killed_timeout: bool,
    #[serde(skip_serializing_if = "is_default")]
    killed_stall: bool,
    #[serde(skip_serializing_if = "is_default")]
    killed_tool_loop: bool,
    #[serde(skip_serializing_if = "is_default")]
    pre_checks: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    checks: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    schema_checked: u32,
    #[serde(skip_serializing_if = "is_default")]
    schema_invalid: &'a [SchemaViolation],
    #[serde(skip_serializing_if = "is_default")]
    return_schema_invalid: &'a [String],
    #[serde(skip_serializing_if = "is_default")]
    ops: Vec<Value>,
    #[serde(skip_serializing_if = "is_default")]
    op_failures: Vec<Value>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Config<'a> {
    model: Option<&'a str>,
    provider: Option<&'a str>,
    tier: Option<&'a str>,
    tools: &'a [String],
    timeout_ms: u64,
    retries: u32,
    agent_type: Option<&'a str>,
    programmatic: bool,
    full_access: bool,
    sandbox: Sandbox<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Sandbox<'a> {
    workspace: &'a str,
    read_scope: &'a [String],
    owns: &'a [String],
}

/// The status of a node, which in a dry run is the same for all.
pub fn node_status(state: &State, node: NodeIx) -> Status {
    let pass = state.pass();
    if pass.closed == Some(Outcome::Dry) { Status::Dry } else { pass.node(node).status() }
}

impl<N> RunReport<N> {
    pub(super) fn mask_error(&mut self, secrets: &crate::secrets::Secrets) {
        if let Some(error) = &mut self.error {
            error.message = secrets.mask(&error.message).into_owned();
        }
    }

    /// Without its nodes.
    pub fn of(state: &State, is_driven: bool) -> Self {
        let pass = state.pass();
        let settings = &pass.settings;
        let status = RunStatus::of(pass, is_driven);
        let started_at = state.history.started_at.unwrap_or(pass.opened_at);
        let has_verdict = status.is_finished() && status != RunStatus::Dry;
        let count = |wanted: fn(&Progress) -> bool| {
            pass.selected().filter(|&node| wanted(pass.node(node))).count()
        };
        let totals = || {
            let ok = count(|it| matches!(it.status(), Status::Ok | Status::Reused));
            let failed = count(|it| it.phase == Phase::Failed);
            json!({"nodes": count(|_| true), "ok": ok, "failed": failed})
        };
        let stage = || {
            let (stage, total) = (pass.current_stage(), pass.graph.stage_count());
            let ids: Vec<_> = pass.graph.stage(stage).map(|node| &pass.graph[node].id).collect();
            (stage < total).then(|| json!({"index": stage + 1, "total": total, "nodeIds": ids}))
        };
        Self {
            run: settings.run.clone(),
            name: settings.run.clone(),
            prompt_id: settings.args.get("promptId").or(settings.args.get("prompt")).cloned(),
            source: settings.name.clone(),
            profile: settings.profile.clone(),
            provider: settings.provider.clone(),
            model: settings.model.clone(),
            controller_pid: settings.pid,
            sandbox: if settings.unjailed { "danger-full-access" } else { "local" },
            replay: settings.replay.as_ref().map(|replay| replay.source.clone()),
            branch: settings.worktree.as_ref().map(|checkout| checkout.branch.clone()),
            schedule: settings.schedule,
            started_at: iso(started_at),
            updated_at: iso(pass.updated_at),
            status,
            done: status.is_finished(),
            ok: has_verdict.then_some(status == RunStatus::Completed),
            error: pass.error.clone(),
            duration_ms: pass.closed.map(|_| pass.updated_at.saturating_sub(pass.opened_at)),
            stage: if status.is_finished() { None } else { stage() },
            totals: status.is_finished().then(totals),
            usage: usage(&state.history.usage),
            nodes: IndexMap::new(),
        }
    }
}

impl<'a> NodeReport<'a> {
    pub fn of(state: &'a State, node: NodeIx) -> Self {
        let pass = state.pass();
        let (vertex, progress) = (&pass.graph[node], pass.node(node));
        let attempt = progress.attempt.as_deref().filter(|_| progress.running.is_none());
        let agent = attempt.and_then(|attempt| attempt.agent.as_deref());
        let unwritten = |path: &String| Artifact {
            path: piflow_core::scope::normalize(path),
            exists: false,
            bytes: 0,
        };
        let spent = state.history.node(&vertex.id).usage;
        let spent = if spent.responses > 0 { Some(spent) } else { agent.map(|agent| agent.usage) };
        let config = &vertex.config;
        Self {
            id: &vertex.id,
            label: &vertex.label,
            phase: &vertex.phase,
            status: node_status(state, node).name(),
            artifacts: match attempt.filter(|attempt| !attempt.artifacts.is_empty()) {
                Some(attempt) => attempt.artifacts.clone(),
                None if progress.phase == Phase::Skipped => Vec::new(),
                None => vertex.artifacts.iter().map(unwritten).collect(),
            },
            issues: if attempt.is_some() { progress.issues() } else { Vec::new() },
            rerouted: progress.phase == Phase::Rerouted,
            reason: progress.reason.as_deref(),
            attempt: progress.running.map(|it| it.0).or(attempt.map(|attempt| attempt.number)),
            wakes_at: if let Phase::Sleeping(until) = progress.phase {
                Some(iso(until))
            } else {
                None
            },
            agent_type: config.agent_type.as_deref(),
            return_mode: config.return_mode,
            started_at: progress
                .running
                .map(|it| it.1)
                .or(attempt.map(|it| it.started_at))
                .map(iso),
            ended: attempt.map(Ended::of),
            usage: spent.map(|spent| {
                let mut report = usage(&spent);
                report["contextWindow"] = json!(agent.and_then(|agent| agent.context_window));
                report["ttftMs"] = json!(agent.and_then(|agent| agent.ttft_ms));
                report["stopReason"] = json!(agent.and_then(|agent| agent.stop_reason.as_ref()));
                report
            }),
            config: Config {
                model: agent.and_then(|agent| agent.model.as_deref()),
                provider: agent.and_then(|agent| agent.provider.as_deref()),
                tier: config.tier.as_deref(),
                tools: &config.tools,
                timeout_ms: config.timeout_ms,
                retries: vertex.retry.retries,
                agent_type: config.agent_type.as_deref(),
                programmatic: config.programmatic,
                full_access: config.full_access || pass.settings.unjailed,
                sandbox: Sandbox {
                    workspace: &pass.settings.roots.workspace,
                    read_scope: &config.read_scope,
                    owns: &config.owns,
                },
            },
        }
    }
}

impl<'a> Ended<'a> {
    fn of(attempt: &'a Attempt) -> Self {
        let agent = attempt.agent.as_deref();
        let op =
            |it: &StepResult| json!({"id": it.name, "exit": it.exit, "durationMs": it.duration_ms});
        let failure = |step: &StepResult| {
            let on_failure = if step.blocks { "block" } else { "warn" };
            let detail = format!("{}: {}", step.name, step.problem.as_ref()?);
            Some(json!({"detail": detail, "onFailure": on_failure}))
        };
        Self {
            ended_at: iso(attempt.ended_at),
            duration_ms: attempt.ended_at.saturating_sub(attempt.started_at),
            failure_class: attempt.class().map(class_name),
            summary: attempt.summary.as_deref(),
            exit_code: agent.and_then(|agent| agent.exit_code),
            executor: agent.map(|agent| agent.executor.as_str()),
            command: agent.map(|agent| agent.command.as_str()),
            model: agent.and_then(|agent| agent.model.as_deref()),
            session_id: agent.and_then(|agent| agent.session_id.as_deref()),
            killed_timeout: attempt.killed == Some(Kill::Timeout),
            killed_stall: attempt.killed == Some(Kill::Stall),
            killed_tool_loop: attempt.killed == Some(Kill::ToolLoop),
            pre_checks: attempt.pre_checks.iter().map(check).collect(),
            checks: attempt.checks.iter().map(check).collect(),
            schema_checked: attempt.schema_checked,
            schema_invalid: &attempt.schema_invalid,
            return_schema_invalid: &attempt.return_schema_invalid,
            ops: attempt.steps.iter().map(op).collect(),
            op_failures: attempt.steps.iter().filter_map(failure).collect(),
        }
    }
}

/// `io.json`: what a node read, wrote and promoted.
pub fn io(vertex: &Vertex, reads: &[String], progress: &Progress, attempt: &Attempt) -> Value {
    let reads: Vec<_> = reads.iter().map(|path| json!({"path": path})).collect();
    let artifact =
        |it: &Artifact| json!({"path": it.path, "verified": it.exists, "bytes": it.bytes});
    let promotes = attempt.promotes.iter().filter(|_| progress.phase == Phase::Passed);
    let promotes: Vec<_> = promotes
        .map(|it| json!({"to": it.channel, "merge": it.reducer, "value": it.value.unpack()}))
        .collect();
    json!({
        "id": vertex.id, "label": vertex.label, "phase": vertex.phase, "reads": reads,
        "writes": attempt.artifacts.iter().map(artifact).collect::<Vec<_>>(),
        "promotes": promotes, "status": progress.status(),
        "startedAt": iso(attempt.started_at), "endedAt": iso(attempt.ended_at),
        "durationMs": attempt.ended_at.saturating_sub(attempt.started_at),
    })
}

fn usage(usage: &Usage) -> Value {
    json!({
        "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens,
        "cacheRead": usage.cache_read, "cacheCreation": usage.cache_creation,
        "cost": usage.cost(), "numTurns": usage.responses,
    })
}

fn check(check: &CheckResult) -> Value {
    let verdict = match (&check.problem, check.severity) {
        (None, _) => "pass",
        (Some(_), Severity::Fail) => "fail",
        (Some(_), Severity::Warn) => "warn",
    };
    json!({
        "kind": check.kind, "path": check.path, "verdict": verdict,
        "reason": check.problem.as_deref().unwrap_or_default(), "severity": check.severity,
    })
}

pub fn class_name(class: FailureClass) -> &'static str {
    match class {
        FailureClass::Setup => "setup",
        FailureClass::Halt => "halt",
        FailureClass::Schema => "schema",
        FailureClass::Contract => "contract",
        FailureClass::QualityGap => "quality-gap",
        FailureClass::Infra => "infra",
        FailureClass::Degenerate => "degenerate",
        FailureClass::UsageLimit(_) => "usage-limit",
        FailureClass::Stopped => "stopped",
        FailureClass::Interrupted => "interrupted",
        FailureClass::OverBudget => "over-budget",
    }
}
