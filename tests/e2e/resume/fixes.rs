//! A person's fix to what a node wrote in the workspace.

use piflow_testkit::template::reroute_to;
use serde_json::json;

use crate::project::{Project, sh};

/// `code` never gets past `test` by itself, in any of `rounds`. `survey` lists what `surveyed` holds.
fn stuck(surveyed: &str, rounds: u32) -> Project {
    let project = Project::new();
    project.write("src/lib", "").write("src/other", "").write("docs/a", "");
    let reads = ["{{RUN}}", "{{WORKSPACE}}"];
    let survey = format!("ls {{{{WORKSPACE}}}}/{surveyed} > survey.txt");
    project.task_with("survey", &[], &survey, json!({"contract": {"readScope": reads}}));
    let contract = json!({"contract": {"owns": ["{{WORKSPACE}}/src/**"], "readScope": reads}});
    let code = "echo A > {{WORKSPACE}}/src/lib; echo B > {{WORKSPACE}}/src/other; echo > code.txt";
    project.task_with("code", &["survey"], code, contract);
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
