//! `piflowctl doctor`.

use piflow_testkit::{API_KEY, ModelServer, install_stub_pi};
use serde_json::json;

use crate::project::{Output, Project};

fn without_agents() -> Project {
    let mut project = Project::new();
    project.env = vec![("PATH".into(), "/usr/bin:/bin".into())];
    project
}

#[track_caller]
fn assert_row(output: &Output, subject: &str, state: &str, words: &str) {
    let row = output.stdout.lines().find_map(|line| line.strip_prefix(&format!("{subject}  ")));
    let is_right = row.is_some_and(|row| row.trim().starts_with(state) && row.contains(words));
    assert!(is_right, "{}", output.stdout);
}

#[test]
fn a_bare_machine_is_told_what_to_set_up() {
    let output = without_agents().piflowctl(&["doctor"]).exits(1);
    assert_row(&output, "jail", "ok", "could not outside");
    assert_row(&output, "pi", "absent", "npm install -g");
    assert_row(&output, "builtin", "broken", "Set ANTHROPIC_API_KEY");
    assert_row(&output, "tiers", "absent", "piflowctl model set");
    assert_row(&output, "mcp", "absent", ".mcp.json");
}

#[test]
fn a_model_is_enough_and_its_key_is_neither_shown_nor_used() {
    let (project, model) = (without_agents(), ModelServer::start());
    model.configure_pi(&project.home);
    project.piflowctl(&["model", "set", "cheap", "unpriced"]).exits(0);

    let output = project.piflowctl(&["doctor"]).exits(0);
    assert_row(&output, "builtin", "ok", &format!("small at {}", model.origin()));
    assert_row(&output, "tier cheap", "ok", "cost will be unknown");
    assert!(!output.stdout.contains(API_KEY) && model.requests("").is_empty());
}

#[test]
fn a_server_that_does_not_start_is_named_with_the_cause() {
    let project = without_agents();
    let server = json!({"command": "sh", "args": ["-c", "echo no database >&2; exit 1"]});
    project.write(".mcp.json", json!({"mcpServers": {"ledger": server}}).to_string());
    let output = project.piflowctl(&["doctor"]).exits(1).says("no database");
    assert_row(&output, "mcp ledger", "broken", "");
}

#[test]
fn a_local_server_is_not_broken_for_lack_of_a_default_model() {
    let (mut project, model) = (without_agents(), ModelServer::start());
    project.env.push(("OPENAI_BASE_URL".into(), model.base_url()));
    assert_row(&project.piflowctl(&["doctor"]).exits(0), "builtin", "absent", "--model NAME");
}

#[test]
fn an_agent_program_that_cannot_start_is_broken() {
    let mut project = Project::new();
    let path = install_stub_pi(&project.root.with_file_name("bin"), "exit 1");
    project.env = vec![("PATH".into(), path)];
    assert_row(&project.piflowctl(&["doctor"]).exits(1), "pi", "broken", "`pi --version` failed");
}
