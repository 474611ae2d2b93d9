//! People watch, answer and stop a run through its folder, as they do locally.

use piflow_testkit::{install_stub_pi, processes_in};
use serde_json::json;

use super::{Fleet, files, write_flow, write_skill, writing};
use crate::project::{Project, RUN, sh, wait_until};

#[test]
#[ignore = "needs temporal"]
fn questions_are_answered_live_by_default_and_after_a_hand_edit() {
    let fleet = Fleet::start(&[]).with_workers(1, &[]);
    let project = Project::new();
    project.node("draft", writing("draft", &[], "echo draft"));
    let brief = json!({"kind": "confirm", "prompt": "Soon?", "default": true, "timeoutMs": 1000});
    project.node("brief", json!({"deps": ["draft"], "checkpoint": brief}));
    project.node(
        "ask",
        json!({"deps": ["draft"], "checkpoint": {"kind": "confirm", "prompt": "Ship?"}}),
    );
    project.node("ship", writing("ship", &["ask", "brief"], "cat draft.txt"));
    let submitter = fleet.begin(&project, &[]);
    project.wait_for("brief", "ok");

    let marker = || project.json(format!("{RUN}/.pi/checkpoints/ask.json"));
    let first = marker()["hash"].clone();
    project.write(format!("{RUN}/draft.txt"), "edited\n");
    project.piflowctl(&["reply", RUN, "ask", "yes"]).exits(0);
    wait_until("it asks about the edit", || marker()["hash"] != first);
    project.piflowctl(&["reply", RUN, "ask", "yes", "--by", "ops"]).exits(0);
    submitter.finish().exits(0);
    assert_eq!(project.read(format!("{RUN}/ship.txt")), "edited\n");
    assert_eq!(marker()["reply"]["by"], "ops");

    let submitter = fleet.begin(&project, &["--no-resume"]);
    wait_until("it asks again", || marker()["status"] == "pending");
    project.piflowctl(&["reply", RUN, "ask", "no"]).exits(0);
    submitter.finish().exits(1).says("rejected");
    assert_eq!(fleet.takers("ship").len(), 1);
}

#[test]
#[ignore = "needs temporal"]
fn a_run_is_stopped_with_or_without_its_submitter() {
    let fleet = Fleet::start(&[]).with_workers(1, &[]);
    let project = Project::new();
    project.node("slow", fleet.gated("slow", &[]));
    let begin = |attempt: u32| {
        let submitter = fleet.begin(&project, &[]);
        let log = project.root.join(format!("{RUN}/.pi/nodes/slow/attempt-{attempt}/op-1.log"));
        wait_until("the log of the running node is here", || log.exists());
        project.wait_for("slow", "running");
        submitter
    };
    let replicas = fleet.machine.root.join("worker-0");

    let submitter = begin(1);
    project.piflowctl(&["logs", RUN, "--node", "slow"]).exits(0).says("at the gate");
    assert!(!processes_in(&replicas).is_empty());
    project.piflowctl(&["node", RUN, "slow", "--stop"]).exits(0);
    submitter.finish().exits(1).says("stopped on request");

    let submitter = begin(2);
    project.piflowctl(&["cancel", RUN]).exits(0).says("Cancelled");
    submitter.finish().exits(130);

    begin(3).0.kill();
    project.piflowctl(&["cancel", RUN]).exits(0).says("Cancelled");
    project.piflowctl(&["status", RUN]).says("cancelled");
    assert_eq!(processes_in(&replicas), [0; 0]);

    for (attempt, verb) in [(4, "cancel"), (5, "terminate")] {
        let submitter = begin(attempt);
        let id = project.json(format!("{RUN}/.pi/remote.json"))["id"].as_str().unwrap().to_owned();
        fleet.temporal.ask(&["workflow", verb, "--workflow-id", &id]).unwrap();
        submitter.finish().exits(130);
        wait_until("its processes are gone", || processes_in(&replicas).is_empty());
    }
}

#[test]
#[ignore = "needs temporal"]
fn a_flow_obeys_the_kill_switch_and_its_time_limit() {
    let fleet = Fleet::start(&[]).with_workers(1, &[]);
    let project = Project::new();
    write_skill(&project, "nap", "sleep 600");
    write_flow(&project, "rest", json!([{"id": "nap", "tool": "skill.nap"}]));
    let mut flow = project.json("flows/rest.json");
    flow["flow"]["max_runtime_minutes"] = json!(0.03);
    project.write("flows/rest.json", flow.to_string());
    let args = ["run", "rest", "--run", "one"];
    project.piflowctl(&["pause"]).exits(0);
    fleet.piflowctl(&project, &args).exits(3);
    assert_eq!(fleet.takers("nap"), [0; 0]);
    project.piflowctl(&["unpause"]).exits(0);
    fleet.piflowctl(&project, &args).exits(1).says("max_runtime_minutes");
}

#[test]
#[ignore = "needs temporal"]
fn a_flow_parks_when_its_budget_is_spent() {
    let mut fleet = Fleet::start(&[]);
    let path = install_stub_pi(&fleet.machine.home.join("bin"), "COST=0.4; returns '{}'");
    fleet.machine.env = vec![("PATH".into(), path)];
    fleet.add_worker(&[]);
    let project = Project::new();
    project.write("skills/think/SKILL.md", "Think.");
    let steps = ["a", "b"].map(|id| json!({"id": id, "tool": "skill.think"}));
    write_flow(&project, "twice", json!(steps));
    let run =
        |cap| fleet.piflowctl(&project, &["run", "twice", "--run", "one", "--budget-usd", cap]);
    run("0.3").exits(3).says("budget");
    run("1").exits(0);
}

#[test]
#[ignore = "needs temporal"]
fn a_file_that_changed_here_meanwhile_is_set_aside() {
    let fleet = Fleet::start(&[]).with_workers(1, &[]);
    let project = Project::new();
    project.write("src/both", "old").write("src/mine", "old").write("src/theirs", "old");
    project.node("wait", fleet.gated("wait", &[]));
    let edit = sh("cd {{WORKSPACE}}/src; printf node > both; printf node > theirs");
    let contract = json!({"owns": ["{{WORKSPACE}}/src/**"]});
    project.node("edit", json!({"deps": ["wait"], "contract": contract, "op": [edit]}));
    let submitter = fleet.begin(&project, &[]);
    project.wait_for("wait", "running");
    project.write("src/both", "mine").write("src/mine", "mine");
    fleet.open("wait");
    submitter.finish().exits(0).says("src/both` changed both here and on a worker");
    let contents = |folder: &str| Vec::from_iter(files(&project.root.join(folder)).into_values());
    assert_eq!(contents("src"), ["node", "mine", "node"]);
    assert_eq!(contents(&format!("{RUN}/.pi/set-aside")), ["mine"]);
}
