//! Caps on what a run spends, and providers' usage limits.

use rustix::process::Signal;
use serde_json::json;

use super::retries::COUNT;
use crate::project::{Project, RUN};
use crate::steering::WAIT;

/// Three agents in a row. The first fails once, and `b` waits until it is released.
fn chain(cost: &str) -> Project {
    let mut project = Project::new();
    project.stub_agent(&format!(
        r#"COST={cost}; {COUNT}
        if prompt_has 'Task b'; then {WAIT}; fi
        for id in a b c; do if prompt_has "Task $id" && [ $n != 1 ]; then echo > $id.txt; fi; done; say Done"#
    ));
    let more = json!({"retries": 1, "contract": {"scratch": ["tally"]}});
    project.agent_task("a", &[], more.clone()).agent_task("b", &["a"], more.clone()).agent_task(
        "c",
        &["b"],
        more,
    );
    project
}

#[test]
fn the_cap_counts_failed_attempts_and_holds_across_a_crash() {
    let project = chain("0.4");
    let run = project.start_run(&["--budget-usd", "1"]);
    project.wait_for("b", "running");
    run.signal(Signal::KILL);
    run.finish();
    project.piflowctl(&["status", "one"]).says("cost $0.80");
    project.release();
    project.run(&[]).exits(3).says("The budget of $1.00 is spent").says("cost $1.20");
    assert_eq!(project.statuses(), "a:reused b:ok c:pending");
    project.run(&["--budget-usd", "2"]).exits(0).says("cost $1.60");
}

#[test]
fn an_unknown_cost_is_never_zero_and_tokens_can_be_capped_instead() {
    let project = chain("0");
    project.release();
    project.run(&["--budget-usd", "1"]).exits(3).says("cost unknown").says("--budget-tokens");
    assert_eq!(project.json(format!("{RUN}/.pi/run.json"))["usage"]["cost"], json!(null));
    project.run(&["--budget-tokens", "300"]).exits(3).says("The budget of 300 tokens is spent");
    assert_eq!(project.statuses(), "a:ok b:ok c:pending");
}

#[test]
fn a_runaway_agent_is_stopped() {
    let mut project = Project::new();
    project.stub_agent(
        r#"COST=0.2; for i in 1 2 3 4 5 6 7 8; do tool read "{\"path\":\"$i\"}"; done; sleep 600"#,
    );
    project.agent_task("a", &[], json!({})).run(&["--budget-usd", "1"]).exits(3).says("cost $1.60");
}

#[test]
fn a_usage_limit_is_waited_out_without_spending_a_retry() {
    let limited = |wait: &str| {
        let mut project = Project::new();
        project.stub_agent(&format!(
            "{COUNT}; if [ $n = 1 ]; then fail '429: You have hit your usage limit. Try again in {wait}.'
             else echo > a.txt; say Done; fi"
        ));
        project.agent_task("a", &[], json!({"contract": {"scratch": ["tally"]}}));
        project
    };
    let project = limited("2 hours");
    project.run(&["--no-wait"]).exits(3).says("A usage limit lasts until");
    let wakes_at = project.record("a")["wakesAt"].clone();
    project.run(&["--no-wait"]).exits(3);
    assert_eq!(
        (&project.record("a")["wakesAt"], &project.record("a")["attempt"]),
        (&wakes_at, &json!(1))
    );

    let project = limited("2 seconds");
    project.run(&[]).exits(0).says("for a usage limit to end");
    assert_eq!(project.record("a")["attempt"], 2);
}
