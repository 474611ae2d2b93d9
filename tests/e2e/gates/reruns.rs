//! Running again gets nothing past a gate, and pays for no work that a gate merely has to see.

use piflow_testkit::template::reroute_to;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::loops::judged;
use crate::project::{Project, RUN, TEMPLATE, sh, wait_until};
use crate::steering::WAIT;

fn drafting(gates: Value) -> Project {
    let mut project = Project::new();
    project.stub_agent("echo text > draft.txt; say Done");
    project.agent_task("draft", &[], json!({"gates": gates}));
    project
}

fn gate(script: &str) -> Value {
    json!([{"type": "execution", "cmd": "sh", "args": ["-c", script]}])
}

fn agent_starts(project: &Project, id: &str) -> usize {
    let attempts = project.root.join(format!("{RUN}/.pi/nodes/{id}")).read_dir().unwrap();
    attempts.filter(|it| it.as_ref().unwrap().path().join("prompt.md").exists()).count()
}

#[test]
fn a_judges_fail_stands_until_somebody_asks_again() {
    let project = judged(9, &[]);
    project.run(&[]).exits(1);
    project.run(&[]).exits(1).says("too short").says("draft-judge-r2 --rerun");
    assert_eq!(agent_starts(&project, "draft-judge-r2"), 1);
    project.piflowctl(&["node", "one", "draft-judge-r2", "--rerun"]).exits(1);
    assert_eq!(agent_starts(&project, "draft-judge-r2"), 2);
}

#[test]
fn plain_retries_do_not_repeat_a_verdict() {
    let mut project = Project::new();
    project.stub_agent(r#"returns '{"verdict":"REJECT"}'"#).task("code", &[], "echo > code.txt");
    let op = [reroute_to("code", 2)];
    project.node("review", json!({"deps": ["code"], "prompt": "Review.", "retries": 2, "op": op}));
    project.run(&[]).exits(1).says(r#"verdict: "REJECT""#);
    assert_eq!(agent_starts(&project, "review"), 1);
}

#[test]
fn a_changed_gate_runs_alone_unless_the_work_fails_it() {
    let project =
        drafting(json!([{"type": "execution", "cmd": "grpe", "policy": {"onFail": "retry"}}]));
    project.run(&[]).exits(1).says("`grpe` was not found");
    project.run(&[]).exits(1).says("its earlier work faces its gates");
    project.agent_task("draft", &[], json!({"gates": gate("grep text draft.txt")}));
    project.run(&[]).exits(0);
    assert_eq!(agent_starts(&project, "draft"), 1);
    project.agent_task("draft", &[], json!({"gates": gate("grep other draft.txt")}));
    project.run(&[]).exits(1);
    assert_eq!(agent_starts(&project, "draft"), 2);
}

#[test]
fn ctrl_c_during_a_gate_keeps_the_agents_work() {
    let script =
        "touch {{WORKSPACE}}/signs/gate; until [ -e {{WORKSPACE}}/signs/go ]; do sleep 0.02; done";
    let project = drafting(json!([]));
    let more = json!({"gates": gate(script), "contract": {"scratch": ["{{WORKSPACE}}/signs/"]}});
    let run = project.agent_task("draft", &[], more).start_run(&[]);
    wait_until("the gate runs", || project.root.join("signs/gate").exists());
    run.signal(Signal::INT);
    run.finish().exits(130);
    project.write("signs/go", "").run(&[]).exits(0);
    assert_eq!((agent_starts(&project, "draft"), &*project.artifact("draft.txt")), (1, "text"));
}

#[test]
fn a_run_remembers_the_profile_that_holds_its_gate() {
    let project = drafting(json!([]));
    let profile = json!({"nodes": {"draft": gate("false")}});
    project.write(format!("{TEMPLATE}/profiles/strict.json"), profile.to_string());
    project.run(&["--profile", "strict"]).exits(1);
    project.run(&[]).exits(1).says("exited with 1");
}

#[test]
fn from_skips_no_gate_that_fails_or_has_not_seen_the_work() {
    let project = Project::new();
    project.task("make", &[], "echo 1 > make.txt").task("ship", &["test"], "cp make.txt ship.txt");
    project.node("test", json!({"deps": ["make"], "op": [sh("grep 1 make.txt")]}));
    project.run(&[]).exits(0);
    project.write(format!("{RUN}/make.txt"), "2\n");
    project.run(&["--from", "ship"]).exits(1).says("it has not seen the work as it is now");
    project.run(&[]).exits(1);
    project.run(&["--from", "ship"]).exits(1).says("its last attempt failed");
    assert_eq!(project.artifact("ship.txt"), "1");
}

#[test]
fn a_command_that_is_not_idempotent_repeats_only_on_request() {
    let project = Project::new();
    let mut op = sh(&format!("echo sent >> {{{{WORKSPACE}}}}/log/sent; {WAIT}"));
    op["idempotent"] = json!(false);
    let contract = json!({"scratch": ["{{WORKSPACE}}/log/"]});
    project.node("send", json!({"op": [op], "contract": contract, "retries": 1}));
    let run = project.start_run(&[]);
    let sent = || std::fs::read_to_string(project.root.join("log/sent")).unwrap_or_default();
    wait_until("it has sent", || !sent().is_empty());
    run.signal(Signal::KILL);
    run.finish();
    project.release();
    for _ in 0..2 {
        project.run(&[]).exits(1).says("piflowctl node one send --rerun");
    }
    assert_eq!(sent(), "sent\n");
    project.piflowctl(&["node", "one", "send", "--rerun"]).exits(0);
    assert_eq!(sent(), "sent\nsent\n");
}

#[test]
fn a_choice_means_itself_wherever_it_is_listed() {
    let select = |choices: &[&str]| {
        drafting(
            json!([{"type": "hitl", "question": "?", "checkpointKind": "select", "choices": choices}]),
        )
    };
    for (answer, code) in [("Reject", 1), ("no", 1), ("approve", 0), ("yes", 0)] {
        let project = select(&["Reject", "Approve"]);
        project.run(&["--no-wait"]).exits(3);
        project.piflowctl(&["reply", "one", "draft", answer]).exits(0);
        project.run(&[]).exits(code);
    }
    select(&["Ship it", "Hold"]).run(&[]).exits(1).says("no choice would pass this gate");
}

#[test]
fn a_failed_gate_does_not_repeat_a_command_that_is_not_idempotent() {
    let project = Project::new();
    let mut op = sh("echo sent >> {{WORKSPACE}}/log/sent");
    op["idempotent"] = json!(false);
    let contract = json!({"scratch": ["{{WORKSPACE}}/log/"]});
    let send = json!({"op": [op], "contract": contract, "retries": 1, "gates": gate("false")});
    project.node("send", send).run(&[]).exits(1);
    project.run(&[]).exits(1);
    assert_eq!(project.read("log/sent"), "sent\n");
}

#[test]
fn a_changed_post_processor_is_not_given_its_own_output() {
    let project = drafting(json!([]));
    for version in ["v1", "v2"] {
        let op = [sh(&format!("echo {version} >> draft.txt"))];
        project.agent_task("draft", &[], json!({"op": op})).run(&[]).exits(0);
        assert_eq!(project.artifact("draft.txt"), format!("text\n{version}"));
    }
}

#[test]
fn from_runs_a_gate_that_was_added_before_it() {
    let project = drafting(json!([]));
    project.task("ship", &["draft"], "cp draft.txt ship.txt").run(&["--until", "draft"]).exits(0);
    project.agent_task("draft", &[], json!({"gates": gate("false")}));
    project.run(&["--from", "ship"]).exits(1);
    assert!(!project.has_artifact("ship.txt"));
}

#[test]
fn from_takes_a_test_that_writes_a_log_for_a_gate() {
    let project = Project::new();
    let reads = json!({"contract": {"readScope": ["{{WORKSPACE}}"]}});
    project.write("f", "good").task_with(
        "test",
        &[],
        "grep good {{WORKSPACE}}/f > test.txt",
        reads,
    );
    project.task("ship", &["test"], "echo > ship.txt").run(&["--until", "test"]).exits(0);
    project.write("f", "bad").run(&["--from", "ship"]).exits(1).says("it has not seen the work");
    project.write("f", "good").run(&["--from", "ship"]).exits(0);
}

#[test]
fn from_does_not_take_a_failed_rounds_files_for_the_next_rounds() {
    let project = Project::new();
    let more = json!({"op": [reroute_to("code", 2)]});
    project.task("code", &[], "echo > code.txt").task("ship", &["test"], "echo > ship.txt");
    project.task_with("test", &["code"], "echo no > test.txt; exit 1", more);
    project.run(&["--until", "code-r2"]);
    project
        .run(&["--from", "ship"])
        .exits(1)
        .says("`--from` skips `test-r2`, but it has never passed");
    assert!(!project.has_artifact("ship.txt"));
}

#[test]
fn from_runs_an_agents_gate_on_a_changed_workspace_and_vouches_for_nothing_else() {
    let project = drafting(json!([]));
    let contract = json!({"readScope": ["{{WORKSPACE}}"]});
    let more = json!({"gates": gate("grep good {{WORKSPACE}}/f"), "contract": contract});
    project.write("f", "good").agent_task("draft", &[], more);
    project.task("ship", &["draft"], "cp draft.txt ship.txt").run(&[]).exits(0);
    project.write("f", "good too").run(&["--from", "ship"]).exits(0);
    assert_eq!(agent_starts(&project, "draft"), 1);
    project.run(&[]).exits(0);
    assert_eq!(agent_starts(&project, "draft"), 2);
    project.write("f", "bad").run(&["--from", "ship"]).exits(1);
}

#[test]
fn from_puts_files_that_were_copied_in_through_their_gates() {
    let project = drafting(gate("grep text draft.txt"));
    project.task("ship", &["draft"], "cp draft.txt ship.txt");
    project.write(format!("{RUN}/draft.txt"), "junk").run(&["--from", "ship"]).exits(1);
    assert!(!project.has_artifact("ship.txt"));
    project.write(format!("{RUN}/draft.txt"), "my text").run(&["--from", "ship"]).exits(0);
    assert_eq!(project.artifact("ship.txt"), "my text");
}
