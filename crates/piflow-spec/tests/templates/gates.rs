//! Judges and people stand between a node and what follows it.

use piflow_core::plan::{Consequence, ModelChoice, Plan, ToolAddress, VerdictRule};
use serde_json::{Value, json};

use crate::fixture::{Fixture, judge, needs, node, stages, texts};

/// `plan`, the gated `draft`, and `post`, which only reads its file.
fn gated(gates: Value) -> Plan {
    let contract = json!({"artifacts": ["draft.md"], "owns": ["notes/**"], "readScope": ["in"]});
    let tools = json!({"allow": ["bash"], "deny": ["write"]});
    Fixture::new()
        .node("plan", json!({}))
        .node("draft", json!({"deps": ["plan"], "prompt": "", "contract": contract, "tools": tools, "gates": gates}))
        .node("post", json!({"inject": ["draft.md"]}))
        .plan()
}

fn hitl(policy: Value) -> Value {
    json!({"type": "hitl", "question": "Ship?", "policy": policy})
}

#[test]
fn a_judge_gets_one_more_round_by_default() {
    let plan = gated(json!([judge(json!({}))]));
    assert_eq!(stages(&plan), "plan | draft | draft-judge | draft-r2 | draft-judge-r2 | post");
    assert_eq!(needs(&plan, "post"), ["draft-judge-r2", "draft-r2"]);
    let round = node(&plan, "draft-r2").round.as_ref().unwrap();
    assert_eq!((&*round.after, round.briefed), ("draft-judge", true));
    assert_eq!(texts(&round.evidence), ["_judge/draft/verdict.json"]);
    let second = node(&plan, "draft-judge-r2");
    assert_eq!(second.agent().unwrap().judges.as_deref(), Some("draft-r2"));
    assert!(!second.round.as_ref().unwrap().briefed);
}

#[test]
fn a_judge_can_read_the_work_and_write_only_its_verdict() {
    let plan = gated(json!([judge(json!({"onFail": "accept"}))]));
    assert_eq!(stages(&plan), "plan | draft | draft-judge | post");
    let judge = node(&plan, "draft-judge");
    assert_eq!(judge.verdict, VerdictRule::Judge(Consequence::Warn));
    assert_eq!(texts(&judge.contract.read_scope), ["in", "notes/**", "draft.md"]);
    assert!(judge.write_scope().all(|path| path.starts_with("_judge/draft/")));
    let agent = judge.agent().unwrap();
    assert_eq!(agent.model, ModelChoice::Tier("deep".into()));
    assert!(agent.tools.allow.contains(&ToolAddress::Builtin("write".into())));
    assert!(agent.prompt.contains("Is it true?") && agent.prompt.contains("- {{RUN}}/draft.md"));
}

#[test]
fn a_judge_can_start_further_up_or_change_the_model() {
    let plan = gated(json!([judge(json!({"target": "plan"}))]));
    assert_eq!(needs(&plan, "plan-r2"), ["draft-judge"]);
    let plan = gated(json!([judge(
        json!({"onFail": "escalate", "escalate": {"model": "big", "after": 1}})
    )]));
    let model = |id| node(&plan, id).agent().unwrap().model.clone();
    assert_eq!(model("draft-r2"), ModelChoice::Default);
    assert_eq!(model("draft-r3"), ModelChoice::Model("big".into()));
}

#[test]
fn a_person_is_asked_after_the_judges_last_round() {
    let plan = gated(json!([hitl(json!({})), judge(json!({}))]));
    assert!(stages(&plan).ends_with("draft-judge-r2 | draft-approval | post"));
    assert!(node(&plan, "draft").question.is_none());
    let approval = node(&plan, "draft-approval");
    let question = approval.question.as_ref().unwrap();
    assert!(question.needs_approval && !question.retry_on_refusal && approval.agent().is_none());
    assert_eq!((&*question.asked_as, texts(&approval.ops.reads)), ("draft", vec!["draft.md"]));
}

#[test]
fn a_rejection_that_retries_is_judged_again() {
    let plan = gated(json!([hitl(json!({"onFail": "retry"})), judge(json!({"target": "plan"}))]));
    let round = |id| node(&plan, id).round.clone().unwrap();
    assert_eq!(round("plan-draft-approval-r2").after, "draft-approval");
    assert_eq!(round("draft-r2-draft-approval-r2").after, "draft-judge-draft-approval-r2");
    assert!(needs(&plan, "post").contains(&"draft-approval-draft-approval-r2"));
    assert_eq!(node(&plan, "draft").recovery.retries, 0);
}

#[test]
fn without_a_judge_the_node_asks_by_itself() {
    let plan = gated(json!([hitl(json!({"onFail": "retry", "max": 2}))]));
    assert_eq!(stages(&plan), "plan | draft | post");
    let draft = node(&plan, "draft");
    assert!(draft.question.as_ref().unwrap().retry_on_refusal);
    assert_eq!(draft.recovery.retries, 2);
}

#[test]
fn a_checkpoint_replaces_the_agent_only_when_there_is_no_work() {
    let checkpoint = json!({"kind": "confirm", "prompt": "Go?"});
    let plan = Fixture::new()
        .node("ask", json!({"prompt": "", "checkpoint": checkpoint, "inject": ["x.md"]}))
        .node(
            "make",
            json!({"prompt": "", "checkpoint": checkpoint, "contract": {"artifacts": ["y"]}}),
        )
        .plan();
    assert!(node(&plan, "ask").agent().is_none() && node(&plan, "make").agent().is_some());
}
