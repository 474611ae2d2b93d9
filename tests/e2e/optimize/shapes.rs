//! Templates with profiles, subworkflows and fusion, and runs that change the workspace.

use piflow_testkit::template::reroute_to;
use serde_json::json;

use super::*;
use crate::project::sh;

#[test]
fn the_judge_of_a_profile_counts() {
    let digest = Digest::scripted(judge_by_sources);
    digest.project.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    digest.set_writer(json!({"checks": {}}));
    let gate = json!({"type": "agentic", "judgeTier": "deep", "rubric": "It names its sources."});
    let profile = json!({"nodes": {"write": [gate]}});
    digest.project.write(format!("{TEMPLATE}/profiles/strict.json"), profile.to_string());
    digest.project.run(&["--profile", "strict", "--arg", "topic=tides"]).exits(1);
    digest.optimize(&[]).exits(0).says("1. write (lapse)").says("write-judge attempt 1");
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(0).says("1 of 1 trials pass, up from 0");
}

#[test]
fn an_edit_reaches_the_candidates_of_a_fusion() {
    let digest = Digest::scripted(|model| {
        model.on_each("Several agents are", writing("fusion-write-p1/partial.json", "{}"));
    });
    digest.set_writer(json!({"fusion": {"mode": "best-of-n", "n": 1}}));
    let digest = digest.with_history();
    digest.fix(&["--node", "write-p1"]).exits(1).says("is generated");
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(0).says("2 of 2 trials pass, up from 1");
    assert!(!digest.model.requests("End with your sources.\n\nSeveral agents").is_empty());
}

#[test]
fn a_subworkflow_is_tried_but_not_edited() {
    let digest = Digest::new();
    let project = &digest.project;
    project.node("cites", json!({
        "checks": {"post": [{"kind": "regex-present", "path": "digest.md", "param": "Sources"}]},
    }));
    project.node("polish", json!({"prompt": GATHER, "contract": {"artifacts": ["polished.md"]}}));
    project.shell(&format!(
        "mkdir -p .piflow/child/nodes; cp {TEMPLATE}/meta.json .piflow/child
         mv {TEMPLATE}/nodes/cites {TEMPLATE}/nodes/polish .piflow/child/nodes"
    ));
    project.node("sub", json!({"deps": ["write"], "subworkflow": {"ref": "../../child"}}));
    digest.set_writer(json!({"checks": {}}));
    digest.run("bad", "tides").exits(1);
    digest.fix(&["--node", "sub-polish"]).exits(1).says("belongs to another template");

    project.shell("rm -r .piflow/child/nodes/polish");
    let digest = digest.with_history();
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&["--node", "write"]).exits(0).says("2 of 2 trials pass, up from 1");
}

const ADD: &str = "Add the number";

/// `write` adds its topic to a tracked file and to a new one. The verifier wants 42 in both, once.
fn coding() -> Digest {
    let digest = Digest::scripted(|model| {
        let add = |n| format!("cd src; echo {n} >> old; echo {n} >> new; date > ../done");
        let adding = |n| [Reply::bash(add(n)), Reply::text("Done.")];
        model.on_each("Always 42", adding(42));
        model.on_each("number 42", adding(42));
        model.on_each("number 7", adding(7));
        model.on_each("Take a rest", [Reply::bash("date > done"), Reply::text("Done.")]);
    });
    let project = &digest.project;
    project.write("src/old", "0\n").write(".gitignore", ".piflow\n");
    project.shell(
        "git init -q; git add -A; git -c user.name=T -c user.email=t@example.com commit -qm Start",
    );
    let contract = json!({
        "artifacts": ["{{WORKSPACE}}/done"], "owns": ["{{WORKSPACE}}/src/"],
        "readScope": ["{{WORKSPACE}}"], "execCwd": "{{WORKSPACE}}",
    });
    let prompt = format!("{ADD} {{{{arg.topic}}}}.");
    project.node("write", json!({"prompt": prompt, "deps": ["gather"], "contract": contract}));
    let test = sh("cd {{WORKSPACE}}/src; test \"$(cat old new | xargs)\" = '0 42 42'");
    project.node(
        "test",
        json!({
            "deps": ["write"], "contract": {"readScope": ["{{WORKSPACE}}"]},
            "op": [test, reroute_to("write", 2)],
        }),
    );
    digest
}

fn run_coding(digest: &Digest, id: &str, number: u32, flags: &[&str]) -> Output {
    let topic = format!("topic={number}");
    digest.project.piflowctl(&[&["run", TEMPLATE, "--run", id, "--arg", &topic], flags].concat())
}

/// Only a trial that starts where its case did can tell these two edits apart.
fn idleness_is_rejected_and_work_is_staged(digest: &Digest) {
    let files = digest.files();
    digest.propose(PROMPT_FILE, "Take a rest.");
    digest.propose(PROMPT_FILE, "Always 42.");
    (digest.fix(&["--rounds", "2"]).exits(0))
        .says("passes less often on the case `good`")
        .says("is staged: 2 of 2 trials pass, up from 1");
    assert_eq!(digest.files(), files);
}

#[test]
fn a_trial_does_not_inherit_the_work_in_a_worktree() {
    let digest = coding();
    run_coding(&digest, "good", 42, &["--worktree"]).exits(0);
    run_coding(&digest, "bad", 7, &["--worktree"]).exits(1);
    idleness_is_rejected_and_work_is_staged(&digest);
    fs::remove_dir_all(digest.project.home.join(".piflow/worktrees")).unwrap();
    idleness_is_rejected_and_work_is_staged(&digest);
}

#[test]
fn a_trial_does_not_inherit_the_work_in_the_checkout() {
    let digest = coding();
    run_coding(&digest, "bad", 7, &[]).exits(1);
    digest.project.shell("git checkout -q src; rm src/new done");
    run_coding(&digest, "good", 42, &[]).exits(0);
    digest
        .project
        .shell("git add -A; git -c user.name=T -c user.email=t@example.com commit -qm Fix");
    idleness_is_rejected_and_work_is_staged(&digest);

    digest.project.write("src/old", "never committed\n");
    run_coding(&digest, "lost", 7, &[]).exits(1);
    digest.propose(PROMPT_FILE, "Always 42.");
    digest.fix(&[]).says("`lost` is no case: neither git nor a run has src/old");
}
