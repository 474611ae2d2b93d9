//! What a case expected, against what its run came to.

use std::path::Path;

use piflow_core::record::{AttemptKind, NodeIx, Verdict};
use piflow_core::scheduler::{NodeHistory, Phase, State, Status};
use piflow_core::text::{decode, shorten, unix_lines};
use piflow_core::{json, scope};
use piflow_engine::folder::RunStatus;
use piflow_engine::replay::NOTHING_TO_REPLAY;
use piflow_engine::{LARGEST_EXAMINED, read_at_most};
use piflow_spec::case::{
    CaseFile, Content, Ending, Expected, ExpectedFile, ExpectedNode, NodeDetails, NodeStatus,
};
use serde_json::Value;

use crate::render::format::word;

const SHOWN_CHARS: usize = 2_000;

pub fn mismatches(case: &CaseFile, state: &State) -> Vec<String> {
    let (expected, pass) = (&case.expect, state.pass());
    // These fail a case even if it expects the run to fail, which it would then do by accident.
    let issues = pass.selected().flat_map(|node| pass.node(node).issues());
    let mut found: Vec<_> = issues.filter(|issue| issue.contains(NOTHING_TO_REPLAY)).collect();
    found.extend(pass.error.as_ref().map(|error| error.message.clone()));

    let wanted = word(&expected.status.unwrap_or(Ending::Completed));
    let status = RunStatus::of(pass, false).name();
    if wanted != status {
        let stopped = pass.selected().map(|node| (&pass.graph[node].id, pass.node(node)));
        let causes = stopped.filter_map(|(id, progress)| match progress.phase {
            Phase::Failed => Some(format!("\n{id}: {}", progress.issues().join("; "))),
            Phase::Asking => Some(format!("\n{id} asks, and `answers` has nothing left for it")),
            _ => None,
        });
        let actual = format!("{status}{}", causes.collect::<String>());
        found.push(mismatch("the run", &wanted, &actual));
    }
    for (id, node) in &expected.nodes {
        let index = pass.graph.find(id).expect("bug: a case's node was not checked");
        found.extend(of_node(id, &node.details(), state, index));
    }
    for (name, file) in &expected.files {
        found.extend(of_file(
            name,
            file,
            pass.settings.roots.path(&scope::normalize(name)).as_ref(),
        ));
    }
    let channels = pass.state();
    for (name, wanted) in &expected.state {
        found.extend(of_value(&format!("state.{name}"), wanted, channels.get(name)));
    }
    // After a mismatch, these would only list its consequences.
    if found.is_empty() {
        found.extend(unexpected_failures(expected, state).chain(unused_results(case, state)));
    }
    found
}

/// A run can fail for any number of reasons, so a case has to say where it does.
fn unexpected_failures<'a>(
    expected: &'a Expected,
    state: &'a State,
) -> impl Iterator<Item = String> {
    let pass = state.pass();
    let failed = pass.selected().filter(move |&node| pass.node(node).phase == Phase::Failed);
    failed.filter_map(move |node| {
        let (vertex, issues) = (&pass.graph[node], pass.node(node).issues().join("; "));
        (!vertex.may_fail && !expected.nodes.contains_key(&*vertex.id))
            .then(|| format!("{} failed, and `expect.nodes` does not name it: {issues}", vertex.id))
    })
}

/// An unused result may be all that shows that a gate let bad work through.
fn unused_results<'a>(case: &'a CaseFile, state: &'a State) -> impl Iterator<Item = String> {
    case.results.iter().filter_map(move |(name, stubs)| {
        let (id, item) = name.split_once('.').map_or((&**name, None), |(id, it)| (id, Some(it)));
        let history = state.history.node(id);
        let is_used = match state.history.pinned.as_ref().and_then(|it| it.plan.node(id)?.call()) {
            Some(_) => history.calls.keys().any(|at| item.is_none_or(|it| it == at.to_string())),
            None => worked_attempts(history) >= stubs.as_slice().len(),
        };
        let is_foreseen = case.expect.nodes.get(id).map(ExpectedNode::details).is_some_and(|it| {
            it.attempts.is_some()
                || matches!(it.status, Some(NodeStatus::Skipped | NodeStatus::Pending))
        });
        (!is_used && !is_foreseen).then(|| format!("{name} ran less often than `results` says"))
    })
}

fn worked_attempts(history: &NodeHistory) -> usize {
    history.attempts.iter().filter(|it| it.kind == AttemptKind::Worked).count()
}

/// As a case spells it.
pub fn status_of(state: &State, node: NodeIx) -> &'static str {
    let progress = state.pass().node(node);
    match (progress.status(), progress.attempt.as_ref()) {
        _ if progress.phase == Phase::Skipped => "skipped",
        (_, Some(attempt)) if attempt.kind == AttemptKind::Skipped => "skipped",
        (Status::Reused, Some(attempt)) if attempt.verdict == Verdict::Gap => "gap",
        (Status::Reused, _) => "ok",
        (status, _) => status.name(),
    }
}

fn of_node(id: &str, expected: &NodeDetails, state: &State, node: NodeIx) -> Vec<String> {
    let (progress, history) = (state.pass().node(node), state.history.node(id));
    let mut found = Vec::new();
    let issues = progress.issues().join("\n");
    let status = status_of(state, node);
    if let Some(wanted) = expected.status.map(|it| word(&it)).filter(|wanted| wanted != status) {
        found.push(mismatch(id, &wanted, format!("{status}\n{issues}").trim_end()));
    }
    let attempts = worked_attempts(history);
    if let Some(wanted) = expected.attempts.filter(|wanted| *wanted as usize != attempts) {
        let what = format!("the attempts of {id}");
        found.push(mismatch(&what, &wanted.to_string(), &attempts.to_string()));
    }
    if let Some(wanted) = expected.issue.as_deref().filter(|wanted| !issues.contains(wanted)) {
        let what = format!("the issues of {id}");
        found.push(mismatch(&what, &format!("to contain {wanted:?}"), &format!("{issues:?}")));
    }
    if let Some(wanted) = &expected.args {
        let call = state.history.pinned.as_ref().and_then(|it| it.plan.node(id)?.call());
        let mut sent = history.calls.values().filter_map(|call| call.args.clone());
        let is_loop = call.is_some_and(|call| call.for_each.is_some());
        let sent = if is_loop { Some(sent.collect()) } else { sent.next() };
        found.extend(of_value(&format!("the arguments of {id}"), wanted, sent.as_ref()));
    }
    found
}

fn of_file(name: &str, expected: &ExpectedFile, path: &Path) -> Vec<String> {
    let bytes = path.is_file().then(|| read_at_most(path, LARGEST_EXAMINED).ok()).flatten();
    let text = bytes.as_deref().and_then(|it| Some(unix_lines(&decode(it).ok()?).into_owned()));
    let actual = match (&text, path.exists()) {
        (Some(text), _) => format!("{:?}", shorten(text, SHOWN_CHARS)),
        (None, true) => "something that is not text".into(),
        (None, false) => "no such file".into(),
    };
    let unless = |holds: bool, wanted: String| (!holds).then(|| mismatch(name, &wanted, &actual));
    match expected {
        ExpectedFile::Exists(true) => Vec::from_iter(unless(path.exists(), "a file".into())),
        ExpectedFile::Exists(false) => {
            Vec::from_iter(unless(!path.exists(), "no such file".into()))
        }
        ExpectedFile::Text(wanted) => {
            let holds = text.as_deref() == Some(&*unix_lines(wanted));
            Vec::from_iter(unless(holds, format!("{wanted:?}")))
        }
        ExpectedFile::Content(Content { contains, json: value }) => {
            let lacks_text = contains.as_deref().and_then(|wanted| {
                let holds = text.as_ref().is_some_and(|it| it.contains(&*unix_lines(wanted)));
                unless(holds, format!("to contain {wanted:?}"))
            });
            let lacks_value = value.as_ref().and_then(|wanted| {
                let parsed = bytes.as_deref().and_then(|it| json::parse(it).ok());
                unless(parsed.is_some_and(|it| json::equal(&it, wanted)), wanted.to_string())
            });
            lacks_text.into_iter().chain(lacks_value).collect()
        }
    }
}

fn of_value(what: &str, wanted: &Value, actual: Option<&Value>) -> Option<String> {
    let shown = actual.map_or("nothing".into(), Value::to_string);
    (!actual.is_some_and(|actual| json::equal(actual, wanted)))
        .then(|| mismatch(what, &wanted.to_string(), &shorten(&shown, SHOWN_CHARS)))
}

fn mismatch(what: &str, expected: &str, actual: &str) -> String {
    let actual = actual.replace('\n', "\n            ");
    format!("{what}\n  expected: {expected}\n  actual:   {actual}")
}
