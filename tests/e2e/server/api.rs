//! Starting, following and steering runs over HTTP.

use serde_json::{Value, json};

use super::{HANGING, NOTING, Site, assert_has};
use crate::project::wait_until;

const SCAN: &str = r#"flow:
  name: weekly-scan
  version: 1
  trigger: manual
  trigger_config: { command: /scan, cron: "0 9 * * 1", webhook_path: "" }
  context_schema:
    - { name: topic, type: string, required: true }
    - { name: time_budget, type: "enum[quick,deep]", default: deep }
  tool_allowlist: [skill.note, skill.telegram-draft-for-review]
  steps:
    - id: research
      tool: skill.note
      args: { summary: "{{ctx.topic}}", time_budget: "{{ctx.time_budget}}" }
    - id: draft
      tool: skill.telegram-draft-for-review
      args:
        draft_text: "{{research.output.summary}}"
        destination_chat_id: "{{ctx.original_chat_id}}"
      depends_on: [research]
      on_error: log_and_continue
"#;

#[test]
fn a_dry_run_leaves_its_steps_in_the_state_view_and_calls_nothing() {
    let mut site = Site::new();
    site.write("flows/scan.yaml", SCAN);
    site.boot(&[]);
    let run = site.post("/api/flows/weekly-scan/run?dry_run=true&wait=true", json!({"topic": "x"}));
    let run = run.is(200);
    assert_eq!(
        (&run["status"], &run["context"]["time_budget"]),
        (&json!("completed"), &json!("deep"))
    );
    let view = site.json(".harness/dispatcher_state.json");
    let steps = view[run["run"].as_str().unwrap()]["step_state"].as_object().unwrap();
    assert_eq!(Vec::from_iter(steps.values().map(|it| &it["status"])), ["skipped_dry_run"; 2]);

    site.post("/api/flows/scan/run?dryrun=true", json!({"topic": "x"})).is(400);
    let mistakes = site.post("/api/flows/scan/run", json!({"time_budget": 1, "tpic": "x"})).is(422);
    assert_eq!(mistakes["mistakes"].as_array().unwrap().len(), 3, "{mistakes}");
    assert_eq!((site.runs().len(), site.notes()), (1, json!([])));
}

#[test]
fn a_flow_that_does_not_load_is_listed_with_its_line_and_cannot_be_triggered() {
    let mut site = Site::new();
    let named = |name| SCAN.replace("weekly-scan", name);
    site.write("flows/barred.yaml", named("barred").replace("[skill.note, ", "["));
    site.write("flows/odd.yaml", named("odd").replace("log_and_continue", "shrug"));
    site.write("flows/good.yaml", named("good"));
    site.boot(&[]);
    for (name, line, cause) in [("barred", 12, "tool_allowlist"), ("odd", 20, "shrug")] {
        let flow = site.listed(name);
        assert_eq!(
            (&flow["runnable"], &flow["diagnostics"][0]["line"]),
            (&json!(false), &json!(line))
        );
        let refusal = site.post(&format!("/api/flows/{name}/run"), json!({"topic": "x"})).is(422);
        assert_has(&refusal["error"], &format!("{name}.yaml:{line}:"));
        assert_has(&refusal["error"], cause);
    }
    site.post("/api/flows/absent/run", json!({})).is(404);
    assert_eq!((&site.listed("good")["runnable"], site.runs().len()), (&json!(true), 0));
}

#[test]
fn versions_are_kept_and_a_broken_edit_leaves_the_last_good_one_active() {
    let mut site = Site::new();
    let version = |n: u32| {
        format!("\n  version: {n}\n  steps: [{{id: a, tool: skill.note, args: {{n: {n}}}}}]")
    };
    site.flow("main", &version(1));
    site.boot(&[]);
    site.flow("main", &version(2));
    wait_until("it is reloaded", || site.listed("main")["versions"] == json!([1, 2]));
    site.write("flows/main.yaml", "flow: [");
    wait_until("it is found broken", || site.listed("main")["diagnostics"] != json!([]));
    site.post("/api/flows/main/run?wait=true", json!({})).is(200);
    site.boot(&[]);
    site.post("/api/flows/main/versions/1/run?wait=true", json!({})).is(200);
    site.post("/api/flows/main/run?wait=true", json!({})).is(200);
    site.post("/api/flows/main/versions/3/run", json!({})).is(404);
    assert_eq!(site.notes(), json!([2, 1, 2]));

    std::fs::remove_file(site.root.join("flows/main.yaml")).unwrap();
    wait_until("it is gone", || site.listed("main").is_null());
    site.post("/api/flows/main/versions/1/run", json!({})).is(404);

    // A new file of that name does not bring the withdrawn flow back.
    site.write("flows/main.yaml", "flow: [");
    site.boot(&[]);
    site.post("/api/flows/main/run", json!({})).is(422);
    site.flow("main", &version(1));
    site.boot(&[]);
    site.post("/api/flows/main/run?wait=true", json!({})).is(200);
    assert_eq!(site.notes(), json!([2, 1, 2, 1]));
}

#[test]
fn a_template_runs_and_after_a_failure_resumes_as_it_is_now() {
    let mut site = Site::new();
    site.task("greet", &[], "echo {{arg.who}} > greet.txt").task("ship", &["greet"], "exit 1");
    site.boot(&[]);
    assert_eq!(site.get("/api/workflows")["workflows"][0]["input"]["required"], json!(["who"]));
    assert_has(site.post("/api/workflows/demo/run", json!({})).is(422), "who");
    let run = site.trigger("workflows/demo", json!({"who": "Ada"}));
    site.reaches(&run, "failed");

    site.task("ship", &["greet"], "cp greet.txt ship.txt");
    let mut report = Value::Null;
    wait_until("the edit is loaded and run", || {
        report = site.post(&format!("/api/runs/{run}/resume?wait=true"), json!({})).is(200);
        report["status"] == "completed"
    });
    assert_eq!(report["nodes"]["greet"]["status"], "reused");
    assert_eq!(site.read(format!("{}/ship.txt", report["folder"].as_str().unwrap())), "Ada\n");
    site.post(&format!("/api/runs/{run}/resume"), json!({})).is(409);
}

#[test]
fn the_servers_model_reaches_a_template_and_one_that_a_flow_calls() {
    let mut site = Site::new();
    site.stub_agent(
        r#"case $MODEL in *tiny) echo > a.txt; say Done;; *) fail '400: which?';; esac"#,
    );
    site.agent_task("a", &[], json!({}));
    site.flow("main", "\n  steps: [{id: a, tool: workflow.demo}]");
    site.boot(&["--model", "tiny"]);
    for source in ["workflows/demo", "flows/main"] {
        let report = site.post(&format!("/api/{source}/run?wait=true"), json!({})).is(200);
        assert_eq!(report["status"], "completed", "{report}");
    }
}

#[test]
fn runs_come_in_pages_and_their_events_resume_by_id() {
    let mut site = Site::new();
    site.flow("main", NOTING);
    site.boot(&[]);
    let runs = ["a", "b", "c"].map(|n| site.trigger("flows/main", json!({"n": n})));
    let events = |headers: &[(&str, &str)]| {
        let route = format!("GET /api/runs/{}/events", runs[0]);
        site.client().call(&route, headers, "").unwrap().body
    };
    let all = events(&[]);
    let (first, rest) = all.split_once("\n\n").unwrap();
    assert_has(rest.trim_end().rsplit("\n\n").next().unwrap(), r#""status":"completed""#);
    let id = first.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
    assert_eq!(events(&[("Last-Event-ID", id)]), rest);

    runs.iter().for_each(|run| drop(site.reaches(run, "completed")));
    let page = site.get("/api/runs?limit=2");
    let last = site.get(&format!("/api/runs?limit=2&cursor={}", page["next"].as_str().unwrap()));
    let listed = [&page, &last].into_iter().flat_map(|it| it["runs"].as_array().unwrap());
    let listed: Vec<_> = listed.map(|it| it["run"].as_str().unwrap()).collect();
    assert!(listed.len() == 3 && runs.iter().all(|run| listed.contains(&run.as_str())));
    assert_eq!(last["next"], Value::Null);
    assert_eq!(site.get("/api/runs?status=failed")["runs"], json!([]));
    assert_eq!(site.get("/api/runs?status=Completed")["runs"].as_array().unwrap().len(), 3);
    site.client().call("GET /api/runs?status=done", &[], "").unwrap().is(422);
}

#[test]
fn the_kill_switch_holds_runs_between_steps_and_a_cancelled_one_goes_no_further() {
    let mut site = Site::new();
    site.flow("main", HANGING);
    site.boot(&[]);
    let [held, cancelled] = [(); 2].map(|()| site.trigger("flows/main", json!({})));
    wait_until("both are at work", || site.notes() == json!(["hang", "hang"]));
    site.post(&format!("/api/runs/{cancelled}/cancel"), json!({})).is(200);
    site.post("/api/pause", json!({})).is(200);
    site.mend();
    assert_eq!(site.reaches(&held, "paused")["steps"]["a"]["status"], "completed");
    site.boot(&[]);
    site.reaches(&held, "paused");
    site.post("/api/unpause", json!({})).is(200);
    site.notes_become(json!(["hang", "hang", "second"]));
    site.reaches(&cancelled, "cancelled");
}

#[test]
fn an_event_starts_each_listener_once() {
    let mut site = Site::new();
    site.flow("main", "\n  steps: [{id: a, tool: skill.note, args: {n: news}, emit: found}]");
    let listener = format!("\n  trigger: event\n  trigger_config: {{event: found}}{NOTING}");
    site.flow("left", &listener).flow("right", &listener);
    site.boot(&[]);
    site.trigger("flows/main", json!({}));
    site.notes_become(json!(["news", "news", "news"]));
    assert_eq!(site.runs().len(), 3);
}

#[test]
fn no_answer_shows_a_variable_that_a_flow_or_its_server_uses() {
    let mut site = Site::new();
    let mut stub = site.stub.definition("normal");
    stub["env"] = json!({"STUB_TOKEN": "${VAULT_WORD}"});
    site.serve(stub);
    site.set("VAULT_WORD", "the-servers-own-word").set("FLOW_WORD", "the-flows-own-word");
    site.flow(
        "main",
        "
        steps:
          - {id: a, tool: skill.note, args: {n: '{{env.FLOW_WORD}}'}}
          - {id: b, tool: mcp.stub.reveal}",
    );
    site.boot(&[]);
    let report = site.post("/api/flows/main/run?wait=true", json!({})).is(200);
    assert_eq!(
        (&report["status"], site.notes()),
        (&json!("completed"), json!(["the-flows-own-word"]))
    );
    assert!(!report.to_string().contains("own-word"), "{report}");
}
