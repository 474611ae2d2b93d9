//! Fix loops and judges.

use piflow_testkit::template::reroute_to;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::project::{Project, RUN, sh};
use crate::steering::WAIT;

/// `code` adds a line in each round, and `test` wants `lines` of them.
fn fix_loop(lines: u32, before_work: &str) -> Project {
    let mut project = Project::new();
    project.stub_agent(&format!("{before_work}; echo line >> code.txt; say Done"));
    let test = sh(&format!("n=$(wc -l < code.txt); echo only $n lines; test $n -ge {lines}"));
    project.agent_task("code", &[], json!({}));
    project.node("test", json!({"deps": ["code"], "op": [test, reroute_to("code", 3)]}));
    project.task("ship", &["test"], "wc -l < code.txt > ship.txt");
    project
}

#[test]
fn a_failed_round_is_mended_by_the_next_and_the_rest_are_not_needed() {
    let project = fix_loop(2, "true");
    project.run(&[]).exits(0);
    let expected =
        "code:ok test:blocked code-r2:ok test-r2:ok code-r3:reused test-r3:reused ship:ok";
    assert_eq!(
        (project.statuses().as_str(), project.artifact("ship.txt").as_str()),
        (expected, "2")
    );
    assert!(project.prompt_of("code-r2", 1).contains("only 1 lines"));
    assert_eq!(project.json(format!("{RUN}/.pi/run.json"))["totals"]["failed"], 0);

    project.run(&[]).exits(0);
    assert!(!project.statuses().contains(":ok"), "{}", project.statuses());
    assert_eq!(project.artifact("code.txt"), "line\nline");
}

#[test]
fn when_the_rounds_run_out_the_run_fails() {
    let project = fix_loop(9, "true");
    project.run(&[]).exits(1).says("round 3 was the last").says("only 3 lines");
    assert_eq!(project.record("ship")["status"], "pending");
}

#[test]
fn a_crash_in_the_middle_of_a_loop_keeps_its_place() {
    let project =
        fix_loop(2, &format!("if prompt_has 'Round 2'; then echo torn >> code.txt; {WAIT}; fi"));
    let run = project.start_run(&[]);
    project.wait_for("code-r2", "running");
    crate::project::wait_until("round 2 has written", || {
        project.artifact("code.txt").contains("torn")
    });
    run.signal(Signal::KILL);
    run.finish();
    project.release();
    project.run(&[]).exits(0);
    assert_eq!(
        (&project.record("code")["attempt"], &project.record("test")["attempt"]),
        (&json!(1), &json!(1))
    );
    assert_eq!(project.artifact("code.txt"), "line\ntorn\nline");
}

#[test]
fn a_reviewer_with_nothing_else_to_fail_has_to_give_a_verdict() {
    for (reply, code) in [
        (r#"returns '{"verdict":"PASS"}'"#, 0),
        (r#"returns '{"verdict":"fail"}'"#, 1),
        ("say 'Two checks still fail, so I cannot say PASS'", 1),
    ] {
        let mut project = Project::new();
        project.stub_agent(reply).task("code", &[], "echo > code.txt");
        project.node(
            "review",
            json!({"deps": ["code"], "prompt": "Review.", "op": [reroute_to("code", 2)]}),
        );
        project.run(&[]).exits(code);
        assert_eq!(
            project.record("review-r2")["status"],
            if code == 0 { "reused" } else { "blocked" }
        );
    }
}

/// `draft` adds a line in each round, and its judge passes it from `lines` on.
pub fn judged(lines: u32, more_gates: &[Value]) -> Project {
    let mut project = Project::new();
    project.stub_agent(&format!(
        r#"if prompt_has 'Task draft.'; then echo line >> draft.txt; say Done; else
             word=fail; [ $(wc -l < draft.txt) -lt {lines} ] || word=pass
             verdict="{{\"verdict\":\"$word\",\"critique\":\"too short\"}}"
             echo "$verdict" > _judge/draft/verdict.json; returns "$verdict"
           fi"#
    ));
    let judge = json!({"type": "agentic", "judgeTier": "deep", "rubric": "Long enough."});
    project.tiers().agent_task(
        "draft",
        &[],
        json!({"tier": "fast", "gates": ([&[judge], more_gates].concat())}),
    );
    project.task("post", &["draft"], "cp draft.txt post.txt");
    project
}

#[test]
fn a_judge_sends_work_back_and_a_last_fail_stops_the_run() {
    let project = judged(2, &[]);
    project.run(&[]).exits(0);
    assert_eq!(project.artifact("post.txt"), "line\nline");
    assert!(project.prompt_of("draft-r2", 1).contains("too short"));

    let project = judged(9, &[]);
    project.run(&[]).exits(1).says("too short");
    assert_eq!(
        (&project.record("draft-judge-r2")["status"], project.has_artifact("post.txt")),
        (&json!("blocked"), false)
    );
}

#[test]
fn a_failure_is_announced_once_on_stderr_or_a_webhook() {
    let hook = piflow_testkit::mcp::HttpStub::start();
    let project = Project::new();
    let channels = json!({"notify": {"team": {"url": hook.url("/hook/200/x")}}});
    project.write(".piflow/config.json", channels.to_string());
    let notify = |when, channel| json!({"op": [{"when": when, "action": {"kind": "notify", "channel": channel}}]});
    project.task_with("good", &[], "echo > good.txt", notify("on-success", "team"));
    project.task_with("bad", &["good"], "exit 4", notify("on-failure", "stderr"));
    project.run(&[]).exits(1).says("notify: demo one: `bad` is blocked");
    project.run(&[]).exits(1);
    let bodies: Vec<_> = hook.received().into_iter().map(|post| post.body).collect();
    assert_eq!(
        (bodies.len(), &bodies[0]["node"], &bodies[0]["status"]),
        (1, &json!("good"), &json!("ok"))
    );
}
