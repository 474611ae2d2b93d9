//! An agent is judged by its events and its files, however it exits.

use piflow_testkit::install_stub_pi;
use serde_json::json;

use super::{assert_ended, in_run, is_recorded, rename_stub, with_stub, writing};
use crate::project::{Project, RUN, sh};

fn planner(script: &str, more: serde_json::Value) -> Project {
    let project = with_stub(script);
    project.node("plan", writing("Plan.", "plan.md", more));
    project
}

#[test]
fn a_clean_exit_after_a_model_error_is_an_error() {
    let project = planner("echo half > plan.md; fail '400: the prompt is too long'", json!({}));
    project.node("next", json!({"deps": ["plan"], "op": [sh("true")]}));
    project.run(&[]).exits(1).says("the prompt is too long");
    assert_ended(&project, "plan", "error", "the prompt is too long");
    assert_ended(&project, "next", "pending", "");
}

#[test]
fn claude_codes_success_can_be_an_error_whose_text_is_no_return() {
    let result = json!({
        "type": "result", "subtype": "success", "is_error": true,
        "result": r#"Credit is too low {"status": "ok", "summary": "All done"}"#,
    });
    let script = format!("echo half > plan.md; emit '{result}'; exit");
    let project = planner(&script, json!({"executor": "claude-code"}));
    rename_stub(&project, "claude");
    project.run(&[]).exits(1);
    assert_ended(&project, "plan", "error", "Credit is too low");
    assert_ne!(project.record("plan")["summary"], "All done");
}

#[test]
fn claude_codes_success_without_a_response_is_an_error() {
    let result = json!({"type": "result", "subtype": "success", "is_error": false, "result": ""});
    let script = format!("echo half > plan.md; emit '{result}'; exit");
    let project = planner(&script, json!({"executor": "claude-code"}));
    rename_stub(&project, "claude");
    project.run(&[]).exits(1).says("without asking the model");
}

#[test]
fn claude_code_gets_no_key_of_a_cloud_that_is_switched_off_and_its_headers_are_masked() {
    let mut project = planner("env >&2; exit", json!({"executor": "claude-code"}));
    rename_stub(&project, "claude");
    let variables = [
        ("CLAUDE_CODE_USE_BEDROCK", "0"),
        ("AWS_SECRET_ACCESS_KEY", "invented-cloud-key"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Team: blue\nAuthorization: Bearer invented-gateway-key"),
    ];
    project.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    project.run(&[]).exits(1);
    assert!(is_recorded(&project, "X-Team: blue"));
    assert!(!is_recorded(&project, "AWS_SECRET") && !is_recorded(&project, "invented-"));
}

#[test]
fn a_claim_of_success_does_not_make_a_leftover_count() {
    let project = planner(r#"returns '{"status": "ok"}'"#, json!({}));
    project.write(in_run("plan.md"), "from before");
    project.run(&[]).exits(1);
    assert_ended(&project, "plan", "blocked", "plan.md");
}

#[test]
fn an_agent_is_left_alone_during_its_own_retry() {
    // The wait is longer than a settled agent is given to exit.
    let script = r#"fail '529: overloaded'
        emit '{"type":"agent_end","willRetry":true}'; emit '{"type":"auto_retry_start"}'
        sleep 4; echo plan > plan.md; say Done"#;
    let project = planner(script, json!({}));
    project.run(&[]).exits(0);
    assert_eq!(project.read(in_run("plan.md")), "plan\n");
}

#[test]
fn an_agent_that_has_settled_but_stays_is_finished() {
    let project = planner("echo plan > plan.md; say Done; settle; sleep 600", json!({}));
    project.run(&[]).exits(0);
}

#[test]
fn a_stall_is_told_from_a_timeout_and_retried() {
    let script = r#"tool bash "{\"command\":\"make $SESSION\"}"; sleep 600"#;
    let project = planner(script, json!({"retries": 1}));
    project.run(&["--stall-timeout", "2"]).exits(1);
    let record = project.record("plan");
    assert!(record["killedStall"] == true && record["killedTimeout"] != true, "{record:#}");
    assert_eq!(record["usage"]["numTurns"], 2);
    project.piflowctl(&["logs", RUN, "--node", "plan"]).says("make stub-");
}

#[test]
fn an_agent_that_stops_short_is_an_error() {
    for (script, words) in [
        (r#"tool write '{"path":"plan.md"}'"#, "without a final reply"),
        ("say Done; echo 'out of memory' >&2; exit 3", "exited with status 3: out of memory"),
        ("echo 'Error: Unknown option: --no-approve' >&2; exit 1", "needs pi 1.0 or later"),
    ] {
        let project = planner(&format!("echo plan > plan.md; {script}"), json!({}));
        project.run(&[]).exits(1);
        assert_ended(&project, "plan", "error", words);
    }
}

#[test]
fn a_verdict_is_never_guessed_from_prose() {
    let quoting = r#"say 'A pass would be
```json
{"verdict": "pass"}
```
but it is
```json
{"verdict": "fail"}
```'"#;
    let passing = r#"returns '{"verdict": "pass"}'"#;
    let refusing = "say 'Two checks still fail, so I cannot say PASS'";
    for (reply, exit) in [(refusing, 1), (quoting, 1), (passing, 0)] {
        let script =
            format!("if prompt_has Judge.; then {reply}; else date > plan.md; say Done; fi");
        let project = planner(&script, json!({}));
        let reroute = json!({"action": {"kind": "rerouteTo", "node": "plan", "max": 1}});
        project.node("judge", json!({"prompt": "Judge.", "deps": ["plan"], "op": [reroute]}));
        project.run(&[]).exits(exit);
        assert_ended(&project, "plan", "ok", "");
    }
}

#[test]
fn a_missing_or_old_pi_is_refused_before_any_node_runs() {
    let mut project = planner("", json!({"deps": ["first"]}));
    project.node("first", json!({"contract": {"artifacts": ["ran"]}, "op": [sh("echo > ran")]}));
    let package = project.root.with_file_name("package");
    project.env = vec![("PATH".into(), package.join("dist").display().to_string())];
    project
        .run(&["--executor", "pi"])
        .exits(1)
        .says("npm install -g @earendil-works/pi-coding-agent");

    install_stub_pi(&package.join("dist"), "");
    let manifest = json!({"name": "@mariozechner/pi-coding-agent", "version": "0.73.1"});
    project.write(package.join("package.json"), manifest.to_string());
    project.run(&[]).exits(1).says("0.73.1").says("needs pi 1.0 or later");
    assert!(!project.root.join(in_run("ran")).exists());
}

#[test]
fn a_secret_is_masked_even_where_the_log_is_cut() {
    let script = r#"for before in 2030 8180; do
            text="$(head -c $before /dev/zero | tr '\0' x)$DEPLOY_TOKEN"
            tool bash "{\"before\":$before}" "$text"; echo "$text"; echo "$text" >&2
        done; echo plan > plan.md; say "Used $DEPLOY_TOKEN.""#;
    let contract = json!({"contract": {"artifacts": ["plan.md"], "env": ["DEPLOY_TOKEN"]}});
    let mut project = planner(script, contract);
    project.env.push(("DEPLOY_TOKEN".into(), "invented-0123456789-0123456789".into()));
    project.run(&[]).exits(0);
    assert!(is_recorded(&project, "Used ***.") && !is_recorded(&project, "invented-"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_flood_of_output_is_read_in_bounded_memory() {
    let script = r#"head -c 100000000 /dev/zero | tr '\0' x; echo
        delta=$(head -c 50000 /dev/zero | tr '\0' x)
        yes "{\"type\":\"message_update\",\"delta\":\"$delta\"}" | head -n 2000
        yes "$(echo "$delta" | head -c 8000)" | head -n 4000
        echo plan > plan.md; say Done"#;
    let project = planner(script, json!({}));
    let mut run = project.command(&["run", crate::project::TEMPLATE, "--run", "one"]);
    let mut run = run
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let mut peak_kb = 0;
    while run.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        peak_kb = peak.map_or(peak_kb, |peak| peak.trim().parse().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!(run.wait().unwrap().success());
    assert!((1..96_000).contains(&peak_kb), "{peak_kb} kB");
    let log = project.read(in_run(".pi/nodes/plan/events.jsonl"));
    assert!(log.len() < 20_000_000 && log.contains("Done"));
}
