//! Input past the limits of `docs/limits.md`.

use std::fs::File;

use piflow_testkit::template::reroute_to;
use serde_json::{Value, json};

use crate::project::{Project, RUN, TEMPLATE, sh};

/// A node that copies the project's `in` to `a.json`, and then does `more`.
fn copying(content: &str, more: Value) -> Project {
    let project = Project::new();
    let contract = json!({"artifacts": ["a.json"], "readScope": ["{{WORKSPACE}}"]});
    let ops = json!([sh("cp {{WORKSPACE}}/in a.json"), more]);
    project.write("in", content).node("a", json!({"contract": contract, "op": ops}));
    project
}

fn check(kind: &str, param: Value) -> Value {
    json!({"when": "post", "gate": {"kind": kind, "path": "a.json", "param": param}})
}

#[test]
fn a_value_that_the_journal_could_not_hold_is_not_promoted() {
    let deep = "[".repeat(126) + &"]".repeat(126);
    let large = format!("\"{}\"", "x".repeat(16 << 20));
    for (content, problem) in [(deep, "nested more than 100 deep"), (large, "larger than 16 MiB")] {
        let promote = json!({"transform": {"kind": "promote", "from": "a.json:", "to": "all"}});
        let project = copying(&content, promote);
        project.run(&[]).exits(1).says(problem);
        project.piflowctl(&["status", RUN]).exits(0);
    }
}

#[test]
fn nor_is_it_taken_as_a_return() {
    let mut project = Project::new();
    project.stub_agent(&format!("returns '{{\"a\": {}{}}}'", "[".repeat(125), "]".repeat(125)));
    project.node("a", json!({"prompt": "Go."}));
    project.run(&[]).exits(1).says("nested more than 100 deep");
    project.piflowctl(&["status", RUN]).exits(0);
}

#[test]
fn json_of_too_many_values_is_not_loaded_but_can_be_validated() {
    let many = format!("[{}0]", "0,".repeat(5_000_001));
    copying(&many, check("field-present", json!("0"))).run(&[]).exits(1).says("5000000 values");
    let parses = json!({"when": "post", "gate": {"kind": "json-parses", "path": "a.json"}});
    copying(&many, parses).run(&[]).exits(0);
}

#[test]
fn a_pattern_whose_cost_explodes_fails_its_check() {
    let slow = check("regex-absent", json!(r"(?=[\s\S]*one)(?=[\s\S]*two)"));
    let project = copying(&"some words\n".repeat(400_000), slow);
    let mut node = project.json(format!("{TEMPLATE}/nodes/a/node.json"));
    node["timeoutMs"] = json!(8000);
    project.node("a", node).run(&[]).exits(1).says("simplify the pattern");
}

#[test]
fn a_log_keeps_the_start_and_the_end_of_endless_output() {
    let project = Project::new();
    project.node("a", json!({"op": [sh("head -c 80000000 /dev/zero; echo the end")]}));
    project.run(&[]).exits(0);
    let log = project.read(format!("{RUN}/.pi/nodes/a/attempt-1/op-1.log"));
    assert!(log.len() < 65 << 20 && log.ends_with("the end\n"));
}

#[test]
fn copies_of_prompts_count_towards_the_size_of_a_plan() {
    let project = Project::new();
    project.node("a", json!({"prompt": "x".repeat(4_000_000)}));
    project.node("b", json!({"deps": ["a"], "op": [sh("true"), reroute_to("a", 20_000)]}));
    project.piflowctl(&["check", TEMPLATE]).exits(1).says("larger than 256 MiB");
}

#[test]
fn so_do_the_edges_between_subworkflows() {
    let project = Project::new();
    for number in 0..1100 {
        project.node(&format!("n{number}"), json!({"op": [sh("true")]}));
    }
    let meta = json!({"id": "outer", "name": "outer", "description": ""});
    project.write("outer/meta.json", meta.to_string()).write("outer/nodes/a/p.md", "");
    project.write("outer/nodes/b/p.md", "");
    for (id, deps) in [("a", json!([])), ("b", json!(["a"]))] {
        let contract = json!({"artifacts": [], "owns": [], "readScope": []});
        let node = json!({"id": id, "phase": id, "deps": deps, "contract": contract, "prompt": {"file": "p.md"}, "subworkflow": {"ref": format!("../{TEMPLATE}")}});
        project.write(format!("outer/nodes/{id}/node.json"), node.to_string());
    }
    project.piflowctl(&["check", "outer"]).exits(1).says("larger than 256 MiB");
}

#[test]
fn huge_settings_are_not_read() {
    let project = Project::new();
    File::create(project.root.join(".mcp.json")).unwrap().set_len(1 << 36).unwrap();
    project.piflowctl(&["tools"]).exits(1).says("larger than 4 MiB");
}
