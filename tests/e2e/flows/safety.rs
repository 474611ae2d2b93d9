//! The kill switch, dry runs, secrets, and the files that all runs share.

use serde_json::json;

use super::{Flows, finish};
use crate::project::{sh, wait_until};

const AUDIT: &str = ".harness/swarm.jsonl";

#[test]
fn a_pause_lets_the_running_step_finish_and_holds_the_next() {
    let mut flows = Flows::new();
    flows.flow("main", "\n  steps: [{id: a, tool: skill.note, args: {n: hang}}, {id: b, tool: skill.note, args: {n: 2}}]");
    flows.node("work", json!({"op": [sh("true")]}));
    let run = flows.start();
    wait_until("the first step runs", || flows.notes() == json!(["hang"]));
    flows.piflowctl(&["pause"]).exits(0);
    flows.mend();
    finish(run).exits(3).says("piflowctl unpause");
    assert_eq!(
        (flows.view()["status"].take(), flows.step("a")["status"].take()),
        (json!("paused"), json!("completed"))
    );
    flows.run(&[]).exits(3).says("paused");
    flows.piflowctl(&["unpause"]).exits(0).says("piflowctl run flows/main.yaml --run one");
    flows.run(&[]).exits(0);
    flows.env.push(("TAO_SWARM_ENABLED".into(), "0".into()));
    flows.go(&[]).exits(3).says("Unset TAO_SWARM_ENABLED");
    assert_eq!(flows.notes(), json!(["hang"]));
    flows.env.pop();
    flows.go(&[]).exits(0);
    assert_eq!(flows.notes(), json!(["hang", 2]));
}

#[test]
fn a_dry_run_calls_nothing_and_resolves_nothing() {
    let flows = Flows::new();
    flows.flow("main", "\n  steps: [{id: a, tool: mcp.stub.echo, args: {text: '{{env.UNSET}}'}}, {id: b, tool: skill.note}]");
    flows.go(&["--dry-run"]).exits(0);
    assert_eq!((flows.stub.log().len(), flows.notes()), (0, json!([])));
    assert!(["a", "b"].iter().all(|id| flows.step(id)["status"] == "skipped_dry_run"));
    assert_eq!(flows.lines(AUDIT).iter().filter(|it| it["status"] == "skipped_dry_run").count(), 2);
    flows.go(&[]).exits(1).says("`{{env.UNSET}}` has no value");
    flows.go(&["--dry-run"]).exits(2);
}

#[test]
fn a_variable_reaches_the_tool_and_no_view() {
    let mut flows = Flows::new();
    flows.env.push(("ACCOUNT".into(), "plum-4471".into()));
    flows.flow(
        "main",
        r#"
        steps:
          - {id: a, tool: mcp.stub.echo, args: {text: "is {{env.ACCOUNT}}"}}
          - {id: b, tool: skill.note, args: {n: fail, said: "{{a.output}}"}}"#,
    );
    let run = flows.go(&[]).exits(1);
    flows.env.pop();
    assert_eq!(flows.lines("out/notes")[0]["said"], "is plum-4471");
    let files = [AUDIT, ".harness/dispatcher_state.json", ".harness/runs/one/.pi/run.json"]
        .map(|it| flows.read(it));
    let logs = flows.piflowctl(&["logs", "one"]).says("is ***").stdout;
    for text in files.into_iter().chain([run.stdout, run.stderr, logs]) {
        assert!(!text.contains("plum"), "{text}");
    }
}

#[test]
fn eight_processes_lose_nothing_and_an_altered_line_is_found() {
    let flows = Flows::new();
    let steps: Vec<_> =
        (0..25).map(|n| format!("{{id: s{n}, tool: mcp.stub.open_count}}")).collect();
    flows.flow("main", &format!("\n  steps: [{}]", steps.join(", ")));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| flows.piflowctl(&["run", "main"]).exits(0));
        }
    });
    let (view, audit) = (flows.json(".harness/dispatcher_state.json"), flows.lines(AUDIT));
    assert_eq!(view.as_object().unwrap().len(), 8);
    let expected =
        [vec!["flow_start"], ["step_start", "step_complete"].repeat(25), vec!["flow_end"]].concat();
    for (id, run) in view.as_object().unwrap() {
        assert_eq!(
            (&run["status"], &run["step_state"]["s24"]["output"]),
            (&json!("completed"), &json!({"open": 0}))
        );
        let own = audit.iter().filter(|line| line["flow_id"] == *id);
        assert_eq!(own.map(|line| line["type"].as_str().unwrap()).collect::<Vec<_>>(), expected);
    }
    flows.piflowctl(&["audit", "verify"]).exits(0).says("416 lines");
    flows.write(AUDIT, flows.read(AUDIT).replacen("flow_start", "flow_begin", 1));
    flows.piflowctl(&["audit", "verify"]).exits(1).says("line 1: it was altered");
}
