//! Checks on a node's files, and what policy makes of a failed one.

use serde_json::{Value, json};

use crate::project::{Project, RUN, sh};

/// A node that makes the artifact `<id>.out` with this content. `fields` may add to its contract.
fn writes(project: &Project, id: &str, content: &str, mut fields: Value) {
    project.write(format!("given/{id}"), content);
    fields["op"] = json!([sh(&format!("cat {{{{WORKSPACE}}}}/given/{id} > {id}.out"))]);
    fields["contract"]["artifacts"] = json!([format!("{id}.out")]);
    fields["contract"]["readScope"] = json!(["{{WORKSPACE}}/given"]);
    project.node(id, fields);
}

#[track_caller]
fn ends(project: &Project, id: &str, status: &str, issue: &str) {
    let record = project.record(id);
    assert_eq!(record["status"], status, "{record:#}");
    assert!(record["issues"].to_string().contains(issue), "no {issue:?} in {record:#}");
}

#[test]
fn each_kind_passes_a_good_file_and_blocks_a_bad_or_missing_one() {
    let cases = [
        ("non-empty", json!(null), "x", "", "is empty"),
        ("regex-present", json!("^a\\nb$"), "a\nb", "a\nbc", "nothing matches"),
        ("regex-absent", json!("(?<!NO )TODO"), "NO TODO", "a\nTODO", "line 2"),
        ("json-parses", json!(null), "[]", "[", "not valid JSON"),
        ("field-present", json!("a.0"), r#"{"a": [0]}"#, r#"{"a": []}"#, "is absent"),
        (
            "count-floor",
            json!({"path": "a", "min": 2}),
            r#"{"a": [1, 2]}"#,
            r#"{"a": [1]}"#,
            "has 1 item",
        ),
        (
            "fenced-tail",
            json!({"minItems": 2}),
            "```json\n[1, 2]\n```",
            "```json\n[]\n```",
            "has 0 items",
        ),
        (
            "json-pointer-exists",
            json!({"pointer": "/a"}),
            r#"{"a": 0}"#,
            r#"{"a": []}"#,
            "empty array",
        ),
        ("json-pointer-equals", json!({"pointer": "/0", "value": 1}), "[1.0]", "[2]", "must be 1"),
        ("json-schema", json!({"schemaPath": "list.json"}), "[]", "{}", "not of type"),
    ];
    let project = Project::new();
    project.write("list.json", r#"{"type": "array"}"#);
    for (kind, param, good, bad, _) in &cases {
        for (variant, content, suffix) in
            [("good", good, "out"), ("bad", bad, "out"), ("missing", good, "none")]
        {
            let id = format!("{kind}-{variant}");
            let check = json!({"kind": kind, "path": format!("{id}.{suffix}"), "param": param});
            let saved = format!("\u{feff}{}", content.replace('\n', "\r\n"));
            writes(&project, &id, &saved, json!({"checks": {"post": [check]}}));
        }
    }
    project.run(&["--keep-going"]).exits(1);
    for (kind, .., reason) in cases {
        ends(&project, &format!("{kind}-good"), "ok", "[]");
        ends(&project, &format!("{kind}-bad"), "blocked", reason);
        ends(&project, &format!("{kind}-missing"), "blocked", "missing");
    }
}

#[test]
fn policy_turns_a_severity_into_a_consequence() {
    let cases = [
        ("fail", json!({}), "blocked"),
        ("fail", json!({"fail": "stop"}), "blocked"),
        ("fail", json!({"fail": "warn"}), "ok"),
        ("warn", json!({}), "ok"),
        ("warn", json!({"warn": "block"}), "blocked"),
    ];
    let project = Project::new();
    for (index, (severity, policy, _)) in cases.iter().enumerate() {
        let check = json!({"kind": "exists", "path": "absent.md", "severity": severity});
        writes(
            &project,
            &format!("n{index}"),
            "x",
            json!({"checks": {"post": [check]}, "policy": policy}),
        );
    }
    project.run(&["--keep-going"]).exits(1);
    for (index, (.., status)) in cases.iter().enumerate() {
        ends(&project, &format!("n{index}"), status, "absent.md");
    }
}

#[test]
fn a_failed_check_before_the_work_prevents_it() {
    let project = Project::new();
    for severity in ["fail", "warn"] {
        let check = json!({"kind": "exists", "path": "input.md", "severity": severity});
        writes(&project, severity, "x", json!({"checks": {"pre": [check]}}));
    }
    project.run(&["--keep-going"]).exits(1);
    ends(&project, "fail", "blocked", "input.md");
    assert!(!project.root.join(RUN).join("fail.out").exists());
    ends(&project, "warn", "ok", "input.md");
}

#[test]
fn every_artifact_must_fit_the_contracts_schema() {
    let project = Project::new();
    project.write("row.json", "\u{feff}{\"properties\": {\"n\": {\"type\": \"integer\"}}}");
    for (id, content) in [("fits", r#"{"n": 1}"#), ("unfit", r#"{"n": "1"}"#), ("prose", "n is 1")]
    {
        writes(&project, id, content, json!({"contract": {"schema": "row.json"}}));
    }
    project.run(&["--keep-going"]).exits(1);
    ends(&project, "fits", "ok", "[]");
    ends(&project, "unfit", "blocked", "/n");
    ends(&project, "prose", "blocked", "JSON");
}

#[test]
fn a_fill_sentinel_is_literal_text_that_must_be_gone() {
    let project = Project::new();
    for (id, content) in [("filled", "Name: F"), ("unfilled", "Name: [FILL].")] {
        writes(&project, id, content, json!({"contract": {"fillSentinel": "[FILL]"}}));
    }
    project.run(&["--keep-going"]).exits(1);
    ends(&project, "filled", "ok", "[]");
    ends(&project, "unfilled", "blocked", "[FILL]");
}
