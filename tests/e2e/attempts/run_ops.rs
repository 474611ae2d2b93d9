//! `run` ops: when they run, what they are held to, and when they are skipped.

use piflow_testkit::install_stub_pi;
use serde_json::{Value, json};

use crate::project::{Project, RUN, TEMPLATE, sh};

fn with(mut op: Value, key: &str, value: Value) -> Value {
    op[key] = value;
    op
}

/// Which of an agent node's commands ran, in order, after the agent ran `script`.
fn commands_after(script: &str, code: i32) -> String {
    let mut project = Project::new();
    project.env = vec![("PATH".into(), install_stub_pi(&project.home.join("bin"), script))];
    let op = |when| with(sh(&format!("printf '{when} ' >> log/ran")), "when", json!(when));
    let ops = ["post", "on-success", "on-failure", "always"].map(op);
    let contract = json!({"artifacts": ["a.md"], "scratch": ["log/"]});
    project.node("a", json!({"prompt": "Write a.md.", "contract": contract, "op": ops}));
    project.run(&[]).exits(code);
    project.read(format!("{RUN}/log/ran"))
}

#[test]
fn when_chooses_the_commands_for_the_outcome() {
    assert_eq!(commands_after("echo a > a.md; say Done", 0), "post on-success always ");
    assert_eq!(commands_after("fail '400: no'", 1), "on-failure always ");
    let after_a_missing_artifact = commands_after("say Done", 1);
    let mut ran: Vec<_> = after_a_missing_artifact.split_whitespace().collect();
    ran.sort();
    assert_eq!(ran, ["always", "on-failure", "on-success", "post"]);
}

#[test]
fn a_failing_command_does_not_stop_later_ones() {
    let project = Project::new();
    let node = |on_failure| {
        let failing = with(sh("echo 'no luck' >&2; exit 3"), "onFailure", json!(on_failure));
        json!({"contract": {"artifacts": ["later"]}, "op": [failing, sh("echo ran > later")]})
    };
    project.node("a", node("warn")).run(&[]).exits(0);
    assert!(project.record("a")["issues"].to_string().contains("no luck"));
    project.node("a", node("block")).run(&[]).exits(1).says("no luck");
    assert_eq!(project.record("a")["status"], "blocked");
    assert_eq!(project.read(format!("{RUN}/later")), "ran\n");
}

#[test]
fn a_result_file_gives_the_reason_for_a_failure() {
    let project = Project::new();
    let failing = sh(
        r#"echo '{"ok": false, "reason": "3 links are dead"}' > out/v.json; echo noise >&2; exit 1"#,
    );
    let op = with(with(failing, "resultFile", json!("out/v.json")), "id", json!("links"));
    project.node("a", json!({"contract": {"owns": ["out/**"]}, "op": [op]}));
    project.run(&[]).exits(1);
    let issues = project.record("a")["issues"].to_string();
    assert!(issues.contains("3 links are dead") && !issues.contains("noise"), "{issues}");
}

#[test]
fn a_missed_expectation_warns_unless_the_op_says_otherwise() {
    let project = Project::new();
    let expect = json!([
        {"kind": "file-exists"},
        {"kind": "json-parses"},
        {"kind": "json-pointer-exists", "param": {"pointer": "/n"}},
        {"kind": "json-pointer-equals", "param": {"pointer": "/n", "value": 1}},
        {"kind": "json-schema", "param": {"schema": {"type": "object"}}},
        {"kind": "min-bytes", "param": 500},
        {"kind": "contains-marker", "path": "r.json", "param": "[done]"}
    ]);
    let op = with(
        with(sh(r#"echo '{"n": 1}' > r.json"#), "writes", json!(["r.json"])),
        "expect",
        expect,
    );
    project.node("a", json!({"op": [op]})).run(&[]).exits(0);
    let issues = project.record("a")["issues"].clone();
    assert_eq!(issues.as_array().unwrap().len(), 2, "{issues}");
    assert!(issues.to_string().contains("at least 500") && issues.to_string().contains("[done]"));

    project.node("a", json!({"op": [with(op, "onFailure", json!("block"))]})).run(&[]).exits(1);
    assert_eq!(project.record("a")["status"], "blocked");
}

#[test]
fn fn_runs_the_nodes_script_and_else_the_templates() {
    let project = Project::new();
    for (path, word) in [("scripts/say.sh", "shared"), ("nodes/a/scripts/say.sh", "own")] {
        let path = project.root.join(TEMPLATE).join(path);
        project.write(&path, format!("#!/bin/sh\necho {word} \"$2\" > \"$1\"\n"));
    }
    for id in ["a", "b"] {
        let op = json!([{"run": {"fn": "say", "args": [id, "{project}"]}}]);
        project.node(id, json!({"contract": {"artifacts": [id]}, "op": op}));
    }
    project.run(&[]).exits(0);
    let run = project.root.join(RUN);
    assert_eq!(project.read(run.join("a")), format!("own {}\n", run.display()));
    assert_eq!(project.read(run.join("b")), format!("shared {}\n", run.display()));
}

#[test]
fn an_idempotent_op_is_skipped_while_its_files_are_unchanged() {
    for (idempotent, edit, runs) in
        [(true, "true", 1), (false, "true", 2), (true, "echo >> w/in", 2)]
    {
        let project = Project::new();
        project
            .node("source", json!({"contract": {"owns": ["w/**"]}, "op": [sh("echo a > w/in")]}));
        let mut build = sh("cp w/in w/out; echo >> log/builds");
        build = with(with(build, "reads", json!(["w/in"])), "writes", json!(["w/out"]));
        let fails_once =
            sh(&format!("if [ -e w/tried ]; then touch w/done; else touch w/tried; {edit}; fi"));
        let retry = json!({"action": {"kind": "retry"}});
        let ops = json!([with(build, "idempotent", json!(idempotent)), fails_once, retry]);
        let contract =
            json!({"artifacts": ["w/out", "w/done"], "owns": ["w/**"], "scratch": ["log/"]});
        project.node("a", json!({"deps": ["source"], "contract": contract, "op": ops}));
        project.run(&[]).exits(0);
        assert_eq!(project.read(format!("{RUN}/log/builds")).len(), runs, "{idempotent}, {edit}");
    }
}
