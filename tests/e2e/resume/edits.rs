//! Files that a person changes between runs.

use serde_json::json;

use super::reuse::counting;
use crate::project::{Project, RUN};

#[test]
fn a_hand_edit_that_passes_the_gates_stands() {
    let project = counting();
    project.run(&[]).exits(0);
    project
        .write(format!("{RUN}/double.txt"), "42\n")
        .run(&[])
        .exits(0)
        .says("`double.txt` was edited by hand");
    assert_eq!(project.statuses(), "count:reused notes:reused double:ok ship:ok");
    project.run(&[]).exits(0);
    assert_eq!(
        (project.record("ship")["status"].as_str(), project.artifact("ship.txt").as_str()),
        (Some("reused"), "42")
    );
}

#[test]
fn a_damaged_or_deleted_artifact_is_made_again() {
    let project = counting();
    project.run(&[]).exits(0);
    project
        .write(format!("{RUN}/double.txt"), "")
        .run(&[])
        .exits(0)
        .says("what it had left does not pass its gates");
    assert_eq!(project.statuses(), "count:reused notes:reused double:ok ship:reused");
    std::fs::remove_file(project.root.join(RUN).join("count.txt")).unwrap();
    project.run(&[]).exits(0).says("`count.txt` was deleted");
    assert_eq!(project.statuses(), "count:ok notes:reused double:reused ship:reused");
}

#[test]
fn an_edit_faces_gate_commands_and_its_promotes_are_read_again() {
    let project = Project::new();
    let more = json!({
        "gates": [{"type": "execution", "cmd": "grep", "args": ["-q", "size", "plan.txt"]}],
        "op": [{"transform": {"kind": "promote", "from": "plan.txt:size", "to": "size"}}],
    });
    project.task_with("plan", &[], r#"echo '{"size":1}' > plan.txt"#, more);
    project.task_with(
        "use",
        &["plan"],
        "echo {{state.size}} > use.txt",
        json!({"contract": {"readScope": []}}),
    );
    project.run(&[]).exits(0);
    project
        .write(format!("{RUN}/plan.txt"), r#"{"size":9}"#)
        .run(&[])
        .exits(0)
        .says("the state channel `size` changed");
    assert_eq!(project.artifact("use.txt"), "9");
    project
        .write(format!("{RUN}/plan.txt"), "{}")
        .run(&[])
        .exits(0)
        .says("`grep -q size plan.txt` exited with 1");
    assert_eq!(project.artifact("use.txt"), "1");
}

#[test]
fn mending_a_blocked_result_by_hand_saves_the_rerun_unless_its_work_broke() {
    let project = Project::new();
    let checks = |id: &str| json!({"checks": {"post": [{"kind": "json-parses", "path": format!("{id}.txt")}]}});
    project.task_with("typo", &[], "echo '{' > typo.txt", checks("typo"));
    project.task_with("broke", &[], "echo '{' > broke.txt; exit 1", checks("broke"));
    project.run(&["--keep-going"]).exits(1);
    project.write(format!("{RUN}/typo.txt"), "{}").write(format!("{RUN}/broke.txt"), "{}");
    project.run(&["--keep-going"]).exits(1);
    assert_eq!(project.statuses(), "broke:blocked typo:ok");
    assert_eq!(project.artifact("typo.txt"), "{}");
}
