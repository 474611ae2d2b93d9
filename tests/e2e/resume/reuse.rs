//! An edit reruns only what it changed.

use serde_json::json;

use crate::project::{Project, RUN, TEMPLATE};

const DOUBLE: &str = "echo $(($(cat count.txt) * 2)) > double.txt";

pub fn counting() -> Project {
    let project = Project::new();
    project.task("count", &[], "echo 3 > count.txt").task("notes", &[], "echo n > notes.txt");
    let checks = json!({"checks": {"post": [{"kind": "non-empty", "path": "double.txt"}]}});
    project.task_with("double", &["count"], DOUBLE, checks);
    project.task("ship", &["double"], "cp double.txt ship.txt");
    project
}

#[test]
fn an_edited_node_and_its_consumers_run_again_and_say_why() {
    let project = counting();
    project.task("ship", &["double"], "test $(cat double.txt) = 10 && cp double.txt ship.txt");
    project.run(&[]).exits(1);
    project.task("count", &[], "echo 5 > count.txt");
    project.run(&[]).exits(0).says("its definition changed").says("the output of `count` changed");
    assert_eq!(project.statuses(), "count:ok notes:reused double:ok ship:ok");
    assert_eq!(project.artifact("ship.txt"), "10");
}

#[test]
fn several_reasons_read_as_one_sentence() {
    let project = Project::new();
    project.task("say", &[], "echo {{arg.x}} {{arg.y}} > say.txt");
    project.run(&["--arg", "x=1", "--arg", "y=1"]).exits(0);
    let forecast = || project.run(&["--dry-run", "--arg", "x=2", "--arg", "y=2"]).exits(0);
    forecast().says("the argument `x` and the argument `y` changed");
    project.task("say", &[], "echo {{arg.y}} {{arg.x}} > say.txt");
    forecast().says("the argument `x`, the argument `y` and its definition changed");
}

#[test]
fn the_same_bytes_leave_descendants_reused() {
    let project = counting();
    project.run(&[]).exits(0);
    let before = project.record("double");
    project.task("count", &[], "printf '3\\n' > count.txt").run(&[]).exits(0);
    assert_eq!(project.statuses(), "count:ok notes:reused double:reused ship:reused");
    assert_eq!(project.record("double")["startedAt"], before["startedAt"]);
}

#[test]
fn reverting_an_edit_restores_the_earlier_results_without_running() {
    let project = counting();
    project.run(&[]).exits(0);
    project.task("count", &[], "echo half > count.txt; exit 1").run(&[]).exits(1);
    project.task("count", &[], "echo 5 > count.txt").run(&[]).exits(0);
    project.task("count", &[], "echo 3 > count.txt").run(&[]).exits(0);
    assert_eq!(project.statuses(), "count:reused notes:reused double:reused ship:reused");
    assert_eq!(project.artifact("ship.txt"), "6");
    project.piflowctl(&["node", "one", "count", "--export", "failed", "--attempt", "2"]).exits(0);
    assert_eq!(project.read("failed/count.txt"), "half\n");
}

#[test]
fn large_odd_and_executable_outputs_come_back_whole() {
    let project = Project::new();
    let contract = json!({"contract": {"owns": ["out/**"], "artifacts": ["out/big"]}});
    let script = r#"seq 100000 > out/big; mkdir out/empty; ln -s big out/link
        echo exit > out/tool; chmod +x out/tool; echo odd > "out/$(printf 'caf\351')""#;
    project.task_with("make", &[], script, contract.clone()).run(&[]).exits(0);
    let big = project.artifact("out/big");
    project.task_with(
        "make",
        &[],
        "ls out > listing; echo > out/big; ! test -e out/tool",
        json!({"contract": {"owns": ["out/**", "listing"], "artifacts": ["out/big"]}}),
    );
    project.run(&[]).exits(0);
    assert_eq!(project.artifact("listing"), "", "earlier outputs are set aside first");
    project.task_with("make", &[], script, contract);
    project.task(
        "use",
        &["make"],
        "test -d out/empty && out/tool && cat out/caf* > use.txt && cmp out/link out/big",
    );
    project.run(&[]).exits(0);
    assert_eq!(
        (project.statuses(), project.artifact("out/big")),
        ("make:reused use:ok".into(), big)
    );
    assert!(!project.has_artifact("listing"));
}

#[test]
fn a_node_between_two_writers_of_a_file_sees_the_earlier_one() {
    let project = Project::new();
    let shared = json!({"contract": {"owns": ["src/**"]}});
    project.task_with("a", &[], "echo a > src/code; echo > a.txt", shared.clone());
    project.task("b", &["a"], "cp src/code b.txt");
    project.task_with("c", &["b"], "echo c >> src/code; echo > c.txt", shared).run(&[]).exits(0);
    project.task("b", &["a"], "cat src/code > b.txt").run(&[]).exits(0);
    assert_eq!(project.statuses(), "a:reused b:ok c:reused");
    assert_eq!(
        (project.artifact("b.txt"), project.artifact("src/code")),
        ("a".into(), "a\nc".into())
    );
}

#[test]
fn only_what_a_node_can_read_is_in_its_key() {
    let project = counting();
    project.task_with(
        "narrow",
        &["double"],
        "cp notes.txt narrow.txt",
        json!({"contract": {"readScope": ["notes.txt"]}}),
    );
    project.run(&[]).exits(0);
    project.task("count", &[], "echo 4 > count.txt").run(&[]).exits(0);
    assert_eq!(project.record("narrow")["status"], "reused");
    project.task("notes", &[], "echo other > notes.txt").run(&[]).exits(0);
    assert_eq!(project.artifact("narrow.txt"), "other");
}

#[test]
fn arguments_scripts_inputs_prompts_and_models_are_in_the_key() {
    let mut project = Project::new();
    project.stub_agent("echo > think.txt; say Done").agent_task(
        "think",
        &[],
        json!({"contract": {"readScope": []}}),
    );
    let script = format!("{TEMPLATE}/nodes/make/scripts/go.sh");
    project.write(&script, "echo $1 > make.txt").write(format!("{RUN}/input"), "1");
    let op = json!([{"run": {"fn": "go", "args": ["{{arg.word}}"]}}]);
    project.node("make", json!({"op": op, "contract": {"artifacts": ["make.txt"]}}));
    project.run(&["--arg", "word=a"]).exits(0);
    project.run(&["--arg", "word=a", "--arg", "unused=1"]).exits(0);
    assert_eq!(project.statuses(), "make:reused think:reused");
    project.run(&["--arg", "word=b"]).says("the argument `word` changed");
    project.write(&script, "echo $1 $1 > make.txt").run(&[]).says("its scripts changed");
    project
        .write(format!("{RUN}/input"), "2")
        .run(&[])
        .says("an input file in the run folder changed");
    assert_eq!(project.statuses(), "make:ok think:reused");
    project
        .write(format!("{TEMPLATE}/nodes/think/prompt.md"), "Harder.")
        .run(&[])
        .says("its prompt changed");
    project.run(&["--model", "other"]).says("its model changed");
    assert_eq!(project.statuses(), "make:reused think:ok");
    project.run(&[]).exits(0);
    assert_eq!(project.statuses(), "make:reused think:reused", "the model is remembered");
}

#[test]
fn append_never_doubles_and_folds_are_replayed() {
    let project = Project::new();
    project.task("base", &[], "echo '{}' > base.txt");
    let part = |id: &str, value: u32| {
        let promote = json!({"kind": "promote", "from": format!("{id}.txt:"), "to": "all", "reducer": "append"});
        let fold = json!({"kind": "merge", "ops": [{"fold": {"from": format!("{id}.txt"), "to": "base.txt", "into": id}}]});
        let seed = json!({"kind": "seed", "from": format!("{{{{WORKSPACE}}}}/{id}")});
        let seed = json!({"when": "pre", "writes": [format!("{id}.txt")], "transform": seed});
        let ops = json!([seed, {"transform": promote}, {"transform": fold}]);
        project.write(id, value.to_string()).node(id, json!({"deps": ["base"], "op": ops}));
    };
    part("x", 1);
    part("y", 2);
    project.run(&[]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!(project.statuses(), "base:reused x:reused y:reused");
    part("x", 7);
    project.run(&[]).exits(0);
    assert_eq!(project.statuses(), "base:reused x:ok y:reused");
    assert_eq!(project.json(format!("{RUN}/.pi/state.json")), json!({"all": [7, 2]}));
    assert_eq!(project.json(format!("{RUN}/base.txt")), json!({"x": 7, "y": 2}));
}

#[test]
fn a_dry_run_predicts_and_changes_nothing() {
    let project = counting();
    project.run(&["--dry-run"]).exits(0);
    assert_eq!(project.statuses(), "count:dry notes:dry double:dry ship:dry");
    project.run(&[]).exits(0);
    let record = || {
        (
            project.artifact(".pi/journal"),
            project.artifact(".pi/run.json"),
            project.artifact("count.txt"),
        )
    };
    let before = record();
    let output = project.task("count", &[], "echo 5 > count.txt").run(&["--dry-run"]).exits(0);
    output
        .says("count   run    its definition changed")
        .says("double  reuse  unless the output of `count` changes");
    assert_eq!(record(), before);
}

#[test]
fn from_until_and_no_resume_choose_what_runs() {
    let project = counting();
    project.run(&["--from", "ship"]).exits(1).says("`--from` skips");
    assert_eq!(project.json(format!("{RUN}/.pi/run.json"))["error"]["kind"], "resume");
    project.run(&["--until", "DOUB"]).exits(0);
    assert_eq!(project.statuses(), "count:ok notes:ok double:ok");
    project
        .task("count", &[], "echo 5 > count.txt")
        .run(&["--from", "double", "--no-resume"])
        .exits(0);
    assert_eq!(project.statuses(), "count:reused notes:reused double:ok ship:ok");
    assert_eq!(project.artifact("ship.txt"), "6");
    project.run(&["--from", "ship", "--until", "count"]).exits(2);
    project.run(&["--no-resume"]).exits(0);
    assert_eq!(project.statuses(), "count:ok notes:ok double:ok ship:ok");
}

#[test]
fn a_new_run_reuses_a_baseline_and_outlives_it() {
    let project = counting();
    project.write(".piflow/demo/runs/old/input", "given");
    project.piflowctl(&["run", TEMPLATE, "--run", "old"]).exits(0);
    project
        .task("ship", &["double"], "cat double.txt input > ship.txt")
        .run(&["--baseline", "old"])
        .exits(0);
    assert_eq!(project.statuses(), "count:reused notes:reused double:reused ship:ok");
    std::fs::remove_dir_all(project.root.join(".piflow/demo/runs/old")).unwrap();
    project.run(&[]).exits(0);
    assert_eq!(
        (project.record("ship")["status"].as_str(), project.artifact("ship.txt").as_str()),
        (Some("reused"), "6\ngiven")
    );
}

#[test]
fn a_moved_project_reuses_everything_and_a_removed_node_disturbs_nothing() {
    let mut project = counting();
    project.run(&[]).exits(0);
    let moved = project.root.with_file_name("moved");
    std::fs::rename(&project.root, &moved).unwrap();
    project.root = moved;
    std::fs::remove_dir_all(project.root.join(TEMPLATE).join("nodes/ship")).unwrap();
    project.run(&[]).exits(0);
    assert_eq!(project.statuses(), "count:reused notes:reused double:reused");
    assert!(!project.has_artifact("ship.txt"));
}
