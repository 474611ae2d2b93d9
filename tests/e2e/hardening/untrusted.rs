//! Text from users, agents and tools stays text, and untidy text means what tidy text does.

use piflow_testkit::template::reroute_to;
use serde_json::json;

use crate::flows::Flows;
use crate::project::{Project, RUN, TEMPLATE, sh};

#[test]
fn a_shell_gets_a_tokens_value_as_text() {
    let value = "it's \"$(echo ran)\"; `echo ran` \\ $HOME\n*";
    let script = r#"# It's quoted.
        printf '<%s>' '{{arg.x}}' "a {{arg.x}}" "$(printf %s '{{arg.x}}')" {{arg.n}} > out"#;
    let project = Project::new();
    let wrapped = json!({"run": {"cmd": "env", "args": ["sh", "-o", "nounset", "-ec", script]}});
    project.node("a", json!({"contract": {"artifacts": ["out"]}, "op": [wrapped]}));
    project.run(&["--arg", &format!("x={value}"), "--arg", "n=1 2"]).exits(0);
    assert_eq!(project.read(format!("{RUN}/out")), format!("<{value}><a {value}><{value}><1><2>"));

    for script in ["echo {{arg.x}}", "cat <<END\n'{{arg.x}}'\nEND"] {
        project.node("a", json!({"op": [sh(script)]}));
        project.run(&["--arg", "x=a; true"]).exits(1).says("put it in quotes");
    }
    project.node("a", json!({"op": [sh("{{arg.x}}")]}));
    project.run(&["--arg", "x=true && exit 7"]).exits(1).says("exited with 7");
}

#[test]
fn state_cannot_pick_a_schema_outside_its_folder() {
    let project = Project::new();
    let promote = json!({"transform": {"kind": "promote", "from": "a.json:", "to": "name"}});
    let ops = json!([sh(r#"echo '"../../other"' > a.json"#), promote]);
    project.node("a", json!({"contract": {"artifacts": ["a.json"]}, "op": ops}));
    let contract = json!({"artifacts": ["b.json"], "schema": "schemas/{{state.name}}.json"});
    project.node("b", json!({"deps": ["a"], "contract": contract, "op": [sh("echo 1 > b.json")]}));
    project.run(&[]).exits(1).says("leads out of its folder");
}

#[test]
fn a_fail_counts_however_it_is_written() {
    for (verdict, said) in
        [(r#"{"Verdict": "Fail"}"#, "says verdict"), (r#"{"verdict": "fail",}"#, "cannot be read")]
    {
        let project = Project::new();
        project.task("work", &[], "echo 1 > work.txt");
        let ops = json!([sh(&format!("echo '{verdict}' > v.json")), reroute_to("work", 2)]);
        project
            .node("v", json!({"deps": ["work"], "contract": {"artifacts": ["v.json"]}, "op": ops}));
        project.run(&[]).exits(1).says(said);
    }
}

#[test]
fn half_a_character_does_not_lose_an_agents_reply() {
    let mut project = Project::new();
    project.stub_agent(r#"respond '{"type":"text","text":"\\ud83d \ud83d\ude00 \ud83d"}' stop"#);
    project.node("a", json!({"prompt": "Go.", "contract": {"returnMode": "optional"}}));
    project.run(&[]).exits(0);
    project.piflowctl(&["logs", RUN]).says("\\ud83d 😀 \u{fffd}");
}

#[test]
fn front_matter_counts_with_any_line_ends() {
    let mut project = Project::new();
    project.stub_agent("say Done");
    project.write(".agents/skills/s/SKILL.md", "\r---\rrequires: [bash]\rallowed: [read]\r---\r");
    project.write("../home/.piflow/agents/mine.md", "---\rskills: [hidden]\r---\rYou edit.\r");
    let prompt = json!({"file": "prompt.md", "skill": "s"});
    project.node("a", json!({"prompt": "Go."}));
    project.node("a", json!({"prompt": prompt, "agentType": "mine"}));
    assert!(!project.piflowctl(&["inspect", TEMPLATE]).says("You edit.").stdout.contains("hidden"));
    project.run(&[]).exits(1).says("bash");
}

#[test]
fn no_command_passes_on_an_escape_or_a_part_of_a_secret() {
    const LOUD: &str = "a\x1b]0;b\x07\u{9b}1m\u{202e}";
    let secret = "q7Rt".repeat(40);
    let mut project = Project::new();
    project
        .env
        .push(("ANTHROPIC_CUSTOM_HEADERS".into(), format!("Authorization: Bearer {secret}")));
    let meta = json!({"id": LOUD, "name": LOUD, "description": LOUD});
    let tool = json!({"name": "t", "description": LOUD, "exec": {"cmd": "true"}});
    project.write(format!("{TEMPLATE}/meta.json"), meta.to_string());
    project.write("skills/t/tool.json", tool.to_string());
    let check = json!({"kind": "regex-absent", "path": "out", "param": "q7R"});
    let ops = json!([sh("echo '{{arg.x}}' | tee out"), {"when": "post", "gate": check}]);
    project.node(
        "a",
        json!({"id": LOUD, "phase": LOUD, "contract": {"artifacts": ["out"]}, "op": ops}),
    );
    let arg = format!("x={LOUD}{secret}");
    let commands: [(&[&str], i32); 13] = [
        (&["run", TEMPLATE, "--run", "one", "--arg", &arg], 1),
        (&["run", TEMPLATE, "--run", LOUD], 2),
        (&["extract", TEMPLATE], 0),
        (&["extract", TEMPLATE, "--json"], 0),
        (&["inspect", TEMPLATE], 0),
        (&["status", RUN], 0),
        (&["status", RUN, "--json"], 0),
        (&["logs", RUN], 0),
        (&["logs", RUN, "--summary"], 0),
        (&["telemetry", RUN], 0),
        (&["runs"], 0),
        (&["runs", "--json"], 0),
        (&["tools", "--json"], 0),
    ];
    for (command, code) in commands {
        let output = project.piflowctl(command).exits(code);
        let shown = output.stdout + &output.stderr;
        assert!(!shown.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{command:?}: {shown}");
        assert!(!shown.contains("q7Rtq7"), "{command:?}: {shown}");
    }
    assert!(!project.read(format!("{RUN}/.pi/run.json")).contains("q7Rtq7"));
}

#[test]
fn a_folder_in_quotes_is_text_to_the_shell() {
    let project = Project::new();
    project.write("it's $odd/in", "found");
    let contract = json!({"artifacts": ["out"], "readScope": ["{{WORKSPACE}}"]});
    let script = r#"cat '{{WORKSPACE}}/in' "{{WORKSPACE}}/in" > out"#;
    project.node("a", json!({"contract": contract, "op": [sh(script)]}));
    project.run(&["--workspace", "it's $odd"]).exits(0);
    assert_eq!(project.read(format!("{RUN}/out")), "foundfound");
}

#[test]
fn a_presets_name_stays_in_its_folder() {
    let project = Project::new();
    project.write("../home/.piflow/agents/mine.md", "").write("../home/.piflow/notes.md", "Mine.");
    project.node("a", json!({"prompt": "Go.", "agentType": "../notes"}));
    project.piflowctl(&["check", TEMPLATE]).exits(1).says("no preset named");
}

#[test]
fn a_tools_json_may_start_with_a_byte_order_mark() {
    let flows = Flows::new();
    let tool = json!({"name": "cat", "exec": {"cmd": "cat", "argv": ["saved.json"]}});
    flows.write("skills/cat/tool.json", tool.to_string());
    flows.write("skills/cat/saved.json", "\u{feff}{\"n\": 3}\r\n");
    flows.flow(
        "main",
        "
        steps:
          - {id: a, tool: skill.cat}
          - {id: b, tool: skill.note, args: {n: '{{a.output.n}}'}}",
    );
    flows.piflowctl(&["run", "main"]).exits(0);
    assert_eq!(flows.notes(), json!([3]));
}

#[test]
fn a_secret_is_no_argument_for_a_workflow() {
    let flows = Flows::new();
    flows.node("a", json!({"op": [sh("echo '{{arg.x}}'")]}));
    for (name, code, said) in [("REGION", 0, "1 step"), ("DEPLOY_TOKEN", 1, "contract.env")] {
        let args = json!({"x": format!("{{{{env.{name}}}}}")});
        flows.flow("main", &format!("\n  steps: [{{id: a, tool: workflow.demo, args: {args}}}]"));
        flows.piflowctl(&["check", "flows"]).exits(code).says(said);
    }
}

#[test]
fn a_cases_argument_is_taken_as_it_is_written() {
    let project = Project::new();
    let contract = json!({"artifacts": ["out"]});
    project.node("a", json!({"contract": contract, "op": [sh("printf {{arg.v}} > out")]}));
    project.write(".piflow/demo/tests/a.yaml", "args: {v: 1.10}\nexpect: {files: {out: '1.10'}}");
    project.piflowctl(&["test"]).exits(0).says("1 passed");
}
