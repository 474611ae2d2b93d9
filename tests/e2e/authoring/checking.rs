//! `check`, `extract` and `inspect`: looking at a template without running it.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::{Value, json};

use crate::project::{Project, TEMPLATE, sh};

fn outline() -> String {
    format!("{TEMPLATE}/workflow.json")
}

/// An agent, a test that sends it back once, and a question.
fn fix_loop() -> Project {
    let project = Project::new();
    let contract = json!({"artifacts": ["out/a.md"], "owns": ["out/**"]});
    let reroute = json!({"action": {"kind": "rerouteTo", "node": "write", "max": 2}});
    project
        .node("write", json!({"prompt": "Write it.", "tier": "fast", "contract": contract}))
        .node("test", json!({"op": [{"reads": ["out/a.md"]}, sh("grep ok out/a.md"), reroute]}))
        .node(
            "end",
            json!({"deps": ["test"], "checkpoint": {"kind": "confirm", "prompt": "Ship?"}}),
        );
    project
}

fn with_mistakes() -> Project {
    let project = Project::new();
    project
        .node("draft", json!({"contract": {"owns": ["out/**"]}, "retrys": 1}))
        .node("edit", json!({"contract": {"owns": ["out/edit.md"]}}))
        .node("post", json!({"deps": ["darft"]}));
    project
}

#[test]
fn mistakes_are_shown_as_a_compiler_would() {
    let project = with_mistakes();
    let output = project.piflowctl(&["check", TEMPLATE]).exits(1);
    insta::assert_snapshot!(output.stderr);
    for command in ["extract", "inspect"] {
        let other = project.piflowctl(&[command, TEMPLATE]).exits(1);
        assert_eq!((&*other.stdout, &other.stderr), ("", &output.stderr));
    }
    assert!(!project.root.join(outline()).exists());
}

#[test]
fn mistakes_are_listed_as_json() {
    let output = with_mistakes().piflowctl(&["check", TEMPLATE, "--json"]).exits(1);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let first = json!({
        "level": "error",
        "code": "unknown-key",
        "message": "unknown key `retrys` in the file",
        "file": format!("{TEMPLATE}/nodes/draft/node.json"),
        "line": 11,
        "column": 3,
        "help": "did you mean `retries`?",
        "related": [],
    });
    assert_eq!((&report["ok"], &report["diagnostics"][0]), (&json!(false), &first));
    assert_eq!(output.stderr, "");
}

#[test]
fn a_warning_does_not_refuse() {
    let project = Project::new();
    project.node("a", json!({"contract": {"owns": ["*.md"]}}));
    project
        .piflowctl(&["check", TEMPLATE])
        .exits(0)
        .says("warning[narrowed-scope]")
        .says("ok: demo");
}

#[test]
fn check_notices_a_stale_outline_and_extract_mends_it() {
    let project = fix_loop();
    project.piflowctl(&["check", TEMPLATE]).exits(0);
    assert!(!project.root.join(outline()).exists(), "check wrote to the template");
    project.piflowctl(&["extract", TEMPLATE]).exits(0);
    let inode = || fs::metadata(project.root.join(outline())).unwrap().ino();
    let first = inode();
    project.piflowctl(&["extract", TEMPLATE]).exits(0);
    assert_eq!(inode(), first, "an unchanged outline was written again");

    project.write(outline(), project.read(outline()).replace('\n', "\r\n"));
    project.piflowctl(&["check", TEMPLATE]).exits(0);
    project.node("more", json!({}));
    project.piflowctl(&["check", TEMPLATE]).exits(1).says("stale-outline");
    project.piflowctl(&["extract", TEMPLATE]).exits(0);
    project.piflowctl(&["check", TEMPLATE]).exits(0);
}

#[test]
fn a_read_only_template_loads_without_complaint() {
    let project = fix_loop();
    let set_mode =
        |mode| fs::set_permissions(project.root.join(TEMPLATE), PermissionsExt::from_mode(mode));
    set_mode(0o555).unwrap();
    let output = project.piflowctl(&["extract", TEMPLATE]);
    set_mode(0o755).unwrap();
    assert_eq!(output.exits(0).stderr, "");
}

#[test]
fn extract_prints_the_expanded_graph_in_three_forms() {
    let project = fix_loop();
    let extract = |flags: &[&str]| {
        project.piflowctl(&[&["extract", TEMPLATE], flags].concat()).exits(0).stdout
    };
    insta::assert_snapshot!(extract(&[]) + "\n" + &extract(&["--mermaid"]));
    let graph: Value = serde_json::from_str(&extract(&["--json"])).unwrap();
    assert_eq!(graph["edges"][0], json!({"from": "write", "to": "test", "files": ["out/a.md"]}));
    assert_eq!(graph["stages"][2], json!(["write-r2"]));
    assert_eq!(graph["nodes"][2]["runsIfFailed"], "test");
}

#[test]
fn inspect_shows_what_nodes_get() {
    let project = fix_loop();
    insta::assert_snapshot!(project.piflowctl(&["inspect", TEMPLATE]).exits(0).stdout);
    project.piflowctl(&["inspect", TEMPLATE, "wirte"]).exits(1).says("did you mean `write`?");
}

#[test]
fn inspect_shortens_a_prompt_unless_asked() {
    let project = Project::new();
    project.node("a", json!({"prompt": format!("{}THE END", "é".repeat(600))}));
    assert!(!project.piflowctl(&["inspect", TEMPLATE, "a"]).exits(0).stdout.contains("THE"));
    project.piflowctl(&["inspect", TEMPLATE, "a", "--full"]).exits(0).says("THE END");
}

#[test]
fn a_templates_text_cannot_act_on_the_terminal() {
    let project = Project::new();
    project.node("a", json!({"prompt": "\x1b[2J", "phase": "\x1b[2J"}));
    let shown = project.piflowctl(&["inspect", TEMPLATE]).exits(0).stdout;
    project.node("a", json!({"prompt": "\x1b[2J \u{9b} {{state.x}}", "id": "\x1b[2J"}));
    let refused = project.piflowctl(&["check", TEMPLATE]).exits(1).stderr;
    assert!(!(shown + &refused).contains(['\x1b', '\u{9b}']));
}

#[test]
fn a_secret_in_a_template_is_not_repeated() {
    let project = Project::new();
    project.node("a", json!({"mcp": {"servers": {"docs": {"headers": {"X-Key": "made-up-key"}}}}}));
    let output = project.piflowctl(&["check", TEMPLATE]).exits(1).says("literal-secret");
    assert!(output.stderr.contains("node.json:6:20") && !output.stderr.contains("made-up-key"));
}

#[test]
fn the_workspace_is_the_project_that_holds_the_template() {
    let project = Project::new();
    project.node("a", json!({"contract": {"schema": "shape.json"}})).write("shape.json", "{}");
    let mut from_inside = project.command(&["check", "."]);
    assert!(
        from_inside.current_dir(project.root.join(TEMPLATE)).output().unwrap().status.success()
    );
    project.piflowctl(&["check", TEMPLATE, "--workspace", ".piflow"]).exits(1).says("shape.json");
    project.piflowctl(&["check", TEMPLATE, "--workspace", "nowhere"]).exits(2);
}

#[test]
fn a_wrong_folder_or_profile_says_what_to_name() {
    let project = fix_loop();
    project.write(format!("{TEMPLATE}/profiles/strict.json"), r#"{"nodes": {}}"#);
    project.piflowctl(&["check", ".piflow"]).exits(1).says("not a template");
    project.piflowctl(&["check", "no/where"]).exits(1).says("no such folder");
    project.piflowctl(&["check", TEMPLATE, "--profile", "fast"]).exits(1).says("expected `strict`");
}

#[test]
fn a_command_that_holds_its_arguments_draws_a_warning() {
    let project = Project::new();
    for (cmd, is_suspect) in [("npm test", true), ("./t.sh -q", true), ("/opt/my tools/t", false)] {
        for node in [
            json!({"op": [{"run": {"cmd": cmd}}]}),
            json!({"gates": [{"type": "execution", "cmd": cmd}]}),
        ] {
            let output = project.node("a", node).piflowctl(&["check", TEMPLATE]).exits(0);
            assert_eq!(output.stderr.contains("list the rest in `args`"), is_suspect, "{output:?}");
        }
    }
}

#[test]
fn a_gate_that_a_subworkflow_would_discard_is_refused() {
    let project = Project::new();
    project.node("c", json!({}));
    project.shell(&format!("cp -r {TEMPLATE} .piflow/demo/child"));
    for gate in [
        json!({"type": "execution", "cmd": "false"}),
        json!({"type": "execution", "check": "exists", "path": "x"}),
    ] {
        project.node("x", json!({"subworkflow": {"ref": "../child"}, "gates": [gate]}));
        project.run(&[]).exits(1).says("would never run");
    }
}

#[test]
fn a_tier_of_a_fusion_that_is_not_set_stops_the_run_before_it_starts() {
    let (project, model) = (Project::new(), piflow_testkit::ModelServer::start());
    model.configure_pi(&project.home);
    let fusion = json!({"mode": "moa", "panel": ["fast", "large"], "judge": "deep"});
    project.node("a", json!({"prompt": "Try.", "executor": "builtin", "fusion": fusion}));
    let output = project.run(&[]).exits(1).says("model set fast").says("model set deep");
    assert!(!output.stderr.contains("large") && model.requests("").is_empty(), "{output:?}");
}
