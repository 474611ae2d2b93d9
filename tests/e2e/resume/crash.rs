//! Runs that are killed, interrupted, cancelled, or cannot write.

use piflow_testkit::processes_in;
use rustix::process::Signal;
use serde_json::json;

use crate::project::{BINARY, Output, Project, RUN, TEMPLATE, wait_until};
use crate::steering::{Driver, WAIT};

/// Returns once `slow` has written half of its artifact.
fn halfway() -> (Project, Driver) {
    let project = Project::new();
    project.task("first", &[], "echo $$ > first.txt");
    let script = format!("echo half >> slow.txt; {WAIT}; echo rest >> slow.txt");
    project.task_with("slow", &["first"], &script, json!({"retries": 2}));
    let run = project.start_run(&[]);
    project.wait_for("slow", "running");
    wait_until("half is written", || {
        project.has_artifact("slow.txt") && project.artifact("slow.txt") == "half"
    });
    (project, run)
}

fn assert_resumes(project: &Project) {
    assert_eq!(processes_in(&project.root), [0u32; 0]);
    project.release();
    project.run(&[]).exits(0);
    assert_eq!(
        (project.statuses(), project.artifact("slow.txt")),
        ("first:reused slow:ok".into(), "half\nrest".into())
    );
}

#[test]
fn after_a_kill_one_of_two_resumes_wins() {
    let (project, run) = halfway();
    run.signal(Signal::KILL);
    run.finish();
    project
        .piflowctl(&["status", "one"])
        .exits(0)
        .says("demo one: interrupted")
        .says("piflowctl run");

    let mut rivals = [project.start_run(&[]), project.start_run(&[])];
    wait_until("one is refused", || rivals.iter_mut().any(Driver::has_ended));
    project.release();
    let mut outputs = rivals.map(Driver::finish);
    outputs.sort_by_key(|output| output.code);
    let [winner, loser] = outputs;
    winner.exits(0).says("it was interrupted");
    loser.exits(1).says("another piflowctl is driving");
    assert_eq!(
        (project.statuses(), project.artifact("slow.txt")),
        ("first:reused slow:ok".into(), "half\nrest".into())
    );
}

#[test]
fn ctrl_c_ends_the_nodes_and_the_run_goes_on_later() {
    let (project, run) = halfway();
    run.signal(Signal::INT);
    run.finish()
        .exits(130)
        .says("Interrupted")
        .says("piflowctl run .piflow/demo/template --run one");
    assert_resumes(&project);
}

#[test]
fn a_run_is_cancelled_from_another_shell_whether_or_not_it_is_alive() {
    for is_alive in [true, false] {
        let (project, run) = halfway();
        if !is_alive {
            run.signal(Signal::KILL);
        }
        project.piflowctl(&["cancel", "one"]).exits(0).says("Cancelled");
        assert_eq!(run.finish().code, is_alive.then_some(130));
        assert_eq!(project.json(format!("{RUN}/.pi/run.json"))["status"], "cancelled");
        assert_resumes(&project);
    }
}

#[test]
fn one_node_is_stopped_without_a_retry() {
    let (project, run) = halfway();
    project.piflowctl(&["node", "one", "first", "--stop"]).exits(1).says("`first` is not running");
    project.piflowctl(&["node", "one", "slow", "--stop"]).exits(0);
    run.finish().exits(1).says("stopped on request");
    assert_eq!(project.record("slow")["attempt"], 1);
    assert_resumes(&project);
}

/// A limit on file size fails writes just as a full disk does, and needs no mount.
#[test]
fn a_full_disk_gives_a_clear_error_and_the_run_resumes() {
    for blocks in [2, 5, 7, 9, 11] {
        let project = Project::new();
        let ids: Vec<_> = (0..6).map(|number| format!("n{number}")).collect();
        for (position, id) in ids.iter().enumerate() {
            let deps: Vec<_> = ids[..position].iter().map(String::as_str).collect();
            project.task(id, &deps, &format!("echo {id} >> {id}.txt"));
        }
        project.piflowctl(&["extract", TEMPLATE]).exits(0);
        let script =
            format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" run {TEMPLATE} --run one");
        let mut limited = std::process::Command::new("sh");
        limited.args(["-c", &script, BINARY]).current_dir(&project.root).env("HOME", &project.home);
        Output::from(limited.output().unwrap())
            .exits(1)
            .says("cannot write")
            .says("File too large");
        project.run(&[]).exits(0);
        assert!(ids.iter().all(|id| project.artifact(&format!("{id}.txt")) == *id));
    }
}

#[test]
fn a_record_that_cannot_be_written_names_the_place() {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt").write(format!("{RUN}/.pi/store"), "in the way");
    project.run(&[]).exits(1).says(".pi/store").says("Make room or mend the permissions");
    std::fs::remove_file(project.root.join(RUN).join(".pi/store")).unwrap();
    project.run(&[]).exits(0);
}
