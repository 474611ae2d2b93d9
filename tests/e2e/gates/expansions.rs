//! Fusion, subworkflows and profiles, run to the end.

use serde_json::json;

use crate::project::{Project, TEMPLATE};

#[test]
fn fusion_gives_every_candidate_to_the_final_agent() {
    let mut project = Project::new();
    project.stub_agent(
        r#"target=$(printf '%s\n' "$PROMPT" | sed -n 's/^DRIVER-ARTIFACTS: //p')
           case $target in fusion-*) echo "$MODEL" > $target;; *) cat fusion-*/partial.json > $target;; esac; say Done"#,
    );
    let fusion = json!({"mode": "moa", "panel": ["fast", "deep", "other"]});
    project.tiers().agent_task("answer", &[], json!({"fusion": fusion})).run(&[]).exits(0);
    assert_eq!(project.artifact("answer.txt"), "small\nlarge\nother");
}

#[test]
fn one_child_workflow_serves_twice() {
    let project = Project::new();
    let op = json!({"reads": ["in.txt"], "run": {"cmd": "sh", "args": ["-c", "tr a-z A-Z < in.txt > out.txt"]}});
    project.node("shout", json!({"op": [op], "contract": {"artifacts": ["out.txt"]}}));
    std::fs::rename(project.root.join(TEMPLATE), project.root.join(".piflow/demo/child")).unwrap();
    for id in ["a", "b"] {
        project.task(id, &[], &format!("echo {id} > {id}.txt"));
        let (inputs, outputs) =
            (json!({"in.txt": format!("{id}.txt")}), json!({"out.txt": format!("loud-{id}.txt")}));
        let child = json!({"ref": "../child", "inputs": inputs, "outputs": outputs});
        project.node(&format!("loud-{id}"), json!({"deps": [id], "subworkflow": child}));
    }
    project.run(&[]).exits(0);
    assert_eq!(
        (project.artifact("loud-a.txt"), project.artifact("loud-b.txt")),
        ("A".into(), "B".into())
    );
}

#[test]
fn a_profile_adds_a_gate_that_can_say_no() {
    let project = Project::new();
    let overlay = json!({"nodes": {"a": [{"type": "execution", "cmd": "false"}]}});
    project
        .task("a", &[], "echo > a.txt")
        .write(format!("{TEMPLATE}/profiles/strict.json"), overlay.to_string());
    project.run(&[]).exits(0);
    project
        .run(&["--profile", "strict"])
        .exits(1)
        .says("`false` exited with 1")
        .says("--profile strict");
}
