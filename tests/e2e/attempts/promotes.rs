//! Values that nodes publish for later ones.

use serde_json::{Value, json};

use crate::project::{Project, RUN, sh};

fn promote(from: &str, to: &str, reducer: &str) -> Value {
    json!({"transform": {"kind": "promote", "from": from, "to": to, "reducer": reducer}})
}

#[test]
fn reducers_join_values_in_node_order_whichever_ends_first() {
    for schedule in ["stages", "eager"] {
        let project = Project::new();
        let after_b = "until [ -s b.json ]; do sleep 0.01; done;";
        for (id, wait, value) in [("a", after_b, "[1, 2]"), ("b", "", "3")] {
            let script = format!(
                r#"{wait} echo '{{"n": {value}, "in": {{"{id}": 1, "last": "{id}"}}}}' > {id}.json"#
            );
            let file = format!("{id}.json");
            let ops = json!([
                sh(&script),
                promote(&format!("{file}:n"), "list", "append"),
                promote(&format!("{file}:"), "tree", "deepMerge")
            ]);
            project.node(id, json!({"contract": {"artifacts": [file]}, "op": ops}));
        }
        let ops = json!([sh("echo '{{state.list}}' > c.json"), promote("c.json:2", "list", "set")]);
        project.node(
            "c",
            json!({"deps": ["a", "b"], "contract": {"artifacts": ["c.json"]}, "op": ops}),
        );
        project.run(&["--schedule", schedule]).exits(0);
        assert_eq!(project.read(format!("{RUN}/c.json")), "[1,2,3]\n");
        let tree = json!({"n": 3, "in": {"a": 1, "b": 1, "last": "b"}});
        assert_eq!(project.json(format!("{RUN}/.pi/state.json")), json!({"list": 3, "tree": tree}));
    }
}

#[test]
fn null_is_a_value_and_an_absent_path_is_an_error() {
    let project = Project::new();
    for id in ["nil", "absent"] {
        let file = format!("{id}.json");
        let ops = json!([
            sh(&format!(r#"echo '{{"nil": null}}' > {file}"#)),
            promote(&format!("{file}:{id}"), id, "set")
        ]);
        project.node(id, json!({"contract": {"artifacts": [file]}, "op": ops}));
    }
    project.run(&["--keep-going"]).exits(1).says("absent.json");
    assert_eq!(project.record("absent")["status"], "error");
    assert_eq!(project.json(format!("{RUN}/.pi/state.json")), json!({"nil": null}));
}

#[test]
fn an_agents_return_is_promoted_and_a_blocked_one_is_not() {
    let mut project = Project::new();
    let script = r#"if prompt_has Refuse; then status=blocked; else status=ok; fi
                    returns "{\"status\": \"$status\", \"pick\": {\"id\": 7}}""#;
    project.env =
        vec![("PATH".into(), piflow_testkit::install_stub_pi(&project.home.join("bin"), script))];
    for (id, prompt) in [("a", "Choose."), ("b", "Refuse.")] {
        project.node(id, json!({"prompt": prompt, "hooks": {"promote": [{"from": "@return:pick.id", "to": id}]}}));
    }
    project.run(&["--keep-going"]).exits(1);
    assert_eq!(project.json(format!("{RUN}/.pi/state.json")), json!({"a": 7}));
}

#[test]
fn a_promote_that_takes_the_whole_state_past_its_limit_fails_its_node() {
    let project = Project::new();
    // A list of these weighs 85 MB, so the fourth is one too many.
    let make = |file: &str| sh(&format!("(echo [; yes 0, | head -n 2499999; echo 0]) > {file}"));
    let ops = json!([make("a.json"), promote("a.json:", "a", "set")]);
    project.node("a", json!({"contract": {"artifacts": ["a.json"]}, "op": ops}));
    let ops = ["b", "c", "d"].map(|channel| promote("a.json:", channel, "set"));
    let contract = json!({"returnMode": "optional"});
    project.node("b", json!({"deps": ["a"], "contract": contract, "op": ops}));
    project.run(&[]).exits(1).says("cannot promote `d`: the run's state would pass 256 MiB in all");
    assert_eq!(project.record("a")["status"], "ok");
}
