//! Commands that act on more than files.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::project::{Project, RUN, TEMPLATE, sh, wait_until};
use crate::steering::WAIT;

const SEND: &str = "echo sent >> {{WORKSPACE}}/log/sent; echo 7 > send.txt";

fn sender(script: &str, idempotent: Option<bool>, mut contract: Value) -> Project {
    let project = Project::new();
    let mut op = sh(script);
    op.as_object_mut().unwrap().extend(idempotent.map(|it| ("idempotent".into(), it.into())));
    (contract["scratch"], contract["artifacts"]) =
        (json!(["{{WORKSPACE}}/log/"]), json!(["send.txt"]));
    project.node("send", json!({"op": [op], "contract": contract}));
    project
}

fn times_sent(project: &Project) -> usize {
    std::fs::read_to_string(project.root.join("log/sent")).unwrap_or_default().lines().count()
}

#[test]
fn after_a_crash_a_command_with_the_means_to_act_waits_for_a_person() {
    for (contract, idempotent, repeats) in [
        (json!({"env": ["DEPLOY_TOKEN"]}), None, false),
        (json!({"fullAccess": true}), None, false),
        (json!({"env": ["DEPLOY_TOKEN"]}), Some(true), true),
        (json!({"env": ["RUSTFLAGS"]}), None, true),
    ] {
        let project = sender(&format!("{SEND}; {WAIT}"), idempotent, contract);
        let run = project.start_run(&[]);
        wait_until("it has sent", || times_sent(&project) == 1);
        run.signal(Signal::KILL);
        run.finish();
        project.release();
        project.run(&[]).exits(if repeats { 0 } else { 1 });
        assert_eq!(times_sent(&project), 1 + usize::from(repeats));
    }
}

#[test]
fn a_replay_takes_an_effects_files_from_the_recording() {
    for (contract, idempotent) in [(json!({}), Some(false)), (json!({"env": ["API_KEY"]}), None)] {
        let project = sender(SEND, idempotent, contract);
        project.task("file", &["send"], "cp send.txt file.txt").run(&[]).exits(0);
        project.piflowctl(&["run", TEMPLATE, "--run", "copy", "--replay", "one"]).exits(0);
        assert_eq!(project.read(".piflow/demo/runs/copy/file.txt"), "7\n");
        project.piflowctl(&["test", "--record", "one"]).exits(0);
        project.piflowctl(&["test"]).exits(0);
        assert_eq!(times_sent(&project), 1);
    }
}

#[test]
fn a_case_has_to_say_what_an_effect_came_to() {
    let project = sender(SEND, Some(false), json!({}));
    let case = ".piflow/demo/tests/plain.yaml";
    project
        .write(case, "expect: {status: completed}")
        .piflowctl(&["test"])
        .exits(1)
        .says("may have an effect");
    project.write(
        case,
        "results: {send: {error: declined}}\nexpect: {status: failed, nodes: {send: blocked}}",
    );
    project.piflowctl(&["test"]).exits(0);
}

#[test]
fn a_replay_leaves_out_the_effect_that_follows_an_agent() {
    let mut project = Project::new();
    let mut op = sh(SEND);
    (op["idempotent"], op["writes"]) = (json!(false), json!(["send.txt"]));
    let more = json!({"op": [op], "contract": {"scratch": ["{{WORKSPACE}}/log/"]}});
    project.stub_agent("echo > draft.txt; say Done").agent_task("draft", &[], more);
    project.run(&[]).exits(0);
    project.piflowctl(&["run", TEMPLATE, "--run", "copy", "--replay", "one"]).exits(0);
    assert_eq!(
        (times_sent(&project), &*project.read(".piflow/demo/runs/copy/send.txt")),
        (1, "7\n")
    );
}

#[test]
fn a_run_that_goes_on_after_an_answer_does_not_repeat_an_effect_whose_input_changed() {
    let project = sender(SEND, Some(false), json!({"readScope": ["{{WORKSPACE}}/f"]}));
    let run = project.write("f", "1").node("ask", confirm_after(&["send"])).start_run(&[]);
    project.wait_for("ask", "awaiting-input");
    project.write("f", "2").piflowctl(&["reply", "one", "ask", "yes"]).exits(0);
    run.finish().exits(1).says("has had its effect already");
    assert_eq!(times_sent(&project), 1);
}

fn confirm_after(deps: &[&str]) -> Value {
    json!({"deps": deps, "checkpoint": {"kind": "confirm", "prompt": "?"}})
}

/// Parks at `ask`, and goes on in another command.
#[track_caller]
fn approve_later(project: &Project) {
    project.run(&["--no-wait"]).exits(3);
    project.piflowctl(&["reply", "one", "ask", "yes"]).exits(0);
    project.run(&["--no-wait"]).exits(0);
}

#[test]
fn an_approval_lets_the_effect_after_it_happen_for_each_new_version() {
    let project = Project::new();
    let mut op = sh(SEND);
    op["idempotent"] = json!(false);
    let contract = json!({"owns": ["send.txt"], "scratch": ["{{WORKSPACE}}/log/"]});
    project.node("send", json!({"deps": ["ask"], "op": [op], "contract": contract}));
    project.node("ask", confirm_after(&["build"]));
    for version in 1..=2 {
        approve_later(project.task("build", &[], &format!("echo {version} > build.txt")));
        assert_eq!(times_sent(&project), version);
    }
}

#[test]
fn a_late_answer_is_not_undone_by_what_an_unjailed_node_left_in_the_workspace() {
    let script = format!("{SEND}; echo >> {{{{WORKSPACE}}}}/version");
    let project =
        sender(&script, None, json!({"fullAccess": true, "readScope": ["{{WORKSPACE}}"]}));
    approve_later(project.node("ask", confirm_after(&["send"])));
    assert_eq!(times_sent(&project), 1);

    project.node("again", confirm_after(&["ask"])).run(&["--no-wait"]).exits(3);
    project.write("version", "mine").run(&["--no-wait"]).exits(1).says("the workspace changed");
}

/// One node, with two retries, whose commands are these. `SEND` is marked as an effect.
fn in_one_node(scripts: [&str; 2]) -> Project {
    let mut ops = scripts.map(sh);
    ops[usize::from(scripts[1] == SEND)]["idempotent"] = json!(false);
    let contract = json!({"owns": ["send.txt"], "scratch": ["{{WORKSPACE}}/log/"]});
    let project = Project::new();
    project.node("send", json!({"op": ops, "retries": 2, "contract": contract}));
    project
}

#[test]
fn an_effect_does_not_follow_a_command_that_failed() {
    let project = in_one_node(["test -e {{WORKSPACE}}/log/ready", SEND]);
    project.run(&[]).exits(1).says("was not run, because op[0] failed");
    assert_eq!(times_sent(&project), 0);
    project.write("log/ready", "").run(&[]).exits(0);
    assert_eq!(times_sent(&project), 1);
}

#[test]
fn a_command_that_fails_after_an_effect_does_not_repeat_it() {
    let project = in_one_node([SEND, "test -e {{WORKSPACE}}/log/ready"]);
    project.run(&[]).exits(1);
    for _ in 0..2 {
        project.run(&[]).exits(1).says("piflowctl node one send --rerun");
    }
    assert_eq!(times_sent(&project), 1);
    project.write("log/ready", "").piflowctl(&["node", "one", "send", "--rerun"]).exits(0);
    assert_eq!(times_sent(&project), 2);
}

/// `send` reads `f`, and was ended by the signal after it had sent. `file` comes after it.
fn cut_off(signal: Signal) -> Project {
    let contract = json!({"readScope": ["{{WORKSPACE}}/f"]});
    let project = sender(&format!("{SEND}; {WAIT}"), Some(false), contract);
    let run =
        project.write("f", "1").task("file", &["send"], "cp send.txt file.txt").start_run(&[]);
    wait_until("it has sent", || {
        project.has_artifact("send.txt") && project.artifact("send.txt") == "7"
    });
    run.signal(signal);
    run.finish();
    project.release();
    project
}

const DONE: &[&str] = &["node", "one", "send", "--done"];

#[test]
fn a_person_can_say_that_an_effect_went_through() {
    for signal in [Signal::KILL, Signal::INT] {
        let project = cut_off(signal);
        project.piflowctl(DONE).exits(0);
        assert!(project.has_artifact("file.txt"));
        project.run(&[]).exits(0);
        project.piflowctl(DONE).exits(1).says("no effect that is in doubt");
        assert_eq!(times_sent(&project), 1);
    }
}

#[test]
fn an_effect_stays_in_doubt_until_its_artifacts_and_inputs_fit() {
    let project = cut_off(Signal::KILL);
    project.run(&["--from", "file"]).exits(1).says("piflowctl node one send --done");
    project.write("f", "2").piflowctl(DONE).exits(1).says("changed since it was cut off");
    let receipt = format!("{RUN}/send.txt");
    project.write("f", "1").shell(&format!("rm {receipt}"));
    project.piflowctl(DONE).exits(1).says("`send.txt` is missing");
    project.run(&[]).exits(1).says("it was cut off");
    project.write(receipt, "8").piflowctl(DONE).exits(0);
    project.run(&[]).exits(0);
    assert_eq!((times_sent(&project), &*project.artifact("file.txt")), (1, "8"));
}

#[test]
fn going_back_to_an_earlier_version_deploys_it_again() {
    let script = format!("{SEND}; cp {{{{WORKSPACE}}}}/f {{{{WORKSPACE}}}}/log/live");
    let project = sender(&script, Some(false), json!({"readScope": ["{{WORKSPACE}}/f"]}));
    for version in ["1", "2", "1", "1"] {
        project.write("f", version).run(&[]).exits(0);
        assert_eq!(project.read("log/live"), version);
    }
    assert_eq!(times_sent(&project), 3);
}

#[test]
fn an_effect_does_not_start_on_files_that_changed_after_their_test() {
    // One is the person's own, and `make` wrote the other.
    for edited in ["src/own", "src/made"] {
        let project = Project::new();
        let owns = json!({"contract": {"owns": ["{{WORKSPACE}}/src/made"]}});
        project.write("src/own", "good");
        project.task_with("make", &[], "echo good > {{WORKSPACE}}/src/made; echo > make.txt", owns);
        let mut contract = json!({"readScope": ["{{WORKSPACE}}/src"]});
        let test = sh("! grep -r bad {{WORKSPACE}}/src");
        project.node("test", json!({"deps": ["make"], "op": [test], "contract": contract}));
        project.node("slow", json!({"deps": ["test"], "op": [sh(WAIT)]}));
        let mut op = sh("echo sent >> {{WORKSPACE}}/log/sent");
        (op["idempotent"], contract["scratch"]) = (json!(false), json!(["{{WORKSPACE}}/log/"]));
        project.node("send", json!({"deps": ["slow"], "op": [op], "contract": contract}));

        let run = project.start_run(&[]);
        project.wait_for("slow", "running");
        project.write(edited, "bad").release();
        run.finish().exits(1).says("has changed since the work was checked");
        assert_eq!(times_sent(&project), 0);
        project.write(edited, "good\n").run(&[]).exits(0);
        assert_eq!(times_sent(&project), 1);
    }
}
