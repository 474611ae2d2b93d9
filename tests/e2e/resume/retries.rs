//! Attempts after the first, and the files that each starts from.

use serde_json::json;

use crate::project::Project;

/// Sets `$n` to the number of the attempt, counted in a scratch file, which no rollback touches.
pub const COUNT: &str = "echo >> tally; n=$(wc -l < tally)";

#[test]
fn a_retry_starts_from_the_files_that_the_first_attempt_had() {
    let project = Project::new();
    let shared = json!({"owns": ["out/**"], "scratch": ["tally"]});
    project.task_with(
        "base",
        &[],
        "echo base > out/log; echo > base.txt",
        json!({"contract": {"owns": ["out/**"]}}),
    );
    let script = format!(
        "{COUNT}; echo try $n >> out/log; echo > out/junk$n; echo > flaky.txt; test $n = 3"
    );
    project.task_with("flaky", &["base"], &script, json!({"retries": 2, "contract": shared}));
    project.run(&[]).exits(0).says("retry");
    assert_eq!(project.artifact("out/log"), "base\ntry 3");
    assert!(!project.has_artifact("out/junk1") && project.has_artifact("out/junk3"));
}

#[test]
fn the_class_of_a_failure_decides_whether_to_retry() {
    let mut project = Project::new();
    project.stub_agent(
        r#"if prompt_has 'Task busy'; then fail '503: overloaded'
           else returns '{"status":"blocked","summary":"The upstream plan is empty."}'; fi"#,
    );
    project.agent_task("busy", &[], json!({"retries": 1})).agent_task(
        "stuck",
        &[],
        json!({"retries": 3}),
    );
    let pre = json!({"retries": 3, "checks": {"pre": [{"kind": "exists", "path": "absent"}]}});
    project.task_with("early", &[], "echo > early.txt", pre);
    project.run(&["--keep-going"]).exits(1).says("retry   busy   in ");
    let ending =
        |id| (project.record(id)["failureClass"].clone(), project.record(id)["attempt"].clone());
    assert_eq!(ending("busy"), (json!("infra"), json!(2)));
    assert_eq!(ending("stuck"), (json!("halt"), json!(1)));
    assert_eq!(ending("early"), (json!("setup"), json!(1)));
}

#[test]
fn a_feedback_retry_mends_its_files_and_then_escalates() {
    let mut project = Project::new();
    project.stub_agent(r#"echo "$MODEL" >> fix.txt; say Done"#).tiers();
    let actions = [json!({"kind": "retry", "max": 1}), json!({"kind": "escalate", "via": "deep"})];
    project.agent_task(
        "fix",
        &[],
        json!({
            "tier": "fast",
            "op": actions.map(|action| json!({"when": "on-failure", "action": action})),
            "checks": {"post": [{"kind": "regex-present", "path": "fix.txt", "param": "large"}]},
        }),
    );
    project.run(&[]).exits(0);
    assert_eq!(project.artifact("fix.txt"), "small\nsmall\nlarge");
    let (warm, escalated) = (project.prompt_of("fix", 2), project.prompt_of("fix", 3));
    assert!(
        warm.contains("check regex-present on `fix.txt` failed") && !warm.contains("Task fix"),
        "{warm}"
    );
    assert!(
        escalated.contains("check regex-present") && escalated.contains("Task fix"),
        "{escalated}"
    );
}

#[test]
fn a_person_can_rerun_a_node_or_send_its_agent_on() {
    let mut project = Project::new();
    project.stub_agent("if prompt_has shorter; then echo cut >> draft.txt; else echo text >> draft.txt; fi; say Done");
    project.agent_task("draft", &[], json!({})).task("post", &["draft"], "cp draft.txt post.txt");
    project.run(&[]).exits(0);
    project
        .piflowctl(&["node", "one", "draft", "--rerun"])
        .exits(0)
        .says("it was asked to run again");
    assert_eq!(project.statuses(), "draft:ok post:reused");
    project.piflowctl(&["node", "one", "draft", "--resume", "-m", "Make it shorter."]).exits(0);
    assert_eq!(project.artifact("post.txt"), "text\ncut");
    assert!(project.record("draft")["command"].as_str().unwrap().contains("--session-id"));
    project.run(&[]).exits(0);
    assert_eq!(
        (project.statuses(), project.artifact("post.txt")),
        ("draft:reused post:reused".into(), "text\ncut".into())
    );
}
