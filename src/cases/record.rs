//! A case made from a run, which can be kept and moved without it.

use piflow_core::record::{Files, Version};
use piflow_core::scheduler::State;
use piflow_core::token::render;
use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_engine::replay::{Replay, Take};
use piflow_engine::secrets::Secrets;
use serde_json::{Map, Value, json};

use super::{compare, given_args};
use crate::error::{CommandError, CommandResult};

/// It expects the statuses that the run came to. Secrets are masked.
pub fn case_of(folder: &RunFolder, state: &State) -> CommandResult<Value> {
    let pass = state.pass();
    let status = RunStatus::of(pass, false);
    if !matches!(status, RunStatus::Completed | RunStatus::Failed) {
        let message = format!("the run is {}", status.name());
        return Err(CommandError::failed(message).hint("record one that completed or failed"));
    }
    let replay = Replay::of_run(folder, state);
    let mut results = Map::new();
    for (id, takes) in replay.takes() {
        let stubs: CommandResult<_> = takes.iter().map(|take| stub(take, &replay)).collect();
        results.insert(id.into(), Value::Array(stubs?));
    }
    let node = |node| (pass.graph[node].id.to_string(), compare::status_of(state, node).into());
    let nodes: Map<_, _> = pass.selected().map(node).collect();
    let mut case = json!({
        "description": format!("Recorded from the run {}.", pass.settings.run),
        "args": given_args(state).into_iter().map(|(key, it)| (key, it.into())).collect::<Map<_, _>>(),
        "profile": pass.settings.profile,
        "git": pass.settings.worktree.as_ref().map(|_| "worktree"),
        "results": results,
        "answers": answers(state),
        "expect": {"status": status.name(), "nodes": nodes},
    });
    drop_blanks(&mut case);
    let secrets = Secrets::from_environment();
    let flow = state.history.pinned.as_ref().and_then(|pinned| pinned.plan.flow.as_ref());
    secrets.add_values_of(flow.iter().flat_map(|flow| &flow.env));
    secrets.mask_value(&mut case);
    Ok(case)
}

fn stub(take: &Take, replay: &Replay) -> CommandResult<Value> {
    let error = take.failure.as_ref().map(|(_, issue)| issue);
    let mut stub = json!({"files": texts(&take.files, replay)?, "error": error});
    drop_blanks(&mut stub);
    if let Some(returned) = &take.returned {
        stub["return"] = returned.clone();
    }
    Ok(stub)
}

fn texts(files: &Files, replay: &Replay) -> CommandResult<Map<String, Value>> {
    let text = |(key, version): (&String, &Option<Version>)| {
        let Some(version) = version else { return Ok((key.clone(), Value::Null)) };
        let text = replay.text(version)?.ok_or_else(|| {
            CommandError::failed(format!("`{key}` is no text file, and a case holds only those"))
                .hint("write a case that names a copy of the run as its `recording`")
        })?;
        Ok((key.clone(), text.into()))
    };
    files.iter().filter(|(_, version)| **version != Some(Version::Folder)).map(text).collect()
}

fn answers(state: &State) -> Map<String, Value> {
    let mut all = Map::new();
    for vertex in &state.pass().graph.0 {
        let history = state.history.node(&vertex.id);
        let values = history.answers.iter().filter_map(|(_, answer)| answer.value.as_ref());
        for (question, value) in vertex.question.iter().cycle().zip(values) {
            let typed = if value.is_boolean() { value.clone() } else { render(value).into() };
            let given = all.entry(&question.asked_as).or_insert(json!([]));
            given.as_array_mut().expect("bug: it was made a list").push(typed);
        }
        let plan = state.history.pinned.as_ref().map(|pinned| &pinned.plan);
        let Some(call) = plan.and_then(|plan| plan.node(&vertex.id)?.call()) else { continue };
        for (item, _) in history.calls.iter().filter(|(_, call)| call.approved.is_some()) {
            let item = call.for_each.as_ref().map(|_| format!(".{item}")).unwrap_or_default();
            all.insert(format!("{}{item}", vertex.id), "approve".into());
        }
    }
    all
}

fn drop_blanks(object: &mut Value) {
    let fields = object.as_object_mut().expect("bug: it was made an object");
    fields.retain(|_, value| !value.is_null() && *value != json!({}));
}
