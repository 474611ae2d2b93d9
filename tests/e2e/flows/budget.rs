//! One budget for all the agents that a flow starts.

use serde_json::json;

use super::{Flows, kill};
use crate::project::wait_until;

/// `workflow.demo` has one agent, which costs $0.40.
fn paying() -> Flows {
    let mut flows = Flows::new();
    flows.stub_agent("COST=0.4; echo > a.txt; say Done").agent_task("a", &[], json!({}));
    flows
}

#[test]
fn the_cap_spans_items_and_sub_flows_and_is_remembered() {
    let flows = paying();
    flows.flow("inner", "\n  steps: [{id: each, tool: workflow.demo, for_each: [1, 2, 3]}]");
    flows.flow(
        "main",
        "
        steps:
          - {id: first, tool: workflow.demo}
          - {id: sub, tool: flow.inner, on_error: log_and_continue}
          - {id: last, tool: skill.note, args: {n: done}}",
    );
    flows.go(&["--budget-usd", "1"]).exits(3).says("budget of $1.00 is spent").says("cost $1.20");
    flows.go(&[]).exits(3).says("cost $1.20");
    assert_eq!(flows.notes(), json!([]));
    flows.go(&["--budget-usd", "1.5"]).exits(0).says("cost $1.60");
    assert_eq!(flows.notes(), json!(["done"]));
}

#[test]
fn what_a_child_spent_before_a_crash_counts() {
    let flows = paying();
    flows.flow(
        "inner",
        "
        steps:
          - {id: paid, tool: workflow.demo}
          - {id: wait, tool: skill.note, args: {n: hang}, idempotent: true}",
    );
    flows.flow("main", "\n  steps: [{id: sub, tool: flow.inner}, {id: b, tool: workflow.demo}]");
    let run = flows.start();
    wait_until("the inner call runs", || flows.notes() == json!(["hang"]));
    kill(run);
    flows.mend();
    flows.go(&["--budget-usd", "0.3"]).exits(3).says("is spent").says("cost $0.40");
}

#[test]
fn a_skill_that_the_budget_stopped_at_work_is_not_repeated_unasked() {
    let mut flows = Flows::new();
    flows.stub_agent(
        r#"COST=0.2; for i in 1 2 3 4 5 6 7 8; do tool read "{\"path\":\"$i\"}"; done; sleep 600"#,
    );
    flows.write("skills/dig/SKILL.md", "---\nname: dig\n---\nDig.\n");
    flows.flow("main", "\n  steps: [{id: a, tool: skill.dig}]");
    flows.go(&["--budget-usd", "1"]).exits(3).says("is spent").says("cost $1.60");
    flows.go(&["--budget-usd", "9"]).exits(3).says("cut off at work").says("cost $1.60");
}

#[test]
fn inner_runs_that_go_on_at_once_share_the_cap() {
    let mut flows = paying();
    let agent =
        "COST=0.4; if prompt_has 'Task b.'; then echo > b.txt; else echo > a.txt; fi; say Done";
    flows.stub_agent(agent).agent_task("b", &["a"], json!({}));
    let step = "{id: each, tool: workflow.demo, for_each: [1, 2, 3], max_concurrent: 3}";
    flows.flow("main", &format!("\n  steps: [{step}]"));
    // Each could pay for both its agents out of the whole. Together they get at most five started.
    let output = flows.go(&["--budget-usd", "1"]).exits(3).says("is spent");
    assert!(!output.stdout.contains("$2.40") && !output.stderr.contains("$2.40"), "{output:?}");
    flows.go(&["--budget-usd", "3"]).exits(0).says("cost $2.40");
}
