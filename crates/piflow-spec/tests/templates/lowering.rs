//! What the fields of one node become.

use std::path::PathBuf;

use piflow_core::plan::{
    Consequence, ModelChoice, Node, Program, Reducer, Session, Severity, StepBody, Test,
    ToolAddress, When,
};
use piflow_spec::diagnostic::Code;
use serde_json::{Value, json};

use crate::fixture::{Fixture, node, promote, stages, texts};

#[track_caller]
fn lowered(fields: Value) -> Node {
    Fixture::new().node("a", fields).plan().nodes.remove(0)
}

#[test]
fn hooks_mean_the_same_as_the_ops_that_they_stand_for() {
    let merge = json!([{"fold": {"from": "x.json", "to": "all.json", "into": "x"}}]);
    let mut short = lowered(json!({
        "inject": ["brief.md"],
        "checks": {"pre": [{"kind": "exists", "path": "brief.md"}]},
        "hooks": {
            "seed": [{"to": "x.json", "from": "skeleton.json"}],
            "project": [{"to": "y.json", "from": "x.json"}],
            "merge": {"ops": merge},
            "promote": [{"from": "x.json:a:b", "to": "x", "merge": "append"}],
            "registryProject": {"source": "x.json", "mapRef": "map.json", "key": "k"},
        },
    }));
    let long = lowered(json!({"op": [
        {"when": "pre", "reads": ["brief.md"]},
        {"when": "pre", "writes": ["x.json"], "transform": {"kind": "seed", "from": "skeleton.json"}},
        {"when": "pre", "gate": {"kind": "exists", "path": "brief.md"}},
        {"reads": ["x.json"], "writes": ["y.json"], "transform": {"kind": "project", "from": "x.json"}},
        {"transform": {"kind": "merge", "ops": merge}},
        {"transform": {"kind": "promote", "from": "x.json:a:b", "to": "x", "reducer": "append"}},
        {"transform": {"kind": "projectRegistry", "source": "x.json", "mapRef": "map.json", "key": "k"}},
    ]}));
    let names = ["op[3]", "op[6]", "op[4]"];
    short.ops.steps.iter_mut().zip(names).for_each(|(step, name)| step.name = name.into());
    assert_eq!(short.ops, long.ops);
    let promote = &long.ops.promotes[0];
    assert_eq!((&*promote.path, promote.reducer), ("a:b", Reducer::Append));
}

#[test]
fn steps_run_by_family_and_know_their_role() {
    let run = json!({"cmd": "{project}/make", "args": ["-C", "{project}"]});
    let node = lowered(json!({
        "prompt": "",
        "gates": [{"type": "execution", "cmd": "test", "advisory": true}],
        "op": [
            {"id": "build", "reads": ["a"], "writes": ["b"], "run": run, "resultFile": "why.json"},
            {"id": "tidy", "when": "always", "run": {"cmd": "true"}},
            {"id": "join", "transform": {"kind": "merge", "ops": [{"run": run}, {"run": run}]}},
        ],
    }));
    let roles = node.ops.steps.iter().zip(node.ops.commands());
    let roles = roles.map(|(step, it)| (&*step.name, step.when, step.idempotent, it.is_gate));
    let expected = [
        ("join[0]", When::Success, false, false),
        ("join[1]", When::Success, false, false),
        ("build", When::Success, true, false),
        ("tidy", When::Always, false, true),
        ("gates[0]", When::Success, false, true),
    ];
    assert_eq!(roles.collect::<Vec<_>>(), expected);
    assert_eq!(node.ops.steps[4].on_failure, Consequence::Warn);
    let StepBody::Run(build) = &node.ops.steps[2].body else { panic!("not a command") };
    assert_eq!(build.program, Program::Named("{{RUN}}/make".into()));
    assert_eq!(texts(&build.args), ["-C", "{{RUN}}"]);
    assert_eq!(build.result_file.as_deref(), Some("why.json"));
}

#[test]
fn policy_turns_a_severity_into_a_consequence() {
    use Consequence::{Block, Warn};
    let consequences = |policy| {
        let both = [Severity::Fail, Severity::Warn];
        let checks = both.map(|it| json!({"kind": "exists", "path": "x", "severity": it}));
        let node = lowered(json!({"checks": {"pre": checks, "post": checks}, "policy": policy}));
        node.ops.all_checks().map(|check| check.on_failure).collect::<Vec<_>>()
    };
    assert_eq!(consequences(json!({})), [Block, Warn, Block, Warn]);
    assert_eq!(consequences(json!({"fail": "warn", "warn": "stop"})), [Warn, Warn, Warn, Block]);
}

#[test]
fn an_expect_only_warns_unless_its_op_says_otherwise() {
    let expect = json!([{"kind": "contains-marker", "param": 404}]);
    let node = lowered(json!({"op": [
        {"writes": ["a", "b"], "expect": expect},
        {"writes": ["c"], "expect": expect, "onFailure": "block"},
    ]}));
    let found = node.ops.expects.iter().map(|it| (it.path.as_deref().unwrap(), it.on_failure));
    let expected = [("a", Consequence::Warn), ("b", Consequence::Warn), ("c", Consequence::Block)];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(node.ops.expects[0].test, Test::ContainsMarker("404".into()));
}

#[test]
fn a_retry_with_evidence_replaces_plain_retries() {
    let budget = |fields| {
        let recovery = lowered(fields).recovery;
        (recovery.retries, recovery.feedback)
    };
    let action = json!({"action": {"kind": "retry", "max": 2, "session": "cold"}});
    let gate = json!({"type": "execution", "cmd": "x", "policy": {"onFail": "retry", "retryMax": 9, "max": 3}});
    assert_eq!(budget(json!({"retries": 5})), (5, None));
    assert_eq!(
        budget(json!({"retries": 5, "op": [action], "gates": [gate]})),
        (2, Some(Session::Cold))
    );
    assert_eq!(budget(json!({"gates": [gate]})), (3, Some(Session::Warm)));
    assert_eq!(
        budget(json!({"op": [{"run": {"cmd": "x"}, "onFailure": "retry"}]})),
        (1, Some(Session::Warm))
    );
}

#[test]
fn an_agent_gets_its_role_its_model_and_the_tools_not_denied() {
    let node = lowered(json!({
        "prompt": "Count.", "agentType": "plan", "tier": "fast", "model": "m1",
        "tools": {"allow": [], "deny": ["sh:bash", "fs:write", "edit"]},
    }));
    let agent = node.agent().unwrap();
    assert!(agent.prompt.starts_with("You design") && agent.prompt.ends_with(".\n\nCount."));
    assert_eq!(agent.model, ModelChoice::Model("m1".into()));
    let names: Vec<String> = agent.tools.allow.iter().map(ToolAddress::to_string).collect();
    assert_eq!(names, ["read", "grep", "find", "ls"]);
}

#[test]
fn a_script_is_sought_in_the_node_and_then_in_the_template() {
    let template = Fixture::new();
    template
        .node("a", json!({"prompt": "", "op": [{"run": {"fn": "lint"}}, {"run": {"fn": "ship"}}]}))
        .write("nodes/a/scripts/lint.mjs", "")
        .write("nodes/a/memory.md", "")
        .write("scripts/lint.sh", "")
        .write("scripts/ship", "");
    let node = template.plan().nodes.remove(0);
    let scripts = ["nodes/a/scripts/lint.mjs", "scripts/ship"].map(|it| Program::Script(it.into()));
    assert_eq!(node.ops.commands().map(|it| it.program.clone()).collect::<Vec<_>>(), scripts);
    assert_eq!(node.origin.helpers, [PathBuf::from("scripts")]);
}

#[test]
fn reading_a_file_waits_for_its_producer() {
    let template = Fixture::new();
    template
        .node("a", json!({"op": [{"reads": ["{{RUN}}/out/./b.md", "outside.md"]}]}))
        .node("b", json!({"contract": {"artifacts": ["out/b.md"], "owns": ["elsewhere/**"]}}));
    let plan = template.plan();
    assert_eq!(stages(&plan), "b | a");
    assert_eq!(node(&plan, "a").needs[0].files, ["out/b.md"]);
}

#[test]
fn a_schema_that_only_a_run_can_supply_is_not_looked_for() {
    let template = Fixture::new();
    template.node("a", json!({"hooks": {"seed": [{"to": "kit", "from": "{{WORKSPACE}}/kit"}]}}));
    for schema in ["kit/shape.json", "{{arg.kind}}.json", "{{RUN}}/given.json"] {
        template.node("b", json!({"deps": ["a"], "contract": {"schema": schema}}));
        assert_eq!(template.codes(), [], "{schema}");
    }
}

#[test]
fn state_is_traced_through_many_channels_and_through_answers() {
    let template = Fixture::new();
    let promotes: Vec<Value> = (0..300).map(|it| promote("a.json:", &format!("c{it}"))).collect();
    template
        .node("a", json!({"op": promotes}))
        .node(
            "pick-one",
            json!({"deps": ["a"], "checkpoint": {"kind": "input", "prompt": "{{state.c0}}?"}}),
        )
        .node("c", json!({"deps": ["pick-one"], "prompt": "{{state.c299}} {{state.pick_one}}"}));
    assert_eq!(template.codes(), []);
    template.node("d", json!({"prompt": "{{state.c200}}"}));
    assert_eq!(template.codes(), [Code::UnpromotedState]);
}

#[test]
fn servers_and_channels_reach_the_nodes_that_use_them() {
    let template = Fixture::new();
    let (docs, hook) = (json!({"transport": "http", "url": "${DOCS}"}), json!({"url": "${HOOK}"}));
    let notify = json!({"when": "always", "action": {"kind": "notify", "channel": "team"}});
    template
        .json("../.piflow/config.json", json!({"notify": {"team": hook, "other": hook}}))
        .node("a", json!({"mcp": {"servers": {"docs": docs, "unused": docs}}}))
        .node("b", json!({"prompt": "", "tools": {"allow": ["mcp.docs:find"]}, "op": [notify]}));
    let plan = template.plan();
    let user = node(&plan, "b");
    assert_eq!(user.agent().unwrap().tools.servers, [("docs".into(), docs)].into());
    assert_eq!(user.recovery.notify.as_ref().unwrap().when, When::Always);
    assert_eq!(plan.channels.keys().collect::<Vec<_>>(), ["team"]);
}
