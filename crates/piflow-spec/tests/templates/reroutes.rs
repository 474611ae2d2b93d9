//! Loops, written out round by round.

use piflow_core::plan::{Node, VerdictRule};
use piflow_spec::diagnostic::Code;
use piflow_testkit::template::reroute_to;
use serde_json::json;

use crate::fixture::{Fixture, judge, needs, node, stages};

#[test]
fn only_the_slice_is_cloned_and_outsiders_wait_for_the_last_round() {
    let plan = Fixture::new()
        .node("config", json!({}))
        .node("code", json!({"prompt": "Code.", "retries": 2, "contract": {"artifacts": ["a.rs"]}}))
        .node("docs", json!({"inject": ["a.rs"]}))
        .node("test", json!({"deps": ["code", "config"], "op": [reroute_to("code", 3)]}))
        .plan();
    assert_eq!(stages(&plan), "code config | test | code-r2 | test-r2 | code-r3 | test-r3 | docs");
    assert_eq!(needs(&plan, "test-r2"), ["code-r2", "config"]);
    assert_eq!(needs(&plan, "docs"), ["code-r3", "test-r3"]);
    assert_eq!(node(&plan, "docs").needs[0].files, ["a.rs"]);

    let (original, clone) = (node(&plan, "code").clone(), node(&plan, "code-r3").clone());
    let Node { id, label, stage, needs, round, .. } = clone.clone();
    let links = round.as_ref().map(|it| (it.number, &*it.after, &*it.replaces));
    assert_eq!((&*label, links), ("code__r3", Some((3, "test-r2", "code-r2"))));
    assert_eq!(clone, Node { id, label, stage, needs, round, ..original });
}

#[test]
fn a_verifier_with_nothing_else_to_fail_must_give_a_verdict() {
    let rule = |artifacts: &[&str]| {
        let op = [reroute_to("a", 1)];
        let plan = Fixture::new()
            .node("a", json!({}))
            .node("v", json!({"deps": ["a"], "prompt": "", "op": op, "contract": {"artifacts": artifacts}}))
            .plan();
        assert_eq!(stages(&plan), "a | v");
        node(&plan, "v").verdict
    };
    assert_eq!((rule(&[]), rule(&["report.json"])), (VerdictRule::Required, VerdictRule::Honoured));
}

#[test]
fn a_judge_inside_a_test_loop_unrolls_first() {
    let plan = Fixture::new()
        .node("p", json!({"prompt": "", "gates": [judge(json!({}))]}))
        .node("v", json!({"deps": ["p"], "op": [reroute_to("p", 2)]}))
        .plan();
    let rounds = plan.nodes.iter().filter_map(|node| {
        let round = node.round.as_ref()?;
        Some(format!("{} after {} for {}", node.id, round.after, round.replaces))
    });
    let expected = [
        "p-r2 after p-judge for p",
        "p-judge-r2 after p-judge for p-judge",
        "p-v-r2 after v for p-r2",
        "p-judge-v-r2 after v for p-judge-r2",
        "p-r2-v-r2 after p-judge-v-r2 for p-v-r2",
        "p-judge-r2-v-r2 after p-judge-v-r2 for p-judge-v-r2",
        "v-v-r2 after v for v",
    ];
    assert_eq!(rounds.collect::<Vec<_>>(), expected);
}

#[test]
fn loops_that_feed_each_other_are_refused() {
    let template = Fixture::new();
    template
        .node("a", json!({}))
        .node("b", json!({}))
        .node("check-a", json!({"deps": ["a", "b"], "op": [reroute_to("a", 2)]}))
        .node("check-b", json!({"deps": ["a", "b"], "op": [reroute_to("b", 2)]}));
    let codes = template.codes();
    assert!(!codes.is_empty() && codes.iter().all(|&code| code == Code::OverlappingReroutes));
}

#[test]
fn a_clone_does_not_take_an_authored_id() {
    let plan = Fixture::new()
        .node("a", json!({}))
        .node("a-r2", json!({}))
        .node("v", json!({"deps": ["a"], "op": [reroute_to("a", 2)]}))
        .plan();
    assert_eq!(stages(&plan), "a a-r2 | v | a-r2-2 | v-r2");
}
