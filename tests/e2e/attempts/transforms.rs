//! Seeds before the work, and the transforms that derive files after it.

use serde_json::{Value, json};

use crate::project::{Project, RUN, sh};

fn seed(to: &str, from: &str) -> Value {
    json!({"when": "pre", "writes": [to], "transform": {"kind": "seed", "from": from}})
}

fn merge(entry: Value) -> Value {
    json!({"transform": {"kind": "merge", "ops": [entry]}})
}

/// A project whose node `source` writes these files under `in/`.
fn with_inputs(files: Value) -> Project {
    let project = Project::new();
    for (name, content) in files.as_object().unwrap() {
        project.write(format!("given/{name}"), &*piflow_core::token::render(content));
    }
    let contract = json!({"owns": ["in/**"], "readScope": ["{{WORKSPACE}}/given"]});
    project
        .node("source", json!({"contract": contract, "op": [sh("cp {{WORKSPACE}}/given/* in/")]}));
    project
}

fn derive(project: &Project, artifacts: &[&str], ops: Value) {
    let contract = json!({"artifacts": artifacts, "owns": ["out/**"]});
    project.node("derive", json!({"deps": ["source"], "contract": contract, "op": ops}));
}

#[test]
fn a_seed_copies_a_tree_with_its_links_and_modes() {
    let project = Project::new();
    project.write("kit/docs/a.md", "A").write("kit/tool", "#!/bin/sh\necho ran");
    std::os::unix::fs::symlink("docs/a.md", project.root.join("kit/link")).unwrap();
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(project.root.join("kit/tool"), executable).unwrap();
    let ops =
        json!([seed("work/", "{{WORKSPACE}}/kit"), sh("work/tool > seen; cat work/link >> seen")]);
    project.node("a", json!({"contract": {"artifacts": ["seen"]}, "op": ops}));
    project.run(&[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/seen")), "ran\nA");
    assert!(project.root.join(RUN).join("work/link").is_symlink());
}

#[test]
fn a_seed_looks_its_source_up_in_json_files() {
    let project = with_inputs(json!({"pick.json": {"kit": "dark"}}));
    project.write("kits.json", r#"{"dark": {"folder": "night"}}"#).write("night/base.md", "stars");
    let from = "{{WORKSPACE}}/{kits.json:{{{RUN}}/in/pick.json:kit}.folder}/base.md";
    derive(&project, &[], json!([seed("out/page.md", from)]));
    project.run(&[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/out/page.md")), "stars");
}

#[test]
fn a_seed_leaves_a_filled_target_alone_and_may_lack_its_source() {
    let project = with_inputs(json!({"filled": "mine", "empty": "", "skeleton": "blank"}));
    let seeds = json!([
        seed("in/filled", "in/skeleton"),
        seed("in/empty", "in/skeleton"),
        seed("out/x", "in/none")
    ]);
    derive(&project, &[], seeds);
    project.run(&[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/in/filled")), "mine");
    assert_eq!(project.read(format!("{RUN}/in/empty")), "blank");
    assert!(!project.root.join(RUN).join("out/x").exists());
    assert!(project.record("derive")["issues"].to_string().contains("in/none"));
}

#[test]
fn project_derives_a_file_with_each_verb() {
    let source = json!({"meta": {"title": "T"}, "tuning": {"speed": 9}, "assets": [{"slot": "a"}, {"slot": "a"}]});
    let project =
        with_inputs(json!({"spec.json": source, "base.json": {"config": {"speed": {"value": 1}}}}));
    let entries = json!([
        {"to": "out/copy.json", "copy": "meta"},
        {"to": "out/assemble.json", "assemble": {"spread": "meta", "fields": {"by": {"value": "{{arg.by}}"}}}},
        {"to": "out/merge.json", "merge": {"wrapInto": "config", "from": "tuning"}},
        {"to": "out/deep/union.json", "source": "{{RUN}}/in/spec.json", "union": {"from": ["assets"]}}
    ]);
    let ops = json!([
        seed("out/merge.json", "in/base.json"),
        {"transform": {"kind": "project", "from": "in/spec.json", "ops": entries}}
    ]);
    derive(&project, &["out/copy.json", "out/merge.json"], ops);
    project.run(&["--arg", "by=me"]).exits(0);
    let derived = |name| project.json(format!("{RUN}/out/{name}.json"));
    assert_eq!(project.read(format!("{RUN}/out/copy.json")), "{\n  \"title\": \"T\"\n}\n");
    assert_eq!(derived("assemble"), json!({"title": "T", "by": "me"}));
    assert_eq!(derived("merge"), json!({"config": {"speed": {"value": 9}}}));
    assert_eq!(derived("deep/union"), json!({"items": [{"slot": "a"}]}));
}

#[test]
fn hooks_copy_a_file_and_apply_a_registry() {
    let projections = json!({"n": {"to": "out/n.json", "copy": "n"}});
    let map = json!({"kinds": [{"id": "game:2d", "projections": projections}]});
    let project = with_inputs(json!({"spec.json": {"n": 4}, "map.json": map}));
    let hooks = json!({
        "project": [{"to": "twin.json", "from": "in/spec.json"}],
        "registryProject": {"source": "in/spec.json", "mapRef": "in/map.json", "key": "game"}
    });
    let contract = json!({"artifacts": ["twin.json", "out/n.json"], "owns": ["out/**"]});
    project.node("derive", json!({"deps": ["source"], "contract": contract, "hooks": hooks}));
    project.run(&[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/twin.json")), r#"{"n":4}"#);
    assert_eq!(project.json(format!("{RUN}/out/n.json")), 4);
}

#[test]
fn a_registry_cannot_write_to_the_workspace_unless_the_node_owns_it() {
    let projections = json!({"n": {"to": "../../../../given/spec.json", "copy": "n"}});
    let map = json!({"kinds": [{"id": "game", "projections": projections}]});
    let project = with_inputs(json!({"spec.json": {"n": 4}, "map.json": map}));
    let registry = json!({"kind": "projectRegistry", "source": "in/spec.json", "mapRef": "in/map.json", "key": "game"});
    derive(&project, &[], json!([{"transform": registry}]));
    project.run(&[]).exits(1).says("given/spec.json");
    assert_eq!(project.json("given/spec.json"), json!({"n": 4}));
}

#[test]
fn parallel_nodes_fold_into_one_file() {
    let project = with_inputs(json!({"all.json": {"kept": true}, "part.json": [1]}));
    for id in ["a", "b", "c"] {
        let fold =
            merge(json!({"fold": {"from": "in/part.json", "to": "in/all.json", "into": id}}));
        project.node(id, json!({"deps": ["source"], "op": [fold]}));
    }
    project.run(&[]).exits(0);
    assert_eq!(
        project.json(format!("{RUN}/in/all.json")),
        json!({"kept": true, "a": [1], "b": [1], "c": [1]})
    );
}

#[test]
fn concat_and_reconcile_run_before_commands_whatever_their_place() {
    let project = with_inputs(json!({
        "b.md": "\u{feff}two\r\n", "a.md": "one",
        "rows.json": {"slots": [{"slot": "x"}]}, "news.json": {"slots": {"x": {"done": true}}}
    }));
    let ops = json!([
        sh("cp out/all.md out/seen.md"),
        seed("out/rows.json", "in/rows.json"),
        merge(json!({"concat": {"glob": "in/*.md", "to": "out/all.md"}})),
        merge(
            json!({"reconcile": {"from": "in/news.json", "to": "out/rows.json", "fields": ["done"]}})
        )
    ]);
    derive(&project, &["out/all.md", "out/rows.json"], ops);
    project.run(&[]).exits(0);
    assert_eq!(project.read(format!("{RUN}/out/seen.md")), "## a.md\n\none\n\n## b.md\n\ntwo\n");
    assert_eq!(
        project.json(format!("{RUN}/out/rows.json")),
        json!({"slots": [{"slot": "x", "done": true}]})
    );
}

#[test]
fn a_skipped_transform_is_an_issue_and_makes_no_artifact() {
    let project = with_inputs(json!({"a.txt": "a"}));
    let ops = json!([merge(json!({"concat": {"glob": "in/*.md", "to": "all.md"}}))]);
    derive(&project, &[], ops.clone());
    project.run(&[]).exits(0);
    assert!(project.record("derive")["issues"].to_string().contains("no file matches in/*.md"));
    derive(&project, &["all.md"], ops);
    project.run(&[]).exits(1).says("no file matches in/*.md");
    assert_eq!(project.record("derive")["status"], "blocked");
}
