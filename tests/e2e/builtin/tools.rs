//! The tools, in the jail.

use piflow_testkit::{API_KEY, Reply};
use serde_json::json;

use super::{TASK, planning, set, set_up};

#[test]
fn file_tools_keep_to_the_contract_and_say_what_it_allows() {
    let (project, model) = set_up(json!({}));
    project.write("private/a.txt", "out of scope");
    let (folder, file) = (project.root.join("private"), project.root.join("private/a.txt"));
    let edits = json!([{"oldText": "out", "newText": "in"}]);
    let calls = [
        Reply::call("read", json!({"path": file})),
        Reply::call("edit", json!({"path": file, "edits": edits})),
        Reply::call("grep", json!({"pattern": "scope", "path": folder})),
        Reply::call("find", json!({"pattern": "*", "path": folder})),
        Reply::call("ls", json!({"path": folder})),
        Reply::call("read", json!({"path": "/proc/self/environ"})),
        Reply::write(file.to_str().unwrap(), "changed"),
        Reply::write("other.md", "not mine"),
    ];
    model.on(TASK, calls.into_iter().reduce(Reply::and)).always(TASK, Reply::text("I cannot."));

    project.run(&[]).exits(1).says("other.md looks like a denied path: add it to contract.owns");
    assert_eq!(project.read("private/a.txt"), "out of scope");
    let results = model.requests(TASK)[1].tool_results();
    assert!(results.iter().all(|it| it.contains("Permission denied")), "{results:#?}");
    let (_, allowed) = results[7].split_once("may write only:").unwrap();
    assert!(allowed.contains("plan.md"), "{allowed}");
}

#[test]
fn no_tool_sees_the_key_even_without_the_jail() {
    for sandbox in ["local", "danger-full-access"] {
        let contract = json!({"artifacts": [], "env": ["OPENAI_API_KEY"]});
        let (mut project, model) = planning(json!({"contract": contract}));
        set(&mut project, "OPENAI_BASE_URL", &model.base_url());
        set(&mut project, "OPENAI_API_KEY", API_KEY);
        let done = Reply::returning(json!({"status": "ok"}));
        model.on(TASK, [Reply::bash("env"), done]);

        project.run(&["--model", "any", "--sandbox", sandbox]).exits(0);
        let environment = &model.requests(TASK)[1].tool_results()[0];
        assert!(environment.contains("PATH=") && !environment.contains("OPENAI_API_KEY"));
    }
}

#[test]
fn a_command_gives_bounded_output_and_its_failures_go_to_the_model() {
    let (project, model) = set_up(json!({"tools": {"allow": ["bash"]}}));
    let calls = [
        Reply::bash("seq 300000"),
        Reply::bash("wc -l < \"$TMPDIR\"/output-*"),
        Reply::bash("echo wrong >&2; exit 3"),
        Reply::call("bash", json!({"command": "sleep 600", "timeout": 0.1})),
        Reply::call("bash", json!("ls")),
        Reply::write("plan.md", "with a tool that it lacks"),
        Reply::bash("echo x > plan.md"),
    ];
    model.on(TASK, calls).on(TASK, [Reply::text("Done.")]);

    project.run(&[]).exits(0);
    let results = model.requests(TASK).pop().unwrap().tool_results();
    assert!(results[0].len() < 52_000 && results[0].ends_with("300000\n"));
    let expected = [
        "300000",
        "wrong\n\nThe command exited with status 3.",
        "stopped after 0.1 s",
        "not one valid JSON object",
        "no tool `write`",
    ];
    for (result, words) in results[1..].iter().zip(expected) {
        assert!(result.contains(words), "{result}");
    }
}
