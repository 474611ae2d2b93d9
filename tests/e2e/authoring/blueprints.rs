//! Templates stamped from blueprints.

use serde_json::{Value, json};

use crate::project::{Output, Project, TEMPLATE};

fn stamp(project: &Project, id: &str, plan: Value) -> Output {
    project.write("plan.json", plan.to_string());
    project.piflowctl(&["blueprint", "stamp", id, "--plan", "plan.json", "--into", TEMPLATE])
}

fn built_in_ids() -> Vec<String> {
    let listed = Project::new().piflowctl(&["blueprint", "list"]).exits(0).stdout;
    let ids: Vec<_> = listed.lines().map(|line| line.split(' ').next().unwrap().into()).collect();
    assert_eq!(ids.len(), 5);
    ids
}

#[test]
fn each_blueprint_stamps_a_template_without_findings() {
    for id in built_in_ids() {
        let project = Project::new();
        project.piflowctl(&["blueprint", "show", &id]).exits(0).says("plan:");
        project
            .piflowctl(&["blueprint", "stamp", &id, "--into", TEMPLATE])
            .exits(0)
            .says("--arg task=");
        assert_eq!(project.piflowctl(&["check", TEMPLATE]).exits(0).stderr, "", "{id}");
    }
}

#[test]
fn a_plan_sets_the_task_and_the_lanes() {
    let project = Project::new();
    let lanes = json!([{"id": "api", "task": "Read \"the\" API."}, {"id": "ui", "task": "See {{lane.id}}."}]);
    let plan = json!({"task": "Audit\nit all", "lanes": lanes});
    stamp(&project, "fan-out-map-reduce", plan.clone()).exits(0);
    assert_eq!(
        project.json(format!("{TEMPLATE}/workflow.json"))["stages"],
        json!([["map-api", "map-ui"], ["reduce"]])
    );
    let prompt = project.read(format!("{TEMPLATE}/nodes/reduce/prompt.md"));
    let lines = "Audit\nit all\n\n- `map/api/findings.json`: Read \"the\" API.\n\
                 - `map/ui/findings.json`: See {{lane.id}}.\n";
    assert!(prompt.contains(lines), "{prompt}");

    stamp(&project, "fan-out-map-reduce", plan.clone()).exits(0).says("up to date");
    project.write(format!("{TEMPLATE}/nodes/reduce/prompt.md"), "Mine.");
    stamp(&project, "fan-out-map-reduce", plan).exits(1).says("reduce/prompt.md");
    assert_eq!(project.read(format!("{TEMPLATE}/nodes/reduce/prompt.md")), "Mine.");
    stamp(&project, "fan-out-map-reduce", json!({}))
        .exits(1)
        .says("is not a node of this blueprint");
}

#[test]
fn a_bad_plan_writes_nothing() {
    let project = Project::new();
    let lane = |id| json!({"id": id, "task": "t"});
    for (plan, message) in [
        (json!({"tsak": "t"}), "the known ones are task, lanes"),
        (json!({"task": 1}), "the same type"),
        (json!({"lanes": []}), "is empty"),
        (json!({"lanes": [{"id": "a"}]}), "{id, task}"),
        (json!({"lanes": [lane("a"), lane("A")]}), "two nodes"),
        (json!({"lanes": [lane("x/../../a")]}), "cannot name a node"),
    ] {
        stamp(&project, "spec-fanout-build", plan).exits(1).says(message);
        assert!(!project.root.join(".piflow").exists());
    }
    stamp(&project, "fan-out", json!({})).exits(1).says("`fan-out-map-reduce`");
}

#[test]
fn a_blueprint_in_the_home_folder_wins() {
    let project = Project::new();
    let built_in = project.piflowctl(&["blueprint", "show", "produce-verify-fix"]).stdout;
    let own =
        format!("\u{feff}{}", built_in.replace("rounds: 3", "rounds: 5").replace('\n', "\r\n"));
    project.write(project.home.join(".piflow/blueprints/produce-verify-fix.yaml"), own);
    stamp(&project, "produce-verify-fix", json!({})).exits(0);
    let verify = project.json(format!("{TEMPLATE}/nodes/verify/node.json"));
    assert_eq!(verify["op"][1]["action"]["max"], 5);
}

/// The stub stands for a model that does as it is told: it writes its
/// artifacts. What is tested is that the contracts let it, inside the jail.
#[test]
#[cfg(target_os = "linux")]
fn each_blueprint_runs_to_its_result() {
    use crate::project::RUN;

    let agent = r###"
        for file in $(printf '%s\n' "$PROMPT" | sed -n 's/^DRIVER-ARTIFACTS: //p'); do
            echo '{"verdict": "pass", "findings": [], "text": "## Done when ## Sources"}' > "$file"
        done
        returns '{"status": "ok"}'"###;
    for id in built_in_ids() {
        let mut project = Project::new();
        let path = piflow_testkit::install_stub_pi(&project.home.join("bin"), agent);
        project.env = vec![("PATH".into(), path)];
        stamp(&project, &id, json!({})).exits(0);
        project.run(&["--arg", "task=Do it"]).exits(0);
        assert!(project.read(format!("{RUN}/out/result.md")).contains("verdict"), "{id}");
    }
}
