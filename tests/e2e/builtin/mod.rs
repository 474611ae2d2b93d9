//! What only the built-in executor does. What all executors do is in `agents::contract`.

mod apis;
mod providers;
mod responses;
mod tools;

use piflow_testkit::ModelServer;
use serde_json::{Value, json};

use crate::project::{Project, RUN};

const TASK: &str = "Write the plan.";

/// A project without pi, whose one node `plan` has to write `plan.md`.
fn planning(more: Value) -> (Project, ModelServer) {
    let (mut project, model) = (Project::new(), ModelServer::start());
    project.env = vec![("PATH".into(), "/usr/bin:/bin".into())];
    let mut node = json!({"prompt": TASK, "contract": {"artifacts": ["plan.md"]}});
    node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    project.node("plan", node);
    (project, model)
}

/// The same, set up for the scripted model, with pauses between retries of a millisecond.
fn set_up(more: Value) -> (Project, ModelServer) {
    let (project, model) = planning(more);
    model.configure_pi(&project.home);
    let settings = json!({"retry": {"baseDelayMs": 1}}).to_string();
    std::fs::write(project.home.join(".pi/agent/settings.json"), settings).unwrap();
    (project, model)
}

fn set(project: &mut Project, name: &str, value: &str) {
    project.env.push((name.into(), value.into()));
}

fn plan(project: &Project) -> String {
    project.read(format!("{RUN}/plan.md"))
}
