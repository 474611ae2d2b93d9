//! Placing, listing and removing runs.

use serde_json::json;

use crate::project::{Project, TEMPLATE};

#[test]
fn runs_are_numbered_by_day_and_placed_by_the_templates_name() {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt");
    project.piflowctl(&["run", TEMPLATE]).exits(0).says("-01");
    project.piflowctl(&["run", TEMPLATE]).exits(0).says("-02");
    std::fs::rename(project.root.join(TEMPLATE), project.root.join("flow")).unwrap();
    project.piflowctl(&["run", "flow", "--run", "x"]).exits(0).says("out/x/a.txt");
    project.piflowctl(&["run", "flow", "--out", "here"]).exits(0).says("here/a.txt");
    project.piflowctl(&["run", "flow", "--out", "."]).exits(2).says("a folder of its own");
    project.write("flow/meta.json", r#"{"id":"b","name":"b","description":""}"#);
    std::fs::rename(project.root.join("flow"), project.root.join("other")).unwrap();
    project
        .piflowctl(&["run", "other", "--run", "x"])
        .exits(1)
        .says("belongs to the workflow `demo`");
}

#[test]
fn gc_only_says_until_asked_and_spares_unfinished_runs() {
    let project = Project::new();
    project
        .node("ask", json!({"checkpoint": {"kind": "confirm", "prompt": "Go?", "default": true}}));
    for (id, flag, code) in
        [("parked", "--no-wait", 3), ("old", "--detach", 0), ("new", "--detach", 0)]
    {
        project.piflowctl(&["run", TEMPLATE, "--run", id, flag]).exits(code);
    }
    let listed = || {
        let runs: serde_json::Value =
            serde_json::from_str(&project.piflowctl(&["runs", "--json"]).stdout).unwrap();
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| format!("{}={}", run["run"], run["status"]).replace('"', ""))
            .collect::<Vec<_>>()
    };
    project.piflowctl(&["gc", "--keep", "1"]).exits(0).says("would remove  .piflow/demo/runs/old");
    assert_eq!(listed(), ["new=completed", "old=completed", "parked=awaiting-input"]);
    project.piflowctl(&["gc", "--keep", "0", "--apply"]).exits(0).says("Removed 2 runs");
    assert_eq!(listed(), ["parked=awaiting-input"]);
}

#[test]
fn a_run_that_until_stopped_is_not_taken_for_finished() {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt").task("b", &["a"], "echo > b.txt");
    project.run(&["--until", "a"]).exits(0).says("`--until` left out 1 node");
    project.piflowctl(&["runs"]).says("completed in part").says("1/2");
    project.piflowctl(&["status"]).says("stopped by --until").says("Go on from there");
    project.piflowctl(&["gc", "--keep", "0", "--apply"]).says("(stopped by --until)");
    project.run(&[]).exits(0).says("Resuming");
    project.piflowctl(&["gc", "--keep", "0", "--apply"]).says("Removed 1 run");
}

#[test]
fn dry_runs_and_replays_do_not_push_real_runs_out() {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt").run(&[]).exits(0);
    project.piflowctl(&["run", TEMPLATE, "--run", "dry", "--dry-run"]).exits(0);
    project.piflowctl(&["run", TEMPLATE, "--run", "copy", "--replay", "one"]).exits(0);
    project.piflowctl(&["gc", "--keep", "1", "--apply"]).says("Removed 1 run");
    project.piflowctl(&["status", "one"]).exits(0);
}

#[test]
fn a_run_from_a_baseline_is_new() {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt").run(&[]).exits(0);
    let flags = ["run", TEMPLATE, "--run", "two", "--baseline", "one"];
    project.piflowctl(&flags).exits(0).says("Running demo as two").says("1 reused");
    project.piflowctl(&flags).exits(0).says("Resuming demo as two");
}

#[test]
fn a_misspelt_argument_does_not_bring_back_the_old_result() {
    let project = Project::new();
    project.task("a", &[], "echo {{arg.topic}} > a.txt");
    let spare = ["--arg", "topic=a", "--arg", "tone=dry"];
    project.run(&spare).exits(0).says("warning: the template never uses `--arg tone`");
    project.run(&spare).exits(0);
    project.run(&["--arg", "topci=b"]).exits(2).says("did you mean `topic`?");
    assert_eq!(project.run(&["--arg", "topic=b"]).exits(0).stderr, "");
}
