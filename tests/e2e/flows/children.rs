//! Steps that are runs of their own, and flows that start flows.

use piflow_testkit::install_stub_pi;
use serde_json::json;

use super::{Flows, kill};
use crate::project::{sh, wait_until};

#[test]
fn a_workflow_fans_out_and_its_questions_are_the_parents() {
    let flows = Flows::new();
    let contract = json!({"artifacts": ["name.txt"], "owns": ["name.txt"]});
    flows.node("write", json!({"op": [sh("echo {{arg.name}} > name.txt")], "contract": contract}));
    flows.node("gate", json!({"deps": ["write"], "checkpoint": {"kind": "confirm", "prompt": "Keep {{arg.name}}?"}}));
    flows.flow("main", r#"
        steps:
          - {id: list, tool: skill.note, args: {names: [ann, bob]}}
          - {id: each, tool: workflow.demo, for_each: "{{list.output.names}}", max_concurrent: 2, args: {name: "{{item}}"}}"#);
    flows.go(&[]).exits(3).says("Keep ann?").says("each.1.gate");
    flows.reply("each.1.gate", "yes").exits(0);
    flows.reply("each.0.gate", "no").exits(0);
    flows.go(&[]).exits(1).says("item 0: `gate`: rejected");
    flows.go(&[]).exits(3);
    flows.reply("each", "yes").exits(0);
    flows.go(&[]).exits(0);
    let output = flows.step("each")["output"].take();
    assert_eq!(
        (&output[1]["run"], &output[1]["state"]),
        (&json!("one.each.1"), &json!({"gate": true}))
    );
    assert_eq!(flows.read(output[0]["artifacts"][0].as_str().unwrap()), "ann\n");
    assert_eq!(flows.json(".harness/runs/one/each.0/.pi/run.json")["nodes"]["write"]["attempt"], 1);
}

#[test]
fn a_sub_flow_resumes_after_a_kill_and_repeats_nothing() {
    let flows = Flows::new();
    flows.flow("inner", r#"
        context_schema: [{name: n, type: int, required: true}]
        steps: [{id: a, tool: skill.note, args: {n: "{{ctx.n}}"}}, {id: b, tool: skill.note, args: {n: hang}}]"#);
    flows.flow(
        "main",
        r#"
        steps:
          - {id: sub, tool: flow.inner, args: {n: 7}}
          - {id: last, tool: skill.note, args: {n: "got {{sub.output.a.n}}"}}"#,
    );
    let run = flows.start();
    wait_until("the inner call runs", || flows.notes() == json!([7, "hang"]));
    kill(run);
    flows.mend();
    flows.go(&[]).exits(3).says("sub.b asks");
    flows.reply("sub.b", "skip").exits(0);
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!([7, "hang", "got 7"]));
}

#[test]
fn an_agent_follows_a_skill_and_its_return_is_the_output() {
    let mut flows = Flows::new();
    let script = r#"prompt_has 'Count the syllables' && prompt_has '"word": "{{RUN}}"' && submit '{"count":3}'"#;
    flows.env = vec![("PATH".into(), install_stub_pi(&flows.home.join("bin"), script))];
    flows.write(".claude/skills/count/SKILL.md", "---\nname: count\n---\nCount the syllables.\n");
    flows.flow(
        "main",
        r#"
        context_schema: [{name: word}]
        steps:
          - {id: a, tool: skill.count, args: {word: "{{ctx.word}}"}}
          - {id: b, tool: skill.note, args: {n: "{{a.output.count}}"}}"#,
    );
    flows.go(&["--arg", "word={{RUN}}"]).exits(0).says("cost $0.001");
    assert_eq!(flows.notes(), json!([3]));
}

#[test]
fn an_event_starts_each_listener_once() {
    let flows = Flows::new();
    for name in ["left", "right"] {
        flows.flow(name, r#"
            trigger: event
            trigger_config: {event: counted}
            context_schema: [{name: open, type: int, required: true}]
            steps: [{id: a, tool: skill.note, args: {n: ["{{ctx.open}}", "{{ctx.payload.open}}"]}}]"#);
    }
    flows.flow("main", "\n  steps: [{id: a, tool: mcp.stub.open_count, emit: counted}]");
    flows.go(&[]).exits(0);
    // As after a crash between the emission and the end of its step.
    let path = ".harness/runs/one/.pi/journal";
    let journal = flows.read(path);
    flows.write(
        path,
        journal
            .split_inclusive('\n')
            .take_while(|it| !it.contains(r#""attempt":"#))
            .collect::<String>(),
    );
    flows.go(&[]).exits(0);
    assert_eq!((flows.notes(), flows.calls_of("open_count")), (json!([[0, 0], [0, 0]]), 1));
}

#[test]
fn a_chain_of_events_ends_at_the_depth_limit() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "
        trigger: event
        trigger_config: {event: again}
        steps: [{id: a, tool: mcp.stub.open_count, emit: again}]",
    );
    flows.go(&[]).exits(1).says("8 events in a row");
    assert_eq!(flows.calls_of("open_count"), 9);
}

#[test]
fn continuing_a_run_drives_the_listeners_that_a_crash_left_waiting() {
    let flows = Flows::new();
    flows.flow(
        "listener",
        "
        trigger: event
        trigger_config: {event: counted}
        steps: [{id: a, tool: skill.note, args: {n: heard}}]",
    );
    flows.flow(
        "main",
        "
        steps:
          - {id: a, tool: mcp.stub.open_count, emit: counted}
          - {id: b, tool: skill.note, args: {n: hang}, idempotent: true}",
    );
    let run = flows.start();
    wait_until("the second step runs", || flows.notes() == json!(["hang"]));
    kill(run);
    flows.mend();
    flows.go(&[]).exits(0);
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!(["hang", "hang", "heard"]));
}
