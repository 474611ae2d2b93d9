//! What is refused at load, and the commands that list what there is.

use serde_json::{Value, json};

use super::Flows;
use crate::project::{Project, sh};

/// Each diagnostic as `FILE:LINE:COLUMN CODE MESSAGE`.
fn findings(flows: &Flows, target: &str) -> Vec<String> {
    let report: Value =
        serde_json::from_str(&flows.piflowctl(&["check", target, "--json"]).exits(1).stdout)
            .unwrap();
    let line = |it: &Value| {
        let [file, code, message] =
            ["file", "code", "message"].map(|key| it[key].as_str().unwrap());
        format!(
            "{}:{}:{} {code} {message}",
            file.trim_start_matches("flows/"),
            it["line"],
            it["column"]
        )
    };
    report["diagnostics"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn every_mistake_is_found_at_its_place_in_one_pass() {
    let flows = Flows::new();
    flows.write("flows/bad.yaml", r#"flow:
  trigger: cron
  trigger_config: {cron: "0 25 * * *", timezone: Mars/Olympus}
  context_schema:
    - {name: topic, type: strng}
    - {name: count, type: int, default: many}
  tool_allowlist: [mcp.stub.echo, mcp.stub.ehco, mcp.other.x, skill.nte, skill.telegram-draft-for-review]
  steps:
    - {id: a, tool: mcp.stub.echo, args: {text: "{{ctx.topci}} {{b.output}}"}, on_error: retry}
    - {id: b, tool: mcp.stub.ehco, depends_on: [z]}
    - {id: c, tool: skill.note, when: "ctx.count >", args: {x: "{{item}}", y: "{{now}}"}}
    - {id: d, tool: skill.nte, for_each: "all of {{ctx.count}}", wen: "true"}
    - {id: e, tool: skill.telegram-draft-for-review, args: {text: hi}}
    - {id: A, tool: mcp.stub.echo, args: {text: [1]}, when: "e.output.sent"}
"#);
    insta::assert_snapshot!(findings(&flows, "flows/bad.yaml").join("\n"));
}

#[test]
fn one_bad_file_hides_no_other_and_clashes_are_found() {
    let flows = Flows::new();
    let commanded = |command| {
        format!(
            "\n  trigger: telegram_command\n  trigger_config: {{command: {command}}}\n  steps: [{{id: a, tool: skill.note}}]"
        )
    };
    flows
        .flow("digest", &commanded("/digest"))
        .flow("triage", &commanded("/triage"))
        .flow("twin", &commanded("Digest"));
    flows.flow("ping", "\n  steps: [{id: a, tool: flow.ping}]");
    flows.flow("wheel", "\n  steps: [{id: a, tool: skill.note, depends_on: [b]}, {id: b, tool: skill.note, depends_on: [a]}]");
    flows.write("flows/broken.yml", "flow:\n  steps:\n    - args: {text: {{ctx.x}}}\n");
    flows.write(
        "flows/caller.yaml",
        "flow:\n  tool_allowlist: [flow.digest]\n  steps: [{id: a, tool: flow.digest}]\n",
    );
    insta::assert_snapshot!(findings(&flows, "flows").join("\n"));
    flows.piflowctl(&["check", "flows"]).says("ok: digest").says("ok: triage");
    flows
        .piflowctl(&["flows"])
        .exits(0)
        .says("telegram_command /triage")
        .says("flows/twin.yaml:4: two flows claim");
}

#[test]
fn json_and_a_file_saved_on_windows_give_the_same_plan() {
    let flows = Flows::new();
    let steps = json!([{"id": "a", "tool": "skill.note"}, {"id": "b", "tool": "mcp.stub.echo"}]);
    let flow = json!({"flow": {"name": "x", "tool_allowlist": ["skill.note", "mcp.stub.echo"], "steps": steps}});
    flows
        .write("x.json", flow.to_string())
        .write("X.YML", format!("\u{feff}{flow:#}").replace('\n', "\r\n"));
    for file in ["x.json", "X.YML"] {
        let graph = flows.piflowctl(&["extract", file]).exits(0).stdout;
        assert_eq!(graph, "x: 2 nodes in 2 stages\n  1  a (skill.note)\n  2  b (mcp.stub.echo)\n");
    }
    flows.piflowctl(&["check", "x.json", "--offline"]).exits(0);
    assert!(flows.stub.log().is_empty());
}

#[test]
fn letter_case_of_fixed_words_makes_no_difference() {
    let flows = Flows::new();
    flows.flow(
        "main",
        r#"
        trigger: Manual
        context_schema: [{name: depth, type: "Enum[quick,deep]"}]
        steps:
          - {id: a, tool: mcp.stub.ledger, on_error: LOG_AND_CONTINUE}
          - {id: b, tool: skill.note, args: {n: "{{ctx.depth}}"}}"#,
    );
    flows.go(&["--arg", "depth=Deep"]).exits(0);
    assert_eq!(flows.notes(), json!(["deep"]));
}

#[test]
fn the_manual_names_every_key_and_its_example_loads() {
    let (project, manual) = (Project::new(), include_str!("../../../docs/flows.md"));
    let schema = project.piflowctl(&["schema", "--json", "flow"]).exits(0).stdout;
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let mut keys = Vec::new();
    collect_keys(&schema, &mut keys);
    assert!(keys.contains(&"for_each"));
    keys.retain(|key| *key != "$schema" && !manual.contains(&format!("`{key}`")));
    assert_eq!(keys, [""; 0]);
    let example = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    project.write("flows/triage.yaml", example).piflowctl(&["init"]).exits(0);
    assert_eq!(project.piflowctl(&["check", "triage"]).exits(0).stderr, "");
}

fn collect_keys<'a>(schema: &'a Value, keys: &mut Vec<&'a str>) {
    let properties = schema["properties"].as_object().into_iter().flat_map(|it| it.keys());
    keys.extend(properties.map(String::as_str));
    let entries = schema.as_object().into_iter().flat_map(|it| it.values());
    entries.chain(schema.as_array().into_iter().flatten()).for_each(|it| collect_keys(it, keys));
}

#[test]
fn tools_are_listed_with_their_arguments() {
    let flows = Flows::new();
    flows.node("work", json!({"op": [sh("echo {{arg.city}}")]}));
    flows.flow("main", "\n  context_schema: [{name: depth, type: 'enum[quick,deep]'}]\n  steps: [{id: a, tool: skill.note}]");
    let listed = flows
        .piflowctl(&["tools"])
        .exits(0)
        .says("mcp.stub.echo  Repeats text.\n    text?: string");
    listed
        .says("mcp.stub.put_off")
        .says("skill.note")
        .says("workflow.demo\n    city: string")
        .says("depth?: quick|deep");
    flows.serve(flows.stub.definition("dies"));
    flows.piflowctl(&["tools"]).exits(1).says("no database").says("skill.note");
    flows.piflowctl(&["tools", "skill"]).exits(0);
}

#[test]
fn slips_that_would_leave_a_run_green_are_found() {
    let flows = Flows::new();
    flows.flow("main", r#"
        trigger_config: {cron: "0 9 * * *"}
        context_schema:
          - {name: dry, default: false}
          - {name: depth, type: "enum[quick,deep]"}
          - {name: limit, type: number}
        steps:
          - {id: a, tool: skill.note, when: "ctx.dry != true"}
          - {id: b, tool: skill.note, when: "'Deep' == ctx.depth"}
          - {id: c, tool: skill.note, args: {n: "{{ctx.depth} and {{date}}"}}
          - {id: d, tool: skill.note, when: "ctx.limit == 2 && ctx.depth != 'deep'", args: {n: '{"a": {{ctx.limit}}}'}}"#);
    let found = findings(&flows, "flows/main.yaml");
    let mut messages: Vec<_> = found.iter().map(|it| it.split_once(' ').unwrap().1).collect();
    messages.sort_unstable();
    assert_eq!(
        messages,
        [
            "bad-when `ctx.depth` is one of quick, deep, so it is never \"Deep\"",
            "bad-when `ctx.dry` is a string, so it is never true",
            "no-effect `cron` starts nothing without a `trigger`",
            "unknown-token `{{ctx.depth}` is not closed",
        ]
    );
}
