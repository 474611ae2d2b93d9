//! A person's fix to what a node wrote in the workspace.

use piflow_testkit::template::reroute_to;
use serde_json::json;

use crate::project::{Project, TEMPLATE, sh};

/// `code` never gets past `test` by itself, in any of `rounds`. `survey` lists what `surveyed` holds.
fn stuck(surveyed: &str, rounds: u32) -> Project {
    let mut project = Project::new();
    let src = project.root.join("src").display().to_string();
    project.stub_agent(&format!(
        "echo A > {src}/lib; echo B > {src}/other; echo > code.txt; say Done"
    ));
    project.write("src/lib", "").write("src/other", "").write("docs/a", "");
    let reads = ["{{RUN}}", "{{WORKSPACE}}"];
    let survey = format!("ls {{{{WORKSPACE}}}}/{surveyed} > survey.txt");
    project.task_with("survey", &[], &survey, json!({"contract": {"readScope": reads}}));
    let contract = json!({"contract": {"owns": ["{{WORKSPACE}}/src/**"], "readScope": reads}});
    project.agent_task("code", &["survey"], contract);
    let mut op = vec![sh("grep fix {{WORKSPACE}}/src/lib")];
    op.extend((rounds > 1).then(|| reroute_to("code", rounds)));
    project.node("test", json!({"deps": ["code"], "op": op, "contract": {"readScope": reads}}));
    project.run(&[]).exits(1);
    project
}

#[track_caller]
fn stands(project: &Project) {
    project.run(&[]).exits(0);
    project.run(&[]).exits(0);
    assert!(!project.statuses().contains(":ok"), "{}", project.statuses());
    assert_eq!(project.read("src/lib"), "fix\n");
}

#[test]
fn what_else_changed_where_the_node_may_write_is_part_of_the_fix() {
    for rounds in [1, 2] {
        let project = stuck("src", rounds);
        project.write("src/lib", "fix\n").write("src/new", "new").write("src/other", "");
        stands(&project);
        assert_eq!(
            (&*project.artifact("survey.txt"), &*project.read("src/other")),
            ("lib\nother", "")
        );
    }
}

#[test]
fn a_fix_stands_although_a_file_that_earlier_rounds_read_changed_too() {
    for rounds in [1, 2] {
        let project = stuck("src/lib", rounds);
        project.write("src/lib", "fix\n").write("docs/a", "changed");
        stands(&project);
    }
}

#[test]
fn a_fix_in_two_goes_keeps_its_first_half() {
    let project = stuck("src/lib", 1);
    project.write("src/other", "half").run(&[]).exits(1);
    project.write("docs/a", "changed").run(&[]).exits(1);
    project.write("src/lib", "fix\n");
    stands(&project);
    assert_eq!(project.read("src/other"), "half");
}

#[test]
fn a_node_that_would_overwrite_a_fix_waits_for_a_choice() {
    for rounds in [1, 2] {
        let project = stuck("docs", rounds);
        project.write("src/lib", "fix\n").write("docs/b", "");
        for _ in 0..2 {
            let output = project.run(&[]).exits(1).says("could overwrite your edit");
            output.says("the output of `survey`").says("piflowctl node one code --rerun");
        }
        project.run(&["--from", "test"]).exits(0);
        assert_eq!(project.read("src/lib"), "fix\n");
    }
    let project = stuck("docs", 1);
    project.write("src/lib", "fix\n").write("docs/b", "").run(&[]).exits(1);
    project.piflowctl(&["node", "one", "code", "--rerun"]);
    assert_eq!(project.read("src/lib"), "A\n");
}

#[test]
fn a_run_that_until_stopped_is_not_finished() {
    let project = stuck("src", 1);
    project.run(&["--until", "code"]).exits(0);
    project.write("src/lib", "fix\n");
    stands(&project);
}

#[test]
fn a_test_that_writes_in_the_workspace_does_not_pass_an_edit_unseen() {
    // One leaves a report, which a run by hand renews. The other formats what it tests.
    for written in ["out/report", "src/lib"] {
        let project = Project::new();
        let path = format!("{{{{WORKSPACE}}}}/{written}");
        let op = sh(&format!("echo >> {path}; grep good {{{{WORKSPACE}}}}/src/lib"));
        let contract = json!({"owns": [path], "readScope": ["{{WORKSPACE}}"]});
        project.write("src/lib", "good").node("test", json!({"op": [op], "contract": contract}));
        let ask = json!({"deps": ["test"], "checkpoint": {"kind": "confirm", "prompt": "?"}});
        project.node("ask", ask).run(&["--no-wait"]).exits(3);

        project.write(written, "by hand").write("src/lib", "bad");
        project.run(&["--no-wait"]).exits(1).says("piflowctl node one test --rerun");
        assert_eq!(project.read("src/lib"), "bad");
        project.piflowctl(&["node", "one", "test", "--rerun"]).exits(1);
        assert_eq!(project.statuses(), "test:blocked ask:pending");
    }
}

#[test]
fn from_keeps_a_fix_to_what_a_command_made() {
    let project = Project::new();
    let owns = json!({"contract": {"owns": ["{{WORKSPACE}}/src/**"]}});
    project.task_with("make", &[], "echo A > {{WORKSPACE}}/src/lib; echo > make.txt", owns);
    let (op, contract) =
        (sh("grep fix {{WORKSPACE}}/src/lib"), json!({"readScope": ["{{WORKSPACE}}"]}));
    project.node("test", json!({"deps": ["make"], "op": [op], "contract": contract}));
    project.run(&[]).exits(1);
    project.write("src/lib", "fix\n").run(&[]).exits(1).says("could overwrite your edit");
    project.run(&["--from", "test"]).exits(0);
    stands(&project);
}

#[test]
fn an_edit_is_tested_although_the_round_that_wrote_the_file_is_no_longer_needed() {
    let project = stuck("src/lib", 3);
    let ask = json!({"deps": ["test"], "checkpoint": {"kind": "confirm", "prompt": "?"}});
    project.node("ask", ask).write("src/lib", "fix\n").write("docs/a", "changed");
    project.run(&["--no-wait"]).exits(3).says("this round is not needed");
    project.write("src/lib", "fix, and more\n").run(&["--no-wait"]).exits(3);
    assert!(project.statuses().contains("code:ok test:ok"), "{}", project.statuses());
    assert_eq!(project.read("src/lib"), "fix, and more\n");
    project.write("src/lib", "broken\n").run(&["--no-wait"]).exits(1);
}

/// `code` runs `script` in `src`, and `test` wants a good `lib` with nothing bad beside it.
fn coded(project: &mut Project, script: &str) {
    let src = project.root.join("src").display().to_string();
    project.stub_agent(&format!("(cd {src}; {script}); echo > code.txt; say Done"));
    project.write("src/lib", "old");
    project.agent_task("code", &[], json!({"contract": {"owns": ["{{WORKSPACE}}/src/**"]}}));
    let op = sh("cd {{WORKSPACE}}/src; grep good lib && ! grep -r bad .");
    let contract = json!({"readScope": ["{{WORKSPACE}}/src"]});
    project.node("test", json!({"deps": ["code"], "op": [op], "contract": contract}));
    project.task("ship", &["test"], "echo > ship.txt").run(&[]).exits(0);
}

#[test]
fn from_does_not_pass_work_that_was_undone() {
    let mut project = Project::new();
    coded(&mut project, "echo good > lib");
    project.write("src/lib", "old").run(&["--from", "ship"]).exits(1).says("has not seen");
    project.run(&["--from", "test"]).exits(1);
    assert_eq!(project.record("test")["status"], "blocked");
    project.write("src/lib", "good, by hand").run(&["--from", "test"]).exits(0);
}

#[test]
fn an_earlier_result_does_not_hide_a_file_that_a_later_attempt_added() {
    let mut project = Project::new();
    coded(&mut project, "echo good > lib; if prompt_has More; then echo bad > more; fi");
    let path = format!("{TEMPLATE}/nodes/code/prompt.md");
    let prompt = project.read(&path);
    project.write(&path, "More").run(&[]).exits(1);
    project.write(&path, prompt).run(&[]).exits(1);
    assert_eq!(project.record("test")["status"], "blocked");
    project.shell("rm src/more");
    project.run(&[]).exits(0);
}
