//! Agent nodes: with a stub pi, and with the real programs against a scripted model.

mod codex;
mod contract;
mod headless;
mod logins;
mod pi;
mod providers;

use piflow_testkit::{ModelServer, install_stub_pi};
use serde_json::{Value, json};

use crate::project::{Project, RUN};

/// A project whose `pi` runs a shell script.
fn with_stub(script: &str) -> Project {
    let mut project = Project::new();
    let path = install_stub_pi(&project.root.with_file_name("bin"), script);
    project.env = vec![("PATH".into(), path)];
    project
}

/// Lets the stub stand in for another program.
fn rename_stub(project: &Project, program: &str) {
    let bin = project.root.with_file_name("bin");
    std::fs::rename(bin.join("pi"), bin.join(program)).unwrap();
}

/// A project that has the installed agent programs, each set up to use the scripted model.
fn with_real_programs() -> (Project, ModelServer) {
    let (mut project, model) = (Project::new(), ModelServer::start());
    project.env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
    model.configure_pi(&project.home);
    model.configure_claude(&project.home);
    model.configure_codex(&project.home);
    (project, model)
}

/// An agent node that must write one file, with `more` fields on top.
fn writing(prompt: &str, artifact: &str, more: Value) -> Value {
    let mut node = json!({"prompt": prompt, "contract": {"artifacts": [artifact]}});
    node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    node
}

/// Asserts a node's status, and that its record holds `words`.
#[track_caller]
fn assert_ended(project: &Project, id: &str, status: &str, words: &str) {
    let record = project.record(id);
    assert!(record["status"] == status && record.to_string().contains(words), "{record:#}");
}

fn in_run(path: &str) -> String {
    format!("{RUN}/{path}")
}

fn pi_file(name: &str, project: &Project) -> std::path::PathBuf {
    project.home.join(".pi/agent").join(name)
}

/// Whether any file in the run's record holds `text`.
fn is_recorded(project: &Project, text: &str) -> bool {
    let mut grep = std::process::Command::new("grep");
    grep.args(["-rqF", "--", text]).arg(project.root.join(in_run(".pi")));
    grep.status().unwrap().success()
}
