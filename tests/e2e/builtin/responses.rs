//! Retries, limits, trimming and the reminder.

use piflow_testkit::Reply;
use serde_json::json;

use super::{TASK, plan, set_up};
use crate::project::RUN;

#[test]
fn passing_trouble_repeats_the_request_and_never_a_tool_call() {
    let (project, model) = set_up(json!({}));
    let append = || Reply::bash("echo once >> plan.md");
    let busy = Reply::error(429, "slow down").header("retry-after", "0.3");
    model.on(
        TASK,
        [append().cut(), busy, append(), Reply::error(529, "overloaded"), Reply::text("Done.")],
    );

    project.run(&[]).exits(0);
    assert_eq!(plan(&project), "once\n");
    let logs = project.piflowctl(&["logs", RUN, "--node", "plan"]).exits(0);
    logs.says("429: slow down").says("asking again in 0.");
    // Nobody has said what the cut response cost.
    assert!(project.record("plan")["usage"]["cost"].is_null());
}

#[test]
fn retries_end_and_a_refusal_gets_none() {
    for (status, requests) in [(500, 4), (400, 1), (401, 1)] {
        let (project, model) = set_up(json!({}));
        model.always(TASK, Reply::error(status, "not today"));
        project.run(&[]).exits(1).says(&format!("{status}: not today"));
        assert_eq!(model.requests(TASK).len(), requests);
    }
}

#[test]
fn a_refusal_that_ends_like_an_answer_is_none() {
    let (project, model) = set_up(json!({}));
    let choice = json!({"index": 0, "delta": {"refusal": "Not that."}, "finish_reason": "stop"});
    let stream = format!("data: {}\n\ndata: [DONE]\n\n", json!({"choices": [choice]}));
    let refusal = Reply::status(200, stream);
    model.on(TASK, [Reply::bash("echo half > plan.md"), refusal]);
    project.run(&[]).exits(1).says("the model refused: Not that.");
}

#[test]
fn a_stream_that_goes_quiet_is_a_stall() {
    let (project, model) = set_up(json!({}));
    model.always(TASK, Reply::text("Thinking").stalled());
    project.run(&["--stall-timeout", "0.3"]).exits(1);
    assert_eq!(project.record("plan")["killedStall"], true);
}

#[test]
fn an_agent_that_never_finishes_meets_the_turn_limit() {
    let (project, model) = set_up(json!({}));
    let mut turns = 1..;
    model.answer(TASK, move |_| Some(Reply::call("none", json!({"turn": turns.next()}))));
    project.run(&[]).exits(1).says("did not finish within 500 responses");
}

#[test]
fn a_request_that_is_too_long_is_shortened_and_sent_again() {
    let (project, model) = set_up(json!({}));
    let too_long = Reply::error(400, "This model's maximum context length is 4096 tokens.");
    let print = Reply::bash("seq 5000; echo x > plan.md");
    model.on(TASK, [print, too_long, Reply::text("Done.")]);

    project.run(&[]).exits(0);
    let results = |request: usize| model.requests(TASK)[request].tool_results().concat();
    assert!(results(1).contains("4999") && results(2).len() < 400, "{}", results(2));
}

#[test]
fn a_missing_artifact_is_pointed_out_once() {
    let (project, model) = set_up(json!({}));
    let claim = Reply::returning(json!({"status": "ok", "summary": "Planned."}));
    model.on(TASK, [claim.clone(), Reply::write("plan.md", "now"), Reply::text("There.")]);
    project.run(&[]).exits(0);
    assert!(model.requests(TASK)[1].prompt().contains("plan.md` is missing"));
    assert_eq!(project.record("plan")["summary"], "Planned.");

    let (project, model) = set_up(json!({}));
    model.always(TASK, claim);
    project.run(&[]).exits(1);
    assert_eq!(project.record("plan")["status"], "blocked");
    assert_eq!(model.requests(TASK).len(), 2);
}

#[test]
fn an_artifact_that_a_later_op_writes_is_not_asked_for() {
    let mut op = crate::project::sh("echo op > plan.md");
    op["writes"] = json!(["plan.md"]);
    let (project, model) = set_up(json!({"op": [op]}));
    model.on(TASK, [Reply::text("Done.")]);
    project.run(&[]).exits(0);
    assert_eq!(plan(&project), "op\n");
}
