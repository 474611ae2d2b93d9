//! `piflowctl test`.

use serde_json::{Value, json};

use crate::project::{Output, Project, TEMPLATE, sh};

/// `write` has one retry and promotes its return; `ship` follows a person's yes.
fn workflow() -> Project {
    let project = Project::new();
    project.node(
        "write",
        json!({
            "prompt": "Write about {{arg.topic}}.",
            "contract": {"artifacts": ["draft.txt"], "owns": ["draft.txt"]},
            "checks": {"post": [{"kind": "regex-present", "path": "draft.txt", "param": "good"}]},
            "op": [{"when": "on-failure", "action": {"kind": "retry", "max": 1}}],
        }),
    );
    let question = json!({"kind": "confirm", "prompt": "Ship it?"});
    project.node("approve", json!({"deps": ["write"], "checkpoint": question}));
    project.node(
        "ship",
        json!({
            "deps": ["approve"], "contract": {"owns": ["{{WORKSPACE}}/site/**"]},
            "op": [sh("cp draft.txt '{{WORKSPACE}}/site/page.txt'")],
        }),
    );
    project
}

/// A case that passes, with some of its fields replaced.
fn case(changes: Value) -> String {
    let mut case = json!({
        "args": {"topic": "owls"},
        "results": {"write": [{"files": {"draft.txt": "bad"}}, {"files": {"draft.txt": "good"}}]},
        "answers": {"approve": true},
        "expect": {
            "nodes": {"write": {"status": "ok", "attempts": 2}},
            "files": {"{{WORKSPACE}}/site/page.txt": "good"},
            "state": {"approve": true},
        },
    });
    case.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    case.to_string()
}

fn try_case(project: &Project, changes: Value) -> Output {
    project.write(".piflow/demo/tests/a.json", case(changes)).piflowctl(&["test"])
}

#[test]
fn a_case_runs_in_folders_of_its_own() {
    let project = workflow();
    try_case(&project, json!({})).exits(0).says("ok   .piflow/demo/tests/a.json");
    assert!(!project.root.join("site").exists());
    assert!(!project.root.join(".piflow/demo/runs").exists());
}

#[test]
fn each_kind_of_expectation_can_fail() {
    let project = workflow();
    for (expect, complaint) in [
        (json!({"status": "failed"}), "actual:   completed"),
        (json!({"nodes": {"ship": "blocked"}}), "actual:   ok"),
        (json!({"nodes": {"write": {"attempts": 1}}}), "the attempts of write"),
        (json!({"nodes": {"write": {"issue": "late"}}}), "the issues of write"),
        (json!({"files": {"draft.txt": "bad"}}), "actual:   \"good\""),
        (json!({"files": {"draft.txt": false}}), "expected: no such file"),
        (json!({"files": {"other.txt": true}}), "actual:   no such file"),
        (json!({"files": {"draft.txt": {"contains": "bad"}}}), "to contain \"bad\""),
        (json!({"files": {"draft.txt": {"json": 1}}}), "expected: 1"),
        (json!({"state": {"approve": false}}), "state.approve"),
    ] {
        try_case(&project, json!({"expect": expect})).exits(1).says(complaint).says("1 failed");
    }
}

#[test]
fn a_case_cannot_pass_by_accident() {
    let project = workflow();
    let failing = json!({"results": {}, "answers": {}, "expect": {"status": "failed"}});
    try_case(&project, failing).exits(1).says("no result to replay");
    try_case(&project, json!({"answers": {"approve": [true, true]}})).exits(1).says("less often");
    try_case(&project, json!({"answers": {}})).exits(1).says("`answers` has nothing left");
    let astray =
        json!({"write": [{"files": {"darft.txt": "bad"}}, {"files": {"darft.txt": "bad"}}]});
    let failing = json!({"results": astray, "answers": {}, "expect": {"status": "failed"}});
    try_case(&project, failing).exits(1).says("write failed, and `expect.nodes` does not name it");
    let lucky =
        json!({"write": [{"files": {"draft.txt": "not good"}}, {"files": {"draft.txt": "good"}}]});
    try_case(&project, json!({"results": lucky, "expect": {"nodes": {"write": "ok"}}}))
        .exits(1)
        .says("write ran less often than `results` says");
    try_case(&project, json!({"results": lucky, "expect": {"nodes": {"write": {"attempts": 1}}}}))
        .exits(0);
    project.piflowctl(&["test", ".piflow/demo/tests/a.json"]).exits(2).says("test --case a`");
    try_case(&project, json!({"expect": {}})).exits(1).says("expects nothing");
    Project::new().piflowctl(&["test"]).exits(1).says("no workflow here has test cases");
    project.piflowctl(&["test", "--case", "b"]).exits(2).says("no case is called `b`");
}

#[test]
fn mistakes_in_a_case_are_named() {
    let project = workflow();
    for (changes, complaint) in [
        (json!({"results": {"wrote": {}}}), "did you mean `write`"),
        (json!({"answers": {"ship": true}}), "`ship` is not a node that asks"),
        (json!({"expect": {"nodes": {"shop": "ok"}}}), "`shop` is not a node"),
        (json!({"answers": {"approve": "perhaps"}}), "perhaps"),
        (json!({"files": {"../outside": ""}}), "is no file of the run or the workspace"),
        (json!({"workspace": "absent"}), "`absent` is no folder"),
        (json!({"args": {}}), "the case's `args`"),
        (json!({"result": {}}), "results"),
    ] {
        try_case(&project, changes).exits(1).says(complaint);
    }
}

#[test]
fn a_stub_is_held_to_the_contract_and_can_fail() {
    let project = workflow();
    let fails = |stub: Value, issue: &str| {
        let expect = json!({"status": "failed", "nodes": {"write": {"issue": issue}}});
        let results = json!({"write": [stub, stub]});
        try_case(&project, json!({"results": results, "answers": {}, "expect": expect})).exits(0);
    };
    fails(json!({"files": {"draft.txt": "good", "{{WORKSPACE}}/x": ""}}), "does not allow that");
    fails(json!({"error": "the model is away"}), "the model is away");
}

#[test]
fn a_case_can_be_replayed_as_a_run_and_that_recorded_as_a_case() {
    let project = workflow();
    project.write(".piflow/demo/tests/a.json", case(json!({})));
    project.run(&["--replay", "a", "--no-wait"]).exits(3);
    project.piflowctl(&["test", "--record", "one"]).exits(1).says("completed or failed");
    project.piflowctl(&["reply", "one", "approve", "yes"]).exits(0);
    project.run(&["--replay", "a"]).exits(0);
    project.piflowctl(&["test", "--record", "one", "--case", "a"]).exits(1).says("exists");
    project.piflowctl(&["test", "--record", "one"]).exits(0);
    let text = project.read(".piflow/demo/tests/one.json");
    assert!(!text.contains(project.root.to_str().unwrap()), "{text}");
    let recorded = project.json(".piflow/demo/tests/one.json");
    let original = project.json(".piflow/demo/tests/a.json");
    assert_eq!(recorded["results"], original["results"]);
    project.piflowctl(&["test", TEMPLATE]).exits(0).says("2 passed");
}

#[test]
fn a_flow_is_tested_without_its_servers() {
    let project = Project::new();
    let flow = r#"
flow:
  context_schema: [{name: limit, type: int}]
  tool_allowlist: [mcp.tracker.search, mcp.tracker.close]
  steps:
    - {id: find, tool: mcp.tracker.search, args: {most: "{{ctx.limit}}"}, on_error: retry_3x}
    - {id: close, tool: mcp.tracker.close, for_each: "{{find.output.ids}}", args: {id: "{{item}}"}}
    - {id: never, tool: mcp.tracker.close, when: "ctx.limit > 5"}
"#;
    let case = "\u{feff}args: {limit: 2}\r
results:
  find: [{error: busy}, {return: {ids: [7, 9]}}]
  close: {return: closed}
expect:
  nodes:
    find: {args: {most: 2}}
    close: {status: ok, args: [{id: 7}, {id: 9}]}
    never: skipped
";
    project.write("flows/tidy.yaml", flow).write("flows/tidy.tests/two.yaml", case);
    project.piflowctl(&["test", "tidy"]).exits(0).says("1 passed");
    project.write("flows/tidy.tests/two.yaml", case.replace("[7, 9]", "[7]"));
    project.piflowctl(&["test"]).exits(1).says("the arguments of close");
    let spare = case.replace("  close: {return", "  close.2: {error: locked}\n  close: {return");
    project.write("flows/tidy.tests/two.yaml", spare);
    project.piflowctl(&["test"]).exits(1).says("close.2 ran less often");
    let one_fails =
        case.replace("  close: {return", "  close.1: {error: locked}\n  close: {return");
    project.write("flows/tidy.tests/two.yaml", one_fails);
    project.piflowctl(&["test"]).exits(1).says("item 1: locked");
    assert!(!project.root.join(".harness").exists());
}
