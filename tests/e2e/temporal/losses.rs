//! Whatever is lost, the run finishes and does nothing twice.

use std::time::Duration;

use piflow_testkit::mcp::StdioStub;
use serde_json::json;

use super::{Fleet, terminate, write_flow, writing};
use crate::project::{Project, RUN, wait_until};

fn chain(fleet: &Fleet, ids: &[&str]) -> Project {
    let project = Project::new();
    project.node("first", writing("first", &[], "echo first"));
    for (id, before) in ids.iter().zip([&["first"], ids].concat()) {
        project.node(id, fleet.gated(id, &[before]));
    }
    project
}

#[test]
#[ignore = "needs temporal and weed"]
fn a_run_outlives_a_worker_its_submitter_and_the_server() {
    let mut fleet = Fleet::with_s3().with_workers(2, &[]);
    let project = chain(&fleet, &["worker", "submitter", "unseen", "server"]);
    let mut submitter = fleet.begin(&project, &[]);

    project.wait_for("worker", "running");
    let lost = fleet.takers("worker")[0];
    fleet.workers[lost].kill();
    submitter.wait_for("`worker` lost its worker");
    fleet.open("worker");

    project.wait_for("submitter", "running");
    submitter.0.kill();
    project.piflowctl(&["status", RUN]).says("It goes on at Temporal");
    project.run(&[]).exits(1).says("is going on at Temporal").says("attach to it with `--temporal");
    fleet.open("submitter");
    fleet.open("unseen");
    wait_until("the run has gone on alone", || !fleet.takers("server").is_empty());
    let submitter = fleet.begin(&project, &[]);

    project.wait_for("server", "running");
    fleet.temporal.kill();
    submitter.wait_for("waiting: ");
    fleet.open("server");
    fleet.temporal.restart().unwrap();
    submitter.finish().exits(0);

    for id in ["first", "worker", "submitter", "unseen", "server"] {
        assert_eq!(project.read(format!("{RUN}/{id}.txt")), format!("{id}\n"));
        assert_eq!(project.record(id)["status"], "ok");
    }
    let times = ["first", "worker", "submitter", "unseen"].map(|id| fleet.takers(id).len());
    assert_eq!(times, [1, 2, 1, 1]);

    // How soon the loss was noticed is in Temporal's record, however slow this machine is.
    let id = fleet.workflows()[0]["execution"]["workflowId"].as_str().unwrap().to_owned();
    let history = fleet.temporal.ask(&["workflow", "show", "-w", &id, "-o", "json"]).unwrap();
    assert!(history.contains(r#""heartbeatTimeout": "10s""#), "{history}");
    assert!(history.contains("TIMEOUT_TYPE_HEARTBEAT"), "{history}");
}

#[test]
#[ignore = "needs temporal"]
fn a_call_whose_worker_was_lost_is_not_repeated_until_a_person_says_so() {
    let mut fleet = Fleet::start(&[]).with_workers(2, &[]);
    let project = Project::new();
    let stub = StdioStub::install(&project.home.join("server"));
    project
        .write(".mcp.json", json!({"mcpServers": {"stub": stub.definition("normal")}}).to_string());
    let steps = json!([
        {"id": "count", "tool": "mcp.stub.open_count"},
        {"id": "send", "tool": "mcp.stub.send_invoice"},
        {"id": "after", "tool": "mcp.stub.nothing"},
    ]);
    write_flow(&project, "bill", steps);
    let calls = || Vec::from_iter(stub.log().into_iter().filter(|it| !it.starts_with("start")));

    let submitter = fleet.submit(&project, &["run", "bill", "--run", "one"]);
    wait_until("the call has left", || calls().len() == 2);
    let lost = fleet.takers("send")[0];
    fleet.workers[lost].kill();
    submitter.wait_for("its worker was lost while the call was under way");
    assert_eq!(calls(), ["open_count", "send_invoice"]);
    project.piflowctl(&["reply", "one", "send", "skip"]).exits(0);
    submitter.finish().exits(0);
    assert_eq!(calls(), ["open_count", "send_invoice", "nothing"]);
}

#[test]
#[ignore = "needs temporal"]
fn a_step_whose_inner_run_was_lost_asks_before_it_starts_again() {
    let mut fleet = Fleet::start(&[]).with_workers(2, &[]);
    let project = chain(&fleet, &["slow"]);
    write_flow(&project, "outer", json!([{"id": "inner", "tool": "workflow.demo"}]));
    let submitter = fleet.submit(&project, &["run", "outer", "--run", "one"]);
    wait_until("the inner run is at work", || {
        !piflow_testkit::processes_in(&fleet.machine.root.join("worker-0")).is_empty()
            || !piflow_testkit::processes_in(&fleet.machine.root.join("worker-1")).is_empty()
    });
    let lost = fleet.takers("inner")[0];
    fleet.workers[lost].kill();
    submitter.wait_for("The outcome of `workflow.demo` is unknown");
    fleet.open("slow");
    project.piflowctl(&["reply", "one", "inner", "repeat"]).exits(0);
    submitter.finish().exits(0);
    assert_eq!(project.read(".harness/runs/one/inner/slow.txt"), "slow\n");
}

#[test]
#[ignore = "needs temporal"]
fn a_command_that_must_not_repeat_waits_for_a_person_after_a_loss() {
    let mut fleet = Fleet::start(&[]).with_workers(1, &[]);
    let project = Project::new();
    let mut send = fleet.gated("send", &[]);
    send["op"][0]["idempotent"] = json!(false);
    project.node("send", send);
    let submitter = fleet.begin(&project, &[]);
    let replicas = fleet.machine.root.join("worker-0");
    wait_until("the command runs", || !piflow_testkit::processes_in(&replicas).is_empty());
    fleet.workers[0].kill();
    fleet.add_worker(&[]);
    fleet.open("send");
    submitter.finish().exits(1).says("its worker was lost");
    fleet.run(&project, &[]).exits(1).says("piflowctl node one send --rerun");
    assert!(!project.root.join(RUN).join("send.txt").exists());

    let takers = fleet.takers("send").len();
    project.piflowctl(&["node", "one", "send", "--rerun"]).exits(0);
    assert_eq!(project.read(format!("{RUN}/send.txt")), "send\n");
    assert_eq!(fleet.takers("send").len(), takers + 1);
}

#[test]
#[ignore = "needs temporal"]
fn a_worker_that_comes_back_too_late_has_no_say() {
    use rustix::process::{Pid, Signal, kill_process};
    let fleet = Fleet::start(&[]).with_workers(2, &[]);
    let project = chain(&fleet, &["slow", "last"]);
    let submitter = fleet.begin(&project, &[]);
    project.wait_for("slow", "running");
    let frozen = Pid::from_child(&fleet.workers[fleet.takers("slow")[0]].child);
    kill_process(frozen, Signal::STOP).unwrap();
    submitter.wait_for("`slow` lost its worker");
    fleet.open("slow");
    project.wait_for("slow", "ok");
    kill_process(frozen, Signal::CONT).unwrap();
    std::thread::sleep(Duration::from_secs(2));
    fleet.open("last");
    submitter.finish().exits(0);
    assert_eq!(project.read(format!("{RUN}/.pi/journal")).matches(r#"{"ended":"#).count(), 3);
}

#[test]
#[ignore = "needs temporal"]
fn a_worker_that_is_told_to_stop_hands_its_node_on_and_cleans_up() {
    let mut fleet = Fleet::start(&[]).with_workers(1, &["--grace", "0"]);
    let project = chain(&fleet, &["slow"]);
    let submitter = fleet.begin(&project, &[]);
    project.wait_for("slow", "running");
    terminate(&fleet.workers[0]);
    wait_until("the worker has ended", || fleet.workers[0].child.try_wait().unwrap().is_some());
    assert!(fleet.workers[0].child.wait().unwrap().success());
    let replicas = fleet.machine.root.join("worker-0/piflow-replicas");
    assert_eq!(replicas.read_dir().unwrap().count(), 0);
    fleet.open("slow");
    fleet.add_worker(&[]);
    submitter.finish().exits(0);
    assert_eq!((fleet.takers("first"), fleet.takers("slow")), (vec![0], vec![0, 1]));
}

#[test]
#[ignore = "needs temporal"]
fn a_run_that_ended_unseen_is_fetched_after_temporal_has_forgotten_it() {
    let mut fleet = Fleet::start(&[]).with_workers(1, &[]);
    let project = chain(&fleet, &["slow"]);
    let submitter = fleet.begin(&project, &[]);
    project.wait_for("slow", "running");
    terminate(&submitter.0);
    submitter.finish().exits(130).says("The run goes on without this command");
    fleet.open("slow");
    let passes = fleet.machine.root.join("store/passes");
    wait_until("it has ended", || fleet.workflows()[0]["status"].to_string().contains("COMPLETED"));

    fleet.workers.clear();
    let blank = fleet.machine.root.join("blank");
    fleet.temporal = piflow_testkit::fleet::TemporalServer::start(&blank, &[]).unwrap();
    let hidden = passes.with_extension("hidden");
    std::fs::rename(&passes, &hidden).unwrap();
    fleet.run(&project, &[]).exits(1).says("neither Temporal nor the store knows");
    std::fs::rename(&hidden, &passes).unwrap();
    fleet.run(&project, &[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/slow.txt")), "slow\n");
}
