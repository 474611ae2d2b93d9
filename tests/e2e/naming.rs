//! Naming a project, a workflow or a run as a newcomer would.

use serde_json::json;

use crate::project::{Output, Project, RUN, TEMPLATE, sh};

const FLOW: &str = "flow:
  tool_allowlist: [skill.telegram-draft-for-review]
  steps:
    - { id: draft, tool: skill.telegram-draft-for-review, args: { draft_text: Hello } }
";

fn project() -> Project {
    let project = Project::new();
    let node = json!({"op": [sh("echo > a.txt")], "contract": {"artifacts": ["a.txt"]}});
    project.node("make", node).write("flows/greet.yaml", FLOW).write("src/deep/file", "");
    project
}

fn from(project: &Project, folder: &str, args: &[&str]) -> Output {
    project.command(args).current_dir(project.root.join(folder)).output().unwrap().into()
}

#[test]
fn a_template_goes_by_its_name_or_the_folder_above_it() {
    let project = project();
    project.piflowctl(&["status", "demo"]).exits(1).says("`demo` has no run yet");
    project.piflowctl(&["run", "demo", "--run", "one"]).exits(0).says(RUN);
    project.piflowctl(&["run", ".piflow/demo", "--run", "one"]).exits(0).says("1 reused");
    for command in ["check", "extract", "inspect", "status"] {
        project.piflowctl(&[command, "demo"]).exits(0);
    }
    project.piflowctl(&["test", "demo"]).exits(1).says("write one in .piflow/demo/tests");
    project.piflowctl(&["add-node", "demo", "--id", "b"]).exits(0).says(TEMPLATE);
}

#[test]
fn what_is_no_workflow_is_told_what_it_is() {
    let project = project();
    project.run(&[]).exits(0);
    project.piflowctl(&["run", "gret"]).exits(1).says("did you mean `greet`?");
    project.piflowctl(&["run", "zzzzzz"]).exits(1).says("choose from demo, greet");
    for run in ["one", RUN] {
        let again = format!("to continue it: piflowctl run {TEMPLATE} --run one");
        project.piflowctl(&["run", run]).exits(2).says(&again);
    }
    let node = format!("{TEMPLATE}/nodes/make/node.json");
    project.piflowctl(&["run", &node]).exits(2).says(&format!("name its folder, {TEMPLATE}"));
    project.piflowctl(&["inspect", "greet"]).exits(2).says("piflowctl extract flows/greet.yaml");
    project.piflowctl(&["status", "once"]).exits(1).says("did you mean `one`?");
    project.piflowctl(&["check", "zzzzzz", "--json"]).exits(1).says(r#""ok": false"#);
}

#[test]
fn check_takes_a_whole_project() {
    Project::new().piflowctl(&["check"]).exits(1).says("nothing to check here");
    let project = project();
    project.write("package.json", "{}");
    for args in [&["check"][..], &["check", "."], &["check", "demo", "greet"]] {
        project.piflowctl(args).exits(0).says("demo has 1 node").says("greet has 1 step");
    }
    project.node("other", json!({"deps": ["absent"]}));
    project.piflowctl(&["check"]).exits(1).says("unknown-node").says("greet has 1 step");
}

#[test]
fn the_project_is_found_from_a_folder_inside_it() {
    let project = project();
    let below = |args: &[&str]| from(&project, "src/deep", args);
    below(&["run", "demo", "--run", "one"]).exits(0);
    below(&["run", "greet", "--run", "two", "--no-wait"]).exits(3);
    below(&["runs"]).exits(0).says(RUN).says(".harness/runs/two");
    below(&["reply", "two", "draft", "approve"]).exits(0);
    below(&["status"]).exits(0).says("greet two");
    below(&["run", "demo", "--run", "one"]).exits(0);
    below(&["status", "greet"]).exits(0).says("greet two");

    below(&["pause"]).exits(0).says(&format!("Paused {}.", project.root.display()));
    project.run(&["--no-resume"]).exits(3);
    assert_eq!(project.shell("ls -A src/deep"), "file\n");
}

#[test]
fn a_flow_runs_in_its_own_project_unless_that_has_nothing_else() {
    let project = project();
    project.write("other/flows/greet.yaml", FLOW).write("other/.mcp.json", "{}");
    project.write("src/flows/greet.yaml", FLOW);
    let run = |file| project.piflowctl(&["run", file, "--run", "one", "--no-wait"]).exits(3);
    run("other/flows/greet.yaml").says("in other/.harness/runs/one");
    run("src/flows/greet.yaml").says("in .harness/runs/one");
}

#[test]
fn neither_the_home_folder_nor_one_that_all_may_write_is_a_flows_project() {
    let project = project();
    project.write("../home/.piflow/tiers.json", "{}").write("shared/.mcp.json", "{}");
    project.shell("chmod a+w shared");
    for (folder, id) in [("../home", "one"), ("shared", "two")] {
        let file = format!("{folder}/flows/greet.yaml");
        let run = project.write(&file, FLOW).piflowctl(&["run", &file, "--run", id, "--no-wait"]);
        run.exits(3).says(&format!("in .harness/runs/{id}"));
    }
}

#[test]
fn the_search_for_a_project_has_bounds() {
    let project = project();
    project.write("vendor/.git/HEAD", "").write("vendor/lib/file", "");
    from(&project, "vendor/lib", &["flows"]).says("There are no flows");

    project.shell(&format!("mkdir own; cp -R {TEMPLATE} own/loose"));
    from(&project, "own", &["run", "loose"]).exits(0);
    from(&project, "own", &["pause"]).exits(0).says("/own.");

    from(&project, "src", &["flows"]).says("greet");
    project.shell("chmod a+w .");
    from(&project, "src", &["flows"]).says("There are no flows");
}

#[test]
fn git_does_not_see_the_record_of_a_run() {
    let project = project();
    project.run(&[]).exits(0);
    project.piflowctl(&["run", "greet", "--no-wait"]).exits(3);
    let untracked = || project.shell("git init -q; git ls-files --others --exclude-standard");
    let seen = untracked();
    assert!(
        seen.contains("a.txt") && !seen.contains("/.pi/") && !seen.contains(".harness"),
        "{seen}"
    );
    project.piflowctl(&["new", ".piflow/other/template"]).exits(0);
    assert!(!untracked().contains("a.txt"));
}
