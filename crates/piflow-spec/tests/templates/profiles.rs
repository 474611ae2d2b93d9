//! Overlays add gates; `elidePhases` leaves nodes out.

use piflow_spec::diagnostic::Code;
use serde_json::json;

use crate::fixture::{Fixture, judge, needs, node, stages};

#[test]
fn an_overlay_appends_gates_and_wins_over_a_listed_profile() {
    let mut template = Fixture::new();
    let gate = |cmd| json!({"type": "execution", "cmd": cmd});
    let added = json!([gate("lint"), judge(json!({"onFail": "block"}))]);
    template
        .meta(json!({"profiles": {"strict": {"elidePhases": ["a"]}}}))
        .node("a", json!({"prompt": "", "gates": [gate("test")]}))
        .json("profiles/strict.json", json!({"nodes": {"a": added}}));
    assert_eq!(stages(&template.plan()), "a");
    template.options.profile = Some("strict".into());
    let plan = template.plan();
    assert_eq!((&*stages(&plan), plan.profile.as_deref()), ("a | a-judge", Some("strict")));
    assert_eq!(node(&plan, "a").ops.commands().count(), 2);
}

#[test]
fn an_overlay_obeys_the_rules_of_the_nodes_own_gates() {
    let template = Fixture::new();
    let added = json!([judge(json!({}))]);
    template
        .meta(json!({"defaultProfile": "strict"}))
        .node("a", json!({"prompt": "", "gates": added}))
        .json("profiles/strict.json", json!({"nodes": {"a": added, "b": []}, "remove": []}));
    assert_eq!(template.codes(), [Code::ConflictingKeys, Code::UnknownNode, Code::UnknownKey]);
}

#[test]
fn deps_pass_through_elided_nodes() {
    let plan = Fixture::new()
        .meta(json!({"defaultProfile": "fast", "profiles": {"fast": {"elidePhases": ["qa"]}}}))
        .node("make", json!({}))
        .node("lint", json!({"phase": "qa", "deps": ["make"], "gates": [judge(json!({}))]}))
        .node("test", json!({"phase": "qa", "deps": ["lint", "make"]}))
        .node("ship", json!({"deps": ["test"]}))
        .plan();
    assert_eq!((&*stages(&plan), needs(&plan, "ship")), ("make | ship", vec!["make"]));
}
