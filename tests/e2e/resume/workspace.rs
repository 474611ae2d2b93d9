//! The workspace as an input, and as a place to write.

use piflow_testkit::template::reroute_to;
use serde_json::json;

use crate::project::{Project, RUN, TEMPLATE, sh, wait_until};
use crate::steering::WAIT;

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
    project
        .write("src/lib", "two\n")
        .run(&[])
        .exits(0)
        .says("the workspace changed (edited: `src/lib`)");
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

fn reading_workspace() -> serde_json::Value {
    json!({"contract": {"readScope": ["{{RUN}}", "{{WORKSPACE}}"]}})
}

#[test]
fn a_result_is_not_filed_under_a_workspace_that_it_did_not_see() {
    let project = Project::new();
    let script = format!("{WAIT}; grep good {{{{WORKSPACE}}}}/f > test.txt");
    project.write("f", "bad").task_with("test", &[], &script, reading_workspace());
    let run = project.start_run(&[]);
    project.wait_for("test", "running");
    project.write("f", "good");
    // The last look at the workspace has to have expired.
    std::thread::sleep(std::time::Duration::from_secs(2));
    project.release();
    run.finish().exits(0);
    project.write("f", "bad").run(&[]).exits(1).says("the workspace");
}

#[test]
fn an_approval_does_not_cover_what_changed_while_it_was_open() {
    let project = Project::new();
    project.write("f", "good");
    project.task_with("test", &[], "grep good {{WORKSPACE}}/f > test.txt", reading_workspace());
    project.task_with(
        "ship",
        &["ask"],
        "echo > ship.txt",
        json!({"contract": {"fullAccess": true}}),
    );
    let ask = json!({"deps": ["test"], "checkpoint": {"kind": "confirm", "prompt": "?"}});
    let run = project.node("ask", ask).start_run(&[]);
    project.wait_for("ask", "awaiting-input");
    project.write("f", "bad").piflowctl(&["reply", "one", "ask", "yes"]).exits(0);
    run.finish().exits(1).says("/f has changed since the work was checked");
    assert_eq!(project.statuses(), "test:blocked ask:pending ship:pending");
}

#[test]
fn a_hand_fix_to_an_unfinished_runs_work_stands_and_undoing_the_work_does_not() {
    let mut project = repository();
    let lib = project.root.join("src/lib");
    project.stub_agent(&format!("echo A > {}; echo > code.txt; say Done", lib.display()));
    let owns = json!({"contract": {"owns": ["{{WORKSPACE}}/src/**"]}});
    project.agent_task("code", &["survey"], owns);
    let mut test = reading_workspace();
    (test["deps"], test["op"]) = (json!(["code"]), json!([sh("grep fix {{WORKSPACE}}/src/lib")]));
    project.node("test", test).run(&[]).exits(1);

    project.write("src/lib", "one\n").run(&[]).exits(1);
    assert_eq!(project.statuses(), "survey:reused code:ok test:blocked");
    project.write("src/lib", "A fix\n").run(&[]).exits(0).says("was edited by hand");
    assert_eq!(project.statuses(), "survey:reused code:ok test:ok");
    project.run(&[]).exits(0);
    assert_eq!(project.statuses(), "survey:reused code:reused test:reused");
    assert_eq!(project.read("src/lib"), "A fix\n");
}

#[test]
fn a_command_sees_a_new_commit() {
    let project = Project::new();
    let commit = "git -c user.name=a -c user.email=a@localhost commit -q --allow-empty -m";
    project.shell(&format!("git init -q; {commit} first"));
    let script = "git -C {{WORKSPACE}} log --format=%s > log.txt";
    project.task_with("log", &[], script, reading_workspace()).run(&[]).exits(0);
    project.shell(&format!("{commit} second"));
    project.run(&[]).exits(0).says("the workspace's commit changed");
    assert_eq!(project.artifact("log.txt"), "second\nfirst");
}

#[test]
fn neither_an_editors_litter_nor_the_commands_own_log_is_an_input() {
    let project = repository();
    let logged = format!("{} run .piflow/demo/template --run one >> log", crate::project::BINARY);
    project.shell(&logged);
    for path in ["src/.lib.swp", ".DS_Store", ".piflow/demo/template/nodes/survey/node.json~"] {
        project.write(path, "x");
    }
    project.shell(&logged);
    assert_eq!(project.statuses(), "survey:reused");
}

#[test]
fn a_log_at_the_end_of_a_pipeline_is_no_input() {
    let project = repository();
    // The log has to be open by the time that the run looks, as it is unless the machine is busy.
    let run = format!("{} run .piflow/demo/template --run one", crate::project::BINARY);
    let piped = format!(
        "rm -f ../open; (until [ -s ../open ]; do echo; sleep 0.02; done; {run}) | tee -a log ../open"
    );
    project.shell(&piped);
    project.shell(&piped);
    assert_eq!(project.statuses(), "survey:reused");
}

#[test]
fn a_reason_names_the_input_file_that_changed() {
    let project = Project::new();
    project.write(format!("{RUN}/in/a"), "1").task("copy", &[], "cp in/a copy.txt");
    project.run(&[]).exits(0);
    project.write(format!("{RUN}/in/a"), "2").run(&["--dry-run"]).says("(edited: `in/a`)");
    project.run(&[]).exits(0).says("(edited: `in/a`)");
}

#[test]
fn beside_an_unjailed_node_a_persons_commit_counts_and_the_nodes_own_does_not() {
    let project = Project::new();
    let commit = "-c user.name=a -c user.email=a@localhost commit -q --allow-empty -m";
    project.shell(&format!("git init -q; git {commit} first"));
    let script = "git -C {{WORKSPACE}} log --format=%s > log.txt";
    project.task_with("log", &[], script, reading_workspace());
    let script = format!("git -C {{{{WORKSPACE}}}} {commit} node; echo > save.txt");
    project.task_with("save", &["log"], &script, json!({"contract": {"fullAccess": true}}));
    project.run(&[]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!(project.statuses(), "log:reused save:reused");
    project.shell(&format!("git {commit} second"));
    project.run(&[]).exits(0);
    assert_eq!(project.artifact("log.txt"), "second\nnode\nfirst");
}

#[test]
fn an_unjailed_tests_own_litter_keeps_an_approval_and_a_persons_edit_does_not() {
    for (content, code) in [("good", 0), ("bad", 1)] {
        let project = Project::new();
        let contract = json!({"fullAccess": true, "readScope": ["{{WORKSPACE}}"]});
        let mut test = sh("echo > {{WORKSPACE}}/coverage; grep good {{WORKSPACE}}/f");
        test["idempotent"] = json!(true);
        project.write("f", "good").node("test", json!({"op": [test], "contract": contract}));
        let ask = json!({"deps": ["test"], "checkpoint": {"kind": "confirm", "prompt": "?"}});
        let run = project.node("ask", ask).start_run(&[]);
        let marker = project.root.join(RUN).join(".pi/checkpoints/ask.json");
        wait_until("it asks", || marker.exists());
        project.write("f", content).piflowctl(&["reply", "one", "ask", "yes"]).exits(0);
        let output = run.finish().exits(code);
        assert_eq!(output.stderr.contains("has changed since"), code == 1, "{output:?}");
    }
}

#[test]
fn a_huge_folder_outside_the_workspace_is_still_an_input() {
    let project = Project::new();
    let data = project.root.with_file_name("data");
    for folder in (0..101).map(|number| data.join(number.to_string())) {
        project.write(folder.join("first"), "");
        let link =
            |name: u32| std::fs::hard_link(folder.join("first"), folder.join(name.to_string()));
        (0..1000).try_for_each(link).unwrap();
    }
    let script = format!("cp {}/value read.txt", data.display());
    project.task_with("read", &[], &script, json!({"contract": {"readScope": [data]}}));
    project.write(data.join("value"), "1").run(&[]).exits(0);
    project.write(data.join("value"), "22").run(&[]).exits(0);
    assert_eq!(project.artifact("read.txt"), "22");
}

/// `test` passes unless `src/bad` exists.
fn with_a_test_of_src(deps: &[&str], reroutes: bool, project: &Project) {
    let mut op = vec![sh("cd {{WORKSPACE}}/src && ! test -e bad && ! grep broken lib")];
    op.extend(reroutes.then(|| reroute_to("code", 2)));
    let contract = json!({"readScope": ["{{WORKSPACE}}/src"]});
    project.node("test", json!({"deps": deps, "op": op, "contract": contract}));
}

fn writing_src(id: &str, deps: &[&str], script: &str, project: &Project) {
    let op = [sh(&format!("cd {{{{WORKSPACE}}}}/src && {script}"))];
    let contract = json!({"owns": ["{{WORKSPACE}}/src/**"], "readScope": []});
    project.node(id, json!({"deps": deps, "op": op, "contract": contract}));
}

#[test]
fn what_a_removed_node_left_in_the_workspace_is_tested() {
    for until in [&["--until", "spoil"][..], &[]] {
        let project = Project::new();
        project.write("src/lib", "");
        writing_src("code", &[], "echo fine > lib", &project);
        with_a_test_of_src(&["code"], false, &project);
        project.run(&[]).exits(0);
        writing_src("spoil", &["code"], "echo > bad", &project);
        with_a_test_of_src(&["spoil"], false, &project);
        project.run(until).exits(until.is_empty().into());

        let nodes = project.root.join(TEMPLATE).join("nodes");
        std::fs::remove_dir_all(nodes.join("spoil")).unwrap();
        with_a_test_of_src(&["code"], false, &project);
        project.run(&[]).exits(1).says("test is blocked");
        std::fs::remove_file(project.root.join("src/bad")).unwrap();
        project.run(&[]).exits(0);
    }
}

#[test]
fn an_old_pass_does_not_cover_what_a_skipped_round_left() {
    let project = Project::new();
    project.write("src/lib", "");
    writing_src("code", &[], "echo fine > lib", &project);
    with_a_test_of_src(&["code"], true, &project);
    project.run(&[]).exits(0);
    writing_src("code", &[], "grep -q broken lib && echo > bad; echo broken > lib", &project);
    project.run(&[]).exits(1);
    assert!(project.root.join("src/bad").exists());

    writing_src("code", &[], "echo fine > lib", &project);
    project.run(&[]).exits(1);
}
