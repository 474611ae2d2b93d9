//! Candidates, and the node that settles them.

use piflow_core::plan::ModelChoice;
use serde_json::json;

use crate::fixture::{Fixture, needs, node, stages, texts};

#[test]
fn a_panel_answers_apart_and_the_final_node_keeps_the_contract() {
    let contract = json!({"artifacts": ["essay.md"], "readScope": ["brief.md"]});
    let fusion = json!({"mode": "moa", "panel": ["fast", "m2"], "obligations": true});
    let plan = Fixture::new()
        .json("../home/fusion.json", json!({"panel": ["unused"], "judge": "deep"}))
        .node("brief", json!({"contract": {"artifacts": ["brief.md"]}}))
        .node("x", json!({"prompt": "Write.", "inject": ["brief.md"], "contract": contract, "fusion": fusion}))
        .node("y", json!({"deps": ["x"]}))
        .plan();
    assert_eq!(stages(&plan), "brief | x-p1 x-p2 x-obl | x | y");
    let model = |id| node(&plan, id).agent().unwrap().model.clone();
    let named = |name: &str| ModelChoice::TierOrModel(name.into());
    assert_eq!([model("x-p2"), model("x")], [named("m2"), named("deep")]);

    let candidate = node(&plan, "x-p1");
    assert_eq!(needs(&plan, "x-p1"), ["brief"]);
    assert!(candidate.write_scope().all(|path| path.starts_with("fusion-x-p1/")));
    assert_eq!(texts(&candidate.ops.inject), ["brief.md"]);

    let last = node(&plan, "x");
    let readable = [
        "brief.md",
        "fusion-x-p1/partial.json",
        "fusion-x-p2/partial.json",
        "fusion-x-obl/obligations.json",
    ];
    assert_eq!(texts(&last.contract.read_scope), readable);
    assert_eq!(texts(&last.contract.artifacts), ["essay.md"]);
    assert_eq!(last.agent().unwrap().agent_type.as_deref(), Some("fusion-judge-moa"));
}

#[test]
fn best_of_n_samples_the_nodes_own_model() {
    let fusion = json!({"mode": "best-of-n", "verify": false});
    let plan =
        Fixture::new().node("x", json!({"prompt": "", "tier": "fast", "fusion": fusion})).plan();
    assert_eq!(stages(&plan), "x-p1 x-p2 x-p3 | x");
    let fast = ModelChoice::Tier("fast".into());
    assert!(plan.nodes.iter().all(|node| node.agent().unwrap().model == fast));
    assert!(!node(&plan, "x").agent().unwrap().prompt.contains("revise"));
}
