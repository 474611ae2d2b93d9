//! The jail as a user of `piflowctl run` meets it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use piflow_testkit::processes_in;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use super::LITTER;
use crate::project::{Project, RUN, TEMPLATE, sh, wait_until};

/// A node that owns `mine.txt` and runs `script`, after one that has written `theirs.txt`.
fn with_sibling(script: &str) -> Project {
    let project = Project::new();
    let owning = |file| json!({"artifacts": [file], "owns": [file]});
    project.node(
        "first",
        json!({"contract": owning("theirs.txt"), "op": [sh("echo theirs > theirs.txt")]}),
    );
    let op = sh(&format!("echo mine > mine.txt && {script}"));
    project.node("second", json!({"deps": ["first"], "contract": owning("mine.txt"), "op": [op]}));
    project
}

#[test]
fn a_write_to_a_siblings_file_fails_and_names_the_field() {
    let project = with_sibling("echo mine > theirs.txt");
    project.run(&[]).exits(1).says("theirs.txt looks like a denied path").says("contract.owns");
    assert_eq!(project.record("second")["status"], "blocked");
    assert_eq!(project.read(format!("{RUN}/theirs.txt")), "theirs\n");
}

#[test]
fn the_record_and_the_template_cannot_be_written_even_when_owned() {
    for file in [".pi/planted", "../../template/planted"] {
        let project = Project::new();
        let contract = json!({"owns": ["{{RUN}}/**", "{{WORKSPACE}}/.piflow/demo/**"]});
        project.node("only", json!({"contract": contract, "op": [sh(&format!("echo > {file}"))]}));
        project.run(&[]).exits(1).says("Permission denied").says("no node may write there");
        assert!(!project.root.join(RUN).join(file).exists());
    }
}

#[test]
fn a_read_outside_the_scope_fails_until_the_jail_is_off() {
    let project = with_sibling("cat {{WORKSPACE}}/diary.txt");
    project.write("diary.txt", "private");
    project.run(&[]).exits(1).says("diary.txt looks like a denied path").says("contract.readScope");
    assert_eq!(project.record("second")["status"], "blocked");
    project.run(&["--sandbox", "danger-full-access"]).exits(0);
}

#[test]
fn a_node_sees_only_the_secrets_that_it_lists_and_logs_mask_those() {
    let mut project = Project::new();
    for (name, value) in [("OPENAI_API_KEY", "invented-one"), ("DEPLOY_TOKEN", "invented-two")] {
        project.env.push((name.into(), value.into()));
    }
    let contract = json!({"artifacts": ["seen.txt"], "env": ["DEPLOY_TOKEN"]});
    let script = "env > seen.txt; echo \"token: $DEPLOY_TOKEN\"";
    project.node("only", json!({"contract": contract, "op": [sh(script)]}));
    project.run(&[]).exits(0);
    let seen = project.read(format!("{RUN}/seen.txt"));
    assert!(seen.contains("DEPLOY_TOKEN=invented-two") && !seen.contains("invented-one"), "{seen}");
    assert!(!seen.contains(project.home.to_str().unwrap()), "{seen}");
    project.piflowctl(&["logs", RUN]).exits(0).says("token: ***");
}

#[test]
fn nothing_survives_a_kill_of_the_driver_or_of_its_group() {
    let kills = [kill_process, kill_process_group];
    for (kill, sandbox) in
        kills.into_iter().zip(["local", "danger-full-access"]).chain([(kills[1], "local")])
    {
        let mut project = Project::new();
        let tmp = project.home.join("tmp");
        fs::create_dir(&tmp).unwrap();
        project.env.push(("TMPDIR".into(), tmp.to_str().unwrap().into()));
        let script = format!("{LITTER} touch ~/login; echo up > up.txt; sleep 600");
        project.node("only", json!({"contract": {"owns": ["up.txt"]}, "op": [sh(&script)]}));

        let mut command = project.command(&["run", TEMPLATE, "--run", "one", "--sandbox", sandbox]);
        let mut driver =
            command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let up = project.root.join(RUN).join("up.txt");
        wait_until("the node is up", || fs::read(&up).is_ok_and(|said| said == b"up\n"));
        assert!(processes_in(&project.root.join(RUN)).len() > 5);
        kill(Pid::from_child(&driver), Signal::KILL).unwrap();
        driver.wait().unwrap();

        // Whoever gets the run's lock may count on the clean-up being over.
        let lock = fs::File::open(project.root.join(RUN).join(".pi/run.lock")).unwrap();
        wait_until("the lock is free", || lock.try_lock().is_ok());
        assert_eq!(processes_in(&project.root.join(RUN)).len(), 0);
        let private = fs::read_dir(&tmp).unwrap().next().unwrap().unwrap().path();
        let furnished = |slot: &fs::DirEntry| slot.path().join("home/login").exists();
        assert!(!fs::read_dir(private).unwrap().flatten().any(|slot| furnished(&slot)));
    }
}

#[test]
fn a_reaper_shows_neither_the_drivers_command_line_nor_its_variables() {
    let mut project = Project::new();
    project.env.push(("OPENAI_API_KEY".into(), "invented-one".into()));
    let script = "tr -d '\\0' < /proc/$PPID/cmdline > seen.txt; ! cat /proc/$PPID/environ";
    project.node("only", json!({"contract": {"artifacts": ["seen.txt"]}, "op": [sh(script)]}));
    project.run(&[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/seen.txt")), "piflow-reaper");
}
