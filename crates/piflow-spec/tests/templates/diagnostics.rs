//! The wording and the place of every diagnostic.

use piflow_spec::diagnostic::{Code, Level};
use piflow_testkit::template::reroute_to;
use serde_json::json;

use crate::fixture::{Fixture, judge, promote};

/// Their wording is in the command line's tests of flows.
const FLOW_CODES: [Code; 3] = [Code::NotAllowed, Code::UnknownToken, Code::Unchecked];

/// Writes a template whose only faults are of this code.
fn provoke(code: Code, t: &Fixture) -> &Fixture {
    let post = |check| json!({"checks": {"post": [check]}});
    let server = |url| json!({"mcp": {"servers": {"docs": {"transport": "http", "url": url}}}});
    let eliding = json!({"defaultProfile": "fast", "profiles": {"fast": {"elidePhases": ["a"]}}});
    match code {
        Code::UnreadableFile => t
            .node("a", json!({"prompt": {"file": "task.md"}}))
            .node("b", json!({"contract": {"schema": "schemas/report.json"}}))
            .node("c", post(json!({"kind": "exists", "path": "scripts/lint.sh"})))
            .write("nodes/d/prompt.md", "")
            .node("e", json!({"subworkflow": {"ref": "../nowhere"}}))
            .write("nodes/f/node.json", b"\xff\xfe{\0}\0"),
        Code::Limit => t
            .node("a", json!({}))
            .node("b", json!({"deps": ["a"], "op": [reroute_to("a", 4_000_000_000)]}))
            .node("c", json!({"prompt": "", "fusion": {"mode": "best-of-n", "n": 60_000}}))
            .node("d", json!({"id": "d".repeat(201)}))
            .write("nodes/e/node.json", "[".repeat(100_000))
            .node("f", json!({"prompt": " ".repeat((4 << 20) + 1)})),
        Code::Syntax => t
            .meta(json!({}))
            .write("nodes/a/node.json", "{\n  \"id\": \"a\",\n}")
            .write("nodes/b/node.json", "// later\n{}")
            .write("nodes/c/node.json", ""),
        Code::DuplicateKey => t
            .node("a", json!({}))
            .write("meta.json", r#"{"id": "a", "name": "a", "description": "", "id": "b"}"#),
        Code::UnknownKey => t.node(
            "a",
            json!({"retrys": 2, "colour": "red", "op": [{"run": {"cmd": "make", "arg": ["-k"]}}]}),
        ),
        Code::MissingKey => t
            .write("nodes/a/node.json", r#"{"id": "a", "programmatic": true, "contract": {}}"#)
            .node("b", json!({"prompt": null}))
            .node("c", json!({"op": [{"run": {}}, {"transform": {"kind": "seed", "from": "x"}}]}))
            .node("d", post(json!({"kind": "count-floor", "path": "x", "param": {"min": 1}})))
            .node("e", json!({"checkpoint": {"kind": "select", "prompt": "Which?"}}))
            .node("f", json!({"prompt": "", "fusion": {"mode": "moa"}})),
        Code::ConflictingKeys => t
            .node("a", json!({"inject": ["x"], "op": []}))
            .node("b", json!({"op": [{"run": {"cmd": "x"}, "action": {"kind": "retry"}}]}))
            .node("c", json!({"gates": [judge(json!({})), judge(json!({}))]}))
            .node(
                "d",
                json!({
                    "checkpoint": {"kind": "confirm", "prompt": "Go?"},
                    "gates": [{"type": "hitl", "question": "Sure?"}],
                }),
            )
            .node(
                "e",
                json!({"gates": [
                    {"type": "execution", "cmd": "make", "policy": {"onFail": "retry"}},
                    {"type": "hitl", "question": "Sure?"},
                ]}),
            ),
        Code::WrongType => t.node("a", json!({"deps": "b", "retries": "2", "executor": 1})),
        Code::UnknownValue => t.node(
            "a",
            json!({"thinking": "maximum", "op": [
                {"gate": {"kind": "nonempty", "path": "x"}},
                {"transform": {"kind": "promot"}},
                {"action": {"kind": "reroute"}},
            ]}),
        ),
        Code::BadValue => t
            .node("a", json!({"phase": "", "timeoutMs": 30, "inject": ["x", "x"], "retries": 0.5}))
            .node("b", json!({"contract": {"artifacts": ["out/*.md"], "env": ["KEY=value"]}}))
            .node("c", json!({"op": [promote("x.json", "x"), promote("@return:y", "y")]}))
            .node("d", json!({"checkpoint": {"kind": "confirm", "prompt": "?", "default": "yes"}}))
            .node("e", json!({"op": [{"transform": {"kind": "project", "from": "x", "ops": [{"to": "y"}]}}]})),
        Code::BadRegex => {
            t.node("a", post(json!({"kind": "regex-present", "path": "x", "param": "f(x"})))
        }
        Code::BadSchema => t
            .node("a", json!({"return": {"required": "name"}}))
            .node("b", json!({"contract": {"schema": "report.json"}}))
            .json("../report.json", json!({"minimum": "one"})),
        Code::BadWhen => t.node("a", json!({"op": [{"when": "pre", "run": {"cmd": "make"}}]})),
        Code::UnknownTool => {
            t.node("a", json!({"prompt": "", "tools": {"allow": ["fs:raed", "mcp.docs.search"]}}))
        }
        Code::UnknownPreset => t
            .node("a", json!({"prompt": "", "agentType": "reviewr"}))
            .node("b", json!({"prompt": "", "agentType": "mine"}))
            .write("../home/agents/mine.md", "---\nid: mine\nBe brief."),
        Code::UnknownScript => t
            .node("a", json!({"op": [{"run": {"fn": "biuld"}}, {"run": {"fn": "build"}}]}))
            .write("scripts/build.sh", "")
            .write("scripts/build.mjs", ""),
        Code::UnknownChannel => {
            t.node("a", json!({"op": [{"action": {"kind": "notify", "channel": "pager"}}]}))
        }
        Code::UnknownNode => t.node("draft", json!({})).node("b", json!({"deps": ["darft"]})),
        Code::UnknownProfile => t
            .node("a", json!({}))
            .meta(json!({"defaultProfile": "release", "profiles": {"fast": {}}}))
            .json("profiles/strict.json", json!({"nodes": {}})),
        Code::DuplicateId => t.node("a", json!({})).node("b", json!({"id": "a"})),
        Code::Cycle => t
            .node("a", json!({"deps": ["b"]}))
            .node("b", json!({"deps": ["a"]}))
            .node("c", json!({"op": [{"reads": ["d.md"], "writes": ["c.md"]}]}))
            .node("d", json!({"op": [{"reads": ["{{RUN}}/c.md"], "writes": ["d.md"]}]}))
            .node("e", json!({"deps": ["e"]})),
        Code::SharedOwns => t
            .node("a", json!({"contract": {"owns": ["out/**"]}}))
            .node("b", json!({"contract": {"owns": ["outer/**", "out/b.md"]}})),
        Code::TwoProducers => t
            .node("a", json!({"contract": {"artifacts": ["x.md"]}}))
            .node("b", json!({"deps": ["a"], "op": [{"writes": ["{{RUN}}/x.md"]}]})),
        Code::MissingDep => t
            .node("a", json!({"contract": {"artifacts": ["x.md"]}}))
            .node("b", json!({"inject": ["{{RUN}}/x.md"]})),
        Code::InjectOutsideScope => {
            t.node("a", json!({"inject": ["in/a.md", "x.md"], "contract": {"readScope": ["in"]}}))
        }
        Code::ForbiddenWrite => t.node(
            "a",
            json!({
                "contract": {
                    "artifacts": ["{{RUN}}/.pi/run.json"],
                    "owns": ["out/../../x/**", "{{WORKSPACE}}/template/**", "{{WORKSPACE}}/../x"],
                    "scratch": ["{{WORKSPACE}}/.git/hooks/"],
                },
                "hooks": {"merge": {"ops": [{"fold": {"from": "x", "to": ".pi/a", "into": "x"}}]}},
            }),
        ),
        Code::UnpromotedState => t
            .node("a", json!({"op": [promote("a.json:", "topic")]}))
            .node("b", json!({"prompt": "Write on\n{{state.topic}}."}))
            .node("c", json!({"deps": ["a"], "op": [{"run": {"cmd": "{{state.topics}}"}}]})),
        Code::ParallelSet => t
            .node("a", json!({"op": [promote("a.json:", "total")]}))
            .node("b", json!({"op": [promote("b.json:", "total")]})),
        Code::LiteralSecret => {
            let headers = json!({"X-Key": "costs $5", "X-Fine": "Bearer ${KEY}", "X-Blank": " "});
            t.node("a", json!({"mcp": {"servers": {"secret": {"url": "u", "Headers": headers}}}}))
        }
        Code::ConflictingServers => t.node("a", server("${ONE}")).node("b", server("${TWO}")),
        Code::JudgeSharesTier => {
            t.node("a", json!({"prompt": "", "tier": "deep", "gates": [judge(json!({}))]}))
        }
        Code::BadRerouteTarget => t
            .node("a", json!({"op": [reroute_to("a", 2)]}))
            .node("b", json!({"op": [reroute_to("a", 2)]})),
        Code::OverlappingReroutes => t
            .node("a", json!({}))
            .node("b", json!({"deps": ["a"], "op": [reroute_to("a", 2)]}))
            .node("c", json!({"deps": ["a"], "op": [reroute_to("a", 2)]})),
        Code::ElidedOutput => t
            .meta(eliding)
            .node("a", json!({"op": [{"writes": ["x.json"]}, promote("x.json:", "x")]}))
            .node("b", json!({"deps": ["a"], "inject": ["x.json"], "prompt": "{{state.x}}"}))
            .node("c", json!({"deps": ["b"], "op": [reroute_to("a", 2)]})),
        Code::MissingOutput => t
            .node_in("child", "c", json!({}))
            .node("a", json!({"subworkflow": {"ref": "child"}, "contract": {"artifacts": ["x"]}}))
            .node("b", json!({"deps": ["a"], "inject": ["x"]})),
        Code::SubworkflowCycle => t
            .node("a", json!({"subworkflow": {"ref": "child"}}))
            .node_in("child", "c", json!({"subworkflow": {"ref": "."}})),
        Code::StaleOutline => t.node("a", json!({})).json("workflow.json", json!({"id": "old"})),
        Code::NoEffect => t
            .node("a", json!({"op": [{"action": {"kind": "retry"}}, {"action": {"kind": "retry"}}]}))
            .node("b", post(json!({"kind": "fenced-tail", "path": "x", "param": {"minitems": 2}})))
            .node("c", json!({"op": [{"run": {"cmd": "make"}, "onFailure": "escalate"}]}))
            .node("d", json!({"subworkflow": {"ref": "child", "inputs": {"subject": "x.md"}}}))
            .node_in("child", "c", json!({"prompt": "Review the subject."})),
        Code::AlwaysFails => t.node("a", post(json!({"kind": "exists"}))),
        Code::NarrowedScope => t
            .node("a", json!({"contract": {"owns": ["*.md", "out/*.md", "{{WORKSPACE}}/**"]}}))
            .node("b", json!({"deps": ["a"], "contract": {"owns": ["**"], "fullAccess": true}})),
        Code::Deprecated => t.node("a", json!({})).node("b", json!({})).meta(eliding),
        Code::NotAllowed | Code::UnknownToken | Code::Unchecked => unreachable!("only for flows"),
    }
}

#[test]
fn each_code_has_its_wording_and_place() {
    for &code in Code::ALL.iter().filter(|code| !FLOW_CODES.contains(code)) {
        let template = Fixture::new();
        let mut compiled = provoke(code, &template).compile();
        let stale = compiled.outline.and_then(|outline| outline.staleness(&template.folder));
        compiled.diagnostics.extend(stale);
        compiled.diagnostics.retain(|it| it.code == code || it.code != Code::Deprecated);
        let shown = template.show(&compiled.diagnostics);
        assert!(!compiled.diagnostics.is_empty(), "{code:?} was not reported");
        assert!(
            compiled.diagnostics.iter().all(|it| it.code == code && it.help.is_some()),
            "{shown}"
        );
        let loads = code.level() == Level::Warning || code == Code::StaleOutline;
        assert_eq!(compiled.plan.is_some(), loads, "{shown}");
        insta::assert_snapshot!(code.name(), shown);
    }
}

#[test]
fn mistakes_of_every_stage_are_found_in_one_pass() {
    let template = Fixture::new();
    template
        .meta(json!({"schedule": "eagre"}))
        .node("a", json!({"deps": ["b", "nobody"], "tols": {}, "op": [{"when": "later"}]}))
        .node("b", json!({"deps": ["a"], "contract": {"owns": [".pi/**"], "artifacts": "x"}}))
        .write("nodes/c/node.json", "{");
    let expected = [
        Code::UnknownValue,
        Code::UnknownNode,
        Code::UnknownKey,
        Code::UnknownValue,
        Code::Cycle,
        Code::ForbiddenWrite,
        Code::WrongType,
        Code::Syntax,
    ];
    assert_eq!(template.codes(), expected);
}

#[test]
fn one_slip_gives_one_diagnostic() {
    let template = Fixture::new();
    template
        .node("a", json!({"hooks": {"promote": [{"form": "a.json:", "to": "x"}]}}))
        .node("b", json!({"deps": ["a", "c"], "prompt": "{{state.x}} {{state.y}}"}))
        .write("nodes/c/node.json", "{,}");
    assert_eq!(template.codes(), [Code::UnknownKey, Code::Syntax]);
}

#[test]
fn a_slip_hides_only_what_it_could_explain() {
    let template = Fixture::new();
    let contract = json!({"owns": ["out/**"]});
    template
        .node("a", json!({"retrys": 1, "contract": contract}))
        .node("b", json!({"op": [{"run": {"cmd": "x", "arg": []}}], "contract": contract}))
        .node("c", json!({"deps": ["a"], "prompt": "{{state.x}}"}))
        .node("d", json!({"deps": ["aa"], "prompt": "{{state.x}}", "contract": contract}));
    let expected = [
        Code::UnknownKey,
        Code::UnknownKey,
        Code::SharedOwns,
        Code::UnpromotedState,
        Code::UnknownNode,
    ];
    assert_eq!(template.codes(), expected);
}

#[test]
fn a_flood_of_mistakes_is_counted_and_not_listed() {
    let deps: Vec<String> = (0..500).map(|index| format!("missing-{index}")).collect();
    let compiled = Fixture::new().node("a", json!({"deps": deps})).compile();
    assert_eq!((compiled.diagnostics.len(), compiled.omitted), (100, 400));
}
