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
    let digest = Digest::scripted(judge_by_sources);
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

#[test]
fn a_reviewer_is_not_edited_although_it_neither_judges_nor_reroutes() {
    let digest = Digest::new().with_history();
    let report = json!({"artifacts": ["report.md"]});
    let wanted =
        json!({"post": [{"kind": "regex-present", "path": "report.md", "param": "^PASS"}]});
    for (id, mut node, sign) in [
        ("second", json!({"agentType": "verify", "contract": report}), "has the preset `verify`"),
        ("second", json!({}), "leaves nothing but its word"),
        (
            "second",
            json!({"prompt": "Your verdict?", "contract": report}),
            "is asked for a verdict",
        ),
        ("second", json!({"checks": wanted, "contract": report}), "has to write a verdict"),
        (
            "fact-check",
            json!({"contract": {"artifacts": ["facts.md"]}}),
            "is named like a reviewer",
        ),
    ] {
        node["deps"] = json!(["write"]);
        node.as_object_mut().unwrap().entry("prompt").or_insert(json!("Read it."));
        digest.project.node(id, node);
        digest.fix(&["--node", id]).exits(1).says(sign);
    }
    digest.project.node("second", json!({"prompt": "Read it.", "contract": report}));
    digest.project.node("stop", json!({"deps": ["second"], "op": [sh("grep -i lgtm report.md")]}));
    digest.fix(&["--node", "second"]).exits(1).says("has to write a verdict");
    assert!(digest.model.requests(FIXER).is_empty());
}

#[test]
fn an_agent_that_stops_saying_no_has_not_improved() {
    for status in ["blocked", "gap"] {
        let digest = Digest::scripted(|model| {
            let objection = Reply::returning(json!({"status": status, "summary": "It is wrong."}));
            model
                .on_each("about moons.\n", [Reply::write("digest.md", "Sources: none"), objection]);
        });
        digest.run("vetoed", "moons").exits((status == "blocked").into());
        digest.fix(&[]).exits(1).says("Only the agent's own word tells of the failure");
        assert!(digest.model.requests(FIXER).is_empty());
        if status == "blocked" {
            digest.run("bad", "tides").exits(1);
            digest.propose(PROMPT_FILE, HELPFUL);
            digest.fix(&[]).exits(1).says("own \"no\" on the case `vetoed` is gone");
        }
    }
}
