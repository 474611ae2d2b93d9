//! The real Codex with one of its own models, which call every tool from a script.

use piflow_testkit::Reply;
use serde_json::json;

use super::{assert_ended, in_run, with_real_programs, writing};

const FLAGS: [&str; 4] = ["--executor", "codex", "--model", "gpt-6.3-astra"];

#[test]
#[ignore = "needs codex"]
fn is_told_of_the_hosted_tools_and_has_no_subagents() {
    let (project, model) = with_real_programs();
    let tools = json!({"tools": {"allow": ["bash", "submit_result"]}});
    project.node("a", writing("Go.", "a.md", tools));
    let submit = Reply::submit(json!({"node": "a", "status": "ok", "summary": "From a script."}));
    model.on("Go.", [Reply::write("a.md", "x"), submit, Reply::text("Done.")]);

    project.run(&FLAGS).exits(0);
    assert_ended(&project, "a", "ok", "From a script.");
    let first = &model.requests("")[0];
    assert!(first.tools().contains(&"exec") && !first.tools().contains(&"spawn_agent"));
    assert!(first.mentions("mcp__piflow__submit_result"));
}

#[test]
#[ignore = "needs codex"]
fn without_a_shell_it_gets_file_tools_that_keep_to_the_contract() {
    for flags in [&FLAGS[..], &FLAGS[..2]] {
        let (project, model) = with_real_programs();
        project.write("private.txt", "out of scope");
        project.node("a", writing("Go.", "a.md", json!({"tools": {"allow": ["read", "write"]}})));
        let write = Reply::call("write", json!({"path": "a.md", "content": "x"}));
        let read = Reply::call("read", json!({"path": project.root.join("private.txt")}));
        model.on("Go.", [write, read, Reply::text("Done.")]);

        project.run(flags).exits(0);
        assert_eq!(project.read(in_run("a.md")), "x");
        let last = model.requests("").pop().unwrap();
        assert!(last.mentions("Permission denied") && !last.mentions("out of scope"));
        assert!(last.mentions("does not bind them"));
        assert!(last.tool_schema("exec_command").is_none());
    }
}

#[test]
#[ignore = "needs codex"]
fn patches_files_only_for_a_node_that_has_tools_for_that() {
    for (allow, writes) in [("bash", true), ("submit_result", false)] {
        let (project, model) = with_real_programs();
        let contract = json!({"owns": ["out/**"]});
        project
            .node("a", json!({"prompt": "Go.", "tools": {"allow": [allow]}, "contract": contract}));
        let patch = json!("*** Begin Patch\n*** Add File: out/a.md\n+x\n*** End Patch\n");
        let done = Reply::returning(json!({"status": "ok"}));
        model.on("Go.", [Reply::call("apply_patch", patch), done]);

        project.run(&FLAGS).exits(0);
        assert_eq!(project.root.join(in_run("out/a.md")).exists(), writes);
    }
}

#[test]
#[ignore = "needs codex"]
fn a_refusal_is_an_error_and_an_empty_reply_is_not() {
    let content = json!([{"type": "refusal", "refusal": "Not that."}]);
    let item = json!({"type": "message", "id": "m", "role": "assistant", "content": content});
    let refusal = Reply::events([
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": "r", "status": "completed"}}),
    ]);
    for (last, status, words) in
        [(refusal, "error", "without a final reply"), (Reply::text(""), "ok", "")]
    {
        let (project, model) = with_real_programs();
        project.node("a", writing("Go.", "a.md", json!({})));
        model.on("Go.", [Reply::text("I will.").and(Reply::write("a.md", "half")), last]);
        project.run(&FLAGS[..2]);
        assert_ended(&project, "a", status, words);
    }
}
