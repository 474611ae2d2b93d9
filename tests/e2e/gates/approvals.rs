//! Questions to a person.

use piflow_testkit::template::reroute_to;
use serde_json::{Value, json};

use super::loops::judged;
use crate::project::{Output, Project, RUN, wait_until};

fn confirm() -> Value {
    json!({"kind": "confirm", "prompt": "Ship it?"})
}

pub fn gated() -> Project {
    let project = Project::new();
    project.task("draft", &[], "echo text > draft.txt");
    project.node("ask", json!({"deps": ["draft"], "checkpoint": confirm()}));
    project.task("post", &["ask"], "cat draft.txt >> post.txt");
    project
}

fn reply(project: &Project, words: &[&str]) -> Output {
    project.piflowctl(&[&["reply", "one"], words].concat())
}

fn hash(project: &Project, id: &str) -> String {
    project.json(format!("{RUN}/.pi/checkpoints/{id}.json"))["hash"].as_str().unwrap().into()
}

#[test]
fn a_parked_run_goes_on_after_a_yes_and_stops_after_a_no() {
    let project = gated();
    project
        .run(&["--no-wait"])
        .exits(3)
        .says("Ship it?")
        .says("piflowctl reply .piflow/demo/runs/one ask");
    reply(&project, &["ask", "perhaps"]).exits(1).says("give yes or no");
    reply(&project, &["ask", "NO", "--reason", "too long", "--by", "ops"]).exits(0);
    project.run(&[]).exits(1).says("rejected by ops: too long");
    assert_eq!(project.statuses(), "draft:reused ask:blocked post:pending");

    project.run(&["--no-wait"]).exits(3);
    reply(&project, &["ask", "yes"]).exits(0);
    project.run(&[]).exits(0);
    project.run(&["--no-wait"]).exits(0);
    assert_eq!(project.statuses(), "draft:reused ask:reused post:reused");
}

#[test]
fn of_twenty_answers_at_once_one_is_stored() {
    let project = gated();
    let run = project.start_run(&[]);
    project.wait_for("ask", "awaiting-input");
    let answer = |word| (word, reply(&project, &["ask", word]));
    let replies: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = ["yes", "no"]
            .repeat(10)
            .into_iter()
            .map(|word| scope.spawn(move || answer(word)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let (won, lost): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|(_, output)| output.code == Some(0));
    let is_approved = won[0].0 == "yes";
    assert_eq!(won.len(), 1);
    lost.into_iter().for_each(|(_, output)| {
        _ = output.exits(1).says(&format!("answered already: {is_approved}"))
    });
    run.finish().exits(i32::from(!is_approved));
    assert_eq!(project.has_artifact("post.txt"), is_approved);
}

#[test]
fn after_a_rejection_the_checks_run_again_and_the_old_approval_is_refused() {
    let project = gated();
    project.task("draft", &[], "echo text >> draft.txt").task(
        "lint",
        &["draft"],
        "wc -l < draft.txt > lint.txt",
    );
    project.node(
        "ask",
        json!({"deps": ["lint"], "checkpoint": confirm(), "op": [reroute_to("draft", 2)]}),
    );
    project.run(&["--no-wait"]).exits(3);
    let first = hash(&project, "ask");
    reply(&project, &["ask", "no"]).exits(0);
    project.run(&["--no-wait"]).exits(3);
    assert_eq!(
        (project.artifact("lint.txt").as_str(), project.record("ask-r2")["status"].as_str()),
        ("2", Some("awaiting-input"))
    );
    reply(&project, &["ask", "yes", "--hash", &first]).exits(1).says("a newer question");
    project.write(
        format!("{RUN}/.pi/checkpoints/ask.reply.json"),
        json!({"hash": first, "value": true}).to_string(),
    );
    project.run(&["--no-wait"]).exits(3);
    project
        .piflowctl(&[
            "run",
            crate::project::TEMPLATE,
            "--run",
            "two",
            "--baseline",
            "one",
            "--no-wait",
        ])
        .exits(3);
    assert!(!project.has_artifact("post.txt"));
}

#[test]
fn each_answer_reaches_its_own_question() {
    let project = Project::new();
    for colour in ["blue", "green", "red"] {
        project.node(colour, json!({"checkpoint": confirm()}));
        project.task(&format!("paint-{colour}"), &[colour], &format!("echo > paint-{colour}.txt"));
    }
    let flags = ["--no-wait", "--keep-going", "--schedule", "eager"];
    project.run(&flags).exits(3);
    reply(&project, &["yes"]).exits(2);
    reply(&project, &["purple", "yes"]).exits(1).says("these are waiting: blue, green, red");
    reply(&project, &["blue", "yes"]).exits(0);
    reply(&project, &["red", "no"]).exits(0);
    project.run(&flags).exits(1);
    assert_eq!(
        project.statuses(),
        "blue:ok green:awaiting-input red:blocked paint-blue:ok paint-green:pending paint-red:pending"
    );
}

#[test]
fn an_answer_does_not_cover_files_that_changed_since_the_question() {
    let project = gated();
    let run = project.start_run(&[]);
    project.wait_for("ask", "awaiting-input");
    let first = hash(&project, "ask");
    project.write(format!("{RUN}/draft.txt"), "swapped\n");
    reply(&project, &["ask", "yes"]).exits(0);
    wait_until("it is asked again", || hash(&project, "ask") != first);
    assert!(!project.has_artifact("post.txt"));
    reply(&project, &["ask", "yes"]).exits(0);
    run.finish().exits(0);
    assert_eq!(project.artifact("post.txt"), "swapped");
}

#[test]
fn without_an_answer_only_a_default_passes_and_later_nodes_read_it() {
    let project = Project::new();
    let select = json!({"kind": "select", "prompt": "Where?", "choices": ["test", "live"], "default": "test", "timeoutMs": 0});
    project.node("pick-target", json!({"checkpoint": select}));
    project.task("go", &["pick-target"], "echo {{state.pick_target}} > go.txt").run(&[]).exits(0);
    assert_eq!(project.artifact("go.txt"), "test");
    gated().run(&["--detach"]).exits(1).says("nobody answered");
}

#[test]
fn a_rejection_is_retried_only_when_the_gate_says_so_and_holds_back_promotes() {
    let mut project = Project::new();
    project.stub_agent("echo 1 > draft.txt; say Done");
    let gate = json!({"type": "hitl", "question": "Good?", "checkpointKind": "input", "policy": {"onFail": "retry"}});
    let promote = json!({"promote": [{"from": "draft.txt:", "to": "number"}]});
    project
        .agent_task("draft", &[], json!({"gates": [gate], "hooks": promote}))
        .run(&["--no-wait"])
        .exits(3);
    reply(&project, &["draft", "Add a title."]).exits(0);
    project.run(&["--no-wait"]).exits(3);
    assert!(project.prompt_of("draft", 2).contains("Add a title."));
    reply(&project, &["draft", "Still none."]).exits(0);
    project.run(&["--no-wait"]).exits(1).says("Still none.");
    assert!(project.json(format!("{RUN}/.pi/state.json")).get("number").is_none());
}

#[test]
fn the_person_is_asked_after_the_judge_under_the_producers_id() {
    let project = judged(2, &[json!({"type": "hitl", "question": "Good?"})]);
    project.run(&["--no-wait"]).exits(3).says("draft asks: Good?");
    assert_eq!(project.record("draft-judge-r2")["status"], "ok");
    reply(&project, &["draft", "no"]).exits(0);
    project.run(&[]).exits(1);
    assert!(!project.has_artifact("post.txt"));
}

#[test]
fn a_node_cannot_answer_for_itself() {
    let project = gated();
    let script = "echo > draft.txt; mkdir -p .pi/checkpoints || echo refused > draft.txt";
    project.task_with("draft", &[], script, json!({"contract": {"owns": ["**"]}}));
    project.run(&["--no-wait"]).exits(3);
    assert_eq!(project.artifact("draft.txt"), "refused");
}

#[test]
fn a_question_can_be_answered_before_its_marker_is_written() {
    let project = Project::new();
    project.node("ask", json!({"checkpoint": {"kind": "confirm", "prompt": "?"}}));
    project.run(&["--no-wait"]).exits(3);
    std::fs::remove_dir_all(project.root.join(RUN).join(".pi/checkpoints")).unwrap();
    project.piflowctl(&["reply", "one", "ask", "yes"]).exits(0);
    project.piflowctl(&["reply", "one", "ask", "no"]).exits(1).says("answered already");
    project.run(&["--no-wait"]).exits(0);
}
