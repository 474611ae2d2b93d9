//! The three kinds of "no", with the real pi and a scripted model.

use piflow_testkit::template::reroute_to;
use piflow_testkit::{MODELS, ModelServer, PROVIDER, Reply};
use serde_json::json;

use crate::project::{Project, sh};

const FLAGS: [&str; 5] = ["--provider", PROVIDER, "--model", MODELS[0], "--no-wait"];

fn with_real_pi() -> (Project, ModelServer) {
    let (mut project, server) = (Project::new(), ModelServer::start());
    project.env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
    server.configure_pi(&project.home);
    project.task("ship", &["test"], "cp code.txt ship.txt");
    let test = sh("grep -q mended code.txt || { echo 'expected mended, found broken'; exit 1; }");
    project.node("test", json!({"deps": ["code"], "op": [test, reroute_to("code", 2)]}));
    (project, server)
}

fn writes(content: &str) -> [Reply; 2] {
    [Reply::write("code.txt", content), Reply::text("Done.")]
}

#[test]
#[ignore = "needs pi"]
fn a_failing_test_is_mended_in_round_two_or_fails_the_run() {
    for (second, code) in [("mended", 0), ("broken still", 1)] {
        let (project, server) = with_real_pi();
        server
            .on("expected mended, found broken", writes(second))
            .on("Task code", writes("broken"));
        project.agent_task("code", &[], json!({})).run(&FLAGS).exits(code);
        assert_eq!(project.artifact("code.txt"), second);
        assert_eq!(
            project.has_artifact("ship.txt").then(|| project.artifact("ship.txt")),
            (code == 0).then(|| second.into())
        );
    }
}

#[test]
#[ignore = "needs pi"]
fn a_judges_fail_stops_the_run() {
    let (project, server) = with_real_pi();
    let verdict = json!({"verdict": "fail", "critique": "It has no tests."});
    let judgement =
        [Reply::write("_judge/code/verdict.json", verdict.to_string()), Reply::returning(verdict)];
    server.on("Is it tested?", judgement).on("Task code", writes("mended"));
    let tiers = json!({"active": true, "tiers": {"deep": MODELS[1]}});
    project.write(project.home.join(".piflow/model-tiers.json"), tiers.to_string());
    let gate = json!({"type": "agentic", "judgeTier": "deep", "rubric": "Is it tested?", "policy": {"retryMax": 0}});
    project
        .agent_task("code", &[], json!({"gates": [gate]}))
        .run(&FLAGS)
        .exits(1)
        .says("It has no tests.");
    assert!(!project.has_artifact("ship.txt"));
}

#[test]
#[ignore = "needs pi"]
fn a_persons_no_stops_the_run() {
    let (project, server) = with_real_pi();
    server.on("Task code", writes("mended"));
    project
        .agent_task("code", &[], json!({"gates": [{"type": "hitl", "question": "Good?"}]}))
        .run(&FLAGS)
        .exits(3);
    project.piflowctl(&["reply", "one", "code", "no"]).exits(0);
    project.run(&FLAGS).exits(1).says("rejected by a person");
    assert_eq!((server.requests("Task code").len(), project.has_artifact("ship.txt")), (2, false));
}
