//! `run --replay`: an earlier run's results, through today's ops and gates.

use piflow_testkit::install_stub_pi;
use piflow_testkit::mcp::StdioStub;
use serde_json::{Value, json};

use crate::project::{Output, Project, RUN, TEMPLATE, sh};

const COPY: &str = ".piflow/demo/runs/copy";

/// A finished run whose agent needed two attempts. Afterwards there is no agent any more.
fn recorded() -> Project {
    let mut project = Project::new();
    let agent = r#"
        if [ -s draft.txt ]; then echo good > draft.txt
        else echo bad > draft.txt; mkdir -p extra; printf '\377\000' > extra/bytes; fi
        returns '{"words": 1}'"#;
    let bare = project.env.clone();
    project.env = vec![("PATH".into(), install_stub_pi(&project.home.join("bin"), agent))];
    project.node("write", writer("good"));
    project.node("shout", shouter("tr a-z A-Z"));
    project.run(&["--arg", "topic=owls"]).exits(0);
    project.env = bare;
    project
}

fn writer(wanted: &str) -> Value {
    json!({
        "prompt": "Write about {{arg.topic}}.",
        "contract": {"artifacts": ["draft.txt"], "owns": ["draft.txt", "extra/**"]},
        "checks": {"post": [{"kind": "regex-present", "path": "draft.txt", "param": wanted}]},
        "op": [{"when": "on-failure", "action": {"kind": "retry", "max": 2, "session": "cold"}}],
    })
}

fn shouter(filter: &str) -> Value {
    json!({
        "deps": ["write"], "contract": {"artifacts": ["loud.txt"], "owns": ["loud.txt"]},
        "op": [sh(&format!("{filter} < draft.txt > loud.txt"))],
    })
}

fn replay(project: &Project) -> Output {
    project.piflowctl(&["run", TEMPLATE, "--run", "copy", "--replay", "one"])
}

#[test]
fn recorded_attempts_pass_through_the_ops_as_they_are_now() {
    let project = recorded();
    project.node("shout", shouter("tr o 0"));
    replay(&project).exits(0).says("replayed, at no cost");
    assert_eq!(project.read(format!("{COPY}/loud.txt")), "g00d\n");
    assert_eq!(std::fs::read(project.root.join(COPY).join("extra/bytes")).unwrap(), b"\xff\0");
    let report = project.json(format!("{COPY}/.pi/run.json"));
    assert!(report["replay"].as_str().unwrap().ends_with(RUN));
    assert!(project.root.join(COPY).join(".pi/replay.json").exists());
}

#[test]
fn a_stricter_gate_fails_the_replay_when_the_recording_runs_out() {
    let project = recorded();
    project.node("write", writer("perfect"));
    replay(&project).exits(1).says("no result to replay for attempt 3 of `write`");
    assert!(!project.root.join(COPY).join("loud.txt").exists());
}

#[test]
fn a_looser_gate_stops_at_the_first_attempt() {
    let project = recorded();
    project.node("write", writer("bad"));
    replay(&project).exits(0);
    assert_eq!(project.read(format!("{COPY}/loud.txt")), "BAD\n");
}

#[test]
fn replayed_and_real_results_never_share_a_run() {
    let project = recorded();
    project.run(&["--replay", "one"]).exits(2).says("`one` is a real run");
    replay(&project).exits(0);
    project.piflowctl(&["run", TEMPLATE, "--run", "copy"]).exits(2).says("`copy` is a replay");
    let flags = ["run", TEMPLATE, "--baseline", "copy", "--arg", "topic=owls"];
    project.piflowctl(&flags).exits(2).says("no baseline");
    project.piflowctl(&["node", COPY, "write", "--rerun"]).exits(0).says("replayed");
}

#[test]
fn a_replay_sends_no_notification() {
    let project = recorded();
    let mut failing = shouter("false");
    let notify = json!({"when": "on-failure", "action": {"kind": "notify", "channel": "telegram"}});
    failing["op"].as_array_mut().unwrap().push(notify);
    project.node("shout", failing);
    replay(&project).exits(1).says("notify (not sent in a replay)");
}

#[test]
fn a_file_that_is_not_text_cannot_be_recorded_as_a_case() {
    let project = recorded();
    project.piflowctl(&["test", "--record", "one"]).exits(1).says("`extra/bytes` is no text file");
    let case = json!({"recording": "../runs/one", "expect": {"files": {"loud.txt": "GOOD\n"}}});
    project.write(".piflow/demo/tests/whole.json", case.to_string());
    project.piflowctl(&["test"]).exits(0).says("1 passed");
}

/// A repository, and an agent that adds a line to one of its files.
fn editing() -> Project {
    let mut project = Project::new();
    let agent = "echo agent >> \"$(cat place)/src/a\"; say Done";
    project.stub_agent(agent).write("src/a", "one\n").write(".gitignore", ".piflow\n");
    project.shell(
        "git init -q; git add -A; git -c user.name=T -c user.email=t@example.com commit -qm Start",
    );
    project.node(
        "place",
        json!({"contract": {"artifacts": ["place"]}, "op": [sh("echo '{{WORKSPACE}}' > place")]}),
    );
    let contract = json!({"owns": ["{{WORKSPACE}}/src/"], "returnMode": "optional"});
    project.node("edit", json!({"prompt": "Edit.", "deps": ["place"], "contract": contract}));
    project
}

#[test]
fn a_replay_overwrites_nothing_that_the_recorded_run_never_saw() {
    let project = editing();
    project.run(&[]).exits(0);
    project.write("src/a", "mine\n");
    replay(&project).exits(1).says("would overwrite your version of src/a");
    assert_eq!(project.read("src/a"), "mine\n");
    assert!(!project.root.join(COPY).exists());
    project.piflowctl(&["run", TEMPLATE, "--replay", "one", "--worktree"]).exits(0);

    project.write("src/a", "one\n");
    replay(&project).exits(0).says("commands and gates really run");
    assert_eq!(project.read("src/a"), "one\nagent\n");
}

#[test]
fn work_that_was_done_in_a_worktree_is_replayed_in_one() {
    let project = editing();
    project.run(&["--worktree"]).exits(0);
    replay(&project).exits(0).says("Branch piflow/copy: 1 file changed");
    assert_eq!(project.read("src/a"), "one\n");
}

const FLOW: &str = r#"
flow:
  context_schema: [{name: who, required: true}, {name: rooms, type: list, default: [1, 2]}]
  tool_allowlist: [mcp.stub.echo, skill.note, flow.inner, skill.telegram-draft-for-review]
  steps:
    - {id: ask, tool: mcp.stub.echo, args: {text: "{{ctx.who}}"}}
    - {id: each, tool: skill.note, for_each: "{{ctx.rooms}}", args: {room: "{{item}}"}, emit: noted}
    - {id: inner, tool: flow.inner}
    - {id: post, tool: skill.telegram-draft-for-review, args: {draft_text: "Hi {{ctx.who}}"}}
"#;
const NOTING: &str = "tool_allowlist: [skill.note], steps: [{id: note, tool: skill.note}]";
/// Fails for room 13.
const NOTE: &str = r#"read -r line
printf '%s\n' "$line" >> "$(dirname "$0")/../../out/notes"
case $line in *13*) echo "no such room" >&2; exit 1 ;; esac
printf '%s\n' "$line"
"#;

/// A flow with a side effect of every kind.
fn flows() -> (Project, StdioStub) {
    let project = Project::new();
    let stub = StdioStub::install(&project.root.join("stub"));
    let servers = json!({"mcpServers": {"stub": stub.definition("normal")}});
    let manifest = json!({
        "name": "note", "input": "json", "access": {"write": ["out"]},
        "exec": {"cmd": "sh", "argv": ["note.sh"], "timeoutMs": 60_000},
    });
    let listener = format!("flow: {{trigger: event, trigger_config: {{event: noted}}, {NOTING}}}");
    project
        .write(".mcp.json", servers.to_string())
        .write("skills/note/tool.json", manifest.to_string())
        .write("skills/note/note.sh", NOTE)
        .write("flows/main.yaml", FLOW)
        .write("flows/inner.yaml", format!("flow: {{{NOTING}}}"))
        .write("flows/listener.yaml", listener);
    (project, stub)
}

fn go(project: &Project, run: &str, flags: &[&str]) -> Output {
    project.piflowctl(&[&["run", "main", "--no-wait", "--run", run], flags].concat())
}

fn step(project: &Project, run: &str, id: &str) -> Value {
    project.json(".harness/dispatcher_state.json")[run]["step_state"][id].take()
}

#[test]
fn the_replay_of_a_flow_repeats_no_side_effect() {
    let (project, stub) = flows();
    go(&project, "one", &["--arg", "who=Ada"]).exits(3);
    project.piflowctl(&["reply", "one", "post", "approve"]).exits(0);
    go(&project, "one", &[]).exits(0);
    let effects = || (stub.log(), project.read("out/notes"), project.read(".harness/outbox.jsonl"));
    let before = effects();
    assert_eq!(before.1.lines().count(), 4, "two rooms, the inner flow and the listener");

    go(&project, "copy", &["--replay", "one"]).exits(3).says("Hi Ada");
    project.piflowctl(&["reply", "copy", "post", "approve"]).exits(0);
    go(&project, "copy", &[]).exits(2).says("`copy` is a replay");
    go(&project, "copy", &["--replay", "one"]).exits(0);
    for id in ["ask", "each", "inner", "post"] {
        let output = step(&project, "copy", id)["output"].take();
        assert!(!output.is_null());
        assert_eq!(output, step(&project, "one", id)["output"]);
    }

    project.piflowctl(&["test", "--record", "one"]).exits(0).says("flows/main.tests/one.json");
    std::fs::remove_file(project.root.join(".mcp.json")).unwrap();
    project.piflowctl(&["test"]).exits(0).says("1 passed");
    assert_eq!(effects(), before);
}

#[test]
fn a_call_that_failed_fails_again_and_one_that_was_never_made_is_not_made() {
    let (project, _stub) = flows();
    go(&project, "one", &["--arg", "who=Ada", "--arg", "rooms=[1,13]"]).exits(1);
    let notes = project.read("out/notes");
    go(&project, "same", &["--replay", "one"]).exits(1);
    assert_eq!(step(&project, "same", "each")["error"], step(&project, "one", "each")["error"]);
    go(&project, "fewer", &["--replay", "one", "--arg", "rooms=[1]"])
        .exits(1)
        .says("no result to replay for attempt 1 of `inner`");
    assert_eq!(project.read("out/notes"), notes);
}
