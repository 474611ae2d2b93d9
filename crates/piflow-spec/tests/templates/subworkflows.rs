//! One template inside another.

use piflow_spec::diagnostic::Code;
use piflow_testkit::template::reroute_to;
use serde_json::{Value, json};

use crate::fixture::{Fixture, judge, needs, node, promote, stages, texts};

/// A child that reviews `review/subject.md` in two steps.
fn with_child() -> Fixture {
    let template = Fixture::new();
    let read = json!({
        "prompt": "Review {{RUN}}/review/subject.md as {{arg.role}} for {{state.goal}}. Put your \
            review in `review/notes.json`, not in preview/notes.json or review/notes.json.bak.",
        "contract": {"artifacts": ["review/notes.json"], "owns": ["review/**"], "readScope": ["review"]},
        "op": [promote("review/notes.json:count", "count")],
    });
    let script = "cat review/notes.json >review/verdict.json; echo {{state.count}}";
    let decide = json!({
        "deps": ["read"],
        "contract": {"artifacts": ["review/verdict.json"], "readScope": ["review/"]},
        "op": [{"run": {"cmd": "sh", "args": ["-c", script]}}, promote("review/verdict.json:", "verdict")],
    });
    template.node_in("../child", "read", read).node_in("../child", "decide", decide);
    template
}

fn source() -> Value {
    json!({"contract": {"artifacts": ["a.md", "b.md"]}, "op": [promote("a.md:", "goal")]})
}

#[test]
fn a_child_takes_the_place_of_its_node() {
    let template = with_child();
    template
        .node("first", source())
        .node("x", json!({"deps": ["first"], "subworkflow": {"ref": "../child"}}))
        .node("last", json!({"inject": ["review/notes.json"], "prompt": "{{state.verdict}}"}));
    let plan = template.plan();
    assert_eq!(stages(&plan), "first | x-read | x-decide | last");
    let read = node(&plan, "x-read");
    assert_eq!(
        (&*read.label, texts(&read.contract.artifacts)),
        ("x__read", vec!["review/notes.json"])
    );
    assert!(read.origin.template.ends_with("child"));
}

#[test]
fn one_child_serves_twice_under_other_names() {
    let template = with_child();
    let usage = |name: &str| {
        json!({"subworkflow": {
            "ref": "../child",
            "inputs": {"review/subject.md": format!("{name}.md"), "arg.role": "an editor"},
            "outputs": {"review/verdict.json": format!("out/{name}.json"), "state.verdict": format!("state.{name}")},
        }})
    };
    template.node("first", source()).node("a", usage("a")).node("b", usage("b"));
    template.node(
        "last",
        json!({"inject": ["out/a.json", "out/b.json"], "prompt": "{{state.a}} {{state.b}}"}),
    );
    assert_eq!(template.codes(), []);
    let plan = template.plan();
    assert_eq!(stages(&plan), "first | a-read b-read | a-decide b-decide | last");

    let read = node(&plan, "b-read");
    let prose = "Review {{RUN}}/b.md as an editor for {{state.goal}}. Put your review in \
        `b/review/notes.json`, not in preview/notes.json or review/notes.json.bak.";
    assert_eq!(&*read.agent().unwrap().prompt, prose);
    assert!(texts(&read.contract.read_scope).contains(&"b.md"));
    assert_eq!(read.ops.promotes[0].channel, "b_count");

    let decide = node(&plan, "b-decide");
    let script = "cat b/review/notes.json >out/b.json; echo {{state.b_count}}";
    assert_eq!(texts(&decide.ops.commands().next().unwrap().args), ["-c", script]);
    assert!(texts(&decide.contract.read_scope).contains(&"b/review/notes.json"));
    let promote = &decide.ops.promotes[0];
    assert_eq!((promote.file.as_deref(), &*promote.channel), (Some("out/b.json"), "b"));
}

#[test]
fn a_folder_moves_with_all_below_it_but_a_plain_word_stays() {
    let template = with_child();
    let subworkflow = json!({"ref": "../child", "outputs": {"review": "qa/one"}});
    template
        .node("first", source())
        .node("x", json!({"deps": ["first"], "subworkflow": subworkflow}));
    let plan = template.plan();
    let read = node(&plan, "x-read");
    assert_eq!(texts(&read.contract.owns), ["qa/one/**"]);
    assert_eq!(texts(&node(&plan, "x-decide").contract.read_scope), ["qa/one/"]);
    assert!(read.agent().unwrap().prompt.contains("your review in `qa/one/notes.json`"));
}

#[test]
fn without_outputs_a_second_use_collides() {
    let template = with_child();
    let usage = |dep| json!({"deps": [dep], "subworkflow": {"ref": "../child"}});
    template.node("first", source()).node("a", usage("first")).node("b", usage("a"));
    let codes = template.codes();
    assert!(!codes.is_empty() && codes.iter().all(|&code| code == Code::TwoProducers));
}

#[test]
fn gates_and_loops_take_in_the_whole_child() {
    let template = Fixture::new();
    let gates = json!([judge(json!({"onFail": "block"})), {"type": "hitl", "question": "Ok?"}]);
    template
        .node_in("child", "l", json!({"contract": {"artifacts": ["l.md"]}}))
        .node_in("child", "r", json!({}))
        .node("x", json!({"subworkflow": {"ref": "child"}, "gates": gates}))
        .node("v", json!({"deps": ["x"], "op": [reroute_to("x", 2)]}));
    let plan = template.plan();
    let rounds =
        "x-l x-r | x-judge | x-approval | v | x-l-r2 x-r-r2 | x-judge-r2 | x-approval-r2 | v-r2";
    assert_eq!((&*stages(&plan), needs(&plan, "x-r-r2")), (rounds, vec!["v"]));
    assert_eq!(texts(&node(&plan, "x-approval").ops.reads), ["l.md"]);
}

#[test]
fn a_nested_child_still_reads_its_own_answers() {
    let plan = Fixture::new()
        .node("x", json!({"subworkflow": {"ref": "middle"}}))
        .node_in("middle", "y", json!({"subworkflow": {"ref": "inner"}}))
        .node_in("inner", "ask", json!({"checkpoint": {"kind": "input", "prompt": "Name?"}}))
        .node_in("inner", "use", json!({"deps": ["ask"], "prompt": "Greet {{state.ask}}."}))
        .plan();
    assert_eq!(&*node(&plan, "x-y-use").agent().unwrap().prompt, "Greet {{state.x_y_ask}}.");
}

#[test]
fn nesting_stops_at_eight() {
    let template = Fixture::new();
    let using = |depth: usize| json!({"subworkflow": {"ref": format!("t{depth}")}});
    template.node("n", using(1)).node_in("t8", "n", json!({})).node_in("t9", "n", json!({}));
    for depth in 1..8 {
        template.node_in(&format!("t{depth}"), "n", using(depth + 1));
    }
    assert_eq!(template.codes(), []);
    assert_eq!(template.node_in("t8", "n", using(9)).codes(), [Code::Limit]);
}
