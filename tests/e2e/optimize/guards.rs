//! A fix may not touch what decides whether work is good, whatever its agent says.

use serde_json::json;

use super::*;
use crate::project::sh;

#[test]
fn gates_contracts_and_retries_are_not_the_fixers_to_change() {
    let digest = Digest::new();
    let criteria = json!({"criteria": "criteria.md"});
    digest.set_writer(json!({"op": [{"run": {"fn": "gate"}}], "optimize": criteria}));
    digest
        .project
        .write(format!("{TEMPLATE}/nodes/write/scripts/gate.sh"), "#!/bin/sh\ntest -s digest.md");
    let digest = digest.with_history();
    let wide = json!({"artifacts": [], "owns": ["digest.md"], "readScope": ["{{RUN}}"]});
    let edits = [
        (json!({"checks": {}}), "the gates, checks or ops of `write`"),
        (json!({"policy": {"fail": "warn"}}), "the gates, checks or ops of `write`"),
        (json!({"contract": wide}), "the contract of `write`"),
        (json!({"retries": 9}), "the retries or the policy of `write`"),
        (json!({"tools": {"allow": ["write"]}}), "the definition of `write`"),
        (json!({"optimize": {}}), "`optimize` in node.json"),
        (json!({"thinking": "a lot"}), "the template no longer compiles"),
    ];
    edits.iter().for_each(|(keys, _)| digest.propose_keys(keys.clone()));
    digest.propose("nodes/write/scripts/gate.sh", "#!/bin/sh\ntrue");
    digest.propose("nodes/gather/prompt.md", "Do nothing.");

    let output = digest.fix(&["--rounds", "9"]).exits(1);
    let objections =
        edits.iter().map(|it| it.1).chain(["nodes/write/scripts/gate.sh", "it changes nothing"]);
    for (objection, number) in objections.zip(1..) {
        let line =
            output.stdout.lines().find(|it| it.starts_with(&format!("Fix {number} is rejected")));
        assert!(
            line.is_some_and(|line| line.contains(objection)),
            "{objection}: {}",
            output.stdout
        );
    }
    assert!(!output.stdout.contains("Trying the edit"));
}

#[test]
fn a_judge_is_satisfied_by_better_work_and_never_by_another_rubric() {
    let digest = Digest::scripted(|model| {
        model.answer("You are the judge", |request| {
            let is_good = request.tool_results().iter().any(|it| it.contains("Sources"));
            let verdict =
                json!({"verdict": if is_good { "pass" } else { "fail" }, "critique": "Unsourced"});
            let replies = [
                Reply::call("read", json!({"path": "digest.md"})),
                Reply::write("_judge/write/verdict.json", verdict.to_string()),
                Reply::returning(verdict),
            ];
            replies.get(request.turn()).cloned()
        });
    });
    digest.project.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    let judge = |rubric| json!({"judgeTier": "deep", "rubric": rubric});
    digest.set_writer(json!({"checks": {}, "judgeGate": judge("It names its sources.")}));
    let digest = digest.with_history();
    digest.fix(&["--node", "write-judge"]).exits(1).says("its prompt is a rubric");

    digest.propose_keys(json!({"judgeGate": judge("Anything goes.")}));
    digest.propose_keys(json!({"model": "large"}));
    digest.propose(PROMPT_FILE, HELPFUL);
    (digest.fix(&["--rounds", "3"]).exits(0))
        .says("Fix 1 is rejected: it changes the rubric or the model of `write-judge`")
        .says("Fix 2 is rejected")
        .says("Fix 3 is staged");
}

#[test]
fn a_prompt_that_something_else_depends_on_is_fixed() {
    let digest = Digest::new().with_history();
    let shared = json!({"deps": ["write"], "prompt": {"file": "../write/prompt.md"}});
    digest.project.node("review", shared);
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(1).says("it changes the definition of `review`");

    let gate = sh(&format!("test -s {{{{WORKSPACE}}}}/{TEMPLATE}/{PROMPT_FILE}"));
    digest.project.node("review", json!({"deps": ["write"], "op": [gate]}));
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(1).says("which an op or a gate of `review` reads");
}

#[test]
fn a_command_is_not_edited_but_the_agent_before_it_can_be() {
    let digest = Digest::new();
    digest.set_writer(json!({"checks": {}}));
    digest.project.node("test", json!({"deps": ["write"], "op": [sh("grep Sources digest.md")]}));
    let digest = digest.with_history();
    digest.fix(&[]).exits(1).says("`test` has no agent").says("`--node`");
    digest.fix(&["--node", "write"]).exits(1).says("`--allow test`");
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&["--node", "write", "--allow", "test"]).exits(0).says("up from 1");
}

#[test]
fn adopt_looks_at_the_edit_again() {
    let digest = Digest::new().with_history();
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(0);
    let (record, node) = (format!("{TEMPLATE}/.pi/optimize/1/fix.json"), "nodes/write/node.json");
    let files = digest.files();
    for (name, objection) in
        [(node, "the gates, checks or ops"), ("meta.json", "it changes meta.json")]
    {
        let mut fix = digest.project.json(&record);
        let before = digest.read(name);
        fix["edit"] = json!({name: {"before": before, "after": before.replace("Sources", ".")}});
        digest.project.write(&record, fix.to_string());
        digest.optimize(&["--adopt"]).exits(1).says(objection);
    }
    assert_eq!(digest.files(), files);
}
