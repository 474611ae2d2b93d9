//! A run ends on Temporal as it does here.

use piflow_testkit::mcp::StdioStub;
use piflow_testkit::served::{Client, SERVER_TOKEN, Served};
use piflow_testkit::{Reply, install_stub_pi};
use serde_json::{Value, json};

use super::{Fleet, files, write_flow, write_skill, writing};
use crate::examples::{SHIP_CHANGE_AGENT, commit, repository, with_key};
use crate::project::{Output, Project, RUN, TEMPLATE, sh, wait_until};

/// What each node came to, and the promoted values.
fn state(project: &Project, run: &str) -> Value {
    let report = project.json(format!("{run}/.pi/run.json"));
    let nodes = report["nodes"].as_object().unwrap().iter();
    let nodes: Vec<_> = nodes.map(|(id, it)| json!([id, it["status"], it["artifacts"]])).collect();
    let mut channels = std::fs::read(project.root.join(run).join(".pi/state.json"))
        .map_or(json!({}), |text| serde_json::from_slice(&text).unwrap());
    // It holds the times of the questions.
    channels.as_object_mut().unwrap().remove("__checkpoints__");
    let text = json!({"ok": report["ok"], "nodes": nodes, "channels": channels}).to_string();
    serde_json::from_str(&text.replace(project.root.to_str().unwrap(), "PROJECT")).unwrap()
}

#[test]
#[ignore = "needs temporal and weed"]
fn the_fix_loop_example_ends_with_the_same_files_and_state() {
    let mut fleet = Fleet::with_s3();
    let model = with_key(&mut fleet.machine);
    let fleet = fleet.with_workers(2, &[]);
    model.answer("Make the tests pass in ", |request| {
        let prompt = request.prompt();
        let workspace = prompt.split_once("tests pass in ")?.1.split_once(". They run")?.0;
        let answer = if prompt.contains("wanted 42, got 41") { 42 } else { 41 };
        Some(match request.turn() {
            0 => Reply::bash(format!(
                "echo {answer} > notes.md; cd '{workspace}'; echo {answer} > src/answer; rm -f src/old"
            )),
            _ => Reply::text("Done."),
        })
    });
    let flags = ["--arg", "test=sh tests/answer.sh"];
    let [mut here, there] = [(); 2].map(|()| {
        let project = repository("fix-tests");
        let test =
            "grep -q 42 src/answer || { echo \"wanted 42, got $(cat src/answer)\"; exit 1; }";
        project.write("src/answer", "0\n").write("src/old", "").write("tests/answer.sh", test);
        commit(&project, "A", "2020-01-01");
        project
    });
    here.env = fleet.machine.env.clone();
    here.run(&flags).exits(0);
    fleet.run(&there, &flags).exits(0);

    assert_eq!(there.read("src/answer"), "42\n");
    assert_eq!(there.record("verify")["status"], "blocked");
    assert_eq!(files(&there.root), files(&here.root));
    assert_eq!(state(&there, RUN), state(&here, RUN));
    there.piflowctl(&["logs", RUN, "--node", "fix"]).exits(0).says("src/answer");
    there.piflowctl(&["status", RUN]).exits(0).says("completed");

    let requests = model.requests("Make the tests pass").len();
    fleet.run(&there, &flags).exits(0);
    assert_eq!(there.record("fix")["status"], "reused");
    assert_eq!(model.requests("Make the tests pass").len(), requests);
}

#[test]
#[ignore = "needs temporal and weed"]
fn a_run_with_git_a_judge_and_a_person_can_go_on_locally() {
    let mut fleet = Fleet::with_s3();
    let path = install_stub_pi(&fleet.machine.home.join("bin"), SHIP_CHANGE_AGENT);
    fleet.machine.env = vec![("PATH".into(), path)];
    fleet.machine.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    let fleet = fleet.with_workers(2, &[]);
    let mut project = repository("ship-change");
    commit(project.write("src/answer", "0\n").write("README", "r"), "A", "2020-01-01");

    let flags = ["--no-wait", "--arg", "task=Answer 42", "--arg", "test=sh tests/t.sh"];
    fleet.run(&project, &flags).exits(3).says("Apply it");
    assert_eq!(project.read("src/answer"), "0\n");
    project.piflowctl(&["reply", RUN, "approve", "yes"]).exits(0).says("--temporal 127.0.0.1:");
    fleet.run(&project, &flags).exits(0);
    assert_eq!(project.read("src/answer"), "42\n");
    assert_eq!(project.record("plan")["status"], "reused");

    project.env = fleet.machine.env.clone();
    project.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    project.run(&flags).exits(0);
    let nodes = project.json(format!("{RUN}/.pi/run.json"))["nodes"].clone();
    assert!(nodes.as_object().unwrap().values().all(|it| it["status"] != "ok"), "{nodes:#}");
}

fn flow_project() -> Project {
    let project = Project::new();
    project.piflowctl(&["init", "morning-briefing"]).exits(0);
    let server = StdioStub::install(&project.home.join("server")).definition("normal");
    project.write(".mcp.json", json!({"mcpServers": {"stub": server}}).to_string());
    project.node("shout", writing("shout", &[], "echo {{arg.word}} | tr a-z A-Z"));
    write_skill(&project, "note", "echo kept > note.txt; echo noted");
    write_skill(&project, "recall", "cat note.txt");
    let read = json!({"path": "{{shout.output.artifacts.0}}"});
    let steps = json!([
        {"id": "say", "tool": "mcp.stub.echo", "args": {"text": "hello"}},
        {"id": "file", "tool": "skill.tickets", "for_each": ["one", "two"],
         "args": {"subcommand": "new", "title": "{{say.output}} {{item}}"}},
        {"id": "note", "tool": "skill.note", "queue": "other"},
        {"id": "shout", "tool": "workflow.demo", "args": {"word": "{{say.output}}"}, "queue": "other"},
        {"id": "read", "tool": "mcp.stub.read_file", "args": read},
        {"id": "recall", "tool": "skill.recall", "emit": "recalled"},
        {"id": "draft", "tool": "skill.telegram-draft-for-review",
         "args": {"draft_text": "{{read.output}} {{recall.output}}"}},
    ]);
    write_flow(&project, "tour", steps);
    let listener = "flow:\n  name: heard\n  description: A test\n  trigger: event\n  \
        trigger_config: {event: recalled}\n  tool_allowlist: [skill.tickets]\n  steps:\n    \
        - {id: file, tool: skill.tickets, args: {subcommand: new, title: heard}}\n";
    project.write("flows/heard.yaml", listener);
    project
}

#[test]
#[ignore = "needs temporal and weed"]
fn a_flow_ends_with_the_same_files_and_state() {
    let fleet = Fleet::with_s3().with_workers(1, &[]).with_workers(1, &["--queue", "other"]);
    let (here, there) = (flow_project(), flow_project());
    let run = ".harness/runs/one";
    let tour = |project: &Project, piflowctl: &dyn Fn(&[&str]) -> Output| {
        let args = ["run", "tour", "--run", "one", "--no-wait"];
        piflowctl(&args).exits(3).says("HELLO");
        project.piflowctl(&["reply", "one", "draft", "approve"]).exits(0);
        piflowctl(&args).exits(0);
        project.piflowctl(&["audit", "verify"]).exits(0);
        let lines = |name| {
            let text = project.read(format!(".harness/{name}.jsonl"));
            text.lines().map(|it| serde_json::from_str(it).unwrap()).collect::<Vec<Value>>()
        };
        let audit: Vec<_> =
            lines("swarm").iter().map(|it| json!([it["type"], it["step_id"]])).collect();
        let drafts: Vec<_> = lines("outbox").iter().map(|it| it["draft_text"].clone()).collect();
        let tickets = files(&project.root.join("tickets"));
        (files(&project.root.join(run)), tickets, state(project, run), audit, drafts)
    };
    let local = tour(&here, &|args| here.piflowctl(args));
    let remote = tour(&there, &|args| fleet.piflowctl(&there, args));
    assert_eq!(remote, local);
    assert_eq!((remote.1.len(), &remote.4[..]), (3, &[json!("HELLO kept")][..]));
    assert_eq!((fleet.takers("note")[0], fleet.takers("recall")[0]), (1, 0));
}

#[test]
#[ignore = "needs temporal"]
fn an_agent_skill_and_the_question_of_an_inner_run_move_between_workers() {
    let mut fleet = Fleet::start(&[]);
    let agent = r#"returns "{\"word\": \"$(cat "$SKILL/word")\"}""#;
    let path = install_stub_pi(&fleet.machine.home.join("bin"), agent);
    fleet.machine.env = vec![("PATH".into(), path)];
    fleet.add_worker(&[]);
    let project = Project::new();
    project
        .write(
            "skills/choose/SKILL.md",
            "---\nname: choose\ndescription: Chooses\n---\nChoose a word.",
        )
        .write("skills/choose/word", "chosen");
    project.node("first", writing("first", &[], "echo {{arg.word}} $(date +%N)"));
    project.node(
        "ask",
        json!({"deps": ["first"], "checkpoint": {"kind": "confirm", "prompt": "Go?"}}),
    );
    project.node("last", writing("last", &["ask"], "cat first.txt"));
    let steps = json!([
        {"id": "choose", "tool": "skill.choose"},
        {"id": "inner", "tool": "workflow.demo", "args": {"word": "{{choose.output.word}}"}},
    ]);
    write_flow(&project, "outer", steps);
    let args = ["run", "outer", "--run", "one", "--no-wait"];
    fleet.piflowctl(&project, &args).exits(3).says("Go?");
    let first = project.read(".harness/runs/one/inner/first.txt");
    assert!(first.starts_with("chosen "), "{first}");

    fleet.add_worker(&[]);
    fleet.workers[0].kill();
    project.piflowctl(&["reply", "one", "inner.ask", "yes"]).exits(0);
    fleet.piflowctl(&project, &args).exits(0);
    assert_eq!(project.read(".harness/runs/one/inner/last.txt"), first);
}

#[test]
#[ignore = "needs temporal and weed"]
fn files_keep_their_kind_and_size_and_no_secret_reaches_temporal() {
    const SECRET: &str = "an-invented-deploy-token";
    let mut fleet = Fleet::with_s3();
    fleet.machine.env.push(("DEPLOY_TOKEN".into(), SECRET.into()));
    let fleet = fleet.with_workers(1, &[]).with_workers(1, &["--queue", "other"]);
    let project = Project::new();
    let make = "cd out; head -c 20000000 /dev/urandom > big; cksum < big > sum; ln -s big link; \
        mkdir empty; echo 'echo ran' > tool; chmod +x tool; \
        printf '{\"token\": \"%s\", \"path\": \"%s\"}' $DEPLOY_TOKEN $PWD/sum > 'v é.json'";
    let promote = |to| json!({"transform": {"kind": "promote", "from": format!("out/v é.json:{to}"), "to": to}});
    let contract = json!({"owns": ["out/**"], "env": ["DEPLOY_TOKEN"]});
    project.node(
        "make",
        json!({"contract": contract, "op": [sh(make), promote("token"), promote("path")]}),
    );
    let check = "test -d out/empty -a -L out/link && cksum < out/link | cmp - {{state.path}} && \
        echo {{state.token}} {{arg.word}} $(out/tool)";
    let mut check = writing("check", &["make"], check);
    check["queue"] = json!("other");
    project.node("check", check);
    fleet.run(&project, &["--arg", "word=a-private-argument"]).exits(0);

    assert_eq!(
        project.read(format!("{RUN}/check.txt")),
        format!("{SECRET} a-private-argument ran\n")
    );
    project.shell(&format!("cd {RUN}/out; cksum < link | cmp - sum; ./tool; test -d empty"));
    let path = &project.json(format!("{RUN}/.pi/state.json"))["path"];
    assert_eq!(*path, json!(project.root.join(RUN).join("out/sum")));

    let id = fleet.workflows()[0]["execution"]["workflowId"].as_str().unwrap().to_owned();
    let shown = ["workflow", "show", "--workflow-id", &id, "--detailed"];
    let history = fleet.temporal.ask(&shown).unwrap();
    assert!(history.contains("check#") && history.contains("piflow-stored"), "{history}");
    let database = files(&fleet.machine.root.join("temporal")).into_values().collect::<String>();
    assert!(database.contains("check#"));
    for private in [SECRET, "a-private-argument", "urandom", piflow_testkit::fleet::S3_SECRET] {
        assert!(!database.contains(private), "{private}");
    }
}

#[test]
#[ignore = "needs temporal"]
fn the_jail_retries_and_folds_work_across_workers() {
    let fleet = Fleet::start(&[]).with_workers(2, &["--slots", "2"]);
    let project = Project::new();
    project.write("named/in.txt", "in").write("unnamed.txt", "stays behind");
    let seed = "echo '{}' > all.json; echo '[1]' > part.json";
    project
        .node("seed", json!({"contract": {"owns": ["all.json", "part.json"]}, "op": [sh(seed)]}));
    for id in ["a", "b", "c", "d"] {
        let fold = json!({"fold": {"from": "part.json", "to": "all.json", "into": id}});
        let merge = json!({"transform": {"kind": "merge", "ops": [fold]}});
        project.node(id, json!({"deps": ["seed"], "op": [sh("sleep 0.3"), merge]}));
    }
    let mut stray = writing("stray", &["a"], "cat {{WORKSPACE}}/named/in.txt && cat part.json");
    stray["contract"]["readScope"] = json!(["{{WORKSPACE}}/named"]);
    stray["retries"] = json!(1);
    project.node("stray", stray);
    fleet.run(&project, &[]).exits(1).says("Permission denied");

    let folded = project.json(format!("{RUN}/all.json"));
    assert_eq!(folded, json!({"a": [1], "b": [1], "c": [1], "d": [1]}));
    assert!(project.read(format!("{RUN}/.pi/nodes/stray/attempt-2/op-1.log")).contains("in"));
    let stored = files(&fleet.machine.root.join("store")).into_values().collect::<Vec<_>>();
    assert!(stored.iter().any(|it| it == "in") && !stored.iter().any(|it| it == "stays behind"));
}

#[test]
#[ignore = "needs temporal"]
fn the_server_hands_its_runs_to_the_workers() {
    let fleet = Fleet::start(&[]).with_workers(1, &[]);
    let project = Project::new();
    project.node("first", writing("first", &[], "echo {{arg.word}}"));
    project.node(
        "ask",
        json!({"deps": ["first"], "checkpoint": {"kind": "confirm", "prompt": "Go?"}}),
    );
    project.node("last", writing("last", &["ask"], "cat first.txt"));
    let mut serve = fleet.command(&project, &["serve"]);
    let served = Served::start(serve.env("PIFLOW_TOKEN", SERVER_TOKEN)).unwrap();
    let mut client = Client::connect(&served.address).unwrap();
    let mut call = |route: &str, body: &str| client.call(route, &[], body).unwrap();

    let started = call("POST /api/workflows/demo/run", r#"{"word": "served"}"#).is(202);
    let folder = project.root.join(TEMPLATE).with_file_name("runs");
    let folder = folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let run = folder.file_name().unwrap().to_str().unwrap();
    assert!(started.to_string().contains(run), "{started}");
    wait_until("it asks", || folder.join(".pi/checkpoints/ask.json").exists());
    call(&format!("POST /api/runs/{run}/reply"), r#"{"value": "yes"}"#).is(200);
    wait_until("it ends", || {
        call(&format!("GET /api/runs/{run}"), "").body.contains("\"completed\"")
    });
    assert_eq!(project.read(folder.join("last.txt")), "served\n");
    assert_eq!(fleet.takers("last"), [0]);
}
