//! The workspace as an input, and as a place to write.

use serde_json::json;

use crate::project::Project;

fn repository() -> Project {
    let project = Project::new();
    project.write(".git/HEAD", "").write(".gitignore", "build/\n").write("src/lib", "one\n");
    let reads = json!({"contract": {"readScope": ["{{WORKSPACE}}"]}});
    project.task_with("survey", &[], "cat {{WORKSPACE}}/src/* > survey.txt", reads);
    project
}

#[test]
fn content_counts_and_ignored_files_do_not() {
    let project = repository();
    project.run(&[]).exits(0);
    project
        .write("src/lib", "one\n")
        .write("build/out", "x")
        .write(".git/index", "x")
        .run(&[])
        .exits(0);
    assert_eq!(project.statuses(), "survey:reused");
    project.write("src/lib", "two\n").run(&[]).exits(0).says("the workspace changed");
    assert_eq!(project.artifact("survey.txt"), "two");
}

#[test]
fn a_large_workspace_is_remembered_and_still_noticed() {
    let project = repository();
    (0..200).for_each(|number| _ = project.write(format!("many/{number}"), "aaaa"));
    // Only times that are a clock tick old are trusted.
    std::thread::sleep(std::time::Duration::from_millis(50));
    project.run(&[]).exits(0);
    assert!(project.home.join(".piflow/cache").read_dir().unwrap().next().is_some());
    project.write("many/7", "bbbb").run(&[]).exits(0);
    assert_eq!(project.statuses(), "survey:ok");
}

#[test]
fn a_nodes_own_writes_invalidate_neither_it_nor_its_ancestors() {
    let project = repository();
    let contract =
        json!({"contract": {"owns": ["{{WORKSPACE}}/src/**"], "readScope": ["{{WORKSPACE}}"]}});
    let script =
        "echo more >> {{WORKSPACE}}/src/lib; echo > {{WORKSPACE}}/src/new; echo > edit.txt";
    project.task_with("edit", &["survey"], script, contract).run(&[]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!(project.statuses(), "survey:reused edit:reused");

    project.write("src/lib", "mine\n").run(&[]).exits(0);
    assert_eq!(project.statuses(), "survey:ok edit:ok");
    assert_eq!(project.read("src/lib"), "mine\nmore\n", "the workspace is never rolled back");
}
