//! Green means that this attempt did the work.

use serde_json::json;

use crate::project::{Project, RUN, TEMPLATE};
use crate::steering::WAIT;

#[test]
fn a_missing_artifact_blocks_and_stops_the_run() {
    let project = Project::new();
    project.task("draft", &[], "true").task("post", &["draft"], "echo > post.txt");
    project.run(&[]).exits(1).says("the artifact `draft.txt` is missing").says("piflowctl logs");
    assert_eq!(project.statuses(), "draft:blocked post:pending");
    assert!(!project.has_artifact("draft.txt"), "the file made for the jail is gone");
}

#[test]
fn an_empty_file_counts_and_a_leftover_does_not() {
    let project = Project::new();
    project.task("empty", &[], ": > empty.txt").task("stale", &[], "true");
    project.write(format!("{RUN}/stale.txt"), "from somewhere else");
    project.run(&["--keep-going"]).exits(1).says("`stale.txt` is a leftover");
    assert_eq!(project.statuses(), "empty:ok stale:blocked");
    assert_eq!(project.artifact("stale.txt"), "from somewhere else");
}

#[test]
fn an_untouched_skeleton_does_not_count() {
    let mut project = Project::new();
    project.stub_agent("if prompt_has 'Task keen'; then echo more >> keen.txt; fi; say Done");
    project.write("skeleton.md", "# Title\n");
    for id in ["idle", "keen"] {
        let seed = json!([{"from": "{{WORKSPACE}}/skeleton.md", "to": format!("{id}.txt")}]);
        project.agent_task(id, &[], json!({"hooks": {"seed": seed}}));
    }
    project.run(&[]).exits(1).says("`idle.txt` is still the seeded skeleton");
    assert_eq!(project.statuses(), "idle:blocked keen:ok");
}

#[test]
fn self_reports_are_honoured_in_any_case() {
    let mut project = Project::new();
    project.stub_agent(
        r#"for word in BLOCKED Done partial; do if prompt_has "Task $(echo $word | tr A-Z a-z)"; then
             echo > $(echo $word | tr A-Z a-z).txt; returns "{\"status\":\"$word\",\"summary\":\"so it is\"}"
           fi; done"#,
    );
    for id in ["blocked", "done", "partial"] {
        project.agent_task(id, &[], json!({}));
    }
    project.run(&[]).exits(1).says("the agent reports that it is blocked: so it is");
    assert_eq!(project.statuses(), "blocked:blocked done:ok partial:gap");
}

#[test]
fn a_required_return_has_to_be_there_and_fit_its_schema() {
    let mut project = Project::new();
    project.stub_agent(r#"if prompt_has Mute; then say Hello; else returns '{"rows":"many"}'; fi"#);
    project.node("mute", json!({"prompt": "Mute."}));
    let schema = json!({"type": "object", "properties": {"rows": {"type": "integer"}}});
    project.node("odd", json!({"prompt": "Count.", "return": schema}));
    project.run(&[]).exits(1).says("without a return").says("the return violates its schema");
    assert_eq!(project.statuses(), "mute:error odd:blocked");
}

#[test]
fn a_hanging_gate_is_killed_at_the_time_limit() {
    let project = Project::new();
    let gates = json!([{"type": "execution", "cmd": "sleep", "args": ["600"]}]);
    project.task_with("build", &[], "echo > build.txt", json!({"timeoutMs": 1000, "gates": gates}));
    project.run(&[]).exits(1).says("`sleep 600` timed out");
    assert_eq!(
        (project.statuses(), &project.record("build")["killedTimeout"]),
        ("build:error".into(), &json!(true))
    );
    assert_eq!(piflow_testkit::processes_in(&project.root), [0u32; 0]);
}

#[test]
fn a_link_out_of_the_scopes_is_neither_an_artifact_nor_read_for_a_later_node() {
    let project = Project::new();
    project.write("private.json", r#"{"pin": 4711}"#);
    let owns = |artifact: &str| json!({"owns": ["out/**"], "artifacts": [artifact]});
    let link = "ln -s {{WORKSPACE}}/private.json out/a.json";
    project.task_with("first", &[], link, json!({"contract": owns("out/a.json")}));
    project.run(&[]).exits(1).says("the link `out/a.json` leads outside");

    project.task_with(
        "first",
        &[],
        &format!("{link}; echo > out/b"),
        json!({"contract": owns("out/b")}),
    );
    let promote = json!({"promote": [{"from": "out/a.json:pin", "to": "pin"}]});
    project.node("second", json!({"deps": ["first"], "hooks": promote}));
    project.run(&[]).exits(1).says("cannot promote `pin`: the link `out/a.json` leads outside");
}

#[test]
fn a_change_outside_a_glob_is_undone_and_blocks() {
    let project = Project::new();
    project.task_with(
        "data",
        &[],
        "echo 1 > out/data.csv",
        json!({"contract": {"artifacts": ["out/data.csv"]}}),
    );
    let contract = json!({"owns": ["out/*.md"], "artifacts": ["out/a.md"]});
    let script = "echo a > out/a.md; echo 2 > out/data.csv; echo > out/new.csv";
    project.task_with("text", &["data"], script, json!({"contract": contract}));
    project.run(&[]).exits(1).says("it changed `out/data.csv` and 1 more, outside its `owns`");
    assert_eq!(
        (project.artifact("out/data.csv"), project.has_artifact("out/new.csv")),
        ("1".into(), false)
    );
    assert_eq!(project.artifact(".pi/nodes/text/attempt-1/outside-owns/out/data.csv"), "2");
}

#[test]
fn state_cannot_steer_a_path_out_of_its_folder() {
    let project = Project::new();
    let promote =
        json!([{"transform": {"kind": "promote", "from": "pick.txt:name", "to": "name"}}]);
    project.task_with(
        "pick",
        &[],
        r#"echo '{"name":"../../../../x"}' > pick.txt"#,
        json!({"op": promote}),
    );
    project.task_with(
        "use",
        &["pick"],
        "true",
        json!({"contract": {"owns": ["out/{{state.name}}/**"]}}),
    );
    project.run(&[]).exits(1).says("leads out of its folder");
}

#[test]
fn the_prompt_embeds_its_inputs_and_says_what_done_means() {
    let mut project = Project::new();
    project
        .stub_agent("echo > write.txt; say Done")
        .write(format!("{RUN}/brief.md"), "\u{feff}one\r\ntwo\r\n");
    project.agent_task("write", &[], json!({"inject": ["{{RUN}}/brief.md", "{{RUN}}/absent.md"]}));
    project.run(&[]).exits(0).says("the injected file `absent.md` is missing");
    let prompt = project.artifact(".pi/nodes/write/prompt.md");
    for part in [
        "1\tone\n     2\ttwo\n",
        "This file is missing.",
        "You have written",
        "fenced `json` block",
    ] {
        assert!(prompt.contains(part), "no {part:?} in {prompt}");
    }
    assert_eq!(prompt.matches("DRIVER-ARTIFACTS: write.txt").count(), 1);
}

#[test]
fn wrong_usage_stops_before_anything_runs() {
    let project = Project::new();
    project.task("greet", &[], "echo {{arg.name}} > greet.txt");
    project.run(&["--keep-gong"]).exits(2).says("--keep-going");
    project.run(&[]).exits(2).says("pass --arg name=VALUE");
    project.run(&["--arg=name=x", "--from", "gret"]).exits(2).says("did you mean `greet`?");
    project.run(&["--sandbox", "e2b"]).exits(2).says("`e2b` sandbox is not supported");
    project.piflowctl(&["run", TEMPLATE, "--run", "../up"]).exits(2);
    assert!(!project.root.join(".piflow/demo/runs").exists());
    project.run(&["--arg=name=a=b"]).exits(0);
    assert_eq!(project.artifact("greet.txt"), "a=b");
}

#[test]
fn a_misspelt_check_kind_refuses_the_run() {
    let project = Project::new();
    project.task_with(
        "a",
        &[],
        "echo > a.txt",
        json!({"checks": {"post": [{"kind": "non-emtpy", "path": "a.txt"}]}}),
    );
    project.run(&[]).exits(1).says("non-empty").says("node.json:");
    assert!(!project.has_artifact("a.txt"));
}

#[test]
fn eager_does_not_wait_for_an_unrelated_node_and_stages_does() {
    for (schedule, next) in [("eager", "ok"), ("stages", "pending")] {
        let project = Project::new();
        project.task("quick", &[], "echo > quick.txt").task("next", &["quick"], "echo > next.txt");
        project.task("slow", &[], &format!("{WAIT}; echo > slow.txt"));
        let run = project.start_run(&["--schedule", schedule]);
        project.wait_for("quick", "ok");
        project.wait_for("next", next);
        assert_eq!(project.record("slow")["status"], "running");
        project.release();
        run.finish().exits(0);
    }
}

#[test]
fn keep_going_finishes_the_branches_that_can() {
    let project = Project::new();
    project.task("bad", &[], "exit 3").task("good", &[], "echo > good.txt");
    project.task("x", &["bad"], "echo > x.txt").task("y", &["good"], "echo > y.txt");
    project.run(&["--keep-going"]).exits(1).says("exited with 3");
    assert_eq!(project.statuses(), "bad:blocked good:ok x:pending y:ok");
}

#[test]
fn output_is_shown_as_text_and_secrets_are_masked() {
    let mut project = Project::new();
    project.env.push(("DEMO_TOKEN".into(), "invented-0123456789".into()));
    let script = r#"printf '\033]0;title\007 %s\n' "$DEMO_TOKEN" >&2; exit 1"#;
    project.task_with("loud", &[], script, json!({"contract": {"env": ["DEMO_TOKEN"]}}));
    let (run, logs) = (project.run(&[]).exits(1), project.piflowctl(&["logs", "one"]).exits(0));
    let shown = [
        run.stdout,
        run.stderr,
        logs.stdout,
        project.artifact(".pi/run.json"),
        project.artifact(".pi/journal"),
    ];
    for text in shown {
        assert!(
            text.contains("***") && !text.contains("invented") && !text.contains('\x1b'),
            "{text}"
        );
    }
}

#[test]
fn status_looks_at_the_disk_again() {
    let project = Project::new();
    project.task("a", &[], "echo > a.txt").run(&[]).exits(0);
    project.piflowctl(&["status", RUN]).exits(0).says("1/1");
    std::fs::remove_file(project.root.join(RUN).join("a.txt")).unwrap();
    project.piflowctl(&["status", RUN]).exits(0).says("blocked").says("`a.txt` is missing");
}

#[test]
fn a_registry_cannot_aim_a_transform_at_another_nodes_file() {
    let project = Project::new();
    let registry =
        json!({"all": [{"id": "k", "projections": {"p": {"to": "data.txt", "copy": "a"}}}]});
    project.write(format!("{RUN}/registry.json"), registry.to_string());
    project.task("data", &[], r#"echo '{"a":1}' > data.txt"#);
    let hooks =
        json!({"registryProject": {"source": "data.txt", "mapRef": "registry.json", "key": "k"}});
    project.node("derive", json!({"deps": ["data"], "hooks": hooks}));
    project.run(&[]).exits(1).says("`data.txt` is not this node's to write");
    assert_eq!(project.artifact("data.txt"), r#"{"a":1}"#);
}

#[test]
fn a_scope_over_the_workspace_reaches_no_run_folder() {
    let project = Project::new();
    project.write("src/lib", "").write("out/earlier/result", "kept").task(
        "a",
        &[],
        "echo a > a.txt",
    );
    let script =
        "for file in a.txt ../earlier/result ../../src/lib; do echo b > $file; done; echo > b.txt";
    project.task_with("b", &["a"], script, json!({"contract": {"owns": ["{{WORKSPACE}}/**"]}}));
    std::fs::rename(project.root.join(TEMPLATE), project.root.join("flow")).unwrap();
    project.piflowctl(&["run", "flow", "--run", "now"]).exits(0);
    let contents =
        ["out/now/a.txt", "out/earlier/result", "src/lib"].map(|path| project.read(path));
    assert_eq!(contents, ["a\n", "kept", "b\n"]);
}

#[test]
fn a_project_may_be_the_home_folder() {
    let mut project = Project::new();
    project.home = project.root.clone();
    project.task("a", &[], "echo > a.txt").run(&[]).exits(0);
}
