//! What every executor must do alike.

use piflow_testkit::{API_KEY, Reply};
use serde_json::json;

use super::{assert_ended, in_run, is_recorded, with_real_programs, writing};
use crate::project::RUN;
use crate::tools::script_tool;

macro_rules! on_every_executor {
    ($($(#[$needs:meta])? $case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            $(#[$needs])?
            fn builtin() {
                super::$case("builtin");
            }

            #[test]
            #[ignore = "needs pi"]
            fn pi() {
                super::$case("pi");
            }

            #[test]
            #[ignore = "needs claude"]
            fn claude_code() {
                super::$case("claude-code");
            }

            #[test]
            #[ignore = "needs codex"]
            fn codex() {
                super::$case("codex");
            }
        }
    )*};
}

on_every_executor!(
    works_in_the_jail_and_reports_its_usage,
    submits_a_return_that_fits_the_schema,
    #[ignore = "needs mcp-server-everything"]
    gets_the_allowed_tools_and_none_of_their_secrets,
    continues_its_conversation_on_a_warm_retry,
    takes_a_prompt_as_plain_text,
    is_offered_a_schema_that_providers_take_and_reads_a_long_reply_whole,
    fails_in_the_providers_words,
    is_stopped_when_silent_or_looping,
    is_measured_alike_by_telemetry,
);

fn works_in_the_jail_and_reports_its_usage(executor: &str) {
    let (project, model) = with_real_programs();
    let skill = "---\nname: brevity\ndescription: Say it in few words.\n---\nBe brief.\n";
    project.write(".agents/skills/brevity/SKILL.md", skill).write("private.txt", "out of scope");
    project.write(in_run("AGENTS.md"), "left lying").write(in_run("CLAUDE.md"), "left lying");
    let mut node = writing("Write the plan.", "plan.md", json!({"executor": executor}));
    project.node("plan", node.clone());
    node["prompt"] = json!({"file": "prompt.md", "skill": "brevity"});
    project.node("plan", node);
    let private = project.root.join("private.txt");
    let pry = format!("cat {0}; echo x > {0}; env; echo {API_KEY}", private.display());
    let done = Reply::returning(json!({"status": "ok", "summary": "Planned."}));
    model.on("Write the plan", [Reply::write("plan.md", "1. Test"), Reply::bash(pry), done]);

    project.run(&[]).exits(0);
    assert_eq!(project.read(in_run("plan.md")), "1. Test");
    assert_eq!(project.read("private.txt"), "out of scope");
    let last = model.requests("").pop().unwrap();
    assert!(last.tool_results()[1].contains("Permission denied") && !last.mentions("out of scope"));
    assert!(last.mentions("Say it in few words.") && !last.mentions("left lying"));
    // Only the built-in agent keeps the key from its model.
    assert_eq!(last.tool_results()[1].contains(API_KEY), executor != "builtin");
    assert!(!is_recorded(&project, API_KEY));

    let record = project.record("plan");
    assert_eq!((&record["summary"], &record["issues"]), (&json!("Planned."), &json!([])));
    let usage = &record["usage"];
    assert_eq!(
        [&usage["inputTokens"], &usage["cacheRead"], &usage["outputTokens"]],
        [180, 120, 60]
    );
    // Codex names no cost.
    assert_eq!(usage["cost"].as_f64().map(|it| it > 0.0), (executor != "codex").then_some(true));
    let logs = project.piflowctl(&["logs", RUN, "--node", "plan"]);
    logs.exits(0).says("plan.md").says("Planned.");
}

fn submits_a_return_that_fits_the_schema(executor: &str) {
    let (project, model) = with_real_programs();
    let schema = json!({"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}});
    let promote = json!([{"from": "@return:count", "to": "count"}]);
    let node = json!({
        "prompt": "Count.", "tools": {"allow": ["submit_result"]}, "return": schema,
        "hooks": {"promote": promote},
    });
    project.node("count", node);
    let submissions = [json!({"count": "many"}), json!({"count": 7})].map(Reply::submit);
    model.on("Count.", submissions).on("Count.", [Reply::text("Done.")]);

    project.run(&["--executor", executor]).exits(0);
    assert_eq!(project.json(in_run(".pi/state.json")), json!({"count": 7}));
    let second = &model.requests("")[1];
    assert!(second.tool_results()[0].contains("count"), "{:?}", second.tool_results());
    assert_eq!(second.tool_schema("submit_result").unwrap()["required"], json!(["count"]));
    for shell in ["bash", "Bash", "exec_command"] {
        assert!(second.tool_schema(shell).is_none(), "{:?}", second.tools());
    }
}

fn gets_the_allowed_tools_and_none_of_their_secrets(executor: &str) {
    let (mut project, model) = with_real_programs();
    project.env.push(("LEDGER_TOKEN".into(), "invented-ledger-token".into()));
    let env = json!({"TOKEN": "${LEDGER_TOKEN}"});
    let server = json!({"transport": "stdio", "command": "mcp-server-everything", "env": env});
    let node = json!({
        "prompt": "Echo.", "tools": {"allow": ["bash", "mcp.all:echo"]},
        "mcp": {"servers": {"all": server}},
    });
    project.node("echo", node);
    let echo = Reply::call("all_echo", json!({"message": "over the bridge"}));
    let look = Reply::bash("env; grep -r invented-ledger \"$HOME\" \"$TMPDIR\" | grep -v grep");
    model.on("Echo.", [echo, look, Reply::returning(json!({"status": "ok"}))]);

    project.run(&["--executor", executor]).exits(0);
    let last = model.requests("").pop().unwrap();
    assert!(last.tool_results()[0].contains("Echo: over the bridge"), "{:?}", last.tool_results());
    assert!(last.tool_results()[1].contains("PATH=") && !last.mentions("invented-ledger-token"));
    assert_eq!(last.tools().iter().filter(|tool| tool.contains("all_")).count(), 1);
}

fn continues_its_conversation_on_a_warm_retry(executor: &str) {
    let (project, model) = with_real_programs();
    let retry = json!({"op": [{"action": {"kind": "retry", "session": "warm"}}]});
    project.node("plan", writing("Write the plan.", "plan.md", retry));
    let mended = [Reply::write("plan.md", "now"), Reply::text("Done.")];
    // The built-in agent is reminded once before its attempt ends.
    let lapses = if executor == "builtin" { 2 } else { 1 };
    model.on("Write the plan", vec![Reply::text("I forgot."); lapses]).on("Write the plan", mended);

    project.run(&["--executor", executor]).exits(0);
    let second = &model.requests("")[lapses];
    assert!(second.mentions("I forgot."));
    assert_eq!(second.prompt().matches("Write the plan.").count(), 1);
    assert_eq!(project.record("plan")["usage"]["outputTokens"], 20 * (lapses + 2));
}

fn takes_a_prompt_as_plain_text(executor: &str) {
    let (project, model) = with_real_programs();
    let skill = "---\nname: stray-skill\ndescription: Left lying.\n---\nA stray order.\n";
    project.write(in_run(".agents/skills/stray-skill/SKILL.md"), skill);
    project.write(in_run("notes.txt"), "A stray note.");
    project.node("plan", writing("/clear up @notes.txt with $stray-skill", "plan.md", json!({})));
    model.on("/clear up", [Reply::write("plan.md", "1. Test"), Reply::text("Done.")]);

    project.run(&["--executor", executor]).exits(0);
    let first = &model.requests("")[0];
    // The last two are tools that would wait for something that never comes.
    for unasked in ["A stray", "stray-skill/SKILL.md", "run_in_background", "request_user_input"] {
        assert!(!first.mentions(unasked), "{unasked}");
    }
}

fn is_offered_a_schema_that_providers_take_and_reads_a_long_reply_whole(executor: &str) {
    let (project, model) = with_real_programs();
    script_tool(&project, "numbers", "seq 17000", json!({}));
    let either = ["rows", "files"].map(|it| json!({"required": [it], "properties": {it: {}}}));
    let tools = json!({"allow": ["tool:numbers", "submit_result"]});
    project.node("count", json!({"prompt": "Count.", "tools": tools, "return": {"anyOf": either}}));
    let submissions = [json!({}), json!({"files": 7})].map(Reply::submit);
    model.on("Count.", [Reply::call("numbers", json!({}))]).on("Count.", submissions);
    model.on("Count.", [Reply::text("Done.")]);

    project.run(&["--executor", executor]).exits(0);
    let third = &model.requests("")[2];
    let schema = third.tool_schema("submit_result").unwrap();
    assert!(schema["anyOf"].is_null() && schema["properties"]["files"].is_object(), "{schema}");
    assert!(["\n8500\n", "\n17000"].iter().all(|it| third.tool_results()[0].contains(it)));
    assert!(third.tool_results()[1].contains("Not recorded"));
}

fn fails_in_the_providers_words(executor: &str) {
    let (project, model) = with_real_programs();
    project.node("refused", writing("Be refused.", "a.md", json!({})));
    project.node("cut", writing("Be cut off.", "b.md", json!({})));
    model.on("Be refused", [Reply::write("a.md", "half")]);
    model.always("Be refused", Reply::error(401, "this key was revoked"));
    model.on("Be cut off", [Reply::write("b.md", "half")]);
    model.always("Be cut off", Reply::text("All is we").cut());

    project.run(&["--executor", executor]).exits(1).says("this key was revoked");
    assert_ended(&project, "refused", "error", "this key was revoked");
    assert_ended(&project, "cut", "error", "");
}

fn is_stopped_when_silent_or_looping(executor: &str) {
    let (project, model) = with_real_programs();
    project.node("silent", writing("Wait.", "a.md", json!({"timeoutMs": 3000})));
    project.node("looping", writing("Go round.", "b.md", json!({})));
    model.always("Wait.", Reply::silence()).always("Go round.", Reply::bash("echo again"));

    project.run(&["--executor", executor]).exits(1);
    assert_ended(&project, "silent", "error", r#""killedTimeout":true"#);
    assert_ended(&project, "looping", "error", r#""killedToolLoop":true"#);
}

fn is_measured_alike_by_telemetry(executor: &str) {
    let (project, model) = with_real_programs();
    project.node("plan", writing("Plan it.", "plan.md", json!({"executor": executor})));
    model.on("Plan it", ["ls", "ls", "ls", "echo > plan.md"].map(Reply::bash));
    model.on("Plan it", [Reply::text("Planned.")]);
    project.run(&[]).exits(0);

    let digest = crate::observing::reports::digest(&project, RUN);
    let node = &digest["nodes"][0];
    let figures =
        ["tokens", "toolCalls", "anomalies", "contextPeak", "retries"].map(|it| &node[it]);
    // Codex reports only the sum of its exchanges.
    let peak = (executor != "codex").then_some(120);
    assert_eq!(json!(figures), json!([600, 4, ["tool-loop"], peak, 0]), "{node:#}");
    project.piflowctl(&["logs", RUN, "--summary"]).exits(0).says("last reply: Planned.");
}
