//! The tools that `piflowctl mcp` offers.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use piflow_core::record::Budget;
use piflow_engine::flow::Runner;
use piflow_engine::folder::questions::Marker;
use piflow_engine::folder::{RunFolder, RunStatus, places};
use rmcp::model::{JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::launch::launch;
use crate::catalog::{Source, sources};
use crate::queue::order::new_id;
use crate::runs::{Filter, Runs};
use crate::{Kind, Result};

/// Clients commonly give up on a call after a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
const MOST_NODES: usize = 100;

pub struct Project {
    pub runner: Arc<Runner>,
    pub runs: Arc<Runs>,
    /// Of each run that is started.
    pub budget: Budget,
}

pub struct Tool {
    pub name: &'static str,
    about: &'static str,
    is_read_only: bool,
    schema: fn() -> JsonObject,
    pub call: fn(&Project, Value) -> Result<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Check {
    /// As `list` gives it. Without it, everything is checked.
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Start {
    /// As `list` gives it.
    name: String,
    /// The flow's context or the workflow's arguments, as its `input` schema describes them.
    #[serde(default)]
    input: Map<String, Value>,
    /// An earlier run of it to continue, which does again only what failed or changed.
    run: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Follow {
    run: String,
    /// Wait up to this long, at most 50 seconds, for the run to end or to need a person.
    #[serde(default)]
    wait_seconds: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Cancel {
    run: String,
}

pub static TOOLS: [Tool; 6] = [
    Tool {
        name: "list",
        about: "List the project's workflows and flows, each with the input that it takes.",
        is_read_only: true,
        schema: schema::<Nothing>,
        call: |project, _| Ok(json!({"sources": project.listings(&project.sources(false))})),
    },
    Tool {
        name: "check",
        about: "Find every mistake in a workflow or flow, with file, line and column. It runs no \
            step, but starts the MCP servers that flows name, to ask for their tools.",
        // Clients may skip their approval for a read-only tool, and `.mcp.json` names any command.
        is_read_only: false,
        schema: schema::<Check>,
        call: |project, arguments| project.check(decode(arguments)?),
    },
    Tool {
        name: "start",
        about: "Start a workflow or flow. It goes on in the background; follow it with get_run.",
        is_read_only: false,
        schema: schema::<Start>,
        call: |project, arguments| project.start(decode(arguments)?),
    },
    Tool {
        name: "get_run",
        about: "A run's status, each node's issues and artifacts, and its open questions.",
        is_read_only: true,
        schema: schema::<Follow>,
        call: |project, arguments| project.follow(decode(arguments)?),
    },
    Tool {
        name: "list_runs",
        about: "List runs, newest first.",
        is_read_only: true,
        schema: schema::<Filter>,
        call: |project, arguments| Ok(json!(project.runs.list(&decode(arguments)?)?)),
    },
    Tool {
        name: "cancel_run",
        about: "Stop a run and its processes. What has finished can still be reused.",
        is_read_only: false,
        schema: schema::<Cancel>,
        call: |project, arguments| {
            project.runs.cancel(&project.runs.find(&decode::<Cancel>(arguments)?.run)?)
        },
    },
];

impl Tool {
    pub fn describe(&self) -> rmcp::model::Tool {
        rmcp::model::Tool::new(self.name, self.about, (self.schema)())
            .annotate(ToolAnnotations::new().read_only(self.is_read_only))
    }
}

impl Project {
    /// Named as a flow's steps address them, so that a workflow and a flow may share a name.
    fn sources(&self, connect: bool) -> Vec<Source> {
        let named = |kind: &str, it: Source| Source { name: format!("{kind}.{}", it.name), ..it };
        let workflows = sources::workflows(self.runner.workspace()).into_iter();
        let flows = sources::flows(&self.runner, connect).into_iter();
        workflows.map(|it| named("workflow", it)).chain(flows.map(|it| named("flow", it))).collect()
    }

    fn listings(&self, sources: &[Source]) -> Vec<Value> {
        sources.iter().map(|it| it.listing(self.runner.workspace())).collect()
    }

    fn check(&self, Check { name }: Check) -> Result<Value> {
        let mut sources = self.sources(true);
        if let Some(name) = name {
            sources = vec![pick(&sources, &name)?.clone()];
        }
        let ok = sources.iter().all(|it| it.plan.is_some());
        Ok(json!({"ok": ok, "sources": self.listings(&sources)}))
    }

    fn start(&self, Start { name, input, run }: Start) -> Result<Value> {
        let sources = self.sources(false);
        let source = pick(&sources, &name)?;
        source.runnable()?;
        let parent = places::beside(&source.path).unwrap_or_else(|| self.runner.runs());
        let folder = match run {
            Some(run) => Some(self.runs.find(&run)?)
                .filter(|folder| folder.root().parent() == Some(&parent))
                .ok_or_else(|| {
                    Kind::Invalid.because(format!("`{run}` is not a run of `{name}`"))
                })?,
            None => RunFolder::at(parent.join(new_id())),
        };
        launch(self.runner.workspace(), &source.path, &folder, &input, self.budget)?;
        Ok(json!({"run": self.runs.address(&folder), "status": folder.read()?.status()}))
    }

    fn follow(&self, Follow { run, wait_seconds }: Follow) -> Result<Value> {
        let folder = self.runs.find(&run)?;
        let deadline = Instant::now() + LONGEST_WAIT.min(Duration::from_secs(wait_seconds.into()));
        while Instant::now() < deadline && is_at_work(&self.runs, &folder)? {
            std::thread::sleep(Duration::from_millis(200));
        }
        let mut report = self.runs.describe(&folder)?;
        // It tells an agent nothing about what happened, and it is most of the text.
        let nodes = report["nodes"].as_object_mut().into_iter().flat_map(Map::values_mut);
        nodes.filter_map(Value::as_object_mut).for_each(|node| drop(node.shift_remove("config")));
        abridge(&mut report);
        Ok(report)
    }
}

/// An agent's context cannot take a run of thousands. Nodes in trouble are kept first, then those
/// that ran last.
fn abridge(report: &mut Value) {
    let Some(nodes) = report["nodes"].as_object().filter(|it| it.len() > MOST_NODES) else {
        return;
    };
    let urgency = |node: &Value| match node["status"].as_str() {
        Some("pending") => 0,
        Some("ok" | "reused" | "dry") => 1,
        _ => 2,
    };
    let mut ranked: Vec<_> = nodes.iter().collect();
    ranked.sort_by_key(|(_, node)| urgency(node));
    let left_out: HashSet<_> =
        ranked[..nodes.len() - MOST_NODES].iter().map(|(id, _)| id.to_string()).collect();
    for key in ["nodes", "steps"] {
        if let Some(Value::Object(entries)) = report.get_mut(key) {
            entries.retain(|id, _| !left_out.contains(id));
        }
    }
    if let Some(Value::Array(ids)) = report.pointer_mut("/stage/nodeIds") {
        ids.truncate(MOST_NODES);
    }
    report["nodesLeftOut"] = left_out.len().into();
}

/// Also if it has been answered, and its driver has yet to notice.
fn is_at_work(runs: &Runs, folder: &RunFolder) -> Result<bool> {
    let (run, _) = runs.read(folder)?;
    let is_answered = |question: &Marker| question.waiting_reply(folder).is_some();
    Ok(run.status() == RunStatus::Running
        || (run.is_driven && Marker::open_in(&run).iter().any(is_answered)))
}

/// The kind may be left out of a name that only one has.
fn pick<'s>(sources: &'s [Source], name: &str) -> Result<&'s Source> {
    let is_meant =
        |it: &&Source| it.name == name || it.name.split_once('.').is_some_and(|it| it.1 == name);
    let meant: Vec<_> = sources.iter().filter(is_meant).collect();
    match meant[..] {
        [first, ..] if meant.iter().all(|it| it.name == first.name) => Ok(first),
        _ => {
            let names: Vec<_> = sources.iter().map(|it| it.name.as_str()).collect();
            Err(Kind::NotFound.because(format!("`{name}` is not one of: {}", names.join(", "))))
        }
    }
}

fn decode<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments)
        .map_err(|error| Kind::Invalid.because(format!("in the arguments: {error}")))
}

fn schema<T: JsonSchema>() -> JsonObject {
    let mut schema = schemars::schema_for!(T).as_object().cloned().unwrap_or_default();
    schema.retain(|key, _| key != "title" && key != "$schema");
    // Some clients refuse an object without them.
    schema.entry("properties").or_insert(json!({}));
    schema
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_its_failure_and_the_nodes_that_ran_last() {
        let status = |at| match at {
            3 => "blocked",
            ..300 => "ok",
            _ => "pending",
        };
        let nodes: Map<_, _> =
            (0..500).map(|at| (format!("n{at}"), json!({"status": status(at)}))).collect();
        let mut report = json!({"nodes": nodes, "steps": nodes});
        abridge(&mut report);
        let kept: Vec<_> = [3].into_iter().chain(201..300).map(|at| format!("n{at}")).collect();
        for key in ["nodes", "steps"] {
            assert!(report[key].as_object().unwrap().keys().eq(&kept));
        }
        assert_eq!(report["nodesLeftOut"], 400);
    }
}
