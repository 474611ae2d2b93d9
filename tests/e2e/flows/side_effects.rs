//! A call that may have run is repeated only where that is safe, or a person says so.

use piflow_testkit::install_stub_pi;
use serde_json::json;

use super::{Flows, finish, kill};
use crate::project::wait_until;

#[test]
fn a_call_that_timed_out_waits_for_a_person() {
    let flows = Flows::new();
    flows.flow(
        "main",
        r#"
        steps:
          - {id: bill, tool: mcp.stub.send_invoice, timeout_seconds: 1, on_error: retry_3x}
          - {id: receipt, tool: skill.note, args: {n: "{{bill.output}}"}}
          - {id: last, tool: skill.note, args: {n: 1}}"#,
    );
    flows.go(&[]).exits(3).says("The outcome of `mcp.stub.send_invoice` is unknown");
    flows.go(&[]).exits(3);
    assert_eq!(
        (flows.calls_of("send_invoice"), flows.view()["status"].take()),
        (1, json!("awaiting-input"))
    );
    flows.reply("bill", "yes").exits(1).says("repeat, skip, abort");
    flows.reply("bill", "repeat").exits(0);
    flows.go(&[]).exits(3);
    flows.reply("bill", "skip").exits(0);
    flows.go(&[]).exits(0);
    assert_eq!((flows.calls_of("send_invoice"), flows.notes()), (2, json!([1])));
    let decisions =
        flows.lines(".harness/swarm.jsonl").into_iter().filter(|it| it["type"] == "decision");
    assert_eq!(decisions.map(|it| it["answer"].clone()).collect::<Vec<_>>(), ["repeat", "skip"]);
}

#[test]
fn after_a_kill_the_call_in_flight_is_not_repeated_and_abort_ends_the_run() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "
        steps:
          - {id: first, tool: skill.note, args: {n: 1}}
          - {id: bill, tool: mcp.stub.send_invoice, on_error: log_and_continue}
          - {id: last, tool: skill.note, args: {n: 2}}",
    );
    let run = flows.start();
    wait_until("the call arrives", || flows.calls_of("send_invoice") == 1);
    kill(run);
    flows.go(&[]).exits(3).says("is unknown");
    flows.reply("bill", "abort").exits(0);
    flows.go(&[]).exits(1).says("given up");
    flows.piflowctl(&["run", "main", "--run", "one", "--detach"]).exits(1);
    assert_eq!((flows.calls_of("send_invoice"), flows.notes()), (1, json!([1])));
}

#[test]
fn only_the_idempotent_item_in_flight_is_repeated_after_a_kill() {
    let flows = Flows::new();
    flows.flow("main", "
        steps:
          - {id: each, tool: skill.note, idempotent: true, for_each: [1, hang, 3], args: {n: '{{item}}'}}");
    let run = flows.start();
    wait_until("the second item runs", || flows.notes() == json!([1, "hang"]));
    kill(run);
    flows.mend();
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!([1, "hang", "hang", 3]));
}

/// Each record of a finished run is a moment at which it could have crashed.
#[test]
fn wherever_the_journal_ends_a_recorded_call_is_not_sent_again() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "
        steps:
          - {id: a, tool: mcp.stub.open_count}
          - {id: b, tool: mcp.stub.open_count, for_each: [1, 2]}
          - {id: c, tool: mcp.stub.echo, args: {text: annotated as read-only}}",
    );
    flows.go(&[]).exits(0);
    let path = ".harness/runs/one/.pi/journal";
    let journal = flows.read(path);
    let records: Vec<_> = journal.split_inclusive('\n').collect();
    for kept in 1..records.len() {
        flows.write(path, records[..kept].concat() + &records[kept][..20]);
        let sent = records[..kept].iter().filter(|it| it.contains(r#"{"sent":{}}"#)).count();
        let before = flows.calls_of("open_count");
        let mut output = flows.go(&[]);
        if output.code == Some(3) {
            let question =
                output.stdout.split(" asks:").next().unwrap().rsplit(' ').next().unwrap();
            assert_ne!(question, "c");
            flows.reply(question, "skip").exits(0);
            output = flows.go(&[]);
        }
        output.exits(0);
        assert_eq!(sent + flows.calls_of("open_count") - before, 3, "after {kept} records");
    }
}

#[test]
fn the_time_limit_cancels_the_call_and_leaves_its_outcome_open() {
    let flows = Flows::new();
    flows.flow("main", "
        max_runtime_minutes: 0.02
        steps: [{id: bill, tool: mcp.stub.send_invoice, on_error: log_and_continue}, {id: last, tool: mcp.stub.nothing}]");
    flows.go(&[]).exits(1).says("max_runtime_minutes");
    assert_eq!((flows.view()["status"].take(), flows.calls_of("nothing")), (json!("timeout"), 0));
    flows.go(&[]).exits(3).says("is unknown");
    assert_eq!(flows.calls_of("send_invoice"), 1);
}

#[test]
fn cancelling_ends_a_live_run_and_a_parked_one() {
    let flows = Flows::new();
    flows.flow("main", "\n  steps: [{id: bill, tool: mcp.stub.send_invoice}]");
    let run = flows.start();
    wait_until("the call arrives", || flows.calls_of("send_invoice") == 1);
    flows.piflowctl(&["cancel", "one"]).exits(0);
    finish(run).exits(130);
    flows.go(&[]).exits(3);
    flows.piflowctl(&["cancel", "one"]).exits(0);
    assert_eq!(
        (flows.view()["status"].take(), flows.calls_of("send_invoice")),
        (json!("cancelled"), 1)
    );
}

#[test]
fn an_agent_that_was_cut_off_starts_again_only_if_it_just_reads_or_a_person_says_so() {
    for tool in ["bash", "read"] {
        let mut flows = Flows::new();
        let out = flows.root.join("out").display().to_string();
        let script = format!(
            r#"echo '{{"n":1}}' >> {out}/notes; until [ -e {out}/mended ]; do sleep 0.02; done; submit '{{}}'"#
        );
        flows.env = vec![("PATH".into(), install_stub_pi(&flows.home.join("bin"), &script))];
        let manifest = json!({"tools": [tool], "access": {"write": ["out"]}});
        flows.write("skills/post/SKILL.md", "Post ${{ it }} and {{this}}.");
        flows.write("skills/post/skill.json", manifest.to_string());
        flows.flow("main", "\n  steps: [{id: a, tool: skill.post}]");
        let run = flows.start();
        wait_until("the agent is at work", || flows.notes() == json!([1]));
        kill(run);
        flows.mend();
        if tool == "bash" {
            flows.go(&[]).exits(3).says("its agent was cut off");
            assert_eq!(flows.notes(), json!([1]));
            flows.reply("a", "repeat").exits(0);
        }
        flows.go(&[]).exits(0);
        assert_eq!(flows.notes(), json!([1, 1]));
    }
}
