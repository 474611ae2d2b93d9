//! Finding a model, and what is sent to it.

use piflow_testkit::{API_KEY, Reply, install_stub_pi};
use serde_json::json;

use super::{TASK, plan, planning, set, set_up};
use crate::project::RUN;

fn writes_the_plan() -> [Reply; 2] {
    [Reply::write("plan.md", "1. Test"), Reply::text("Done.")]
}

#[test]
fn with_nothing_set_up_the_run_is_refused_and_says_how_to_get_a_model() {
    let (mut project, model) = planning(json!({}));
    project.run(&[]).exits(1).says("Set ANTHROPIC_API_KEY or OPENAI_API_KEY");
    project.run(&["--provider", "anthropic"]).exits(1).says("set ANTHROPIC_API_KEY");
    project.run(&["--provider", "nobody"]).exits(1).says("`nobody` is neither built in");
    set(&mut project, "OPENAI_BASE_URL", &model.base_url());
    project.run(&[]).exits(1).says("pass `--model NAME`");
    assert!(!project.root.join(RUN).exists());
}

#[test]
fn pi_is_the_default_only_where_it_is_installed() {
    let (mut project, model) = set_up(json!({}));
    model.on(TASK, writes_the_plan());
    project.run(&[]).exits(0).says("on the builtin executor");
    assert_eq!(plan(&project), "1. Test");

    let path = install_stub_pi(&project.root.with_file_name("bin"), "echo pi > plan.md; say Done");
    project.env = vec![("PATH".into(), path)];
    project.run(&[]).exits(0).says("Agents run on pi");
    assert_eq!(plan(&project), "pi\n");
}

#[test]
fn what_is_meant_for_a_local_server_goes_nowhere_else() {
    let (mut project, model) = planning(json!({}));
    let path = install_stub_pi(&project.root.with_file_name("bin"), "echo pi > plan.md; say Done");
    project.env = vec![("PATH".into(), path)];
    set(&mut project, "OPENAI_API_KEY", API_KEY);
    set(&mut project, "OPENAI_BASE_URL", &model.base_url());
    project.run(&["--model", "m"]).exits(1).says("pi does not read OPENAI_BASE_URL");

    set(&mut project, "OPENAI_BASE_URL", "127.0.0.1:1234");
    let refusal = project.run(&["--model", "m", "--executor", "builtin"]).exits(1);
    refusal.says("OPENAI_BASE_URL must be a URL that starts with http://");
}

#[test]
fn a_local_server_needs_two_variables_and_its_cost_is_unknown() {
    let (mut project, model) = planning(json!({}));
    set(&mut project, "OPENAI_BASE_URL", &model.base_url());
    set(&mut project, "OPENAI_API_KEY", API_KEY);
    model.on(TASK, writes_the_plan());

    project.run(&["--model", "qwen-max"]).exits(0);
    let body = &model.requests(TASK)[0].body;
    assert!(body["model"] == "qwen-max" && body["reasoning_effort"].is_null(), "{body}");
    let usage = &project.record("plan")["usage"];
    assert!(usage["outputTokens"] == 40 && usage["cost"].is_null(), "{usage}");
}

#[test]
fn anthropic_needs_no_model_named_and_is_asked_to_cache_and_think() {
    let (mut project, model) = planning(json!({"thinking": "high"}));
    set(&mut project, "ANTHROPIC_BASE_URL", &model.origin());
    set(&mut project, "ANTHROPIC_API_KEY", API_KEY);
    let look = || Reply::call("ls", json!({}));
    model.on(TASK, [look(), look()]).on(TASK, writes_the_plan());

    project.run(&[]).exits(0);
    let body = model.requests(TASK).pop().unwrap().body;
    assert!(body["model"].as_str().unwrap().starts_with("claude-"));
    assert_eq!(body["output_config"]["effort"], "high");
    assert_eq!(body.to_string().matches("cache_control").count(), 3);
    assert!(body["messages"][6].to_string().contains("cache_control"), "{body:#}");
    let usage = &project.record("plan")["usage"];
    assert_eq!([&usage["inputTokens"], &usage["cacheRead"]], [240, 160]);
}

#[test]
fn each_api_of_models_json_works_with_its_key_headers_and_price() {
    for api in ["openai-completions", "openai-responses", "anthropic-messages"] {
        let (mut project, model) = planning(json!({}));
        set(&mut project, "END", &API_KEY[3..]);
        let cost = json!({"input": 3, "output": 15, "cacheRead": 0.3});
        let provider = json!({
            "baseUrl": model.base_url(), "api": api, "apiKey": "sk-${END}",
            "headers": {"X-Team": "!echo blue"}, "models": [{"id": "mine", "cost": cost}],
        });
        let models = json!({"providers": {"mine": provider}});
        project.write(project.home.join(".pi/agent/models.json"), models.to_string());
        model.on(TASK, writes_the_plan());

        project.run(&[]).exits(0);
        assert_eq!(model.requests(TASK)[0].headers["x-team"], "blue");
        assert_eq!(project.record("plan")["usage"]["cost"], 0.000984, "{api}");

        for (reply, words) in [
            (Reply::write("plan.md", "cut").cut(), "before the response was complete"),
            (Reply::write("plan.md", "cut").out_of_tokens(), "at its output limit"),
        ] {
            project.write(
                project.home.join(".pi/agent/settings.json"),
                r#"{"retry": {"enabled": false}}"#,
            );
            model.on(TASK, [reply]);
            project.run(&["--no-resume"]).exits(1).says(words);
            assert!(!project.root.join(RUN).join("plan.md").exists(), "{api}");
        }
    }
}

#[test]
fn a_stored_key_does_not_follow_a_base_url_to_another_server() {
    let (mut project, model) = planning(json!({}));
    let auth = json!({"openai": {"type": "api_key", "key": API_KEY}});
    project.write(project.home.join(".pi/agent/auth.json"), auth.to_string());
    set(&mut project, "OPENAI_BASE_URL", &model.base_url());

    project.run(&["--model", "any"]).exits(1).says("check OPENAI_API_KEY");
    assert_eq!(model.requests(TASK)[0].key(), Some("none"));
}
