//! Servers that are child processes.

use std::time::Duration;

use piflow_engine::tools::call::Outcome;
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use super::{Bench, TOKEN, done, mentions, not_executed, unknown};
use crate::project::wait_until;

fn starts(bench: &Bench) -> Vec<Pid> {
    let pid = |line: &String| Pid::from_raw(line.strip_prefix("start ")?.parse().unwrap());
    bench.stub.log().iter().filter_map(pid).collect()
}

fn invoices(bench: &Bench) -> usize {
    bench.stub.log().iter().filter(|line| *line == "send_invoice").count()
}

#[test]
fn every_page_of_the_list_is_read() {
    let bench = Bench::new();
    let tools = bench.tools(&bench.stub("normal")).unwrap();
    let (first, last) = (&tools[0], tools.last().unwrap());
    assert_eq!((first.name.as_str(), first.read_only), ("echo", true));
    assert_eq!((last.name.as_str(), last.read_only, last.idempotent), ("put_off", false, false));
    assert_eq!(first.input_schema["properties"]["text"]["type"], "string");
}

#[test]
fn an_empty_cursor_ends_the_list_only_if_nothing_new_is_behind_it() {
    let bench = Bench::new();
    let names = |mode| -> Vec<_> {
        bench.tools(&bench.stub(mode)).unwrap().iter().map(|tool| tool.name.clone()).collect()
    };
    assert_eq!(names("empty-cursor"), ["echo", "ledger"]);
    assert_eq!(names("ends-empty"), ["echo"]);
}

#[test]
fn a_list_that_has_changed_is_read_again() {
    let bench = Bench::new();
    let server = bench.stub("normal");
    let has_grown = || bench.tools(&server).unwrap().iter().any(|tool| tool.name == "added");
    assert!(!has_grown());
    bench.value(&server, "grow", json!({}));
    wait_until("the new tool is listed", has_grown);
    assert_eq!(starts(&bench).len(), 1);
}

#[test]
fn a_result_has_to_fit_the_tools_output_schema() {
    let bench = Bench::new();
    let server = bench.stub("normal");
    let total = |kind| server.call("total", json!({"kind": kind}), bench.limit());
    assert_eq!(done(total("fitting")), json!({"cents": 5}));
    mentions(&unknown(total("unfit")), &["outputSchema", "at /cents"]);
    mentions(&unknown(total("plain")), &["no structuredContent"]);
    assert_eq!(total("error"), Outcome::Failed("ledger locked".into()));

    let uncheckable = server.call("mistyped", json!({}), bench.limit());
    mentions(&not_executed(uncheckable), &["`mistyped`", "outputSchema"]);
    assert!(!bench.stub.log().contains(&"mistyped".into()));
}

#[test]
fn a_result_is_its_structured_part_or_else_its_text() {
    let bench = Bench::new();
    let server = bench.stub("normal");
    assert_eq!(bench.value(&server, "open_count", json!({})), json!({"open": 0}));
    assert_eq!(bench.value(&server, "nothing", json!({})), json!({}));
    assert_eq!(bench.value(&server, "echo", json!({"text": "[1, 2]"})), json!([1, 2]));
    assert_eq!(bench.value(&server, "echo", json!({"text": "007"})), "007");
    assert_eq!(bench.value(&server, "picture", json!({})), "[image/png left out]");
}

#[test]
fn an_error_is_never_a_result() {
    let bench = Bench::new();
    let call = |tool| bench.stub("normal").call(tool, json!({}), bench.limit());
    assert_eq!(call("ledger"), Outcome::Failed("ledger locked".into()));
    let refusal = "MCP server `stub` answered with error -32602: no such tool";
    assert_eq!(call("absent"), Outcome::Failed(refusal.into()));
    mentions(&unknown(call("relay")), &["Request timed out"]);
}

#[test]
fn a_server_without_the_old_handshake_works() {
    let bench = Bench::new();
    let server = bench.stub("current-only");
    assert_eq!(bench.value(&server, "echo", json!({"text": "hi"})), "hi");
    assert_eq!(bench.value(&server, "put_off", json!({})), "resumed");
}

#[test]
fn threads_share_one_server_and_get_their_own_answers() {
    let bench = &Bench::new();
    let server = &bench.stub("normal");
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for text in (0..25).map(|call| format!("call {thread}/{call}")) {
                    assert_eq!(bench.value(server, "echo", json!({"text": text})), text);
                }
            });
        }
    });
    bench.value(&bench.stub("normal"), "nothing", json!({}));
    assert_eq!(starts(bench).len(), 1);
}

#[test]
fn a_call_that_times_out_is_unknown_and_is_not_repeated() {
    let bench = Bench::new();
    let server = bench.stub("normal");
    bench.tools(&server).unwrap();
    let limit = bench.limit().at_most(Duration::from_secs(1));
    mentions(&unknown(server.call("send_invoice", json!({}), limit)), &["time ran out"]);
    assert_eq!(bench.value(&server, "echo", json!({"text": "after"})), "after");
    assert_eq!((invoices(&bench), starts(&bench).len()), (1, 1));
}

#[test]
fn a_stop_ends_the_call_in_flight_and_keeps_the_next_from_being_sent() {
    let bench = Bench::new();
    let server = bench.stub("normal");
    let call = || server.call("send_invoice", json!({}), bench.limit());
    std::thread::scope(|scope| {
        let in_flight = scope.spawn(call);
        wait_until("the call arrives", || invoices(&bench) == 1);
        bench.stop.raise();
        mentions(&unknown(in_flight.join().unwrap()), &["cancelled"]);
    });
    mentions(&not_executed(call()), &["cancelled"]);
}

#[test]
fn a_server_that_dies_in_a_call_is_quoted_and_started_again() {
    let bench = Bench::new();
    let mut definition = bench.stub.definition("normal");
    definition["env"] = json!({"STUB_TOKEN": TOKEN});
    let server = bench.server(definition);
    let reason = unknown(server.call("crash", json!({}), bench.limit()));
    mentions(&reason, &["closed the connection", "out of ink"]);
    let log = bench.project.read("logs/mcp-stub.log");
    assert!(log.contains("out of ink") && !log.contains(TOKEN) && !reason.contains(TOKEN));

    assert_eq!(bench.value(&server, "echo", json!({"text": "back"})), "back");
    assert_eq!(starts(&bench).len(), 2);
}

#[test]
fn a_server_that_cannot_get_ready_says_why() {
    let bench = Bench::new();
    let why =
        |definition| not_executed(bench.server(definition).call("echo", json!({}), bench.limit()));
    mentions(&why(bench.stub.definition("dies")), &["no database is configured"]);
    mentions(&why(bench.stub.definition("repeats-cursor")), &["repeats a cursor"]);
    mentions(&why(json!({"command": "no-such-server"})), &["`stub`", "no-such-server"]);
    let unset = json!({"command": "sh", "env": {"KEY": "${PIFLOW_TEST_UNSET}"}});
    mentions(&why(unset), &[".mcp.json:1", "PIFLOW_TEST_UNSET is not set"]);

    let mut mute = bench.stub.definition("mute");
    mute["startupTimeoutMs"] = json!(2000);
    mentions(&why(mute), &["startupTimeoutMs is 2000", "waiting for a login"]);
}

#[test]
fn floods_are_bounded_and_leave_the_server_usable() {
    let bench = Bench::new();
    let server = bench.stub("normal");
    assert_eq!(bench.value(&server, "flood", json!({})), "flooded");
    mentions(&unknown(server.call("huge", json!({}), bench.limit())), &["more than 16 MiB"]);
    assert_eq!(bench.value(&server, "echo", json!({"text": "still here"})), "still here");
    assert_eq!(bench.project.read("logs/mcp-stub.log").len(), 1 << 20);
}

#[test]
fn a_server_that_ignores_its_closed_stdin_is_gone_once_dropped() {
    let bench = Bench::new();
    bench.tools(&bench.stub("stubborn")).unwrap();
    let pid = starts(&bench)[0];
    assert!(test_kill_process(pid).is_ok());
    drop(bench.pool);
    assert!(test_kill_process(pid).is_err());
}
