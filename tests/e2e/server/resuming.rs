//! What a run keeps, and what it gets from the server, when it is asked to go on.

use serde_json::{Value, json};

use super::{Site, assert_has};
use crate::project::{RUN, TEMPLATE, sh};

fn resume(site: &Site, run: &str) -> Value {
    site.post(&format!("/api/runs/{run}/resume?wait=true"), json!({})).is(200)
}

fn checkpoint(site: &Site, deps: &[&str]) {
    site.node("ask", json!({"deps": deps, "checkpoint": {"kind": "confirm", "prompt": "Go?"}}));
}

fn approve(site: &Site, run: &str) {
    site.post(&format!("/api/runs/{run}/reply"), json!({"value": "yes"})).is(200);
}

#[test]
fn the_budget_holds_each_run_until_it_is_raised_and_the_run_resumed() {
    let mut site = Site::new();
    site.stub_agent(
        r#"COST=0.4; for id in a b; do if prompt_has "Task $id"; then echo > $id.txt; fi; done; say Done"#,
    );
    site.agent_task("a", &[], json!({})).agent_task("b", &["a"], json!({}));
    site.flow("main", "\n  steps: [{id: work, tool: workflow.demo}]");
    site.boot(&["--budget-usd", "0.3"]);
    let runs = ["flows/main", "workflows/demo"].map(|source| {
        let report = site.post(&format!("/api/{source}/run?wait=true"), json!({})).is(200);
        assert_eq!((&report["status"], &report["usage"]["cost"]), (&json!("paused"), &json!(0.4)));
        assert_has(&report["trouble"], "budget is spent");
        report["run"].as_str().unwrap().to_owned()
    });
    assert_has(site.log(), "paused, because its budget is spent");
    site.boot(&[]);
    runs.iter().for_each(|run| assert_eq!(resume(&site, run)["usage"]["cost"], 0.4));
    site.boot(&["--budget-usd", "1"]);
    for run in runs {
        let report = resume(&site, &run);
        assert_eq!(
            (&report["status"], &report["usage"]["cost"]),
            (&json!("completed"), &json!(0.8))
        );
    }
}

#[test]
fn a_flow_that_named_no_model_gets_that_of_the_server_that_resumes_it() {
    let mut site = Site::new();
    site.flow("main", "\n  steps: [{id: a, tool: skill.note, args: {n: fail}}]");
    site.boot(&[]);
    let run = site.trigger("flows/main", json!({}));
    site.reaches(&run, "failed");
    site.boot(&["--model", "small"]);
    assert_eq!(resume(&site, &run)["model"], "small");
}

#[test]
fn a_replay_stays_one() {
    let mut site = Site::new();
    site.stub_agent("echo recorded > a.txt; say Done").agent_task("a", &[], json!({}));
    site.run(&[]).exits(0);
    site.stub_agent("echo called > a.txt; say Done");
    checkpoint(&site, &[]);
    site.agent_task("a", &["ask"], json!({}));
    site.piflowctl(&["run", TEMPLATE, "--no-wait", "--run", "copy", "--replay", "one"]).exits(3);
    site.boot(&[]);
    approve(&site, "copy");
    assert_eq!(resume(&site, "copy")["status"], "completed");
    assert_eq!(site.read(format!("{RUN}/../copy/a.txt")), "recorded\n");
}

#[test]
fn the_replay_of_a_flow_calls_nothing() {
    let mut site = Site::new();
    site.flow("main", "\n  steps: [{id: a, tool: skill.note, args: {n: real}}]");
    site.piflowctl(&["run", "main", "--run", "one"]).exits(0);
    site.piflowctl(&["pause"]).exits(0);
    site.piflowctl(&["run", "main", "--run", "copy", "--replay", "one", "--no-wait"]).exits(3);
    site.piflowctl(&["unpause"]).exits(0);
    site.boot(&[]);
    assert_eq!(resume(&site, "copy")["steps"]["a"]["output"], json!({"n": "real"}));
    assert_eq!(site.notes(), json!(["real"]));
}

#[test]
fn a_run_in_a_worktree_goes_on_there() {
    let mut site = Site::new();
    site.write("src/a.txt", "one\n").write(".gitignore", ".piflow\n.harness\n");
    site.shell(
        "git init -q -b main; git config user.name Test; git config user.email test@example.com
         git add -A; git commit -qm Start",
    );
    checkpoint(&site, &[]);
    let contract = json!({"owns": ["{{WORKSPACE}}/**"], "readScope": ["{{WORKSPACE}}"]});
    let op = sh("echo two >> '{{WORKSPACE}}/src/a.txt'");
    site.node("edit", json!({"deps": ["ask"], "contract": contract, "op": [op]}));
    site.run(&["--worktree", "--no-wait"]).exits(3);
    site.boot(&[]);
    approve(&site, "one");
    assert_eq!(resume(&site, "one")["status"], "completed");
    assert_eq!(site.shell("cat src/a.txt; git show piflow/one:src/a.txt"), "one\none\ntwo\n");
}
