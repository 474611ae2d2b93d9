//! `piflowctl mcp`, driven by the official client SDK.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{NOTING, Site, assert_has};
use crate::project::{BINARY, Output, wait_until};

/// What the tool `start` answers, in a session of its own.
fn start(site: &Site, arguments: Value) -> Value {
    let mut command = site.command(&["mcp", "--budget-tokens=10"]);
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut requests = server.stdin.take().unwrap();
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut send = |mut message: Value| {
        message["jsonrpc"] = "2.0".into();
        writeln!(requests, "{message}").unwrap();
    };
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    send(json!({"id": 1, "method": "initialize", "params": hello}));
    answers.next().unwrap().unwrap();
    send(json!({"method": "notifications/initialized"}));
    send(
        json!({"id": 2, "method": "tools/call", "params": {"name": "start", "arguments": arguments}}),
    );
    let mut answer: Value = serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap();
    drop(requests);
    server.wait().unwrap();
    answer["result"]["structuredContent"].take()
}

#[test]
fn a_continued_run_keeps_its_model_and_too_long_an_input_is_explained() {
    let site = Site::new();
    site.flow("main", NOTING);
    site.piflowctl(&["run", "main", "--run", "one", "--arg=n=fail", "--model=small"]).exits(1);
    site.mend();
    assert_eq!(start(&site, json!({"name": "main", "run": "one"}))["run"], "one");
    let report = || site.json(".harness/runs/one/.pi/run.json");
    wait_until("it has completed", || report()["status"] == "completed");
    assert_eq!(report()["model"], "small");
    let input = json!({"n": "x".repeat(3 << 20)});
    assert_has(start(&site, json!({"name": "main", "input": input})), "under 128 KiB");
}

#[test]
fn a_run_gets_the_servers_budget() {
    let mut site = Site::new();
    site.stub_agent("echo > a.txt; say Done").agent_task("a", &[], json!({}));
    site.agent_task("b", &["a"], json!({}));
    let run = start(&site, json!({"name": "demo"}))["run"].as_str().unwrap().to_owned();
    let id = run.rsplit(':').next().unwrap();
    wait_until("it is held", || site.piflowctl(&["status", id]).stdout.contains("by the budget"));
}

#[test]
#[ignore = "needs node and the MCP client SDK"]
fn the_official_client_lists_checks_starts_and_follows_but_cannot_answer() {
    let site = Site::new();
    site.flow("main", NOTING).write("flows/broken.yaml", "flow:\n  steps: 3\n");
    site.node("ask", json!({"checkpoint": {"kind": "confirm", "prompt": "Ship it?"}}));
    let mut client = Command::new("node");
    client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/server/mcp-client.ts")).arg(BINARY);
    client.current_dir(&site.root).env_clear().env("HOME", &site.home);
    client.env("PATH", std::env::var_os("PATH").unwrap());
    Output::from(client.output().unwrap()).exits(0);
    assert_eq!(site.notes(), json!(["from an agent"]));
}
