//! Files as people save them, and values of the wrong shape.

use piflow_spec::diagnostic::Code;
use piflow_spec::template::authoring::NodeFile;
use piflow_testkit::template::reroute_to;
use serde_json::{Value, json};

use crate::fixture::{Fixture, judge, needs, node, promote, stages};

/// Uses most of the format at once.
fn rich_node() -> Value {
    json!({
        "$schema": "../../node.schema.json",
        "id": "b", "phase": "make", "deps": ["a"], "note": "",
        "prompt": {"file": "prompt.md", "skill": "tests"},
        "agentType": "coder", "executor": "pi", "tier": "fast", "thinking": "low",
        "timeoutMs": 60000, "retries": 1,
        "tools": {"allow": ["read", "tool:lint"], "defs": {"tool:lint": {"path": "lint", "optional": true}}},
        "mcp": {"servers": {"docs": {"transport": "http", "url": "${DOCS}"}}},
        "contract": {"artifacts": ["b.json"], "owns": ["b/**"], "readScope": ["{{RUN}}"], "env": ["CI"]},
        "checks": {"post": [{"kind": "count-floor", "path": "b.json", "param": {"path": "x", "min": 2}}]},
        "op": [
            {"when": "pre", "writes": ["b/seed"], "transform": {"kind": "seed", "from": "seed"}},
            {"run": {"cmd": "make", "args": [""]}, "expect": [{"kind": "min-bytes", "path": "x", "param": 3}]},
            promote("b.json:x", "x"),
            reroute_to("a", 2),
        ],
        "gates": [judge(json!({"onFail": "block"})), {"type": "hitl", "question": "Ship?"}],
        "return": {"type": "object"},
        "fusion": {"mode": "best-of-n", "n": 2},
        "optimize": {"criteria": "criteria.md", "verifyDefault": "rerun"},
    })
}

#[test]
fn byte_order_marks_and_crlf_give_the_same_plan() {
    let mut template = Fixture::new();
    template.options.profile = Some("strict".into());
    let gate = json!({"type": "execution", "cmd": "make"});
    template
        .node("a", json!({"contract": {"schema": "shape.json"}}))
        .json("nodes/b/node.json", rich_node())
        .write("nodes/b/prompt.md", "Do it.\nThen stop.\n")
        .json("profiles/strict.json", json!({"nodes": {"a": [gate]}}))
        .json("../shape.json", json!({"type": "object"}))
        .json("../home/fusion.json", json!({"obligations": true}))
        .write("../home/agents/coder.md", "---\nid: coder\n---\nBe careful.\nVery.\n");
    let clean = template.plan();
    let files = "meta.json nodes/a/node.json nodes/b/node.json nodes/b/prompt.md \
        profiles/strict.json ../shape.json ../home/fusion.json ../home/agents/coder.md";
    for file in files.split_whitespace() {
        let text = std::fs::read_to_string(template.folder.join(file)).unwrap();
        template.write(file, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    assert_eq!(template.plan(), clean);
}

#[test]
fn a_decoded_node_is_written_back_as_it_was() {
    let decoded: NodeFile = serde_json::from_value(rich_node()).unwrap();
    assert_eq!(serde_json::to_value(decoded).unwrap(), rich_node());
}

/// Serde never gets to see a value that the loader's own check let through by mistake.
#[test]
fn any_value_in_any_place_gives_a_plan_or_a_located_error_with_help() {
    fn pointers(value: &Value, here: String, all: &mut Vec<String>) {
        let items = value.as_array().into_iter().flatten().enumerate();
        let items = items.map(|(index, item)| (index.to_string(), item));
        let entries = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
        items.chain(entries).for_each(|(key, it)| pointers(it, format!("{here}/{key}"), all));
        all.push(here);
    }
    let template = Fixture::new();
    template.node("a", json!({})).write("nodes/b/prompt.md", "");
    let mut places = Vec::new();
    pointers(&rich_node(), String::new(), &mut places);
    let values = json!([null, true, -1, 1e30, "", "é{{", [], [7], {}, {"kind": 0}]);
    for (place, value) in places
        .iter()
        .flat_map(|place| values.as_array().unwrap().iter().map(move |value| (place, value)))
    {
        let mut node = rich_node();
        *node.pointer_mut(place).unwrap() = value.clone();
        let compiled = template.json("nodes/b/node.json", node).compile();
        let found = &compiled.diagnostics;
        let is_helpful = found.iter().all(|it| it.location.line.is_some() && it.help.is_some());
        assert!(is_helpful, "{value} at {place}:\n{}", template.show(found));
        assert!(compiled.plan.is_some() || !found.is_empty(), "{value} at {place}");
    }
}

#[test]
fn columns_count_characters() {
    let template = Fixture::new();
    template.node("a", json!({})).write("meta.json", "\u{feff}{\"name\": \"née\", \"x\": 1}");
    let found = template.compile().diagnostics;
    let unknown = found.iter().find(|it| it.code == Code::UnknownKey).unwrap();
    assert_eq!((unknown.location.line, unknown.location.column), (Some(1), Some(17)));
}

#[test]
fn ids_are_slugs_of_labels_and_deps_may_use_either() {
    let template = Fixture::new();
    template
        .node("1", json!({"id": "My_Node"}))
        .node("2", json!({"id": "my node!", "deps": ["My_Node"]}))
        .node("3", json!({"id": "end", "deps": ["my node!", "my-node"], "timeoutMs": 1e3}))
        .write("nodes/README.md", "Plain files here are no nodes.");
    let plan = template.plan();
    assert_eq!(stages(&plan), "my-node | my-node-2 | end");
    assert_eq!(needs(&plan, "end"), ["my-node", "my-node-2"]);
    assert_eq!((&*node(&plan, "my-node").label, node(&plan, "end").timeout_ms), ("My_Node", 1000));
}

#[test]
fn the_outline_follows_authored_deps_alone() {
    let template = Fixture::new();
    template
        .node(
            "1",
            json!({"id": "z", "contract": {"artifacts": ["z.md"]}, "gates": [judge(json!({}))]}),
        )
        .node("2", json!({"id": "a", "inject": ["z.md"]}))
        .node("3", json!({"id": "m", "deps": ["z", "a"]}));
    let outline = json!({
        "id": "demo",
        "meta": {"name": "demo", "description": ""},
        "stages": [["a", "z"], ["m"]],
        "nodes": {
            "a": {"phase": "2", "deps": []},
            "m": {"phase": "3", "deps": ["z", "a"]},
            "z": {"phase": "1", "deps": []},
        },
    });
    assert_eq!(template.compile().outline.unwrap().text(), format!("{outline:#}\n"));
}
