//! Many nodes, many workers and long histories. How much faster workers are is the benchmark's
//! `fleet` workload.

use serde_json::json;

use super::{Fleet, files, write_flow, write_skill, writing};
use crate::project::{Project, RUN, wait_until};

#[test]
#[ignore = "needs temporal"]
fn four_workers_of_four_slots_have_sixteen_of_64_nodes_at_work() {
    let fleet = Fleet::start(&[]).with_workers(4, &["--slots", "4"]);
    let project = Project::new();
    let ids: Vec<_> = (0..64).map(|number| format!("n{number}")).collect();
    for id in &ids {
        project.node(id, fleet.gated(id, &[]));
    }
    let submitter = fleet.begin(&project, &["--max-concurrent", "64"]);
    let report = project.root.join(RUN).join(".pi/run.json");
    let running = || {
        let nodes = project.json(&report)["nodes"].clone();
        ids.iter().filter(|id| nodes[id]["status"] == "running").count()
    };
    wait_until("every slot is at work", || report.exists() && running() >= 16);
    let mut takers: Vec<_> = ids.iter().flat_map(|id| fleet.takers(id)).collect();
    takers.sort_unstable();
    assert_eq!(takers, [[0; 4], [1; 4], [2; 4], [3; 4]].concat());

    ids.iter().for_each(|id| fleet.open(id));
    submitter.finish().exits(0);
    assert_eq!(files(&project.root.join(RUN)).len(), 64);
    assert!(ids.iter().all(|id| fleet.takers(id).len() == 1));
}

#[test]
#[ignore = "needs temporal"]
fn a_long_run_continues_as_new_between_nodes_and_within_a_step() {
    let fleet = Fleet::start(&["limit.historyCount.suggestContinueAsNew=30"]).with_workers(2, &[]);
    let continued = || {
        let all = fleet.workflows();
        all.iter().filter(|it| it["status"].to_string().contains("CONTINUED_AS_NEW")).count()
    };
    let project = Project::new();
    project.node("n0", writing("n0", &[], "echo x"));
    for number in 1..20 {
        let (id, before) = (format!("n{number}"), format!("n{}", number - 1));
        project.node(&id, writing(&id, &[&before], &format!("echo x$(cat {before}.txt)")));
    }
    fleet.run(&project, &[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/n19.txt")), "x".repeat(20) + "\n");
    assert!((0..20).all(|number| fleet.takers(&format!("n{number}")).len() == 1));
    wait_until("Temporal lists them", || continued() >= 2);

    write_skill(&project, "tally", "echo call >> calls.txt; echo done");
    let items = Vec::from_iter(0..30);
    write_flow(&project, "many", json!([{"id": "each", "tool": "skill.tally", "for_each": items}]));
    fleet.piflowctl(&project, &["run", "many", "--run", "two"]).exits(0);
    assert_eq!(project.read(".harness/runs/two/.files/calls.txt"), "call\n".repeat(30));
    assert!(fleet.takers("each").len() > 1);
}
