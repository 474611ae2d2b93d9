//! What `optimize` makes of the runs, before any fix.

use serde_json::{Value, json};

use super::{Digest, Reply, TEMPLATE, writing};
use crate::project::sh;

fn survey(digest: &Digest) -> Value {
    serde_json::from_str(&digest.optimize(&["--json"]).exits(0).stdout).unwrap()
}

fn brief(finding: &Value) -> Value {
    json!([finding["node"], finding["kind"], finding["runs"], finding["stoppedRuns"]])
}

#[test]
fn the_failure_in_most_runs_comes_first_with_its_evidence() {
    let digest = Digest::new();
    let op = sh("test {{arg.topic}} != ice");
    digest.project.node("count", json!({"deps": ["write"], "op": [op]}));
    let digest = digest.with_history();
    digest.run("worse", "tides-again").exits(1);
    digest.run("cold", "ice").exits(1);
    let files = digest.files();

    let survey = survey(&digest);
    assert_eq!(survey["runs"], json!(["cold", "worse", "bad", "good"]));
    let findings: Vec<_> = survey["findings"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!(
        findings,
        [json!(["write", "skill", 2, 2]), json!(["count", "functionality", 1, 1])]
    );
    let write =
        survey["nodes"].as_array().unwrap().iter().find(|it| it["node"] == "write").unwrap();
    assert_eq!((&write["failedAttempts"], &write["tokens"]), (&json!(2), &json!(8 * 120)));
    assert_eq!(write["cost"], json!(0.003936));
    assert_eq!(survey["nodes"][2]["node"], "count");

    let shown = digest.optimize(&[]).exits(0).says("1. write (skill): in 2 runs, and stopped 2");
    let logs =
        shown.stdout.lines().find_map(|line| line.trim().strip_prefix("piflowctl ")).unwrap();
    digest.project.piflowctl(&logs.split(' ').collect::<Vec<_>>()).exits(0).says("digest.md");
    digest.optimize(&["--last", "1"]).exits(0).says("over 1 run");
    digest.project.piflowctl(&["optimize", "bad"]).exits(0).says("over 4 runs");
    digest.project.piflowctl(&["optimize"]).exits(0).says("over 4 runs");
    assert_eq!(digest.files(), files);
}

#[test]
fn a_verifiers_no_counts_against_the_work_in_every_round() {
    let digest = Digest::new();
    digest.set_writer(json!({"checks": {}}));
    let reroute =
        json!({"when": "on-failure", "action": {"kind": "rerouteTo", "node": "write", "max": 2}});
    digest
        .project
        .node("test", json!({"deps": ["write"], "op": [sh("grep Sources digest.md"), reroute]}));
    let digest = digest.with_history();
    let survey = survey(&digest);
    assert_eq!(brief(&survey["findings"][0]), json!(["write", "lapse", 1, 1]));
    assert_eq!(survey["findings"][0]["evidence"][1]["node"], "test-r2");
    assert_eq!(
        (&survey["nodes"][0]["node"], &survey["nodes"][0]["attempts"]),
        (&json!("write"), &json!(3))
    );

    digest.propose(super::PROMPT_FILE, super::HELPFUL);
    digest.fix(&[]).exits(0).says("2 of 2 trials pass, up from 1");
}

#[test]
fn a_mended_failure_counts_and_a_baselines_does_not_count_twice() {
    let digest = Digest::scripted(|model| {
        model.on("about tides", writing("digest.md", "They rise."));
        model.on_each("about tides", writing("digest.md", "Sources: one"));
    });
    digest.set_writer(json!({"retries": 1}));
    digest.run("first", "tides").exits(0);
    let flags = ["run", TEMPLATE, "--run", "second", "--arg", "topic=tides", "--baseline", "first"];
    digest.project.piflowctl(&flags).exits(0);
    let survey = survey(&digest);
    assert_eq!(brief(&survey["findings"][0]), json!(["write", "lapse", 1, 0]));
    assert_eq!(
        (&survey["nodes"][0]["runs"], &survey["nodes"][0]["attempts"]),
        (&json!(1), &json!(2))
    );
}

#[test]
fn an_outage_is_no_fault_of_the_prompt() {
    let digest = Digest::scripted(|model| {
        model.always("about tides", Reply::error(503, "overloaded"));
    });
    digest.run("bad", "tides").exits(1);
    assert_eq!(survey(&digest)["findings"][0]["kind"], "infra");
    digest.fix(&[]).exits(1).says("no run shows a failure that a trial could repeat");
}

#[test]
fn mistakes_in_the_command_are_named() {
    let digest = Digest::new();
    digest.optimize(&[]).exits(1).says("has no finished run to learn from");
    digest.optimize(&["--adopt"]).exits(1).says("no fix is staged");
    digest.optimize(&["--adopt", "7"]).exits(1).says("there is no fix 7");
    digest.optimize(&["--fix", "--adopt"]).exits(2);
    digest.optimize(&["--rounds", "2"]).exits(2).says("--fix");
    digest.optimize(&["--fix", "--copy", "../up"]).exits(2).says("below the workspace");
    let digest = digest.with_history();
    digest.fix(&["--node", "wrte"]).exits(2).says("did you mean `write`?");
}
