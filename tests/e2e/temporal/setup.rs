//! What cannot work is refused before anything runs.

use serde_json::json;

use super::{Fleet, writing};
use crate::project::{Project, RUN, TEMPLATE};

#[test]
fn a_wrong_store_or_variable_is_named() {
    let mut project = Project::new();
    project.node("one", writing("one", &[], "echo"));
    let store = format!("file://{}/store", project.home.display());
    project.run(&["--temporal", "127.0.0.1:1"]).exits(2).says("--store");
    project.piflowctl(&["worker"]).exits(2).says("--temporal");
    let flags = ["--temporal", "127.0.0.1:1", "--store"];
    project.run(&[&flags[..], &["store"]].concat()).exits(1).says("expected `s3://BUCKET/PREFIX`");
    let flags = [&flags[..], &[&store]].concat();
    project.run(&[&flags[..], &["--worktree"]].concat()).exits(2).says("cannot be used with");
    project.env.push(("TEMPORAL_TLS_CLIENT_KEY_DATA".into(), "invented".into()));
    project.run(&flags).exits(1).says("a certificate and its key go together");
    assert!(!project.root.join(RUN).exists());
}

#[test]
#[ignore = "needs temporal and weed"]
fn wrong_keys_paths_and_folders_are_refused() {
    let mut fleet = Fleet::with_s3().with_workers(1, &[]);
    let (project, machine) = (Project::new(), &fleet.machine);
    fleet.piflowctl(machine, &["worker", "--dir", "worker-0"]).exits(1).says("another worker does");

    let outside = project.home.join("out/**");
    project.node("far", json!({"contract": {"owns": [outside]}}));
    project.node("near", json!({"contract": {"readScope": [project.root.join("src")]}}));
    let refused = fleet.run(&project, &[]).exits(1);
    refused.says("`far` cannot run on a worker").says("start it with `{{WORKSPACE}}`");
    assert!(!project.root.join(RUN).exists());

    let attempt = |fleet: &Fleet, name: &str, value: &str| -> crate::project::Output {
        fleet.command(&project, &["run", TEMPLATE]).env(name, value).output().unwrap().into()
    };
    attempt(&fleet, "AWS_SECRET_ACCESS_KEY", "wrong").exits(1).says("cannot use the store `s3://");
    // This server speaks no TLS, so the key must not get through to it.
    attempt(&fleet, "TEMPORAL_API_KEY", "an-invented-key").exits(1).says("cannot reach Temporal");
    fleet.temporal.kill();
    fleet
        .run(&project, &[])
        .exits(1)
        .says("cannot reach Temporal at `127.0.0.1:")
        .says("`: Connection refused");
}

#[test]
#[ignore = "needs temporal"]
fn a_run_says_that_it_waits_for_a_worker() {
    let mut fleet = Fleet::start(&[]);
    let project = Project::new();
    project.node("one", writing("one", &[], "echo"));
    let submitter = fleet.begin(&project, &[]);
    submitter.wait_for("waiting: no worker on the queue `piflow` answers");
    fleet.add_worker(&[]);
    submitter.finish().exits(0);
}
