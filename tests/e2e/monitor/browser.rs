//! Each test prepares runs, and a script in `web/tests` then uses the page as a person would.

use std::process::Command;

use piflow_testkit::served::{Client, SERVER_TOKEN, Served};
use serde_json::json;

use super::{Gui, reviewed};
use crate::project::{Output, Project, sh};
use crate::steering::WAIT;

#[track_caller]
fn drive(project: &Project, script: &str, args: &[&str]) {
    let mut node = Command::new("node");
    node.arg(format!("{}/web/tests/{script}.ts", env!("CARGO_MANIFEST_DIR")));
    Output::from(node.args(args).current_dir(&project.root).output().unwrap()).exits(0);
}

#[track_caller]
fn browse(project: &Project, script: &str) {
    let Gui { served, token } = Gui::start(project, &[]);
    drive(project, script, &[&format!("http://{}/#token={token}", served.address)]);
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_page_follows_a_live_run_through_its_fix_rounds() {
    let mut project = Project::new();
    project.stub_agent(&format!(
        "say 'Reading the task'; {WAIT}; echo line >> code.txt; say 'Wrote a line'"
    ));
    let test = sh("n=$(wc -l < code.txt); echo only $n lines; test $n -ge 2");
    let back =
        json!({"when": "on-failure", "action": {"kind": "rerouteTo", "node": "code", "max": 3}});
    project.agent_task("code", &[], json!({})).task("aside", &[], "echo > aside.txt");
    project.node("test", json!({"deps": ["code"], "op": [test, back]}));
    project.task("ship", &["test"], "echo > ship.txt");
    let run = project.start_run(&[]);
    project.wait_for("aside", "ok");
    browse(&project, "live");
    run.finish().exits(0);
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn one_click_shows_why_a_run_failed() {
    let project = Project::new();
    project.task("build", &[], "echo 41 > build.txt").task("ship", &["test"], "echo > ship.txt");
    for wanted in [43, 42] {
        let script = format!("echo wanted {wanted}, got $(cat build.txt); false");
        project.task("test", &["build"], &script).run(&[]).exits(1);
    }
    browse(&project, "failure");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_person_reads_the_file_in_the_inbox_and_approves() {
    let project = reviewed();
    let run = project.start_run(&[]);
    browse(&project, "question");
    run.finish().exits(0);
    assert_eq!(project.artifact("post.txt"), "the text under review");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn the_keyboard_alone_finds_a_question_and_rejects() {
    let project = reviewed();
    let run = project.start_run(&[]);
    project.wait_for("ask", "awaiting-input");
    browse(&project, "keyboard");
    run.finish().exits(1).says("rejected by web: too long/short");
    assert!(!project.has_artifact("post.txt"));
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn under_serve_a_flow_goes_on_after_each_answer_and_sends_its_draft() {
    let mut project = reviewed();
    project.env.push(("PIFLOW_TOKEN".into(), SERVER_TOKEN.into()));
    project.write("flows/main.yaml", "
flow:
  tool_allowlist: [workflow.demo, skill.telegram-draft-for-review]
  context_schema: [{name: name, type: string, required: true}]
  steps:
    - {id: write, tool: workflow.demo}
    - {id: send, tool: skill.telegram-draft-for-review, args: {draft_text: 'Hello <b>{{ctx.name}}</b>'}}
");
    let served = Served::start(&mut project.command(&["serve"])).unwrap();
    let mut client = Client::connect(&served.address).unwrap();
    client.call("POST /api/flows/main/run", &[], r#"{"name": "Ann"}"#).unwrap().is(202);
    drive(&project, "flow", &[&format!("http://{}/", served.address), SERVER_TOKEN]);
    assert_eq!(project.json(".harness/outbox.jsonl")["draft_text"], "Hello <b>Ann</b>");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn hostile_text_is_shown_as_text() {
    let markup = "</pre><script>window.taken=1</script><img src=x onerror=window.taken=1>\
        <svg onload=window.taken=1></svg><iframe src=/></iframe><a href=javascript:window.taken=1>Go</a>";
    let mut project = Project::new();
    project.write("markup", markup);
    project.stub_agent(&format!(
        "echo '{markup}\u{202e}desrever' | tee page.html drawing.svg > 'out/<img src=x onerror=window.taken=1>.txt'
        say '{markup}'"
    ));
    let contract = json!({"artifacts": ["page.html", "drawing.svg"], "owns": ["out/**"]});
    project.node(
        "write",
        json!({"prompt": markup, "contract": contract, "op": [sh("cat page.html")]}),
    );
    project.node("ask", json!({"deps": ["write"], "checkpoint": {"kind": "select", "prompt": markup, "choices": [markup, "no"]}}));
    project.run(&["--no-wait"]).exits(3);
    browse(&project, "hostile");
}

#[test]
#[ignore = "needs Chromium and Node.js"]
fn a_phone_finds_its_way_in_a_thousand_nodes() {
    let project = Project::new();
    for number in 0..1000_usize {
        let deps: Vec<_> = number.checked_sub(20).map(|it| format!("n{it}")).into_iter().collect();
        let op = sh(if number == 999 { "sleep 1; false" } else { "true" });
        project.node(&format!("n{number}"), json!({"deps": deps, "op": [op]}));
    }
    project.run(&["--keep-going"]).exits(1);
    browse(&project, "large");
}
