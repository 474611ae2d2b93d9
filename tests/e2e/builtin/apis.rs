//! Rules of Anthropic's and OpenAI's APIs that the client library leaves to us.

use piflow_testkit::{API_KEY, Reply};
use serde_json::{Value, json};

use super::{TASK, planning, set, set_up};

fn response(status: &str, field: &str, value: Value) -> Reply {
    let response = json!({"id": "r", "model": "gpt-6", "status": status, field: value});
    Reply::events([json!({"type": format!("response.{status}"), "response": response})])
}

fn failed(code: &str) -> Reply {
    response("failed", "error", json!({"code": code, "message": "No."}))
}

#[test]
fn thinking_is_never_switched_off_for_a_model_that_refuses_that() {
    for (name, effort) in [("claude-sonnet-5-5", Some("low")), ("claude-haiku-4-5", None)] {
        let (mut project, model) = planning(json!({}));
        set(&mut project, "ANTHROPIC_BASE_URL", &model.origin());
        set(&mut project, "ANTHROPIC_API_KEY", API_KEY);
        model.on(TASK, [Reply::write("plan.md", "1. Test"), Reply::text("Done.")]);
        project.run(&["--model", name, "--thinking", "off"]).exits(0);
        let body = &model.requests(TASK)[0].body;
        assert_eq!(body["output_config"]["effort"].as_str(), effort);
        assert_eq!(body["thinking"]["type"].as_str(), effort.map(|_| "adaptive"));
    }
}

#[test]
fn only_a_model_that_reasons_is_asked_for_its_reasoning() {
    for (name, reasons) in [("gpt-6", true), ("gpt-4.1", false)] {
        let (project, model) = set_up(json!({}));
        model.on(TASK, [Reply::write("plan.md", "1. Test"), Reply::text("Done.")]);
        project.run(&["--model", name]).exits(0);
        let body = &model.requests(TASK)[0].body;
        assert_eq!([body.get("reasoning").is_some(), body.get("include").is_some()], [reasons; 2]);
    }
}

#[test]
fn a_reply_goes_back_with_its_phase_and_its_reasoning() {
    let (project, model) = set_up(json!({}));
    let done = |item| json!({"type": "response.output_item.done", "output_index": 0, "item": item});
    let thought = json!({"type": "reasoning", "summary": [], "encrypted_content": "sealed"});
    let said = json!({
        "type": "message", "role": "assistant", "phase": "commentary",
        "content": [{"type": "output_text", "text": "Writing it."}],
    });
    let end = json!({"id": "r", "model": "gpt-6", "status": "completed"});
    let commentary = Reply::events([
        done(&thought),
        json!({"type": "response.output_text.delta", "delta": "Writing it."}),
        done(&said),
        json!({"type": "response.completed", "response": end}),
    ]);
    model.on(TASK, [commentary, Reply::write("plan.md", "1. Test"), Reply::text("Done.")]);
    project.run(&["--model", "gpt-6"]).exits(0);
    let input = model.requests(TASK).pop().unwrap().body["input"].take();
    assert_eq!([&input[2], &input[3]], [&thought, &said]);
    assert_eq!([&input[5]["type"], &input[6]["type"]], ["function_call", "function_call_output"]);
    assert_eq!(input[5]["call_id"], input[6]["call_id"]);
}

#[test]
fn a_request_is_repeated_only_where_that_can_help() {
    let advised = |status, advice| Reply::error(status, "No.").header("x-should-retry", advice);
    let filtered =
        response("incomplete", "incomplete_details", json!({"reason": "content_filter"}));
    for (reply, requests, words) in [
        (failed("server_error"), 4, "No."),
        (failed("invalid_prompt"), 1, "No."),
        (filtered, 1, "the model stopped: content_filter"),
        (advised(500, "false"), 1, "No."),
        (advised(400, "true"), 4, "No."),
    ] {
        let (project, model) = set_up(json!({}));
        model.always(TASK, reply);
        project.run(&["--model", "gpt-6"]).exits(1).says(words);
        assert_eq!(model.requests(TASK).len(), requests, "{words}");
    }
}

#[test]
fn a_full_window_is_trimmed_however_it_is_reported() {
    let stop = json!({"stop_reason": "model_context_window_exceeded"});
    let filled = [json!({"type": "message_delta", "delta": stop}), json!({"type": "message_stop"})];
    for (name, too_long) in [
        ("gpt-6", failed("context_length_exceeded")),
        ("medium", Reply::events(filled)),
        ("small", Reply::status(413, "<h1>Too large</h1>")),
    ] {
        let (project, model) = set_up(json!({}));
        model.on(TASK, [Reply::bash("seq 5000; echo x > plan.md"), too_long, Reply::text("Done.")]);
        project.run(&["--model", name]).exits(0);
        assert!(model.requests(TASK)[2].tool_results()[0].len() < 400, "{name}");
    }
}

#[test]
fn ollamas_context_is_asked_for_and_never_overrun_in_silence() {
    let says = |text: &str, prompt_tokens: u32| {
        let choice = json!({"index": 0, "delta": {"content": text}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 1});
        let chunk = json!({"system_fingerprint": "fp_ollama", "choices": [choice], "usage": usage});
        Reply::status(200, format!("data: {chunk}\n\ndata: [DONE]\n\n"))
    };
    let (project, model) = set_up(json!({}));
    let print = Reply::bash("seq 5000; echo x > plan.md");
    model.on(TASK, [says("Later.", 100), print, says("Done.", 4096)]);
    project.run(&[]).exits(1).says("OLLAMA_CONTEXT_LENGTH");
    assert!(model.requests(TASK)[2].tool_results()[0].len() < 400);
}
