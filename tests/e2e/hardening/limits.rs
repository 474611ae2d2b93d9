//! Input past the limits of `docs/limits.md`.

use std::fs::File;
use std::process::Stdio;

use piflow_testkit::processes_in;
use piflow_testkit::template::reroute_to;
use serde_json::{Value, json};

use crate::flows::Flows;
use crate::project::{Project, RUN, TEMPLATE, sh, wait_until};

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

/// A project whose node `a` has a check that would take hours.
fn exploding(timeout_ms: u32, policy: &str) -> Project {
    let mut slow = check("regex-absent", json!(r"(?=[\s\S]*one)(?=[\s\S]*two)"));
    slow["onFailure"] = json!(policy);
    let project = copying(&"some words\n".repeat(400_000), slow);
    let mut node = project.json(format!("{TEMPLATE}/nodes/a/node.json"));
    node["timeoutMs"] = json!(timeout_ms);
    project.node("a", node);
    project
}

fn is_examining(project: &Project) -> bool {
    let name = |pid| std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    processes_in(&project.root).into_iter().any(|pid| name(pid).starts_with(b"piflow-examiner"))
}

#[test]
fn a_pattern_whose_cost_explodes_fails_its_check() {
    exploding(8000, "block").run(&[]).exits(1).says("simplify the pattern");
}

#[test]
#[cfg(target_os = "linux")]
fn such_a_check_ends_with_its_time_or_with_its_driver() {
    for is_killed in [false, true] {
        let project = exploding(if is_killed { 600_000 } else { 8000 }, "warn");
        project.node("b", json!({"deps": ["a"], "op": [sh("sleep 600")]}));
        let mut driver = project.command(&["run", TEMPLATE]).stdout(Stdio::null()).spawn().unwrap();
        wait_until("the check is under way", || is_examining(&project));
        if is_killed {
            driver.kill().unwrap();
        }
        wait_until("it has ended", || !is_examining(&project));
        assert!(is_killed || driver.try_wait().unwrap().is_none());
        driver.kill().and_then(|()| driver.wait()).unwrap();
    }
}

#[test]
fn a_schema_with_references_is_applied_in_the_same_way() {
    let schema = json!({"items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "number"}}});
    for (content, code, said) in [("[1]", 0, "1 ok"), (r#"[1, "2"]"#, 1, r#"at /1: "2" is not"#)] {
        let project = copying(content, check("json-schema", json!({"schema": schema})));
        project.run(&[]).exits(code).says(said);
        let contract =
            json!({"artifacts": ["a.json"], "readScope": ["{{WORKSPACE}}"], "schema": "s.json"});
        project.write("s.json", schema.to_string());
        project.node("a", json!({"contract": contract, "op": [sh("cp {{WORKSPACE}}/in a.json")]}));
        project.run(&[]).exits(code).says(said);
    }
}

#[test]
fn an_output_schema_whose_cost_explodes_leaves_the_outcome_unknown() {
    let flows = Flows::new();
    flows.flow("main", "\n  steps: [{id: a, tool: mcp.stub.tangled, timeout_seconds: 10}]");
    flows.piflowctl(&["run", "main", "--no-wait"]).exits(3).says("simplify the pattern");
}

#[test]
fn a_condition_that_loops_is_decided_or_runs_out_of_time() {
    let flows = Flows::new();
    flows.flow(
        "main",
        "
        context_schema: [{name: l, type: list}]
        steps:
          - {id: a, tool: skill.note, args: {n: 1}, when: 'ctx.l.exists(x, x == 7)'}
          - {id: b, tool: skill.note, args: {n: 2}, when: 'ctx.l.all(x, x < a.output.n)'}
          - id: c
            tool: skill.note
            timeout_seconds: 1
            when: ctx.l.all(x, ctx.l.all(y, ctx.l.all(z, x + y + z >= 0)))",
    );
    let list = format!("l={}", json!(Vec::from_iter(0..5000)));
    flows.piflowctl(&["run", "main", "--arg", &list]).exits(1).says("simplify the condition");
    assert_eq!(flows.notes(), json!([1]));
}

#[test]
fn a_flow_is_bounded_with_all_that_it_calls_and_quotes() {
    let flows = Flows::new();
    let tokens = "{{ctx.a}}".repeat(700);
    flows.flow(
        "main",
        &format!(
            "
        context_schema: [{{name: a}}]
        steps: [{{id: a, tool: skill.note, args: {{n: '{tokens}'}}}}]"
        ),
    );
    let large = format!("a={}", "x".repeat(100_000));
    flows.piflowctl(&["run", "main", "--arg", &large]).exits(1).says("more than 64 MiB");

    let keys = json!(Vec::from_iter((0..1001).map(|n| json!({"name": format!("k{n}")}))));
    flows.flow(
        "main",
        &format!("\n  context_schema: {keys}\n  steps: [{{id: a, tool: skill.note}}]"),
    );
    flows.piflowctl(&["check", "flows/main.yaml"]).exits(1).says("more than 1000 context keys");

    let text = "x".repeat(3_000_000);
    flows.flow("leaf", &format!("\n  description: {text}\n  steps: [{{id: a, tool: skill.note}}]"));
    let tools: Vec<_> = (0..100).map(|n| format!("flow.f{n}")).collect();
    let calling = |called: &[String]| {
        let allowed = [called, &["flow.leaf".into(), "skill.note".into()]].concat();
        let step = |(tool, n): (&String, u32)| json!({"id": format!("s{n}"), "tool": tool});
        let steps: Vec<_> = called.iter().zip(0..).map(step).collect();
        json!({"flow": {"tool_allowlist": allowed, "steps": steps}}).to_string()
    };
    for number in 0..tools.len() {
        flows.write(format!("flows/f{number}.json"), calling(&["flow.leaf".into()]));
    }
    flows.write("top.json", calling(&tools));
    flows.piflowctl(&["check", "top.json"]).exits(1).says("over 50000 nodes or 256 MiB");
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
    let stamp = ["blueprint", "stamp", "spec-fanout-build", "--into", "t", "--plan", "plan.json"];
    for (file, command) in [
        (".mcp.json", &["tools"][..]),
        ("../home/.piflow/model-tiers.json", &["model", "list"]),
        ("../home/.piflow/blueprints/mine.yaml", &["blueprint", "show", "mine"]),
        (".agents/okf/mine.md", &["understand", "mine"]),
        ("plan.json", &stamp),
    ] {
        let project = Project::new();
        project.write(file, "");
        File::create(project.root.join(file)).unwrap().set_len(1 << 36).unwrap();
        project.piflowctl(command).exits(1).says("larger than 4 MiB");
    }
}
