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
