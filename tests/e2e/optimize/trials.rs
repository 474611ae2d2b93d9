//! A trial changes nothing of the user's, acts on nothing, and asks nobody.

use std::process::Command;

use serde_json::json;

use super::*;
use crate::project::sh;

fn trial(digest: &Digest, name: &str) -> Value {
    digest.project.json(format!("{TEMPLATE}/.pi/optimize/{name}/.pi/run.json"))["nodes"].clone()
}

#[test]
fn nodes_with_effects_are_left_out_unless_allowed() {
    let digest = Digest::new();
    let log = digest.project.root.with_file_name("log.txt");
    let append = sh(&format!("echo sent >> {}", log.display()));
    let nodes = [
        ("first", json!({"op": [append], "contract": {"owns": [log]}})),
        ("mail", json!({"deps": ["write", "first"], "op": [append], "contract": {"owns": [log]}})),
        ("deploy", json!({"deps": ["write"], "op": [sh("true")]})),
        ("after", json!({"deps": ["deploy"]})),
        ("keyed", json!({"deps": ["write"], "contract": {"env": ["HOOK"]}})),
        ("sibling", json!({"deps": ["gather"], "op": [sh("true")]})),
    ];
    for (id, node) in nodes {
        digest.project.node(id, node);
    }
    let digest = digest.with_history();
    let sent = fs::read_to_string(&log).unwrap();
    digest.propose(PROMPT_FILE, HELPFUL);
    (digest.fix(&[]).exits(0))
        .says("Not tried: `deploy` runs the command")
        .says("Not tried: `keyed` is given the variable HOOK; `--allow keyed`");
    let ids = |name| trial(&digest, name).as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(ids("1/after-1.1"), ["first", "gather", "write"]);

    digest.propose(PROMPT_FILE, HELPFUL);
    digest
        .fix(&["--allow", "deploy", "--allow", "mail"])
        .exits(0)
        .says("of which a trial has no copy");
    assert_eq!(ids("2/after-1.1"), ["first", "gather", "write", "deploy", "after"]);
    assert_eq!(fs::read_to_string(&log).unwrap(), sent);
    digest.optimize(&["--adopt"]).exits(2).says("several fixes are staged: [1, 2]");
}

#[test]
fn a_node_with_an_outside_tool_is_not_tried_by_itself() {
    let digest = Digest::new().with_history();
    digest.project.write(".agents/skills/post/SKILL.md", "---\nrequires: [mcp.chat:post]\n---\n");
    digest.set_writer(json!({"prompt": {"file": "prompt.md", "skill": "post"}}));
    let asked = digest.model.requests("").len();
    digest.fix(&[]).exits(1).says("`write` may call `mcp.chat:post`; `--allow write`");
    assert_eq!(digest.model.requests("").len(), asked);
}

#[test]
fn earlier_answers_stand_and_nobody_is_asked_or_notified() {
    let digest = Digest::new();
    let (project, hook) = (&digest.project, std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    project.node("tone", json!({"checkpoint": {"kind": "input", "prompt": "Which tone?"}}));
    let gate = json!({"type": "hitl", "question": "Good?"});
    let prompt = "Write about {{arg.topic}}. Be {{state.tone}}.";
    digest.set_writer(json!({"deps": ["gather", "tone"], "prompt": prompt, "gates": [gate]}));
    project.node("publish", json!({"deps": ["write"]}));
    digest.run("bad", "tides").exits(3);
    project.piflowctl(&["reply", "bad", "tone", "dry"]).exits(0);
    digest.run("bad", "tides").exits(1);

    let url = format!("http://{}", hook.local_addr().unwrap());
    project.write(".piflow/config.json", json!({"notify": {"team": {"url": url}}}).to_string());
    let notify = json!({"when": "always", "action": {"kind": "notify", "channel": "team"}});
    digest.set_writer(
        json!({"deps": ["gather", "tone"], "prompt": prompt, "gates": [gate], "op": [notify]}),
    );
    digest.propose(PROMPT_FILE, &format!("{prompt} End with your sources."));
    digest.fix(&["--allow", "publish"]).exits(0).says("Not tried: `publish` waits for a person");
    assert!(!digest.model.requests("Be dry. End with your sources").is_empty());
    hook.set_nonblocking(true).unwrap();
    assert!(hook.accept().is_err(), "a trial posted a notification");
}

#[test]
fn a_trial_writes_to_a_copy_of_the_workspace() {
    let digest = Digest::new();
    let project = &digest.project;
    project.write("src/log", "").write(".gitignore", "deps\nlib\n").write("deps/lib/needed", "");
    project.shell(
        "git init -q; git add src; git -c user.name=T -c user.email=t@example.com commit -qm Start",
    );
    let gate = sh("cd {{WORKSPACE}} && git status && cat deps/lib/needed && echo ran >> src/log");
    let contract = json!({"artifacts": ["digest.md"], "owns": ["{{WORKSPACE}}/src/"], "readScope": ["{{WORKSPACE}}"]});
    digest.set_writer(json!({"op": [gate], "contract": contract}));
    let digest = digest.with_history();
    let files = digest.files();

    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(1).says("good (passing): 0 of 1 pass");
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&["--copy", "deps"]).exits(0).says("2 of 2 trials pass");
    assert_eq!(digest.files(), files);
    let status =
        Command::new("git").args(["status", "-suall"]).current_dir(&digest.project.root).output();
    assert!(!String::from_utf8(status.unwrap().stdout).unwrap().contains("optimize"));
}

#[test]
fn a_link_in_the_workspace_does_not_lead_a_trial_back_to_it() {
    let digest = Digest::new();
    let root = digest.project.root.clone();
    digest.project.write("real/data", "Mine");
    std::os::unix::fs::symlink(root.join("real"), root.join("linked")).unwrap();
    let digest = digest.with_history();
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&["--copy", "linked/data"]).exits(0);
    assert_eq!(digest.project.read("real/data"), "Mine");

    digest.set_writer(
        json!({"contract": {"artifacts": ["digest.md"], "owns": ["{{WORKSPACE}}/linked/"]}}),
    );
    digest.fix(&[]).exits(1).says("real, of which a trial has no copy");
}

#[test]
fn the_fixing_agent_is_not_shown_a_secret() {
    const SECRET: &str = "invented-9f8e7d6c5b4a";
    let mut digest = Digest::scripted(|model| {
        model.on_each("tides.\n", writing("digest.md", &format!("The key is {SECRET}")));
    });
    digest.project.env.push(("SHOP_TOKEN".into(), SECRET.into()));
    let digest = digest.with_history();
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(0);
    assert_eq!(
        digest.read(".pi/optimize/1/fixer/cases/1/write-2/output/digest.md"),
        "The key is ***"
    );
}

#[test]
fn a_template_outside_the_workspace_can_be_fixed() {
    let digest = Digest::new();
    let (project, outside) = (&digest.project, digest.project.root.with_file_name("shared"));
    fs::rename(project.root.join(TEMPLATE), &outside).unwrap();
    let outside = outside.to_str().unwrap();
    project.piflowctl(&["run", outside, "--run", "bad", "--arg", "topic=tides"]).exits(1);
    digest.propose(PROMPT_FILE, HELPFUL);
    project.piflowctl(&["optimize", "out/bad", "--fix"]).exits(0);
    project.piflowctl(&["optimize", outside, "--adopt"]).exits(0);
    project.piflowctl(&["run", outside, "--run", "bad"]).exits(0);
}
