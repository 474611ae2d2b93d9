//! `new`, `add-node`, `model`, `schema` and `completions`.

use serde_json::{Value, json};

use crate::project::{Output, Project, TEMPLATE};

impl Project {
    fn add_node(&self, flags: &str) -> Output {
        let flags = shlex::split(flags).unwrap();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        self.piflowctl(&[&["add-node", TEMPLATE], &flags[..]].concat())
    }

    fn authored(&self, id: &str) -> Value {
        self.json(format!("{TEMPLATE}/nodes/{id}/node.json"))
    }
}

#[test]
fn new_names_the_template_after_its_folder_and_schedules_it_eagerly() {
    let project = Project::new();
    project.piflowctl(&["new", TEMPLATE]).exits(0);
    assert_eq!(
        project.json(format!("{TEMPLATE}/meta.json")),
        json!({"id": "demo", "name": "demo", "description": "", "schedule": "eager"})
    );
    assert!(project.root.join(TEMPLATE).join("nodes").is_dir());

    project
        .piflowctl(&["new", "digest", "--name", "Digest", "--phase", "a", "--phase", "b"])
        .exits(0);
    let meta = project.json("digest/meta.json");
    assert_eq!(
        [&meta["id"], &meta["name"], &meta["phases"]],
        [&json!("digest"), &json!("Digest"), &json!(["a", "b"])]
    );
    project.piflowctl(&["new", "digest"]).exits(1).says("`name`, `phases`").says("--force");
}

#[test]
fn a_plain_node_gets_the_defaults() {
    let project = Project::new();
    project.add_node("--id draft").exits(0).says("write the task in").says("piflowctl new");
    let expected = json!({
        "id": "draft", "phase": "draft", "deps": [], "prompt": {"file": "prompt.md"},
        "contract": {"artifacts": [], "owns": ["out/**"], "readScope": ["{{RUN}}"]}
    });
    assert_eq!(
        project.read(format!("{TEMPLATE}/nodes/draft/node.json")),
        format!("{expected:#}\n")
    );
    assert!(!project.root.join(TEMPLATE).join("nodes/draft/prompt.md").exists());
}

#[test]
fn every_flag_reaches_its_field_and_the_template_loads() {
    let project = Project::new();
    project.piflowctl(&["new", TEMPLATE]).exits(0);
    project.write("shape.json", "{}");
    project.write(format!("{TEMPLATE}/nodes/make/task.md"), "Make it.");
    project.write(format!("{TEMPLATE}/nodes/make/judge.md"), "\u{feff}\r\nIs it\r\nright?\r\n");
    project.write(format!("{TEMPLATE}/nodes/plan/prompt.md"), "Plan it.");
    project.add_node("--id plan --artifact plan.json --inject brief.md --fusion moa --fusion-panel a --fusion-panel b --fusion-judge c --fusion-n 2 --fusion-obligations --fusion-no-verify").exits(0);
    project
        .add_node(
            "--id make --phase build --dep plan --artifact r.json --owns 'w/**' --read {{RUN}} --read {{WORKSPACE}} \
             --scratch target/ --env CI --artifact-schema shape.json --return-mode required \
             --fill-sentinel --FILL --full-access --prompt-file task.md --skill tidy --tool read \
             --tool mcp.docs:find --deny bash --mcp docs=http://127.0.0.1:1/mcp?a=b --executor pi \
             --model m --provider p --tier fast --timeout 5000 --retries 2 \
             --escalate deep --gate-run 'cargo:test,,a b@app' --promote @return:n=count:append \
             --merge-run true --merge-run sh:x@y@z --registry-project key=k,source=plan.json,mapRef=m.json \
             --project w/p.json=plan.json --seed w/s.md=a=b.md --inject plan.json \
             --check count-floor:r.json:warn:'{\"path\":\"a\",\"min\":2}' --check field-present:r.json::user.name \
             --check-pre exists:plan.json --on-fail stop --on-warn block \
             --judge deep:7/10 --judge-on-fail reroute --judge-retry-max 2 --judge-retry-scope fix",
        )
        .exits(0);
    project
        .add_node(
            "--id ask --dep make --programmatic --checkpoint 'select:Pick: which?' --checkpoint-choice 1 \
             --checkpoint-choice 2 --checkpoint-default 2 --checkpoint-headless abort --checkpoint-timeout 0",
        )
        .exits(0);
    project.add_node("--id last --dep ask --programmatic --gate-run true --reroute ask:3").exits(0);

    assert_eq!(project.authored("plan")["inject"], json!(["brief.md"]));
    assert_eq!(
        project.authored("plan")["fusion"],
        json!({"mode": "moa", "n": 2, "panel": ["a", "b"], "judge": "c", "obligations": true, "verify": false})
    );
    let runs =
        json!([{"run": {"cmd": "true"}}, {"run": {"cmd": "sh", "args": ["x@y"], "cwd": "z"}}]);
    let ops = json!([
        {"when": "pre", "reads": ["plan.json"]},
        {"when": "pre", "writes": ["w/s.md"], "transform": {"kind": "seed", "from": "a=b.md"}},
        {"when": "post", "writes": ["w/p.json"], "reads": ["plan.json"],
         "transform": {"kind": "project", "from": "plan.json"}},
        {"when": "post",
         "transform": {"kind": "projectRegistry", "source": "plan.json", "mapRef": "m.json", "key": "k"}},
        {"when": "post", "transform": {"kind": "merge", "ops": runs}},
        {"when": "post",
         "transform": {"kind": "promote", "from": "@return:n", "to": "count", "reducer": "append"}},
        {"when": "post", "run": {"cmd": "cargo", "args": ["test", "a b"], "cwd": "app"}, "onFailure": "block"},
        {"when": "on-failure", "action": {"kind": "escalate", "via": "deep"}}
    ]);
    let contract = json!({
        "artifacts": ["r.json"], "owns": ["w/**"], "readScope": ["{{RUN}}", "{{WORKSPACE}}"],
        "scratch": ["target/"], "env": ["CI"], "schema": "shape.json", "returnMode": "required",
        "fillSentinel": "--FILL", "fullAccess": true
    });
    let checks = json!({
        "pre": [{"kind": "exists", "path": "plan.json"}],
        "post": [
            {"kind": "count-floor", "path": "r.json", "severity": "warn", "param": {"path": "a", "min": 2}},
            {"kind": "field-present", "path": "r.json", "param": "user.name"}
        ]
    });
    let policy = json!({"onFail": "reroute", "retryMax": 2, "retryScope": "fix"});
    let expected = json!({
        "id": "make", "phase": "build", "deps": ["plan"], "prompt": {"file": "task.md", "skill": "tidy"},
        "executor": "pi", "model": "m", "provider": "p", "tier": "fast", "timeoutMs": 5000, "retries": 2,
        "tools": {"allow": ["read", "mcp.docs:find"], "deny": ["bash"]},
        "mcp": {"servers": {"docs": {"transport": "http", "url": "http://127.0.0.1:1/mcp?a=b"}}},
        "contract": contract, "op": ops, "checks": checks, "policy": {"fail": "stop", "warn": "block"},
        "judgeGate": {"judgeTier": "deep", "rubric": "Is it\nright?", "threshold": "7/10", "policy": policy}
    });
    assert_eq!(project.authored("make"), expected);
    assert_eq!(
        project.authored("ask")["checkpoint"],
        json!({"kind": "select", "prompt": "Pick: which?", "choices": ["1", "2"], "default": "2",
               "headless": "abort", "timeoutMs": 0})
    );
    assert_eq!(
        project.authored("last")["op"][1]["action"],
        json!({"kind": "rerouteTo", "node": "ask", "max": 3})
    );
    project.piflowctl(&["extract", TEMPLATE]).exits(0);

    project.add_node("--id child --programmatic --subworkflow ../child").exits(0);
    assert_eq!(project.authored("child")["subworkflow"], json!({"ref": "../child"}));
}

#[test]
fn a_preset_gives_its_tools_and_its_skill() {
    let project = Project::new();
    project
        .add_node("--id a --agent-type coder --tool fs:read --tool grep --deny sh:bash")
        .exits(0);
    let node = project.authored("a");
    let allow = ["read", "write", "edit", "submit_result", "grep"];
    assert_eq!(node["tools"], json!({"allow": allow, "deny": ["sh:bash"]}));
    assert_eq!(
        (&node["agentType"], &node["prompt"]["skill"]),
        (&json!("coder"), &json!("test-discipline"))
    );
    project.add_node("--id b --agent-type codr").exits(1).says("`coder`");
}

#[test]
fn hand_edits_are_kept_unless_forced() {
    let project = Project::new();
    let path = format!("{TEMPLATE}/nodes/a/node.json");
    project.add_node("--id a --artifact a.md").exits(0);
    let generated = project.read(&path);
    project.write(&path, format!("\u{feff}{}", generated.replace('\n', "\r\n")));
    project.add_node("--artifact a.md --id a").exits(0).says("up to date");

    let edited = generated.replace("a.md", "mine.md");
    project.write(&path, &edited);
    project.add_node("--id a --artifact a.md").exits(1).says("differs in `contract`");
    assert_eq!(project.read(&path), edited);
    project.add_node("--id a --artifact a.md --force").exits(0);
    assert_eq!(project.read(&path), generated);
}

#[test]
fn bad_flags_write_nothing() {
    let project = Project::new();
    for (flags, code, message) in [
        ("--id ../a", 2, "an id starts with"),
        ("--id a/b", 2, "an id starts with"),
        ("--id a --seed only", 2, "expected TO=FROM"),
        ("--id a --check non-emty:a", 2, "did you mean `non-empty`?"),
        ("--id a --timeout 5", 2, "1000"),
        ("--id a --artifact ''", 2, "empty"),
        ("--id a --env KEY=value", 2, "only a name"),
        ("--id a --tool raed", 2, "expected a builtin"),
        ("--id a --tool read --deny fs:read", 2, "also denied"),
        ("--id a --fusion-n 2", 2, "--fusion <MODE>"),
        ("--id a --judge deep --tier deep", 2, "both name `deep`"),
        ("--id a --judge deep", 1, "judge.md"),
    ] {
        project.add_node(flags).exits(code).says(message);
        assert_eq!(project.root.read_dir().unwrap().count(), 0, "{flags}");
    }
}

#[test]
fn setting_a_tier_switches_tiers_on_and_keeps_the_rest_of_the_file() {
    let project = Project::new();
    let file = project.home.join(".piflow/model-tiers.json");
    project.piflowctl(&["model", "list"]).exits(0).says("None is set");
    assert!(!file.exists());

    project.write(&file, r#"{"tiers": {"fast": "small"}, "note": "mine"}"#);
    project.piflowctl(&["model", "set", "deep", "large"]).exits(0);
    project.piflowctl(&["model", "set", "deep", "opus", "--claude"]).exits(0);
    let tiers = json!({"fast": "small", "deep": "large"});
    assert_eq!(
        project.json(&file),
        json!({"active": true, "tiers": tiers, "claude": {"deep": "opus"}, "note": "mine"})
    );
    project.piflowctl(&["model", "deactivate"]).exits(0);
    project.piflowctl(&["model", "list"]).exits(0).says("are off").says("deep  opus (Claude Code)");
    project.piflowctl(&["model", "activate"]).exits(0);
    assert_eq!(project.json(&file)["active"], true);

    project.write(&file, "{broken");
    project.piflowctl(&["model", "set", "deep", "large"]).exits(1).says("model-tiers.json");
    assert_eq!(project.read(&file), "{broken");
}

#[test]
fn the_editor_schemas_accept_what_is_written_and_refuse_a_slip() {
    let project = Project::new();
    project.piflowctl(&["new", TEMPLATE]).exits(0);
    let gates =
        json!([{"type": "execution", "cmd": "true"}, {"type": "hitl", "question": "Good?"}]);
    let op = json!([{"transform": {"kind": "projectRegistry", "source": "a", "mapRef": "b", "key": "c"}}]);
    project.node("a", json!({"gates": gates, "op": op}));
    project.piflowctl(&["extract", TEMPLATE]).exits(0);
    for (name, file) in
        [("node", "nodes/a/node.json"), ("meta", "meta.json"), ("workflow", "workflow.json")]
    {
        let printed = project.piflowctl(&["schema", "--json", name]).exits(0).stdout;
        let schema = piflow_core::json_schema::Schema::new(&printed.parse().unwrap()).unwrap();
        let mut file = project.json(format!("{TEMPLATE}/{file}"));
        assert_eq!(schema.violations(&file), [""; 0], "{name}");
        file["id"] = json!(7);
        assert_eq!(schema.violations(&file).len(), 1, "{name}");
    }
}

#[test]
fn topics_describe_keys_and_values() {
    let project = Project::new();
    project.piflowctl(&["schema"]).exits(0).says("checkpoint");
    project.piflowctl(&["schema", "contract"]).exits(0).says("readScope: list of string, required");
    project.piflowctl(&["schema", "checks"]).exits(0).says("\"count-floor\"");
    project.piflowctl(&["schema", "contrat"]).exits(2).says("contract");
}

#[test]
fn bash_completes_a_flag() {
    let project = Project::new();
    project.write("completions", project.piflowctl(&["completions", "bash"]).exits(0).stdout);
    let script = "source ./completions; COMP_WORDS=(piflowctl add-node --scr); COMP_CWORD=2; \
                  _piflowctl piflowctl --scr add-node; echo \"${COMPREPLY[@]}\"";
    let mut bash = std::process::Command::new("bash");
    let output =
        Output::from(bash.args(["-c", script]).current_dir(&project.root).output().unwrap());
    assert_eq!(output.exits(0).stdout, "--scratch\n");
}

#[test]
fn add_node_leaves_no_stale_outline() {
    let project = Project::new();
    project.node("a", json!({})).piflowctl(&["extract", TEMPLATE]).exits(0);
    project.add_node("--id b --dep a --programmatic").exits(0);
    assert_eq!(project.json(format!("{TEMPLATE}/workflow.json"))["stages"], json!([["a"], ["b"]]));
    project.add_node("--id c --dep b").exits(0);
    project.write(format!("{TEMPLATE}/nodes/c/prompt.md"), "Do it.");
    project.piflowctl(&["check", TEMPLATE]).exits(0);
}

#[test]
fn a_loop_loops_unless_it_is_told_not_to_and_then_check_says_so() {
    let project = Project::new();
    let check = || project.piflowctl(&["check", TEMPLATE]).exits(0);
    project.node("a", json!({}));
    project.add_node("--id b --dep a --programmatic --gate-run true --reroute a").exits(0);
    assert_eq!(check().says("4 nodes").stderr, "");
    project
        .add_node("--id b --dep a --programmatic --gate-run true --reroute a:1 --force")
        .exits(0);
    check().says("no work is ever redone");
}
