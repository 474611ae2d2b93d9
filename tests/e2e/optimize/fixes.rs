//! Which edits are staged, and what adopting one does.

use serde_json::json;

use super::*;

#[test]
fn an_edit_that_helps_is_staged_and_only_adopt_applies_it() {
    let digest = Digest::new().with_history();
    let (files, gathered) = (digest.files(), digest.model.requests(GATHER).len());
    digest.propose(PROMPT_FILE, HELPFUL);
    (digest.optimize(&["--fix"]).exits(0))
        .says("Fix 1 is staged: 4 of 4 trials pass, up from 2")
        .says("+Write about {{arg.topic}}. End with your sources.");

    assert_eq!(digest.files(), files, "the template, the runs and the workspace are as they were");
    assert_eq!(digest.model.requests(GATHER).len(), gathered, "the earlier node is reused");
    let asked = &digest.model.requests(FIXER)[0];
    assert!(asked.prompt().contains("check regex-present on `digest.md` failed"));
    assert!(!asked.tools().contains(&"bash"));
    assert_eq!(
        digest.read(".pi/optimize/1/fixer/cases/1/write-2/output/digest.md").trim(),
        "They rise."
    );
    assert!(digest.read("nodes/write/memory.md").contains("up from 2): The prompt never asked"));
    digest.run("good", "rust").exits(0);
    assert_eq!(
        digest.project.json(".piflow/demo/runs/good/.pi/run.json")["nodes"]["write"]["status"],
        "reused"
    );
    digest.optimize(&[]).exits(0).says("over 2 runs").says("--adopt 1");

    digest.optimize(&["--adopt"]).exits(0).says("Fix 1 is adopted");
    assert_eq!(digest.read(PROMPT_FILE), HELPFUL);
    assert_eq!(digest.read(&format!(".pi/optimize/1/backup/{PROMPT_FILE}")), PROMPT);
    assert!(digest.read("nodes/write/memory.md").ends_with("fix 1 adopted.\n"));
    digest.optimize(&["--adopt", "1"]).exits(1).says("adopted already");
    digest.fix(&[]).exits(1).says("The failure does not come back");
    digest.run("bad", "tides").exits(0);
}

#[test]
fn an_edit_that_does_not_help_is_rejected_and_the_next_round_is_told() {
    let digest = Digest::new().with_history();
    digest.project.write(format!("{TEMPLATE}/nodes/write/memory.md"), "Keep it short");
    digest.propose(PROMPT_FILE, "Write about {{arg.topic}}. Try hard.\n");
    digest.fix(&[]).exits(1).says("Fix 1 is rejected: it does no better on the failing cases");
    digest.optimize(&["--adopt"]).exits(1).says("no fix is staged");
    digest.optimize(&["--adopt", "1"]).exits(1).says("it was rejected");
    assert_eq!(digest.read(PROMPT_FILE), PROMPT);

    digest.propose(PROMPT_FILE, PROMPT);
    digest.propose(PROMPT_FILE, HELPFUL);
    digest
        .fix(&["--rounds", "3"])
        .exits(0)
        .says("rejected: it changes nothing")
        .says("Fix 3 is staged");
    let last = digest.model.requests(FIXER).pop().unwrap().prompt();
    assert!(last.contains("Keep it short") && last.contains("fix 2 rejected"), "{last}");
    assert!(digest.read("nodes/write/memory.md").starts_with("Keep it short\n- "));
    assert!(
        digest
            .model
            .requests("End with your sources")
            .iter()
            .all(|it| !it.mentions("Keep it short"))
    );
}

#[test]
fn an_edit_that_breaks_a_passing_case_is_rejected() {
    let digest = Digest::scripted(|model| {
        model.on_each("rust. End with", writing("digest.md", "Nothing"));
    });
    let digest = digest.with_history();
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(1).says("`write` passes less often on the case `good`");
}

#[test]
fn an_edit_that_breaks_a_later_node_is_rejected() {
    let digest = Digest::new();
    let check = json!({"kind": "regex-present", "path": "digest.md", "param": "two"});
    digest.project.node("use", json!({"deps": ["write"], "checks": {"post": [check]}}));
    let digest = digest.with_history();
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(1).says("`use` passes less often on the case `good`");
}

#[test]
fn an_edit_that_spares_a_retry_is_staged() {
    let digest = Digest::scripted(|model| {
        model.answer("", |request| {
            let is_retry = request.model() == "large" && !request.mentions(FIXER);
            writing("digest.md", "Sources: three").get(request.turn()).cloned().filter(|_| is_retry)
        });
    });
    let escalate = json!({"when": "on-failure", "action": {"kind": "escalate", "via": "large"}});
    digest.set_writer(json!({"op": [escalate]}));
    digest.run("mended", "tides").exits(0);
    digest.propose_keys(json!({"model": "large"}));
    digest.fix(&[]).exits(0).says("0 attempts fall short, against 1").says("\"model\": \"large\"");
}

#[test]
fn a_node_that_never_fails_can_be_made_cheaper() {
    let digest = Digest::scripted(|model| {
        let [write, done] = writing("digest.md", "Sources: one");
        model.on_each("rust.\n", [Reply::call("ls", json!({})), write, done]);
    });
    digest.run("good", "rust").exits(0);
    digest.fix(&[]).exits(1).says("name it with `--node`");
    digest.propose_keys(json!({"note": "Cheaper, I promise."}));
    digest.fix(&["--node", "write"]).exits(1).says("it saves less than 20% of the cost");
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&["--node", "write"]).exits(0).says("it saves 33% of the cost");
}

#[test]
fn adopt_refuses_a_fix_whose_file_has_changed() {
    let digest = Digest::new().with_history();
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.fix(&[]).exits(0);
    digest.project.write(format!("{TEMPLATE}/{PROMPT_FILE}"), "Mine.");
    digest.optimize(&["--adopt"]).exits(1).says("prompt.md has changed since it was tried");
    assert_eq!(digest.read(PROMPT_FILE), "Mine.");
}

#[test]
fn an_outage_or_a_spent_budget_stages_nothing() {
    let digest = Digest::scripted(|model| {
        model.on("about tides", writing("digest.md", "They rise."));
        model.on("about tides", [Reply::error(503, "overloaded")]);
    });
    let digest = digest.with_history();
    digest
        .fix(&[])
        .exits(1)
        .says("nothing was staged: `write` could not be tried")
        .says("overloaded");
    digest.fix(&["--budget-tokens", "400"]).exits(1).says("the budget is spent").says("480 tokens");
    assert!(digest.model.requests(FIXER).is_empty());
    digest.fix(&[]).exits(1).says("the fixing agent failed").says("piflowctl logs");
}

#[test]
fn a_model_that_the_provider_refuses_is_the_edits_fault() {
    let digest = Digest::scripted(|model| {
        model.answer("", |it| (it.model() == "large").then(|| Reply::error(404, "no such model")));
    });
    let digest = digest.with_history();
    digest.propose_keys(json!({"model": "large"}));
    digest.fix(&[]).exits(1).says("rejected: `write` passes less often on the case `good`");
}

fn is_proposed_by(executor: &str) {
    let mut digest = Digest::new().with_history();
    digest.project.env = vec![("PATH".into(), std::env::var("PATH").unwrap())];
    digest.model.configure_claude(&digest.project.home);
    digest.model.configure_codex(&digest.project.home);
    digest.propose(PROMPT_FILE, HELPFUL);
    digest.model.on(FIXER, [Reply::text("Done.")]);
    digest.fix(&["--executor", executor]).exits(0).says("The prompt never asked for sources.");
    let record = digest.project.json(format!("{TEMPLATE}/.pi/optimize/1/fixer/.pi/run.json"));
    assert!(record["nodes"]["fix"].to_string().contains(&format!("{executor:?}")), "{record:#}");
}

#[test]
#[ignore = "needs pi"]
fn pi_can_propose_a_fix() {
    is_proposed_by("pi");
}

#[test]
#[ignore = "needs claude"]
fn claude_code_can_propose_a_fix() {
    is_proposed_by("claude-code");
}

#[test]
#[ignore = "needs codex"]
fn codex_can_propose_a_fix() {
    is_proposed_by("codex");
}
