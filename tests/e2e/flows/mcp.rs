//! Steps against MCP servers, well-behaved and otherwise.

use std::net::TcpListener;

use piflow_testkit::mcp::{CurrentStub, HttpStub};
use piflow_testkit::processes_in;
use serde_json::json;

use super::{Flows, finish};
use crate::project::wait_until;
use crate::tools::real_servers::Listening;

#[test]
fn results_are_read_whole_from_one_server_that_is_then_stopped() {
    let flows = Flows::new();
    flows.serve(flows.stub.definition("stubborn"));
    flows.flow("main", r#"
        steps:
          - {id: count, tool: mcp.stub.open_count}
          - {id: empty, tool: mcp.stub.nothing}
          - {id: noisy, tool: mcp.stub.flood}
          - {id: all, tool: skill.note, args: {n: ["{{count.output.open}}", "{{empty.output}}", "{{noisy.output}}"]}}"#);
    flows.go(&[]).exits(0);
    assert_eq!((flows.notes(), flows.calls_of("start")), (json!([[0, {}, "flooded"]]), 1));
    assert!(processes_in(&flows.root).is_empty());
}

#[test]
fn a_server_that_cannot_serve_says_why() {
    for (mode, cause) in [
        ("no-tools", "lists no tools"),
        ("repeats-cursor", "repeats a cursor"),
        ("dies", "no database is configured"),
        ("mute", "waiting for a login"),
    ] {
        let flows = Flows::new();
        let mut definition = flows.stub.definition(mode);
        definition["startupTimeoutMs"] = if mode == "mute" { 1_000 } else { 30_000 }.into();
        flows.serve(definition);
        flows.flow("main", "\n  steps: [{id: a, tool: mcp.stub.echo}, {id: b, tool: skill.note}]");
        flows.go(&[]).exits(1).says(cause);
        assert_eq!(flows.notes(), json!([]));
    }
}

#[test]
fn a_server_that_is_down_is_only_a_warning_of_check() {
    let flows = Flows::new();
    flows.serve(flows.stub.definition("dies"));
    flows.flow("main", "\n  steps: [{id: a, tool: mcp.stub.echo}]");
    let checked = flows.piflowctl(&["check", "main"]).exits(0);
    checked.says("warning[unchecked]: `mcp.stub.echo` could not be checked");
}

#[test]
fn a_server_that_dies_in_a_call_leaves_it_in_doubt_and_is_started_again() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "\n  steps: [{id: a, tool: mcp.stub.crash}, {id: b, tool: mcp.stub.open_count}]",
    );
    let run = flows.start();
    wait_until("it asks", || flows.reply("a", "skip").code == Some(0));
    finish(run).exits(0).says("out of ink");
    assert_eq!([flows.calls_of("crash"), flows.calls_of("start")], [1, 2]);
}

#[test]
fn an_expired_session_is_renewed_and_the_step_runs_once() {
    let (flows, server) = (Flows::new(), HttpStub::start());
    flows.serve(json!({"url": server.url("/mcp")}));
    flows.flow(
        "main",
        "
        steps:
          - {id: a, tool: mcp.stub.echo, args: {n: 1}}
          - {id: wait, tool: skill.note, args: {n: hang}}
          - {id: b, tool: mcp.stub.echo, args: {n: 2}}",
    );
    let run = flows.start();
    wait_until("the run is between its calls", || flows.notes() == json!(["hang"]));
    server.expire_sessions();
    flows.mend();
    finish(run).exits(0);
    let calls = server.received().into_iter().filter(|post| post.body["method"] == "tools/call");
    assert_eq!((calls.count(), server.sessions()), (2, 2));
}

#[test]
fn the_current_protocol_version_works_too() {
    let (flows, server) = (Flows::new(), CurrentStub::start());
    flows.flow("main", "\n  steps: [{id: a, tool: mcp.stub.echo, args: {text: hi}}]");
    for definition in [json!({"url": server.url()}), flows.stub.definition("current-only")] {
        flows.serve(definition);
        flows.piflowctl(&["run", "main"]).exits(0).says("hi");
    }
}

#[test]
#[ignore = "needs mcp-server-filesystem and mcp-server-everything"]
fn a_flow_runs_against_the_reference_servers() {
    let mut flows = Flows::new();
    flows.env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let _everything = Listening::on(port);
    let servers = json!({
        "files": {"command": "mcp-server-filesystem", "args": ["out"]},
        "all": {"type": "http", "url": format!("http://127.0.0.1:{port}/mcp")},
    });
    flows
        .write(".mcp.json", json!({"mcpServers": servers}).to_string())
        .write("out/city", "Chicago");
    let body = r#"
        context_schema: [{name: out}]
        steps:
          - {id: city, tool: mcp.files.read_text_file, args: {path: "{{ctx.out}}/city"}}
          - {id: weather, tool: mcp.all.get-structured-content, args: {location: "{{city.output.content}}"}}
          - {id: sum, tool: mcp.all.get-sum, args: {a: "{{weather.output.humidity}}", b: 0}}
          - {id: save, tool: mcp.files.write_file, args: {path: "{{ctx.out}}/report", content: "{{sum.output}}"}}"#;
    flows.flow("main", &body.replace("humidity", "wetness").replace("b: 0", "b: none"));
    flows
        .piflowctl(&["check", "main"])
        .exits(1)
        .says("no `wetness`, only `temperature`")
        .says("cannot take this `b`");
    flows.flow("main", body).go(&["--arg", &format!("out={}/out", flows.root.display())]).exits(0);
    let humidity = flows.step("weather")["output"]["humidity"].as_u64().unwrap();
    assert_eq!(flows.read("out/report"), format!("The sum of {humidity} and 0 is {humidity}."));
}
