//! What the page is given, and what it is not.

use piflow_testkit::served::{Client, Response};
use serde_json::{Value, json};

use super::{Gui, reviewed};
use crate::project::{Project, RUN, TEMPLATE};

const DRAFT: &str = "/api/runs/demo:one/nodes/draft/attempts/1";

impl Gui {
    fn send(&self, route: &str, token: &str, body: &str) -> Response {
        let mut client = Client::connect(&self.served.address).unwrap();
        client.send(route, &[("Authorization", &format!("Bearer {token}"))], body).unwrap()
    }

    fn get(&self, path: &str) -> Response {
        self.send(&format!("GET {path}"), &self.token, "")
    }
}

#[test]
fn only_the_page_is_open_and_each_gui_has_a_token_of_its_own() {
    let project = reviewed();
    project.run(&["--no-wait"]).exits(3);
    let (gui, other) = (Gui::start(&project, &[]), Gui::start(&project, &[]));
    let page = gui.send("GET /", "", "");
    assert!(page.status == 200 && page.body.contains("monitor/app.js"));
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
    for path in ["/api/runs", "/api/inbox", "/api/runs/one/graph", &format!("{DRAFT}/output")] {
        gui.get(path).is(200);
        gui.send(&format!("GET {path}"), &other.token, "").is(401);
    }
    gui.send("POST /api/workflows/demo/run", &gui.token, "{}").is(404);
}

#[test]
fn gui_takes_a_template_a_folder_of_runs_or_a_run() {
    let project = reviewed();
    project.run(&["--no-wait"]).exits(3);
    for place in [TEMPLATE, ".piflow/demo/runs", RUN] {
        let gui = Gui::start(&project, &[place]);
        let address = gui.get("/api/runs").is(200)["runs"][0]["run"].take();
        let graph = gui.get(&format!("/api/runs/{}/graph", address.as_str().unwrap())).is(200);
        assert_eq!(graph["questions"][0]["files"], json!([{"path": "draft.txt", "bytes": 22}]));
    }
    project.piflowctl(&["gui", "nowhere"]).exits(1).says("nowhere is not a folder");
}

#[test]
fn no_path_or_link_leads_out_of_the_record() {
    let project = Project::new();
    project.write("private", "not for the page");
    project.task("draft", &[], "echo said; echo text > draft.txt").run(&[]).exits(0);
    let log = project.root.join(RUN).join(".pi/nodes/draft/attempt-1/prompt.md");
    std::os::unix::fs::symlink(project.root.join("private"), log).unwrap();
    project.write(format!("{RUN}/draft.txt"), "changed since");
    project.piflowctl(&["run", TEMPLATE, "--run", "two"]).exits(0);
    let inside = project.root.join(RUN).join("inside");
    std::fs::rename(project.root.join(".piflow/demo/runs/two"), inside).unwrap();

    let gui = Gui::start(&project, &[]);
    assert_eq!(gui.get(&format!("{DRAFT}/file?file=draft.txt")).is(200)["text"], "text\n");
    assert_eq!(gui.get(&format!("{DRAFT}/prompt")).is(200), json!({}));
    let private = project.root.join("private").display().to_string();
    for path in [&private, "../../../../private", ".pi/journal"] {
        gui.get(&format!("{DRAFT}/file?file={path}")).is(404);
        gui.get(&format!("/api/runs/one/file?file={path}")).is(404);
    }
    for path in [
        "one~inside/graph",
        "one~../graph",
        "one/nodes/..%2Fdraft",
        "one/nodes/draft/attempts/2/output",
    ] {
        gui.get(&format!("/api/runs/{path}")).is(404);
    }
}

#[test]
fn files_are_masked_and_cut_and_only_text_is_sent_as_text() {
    let secret = "an-invented-secret-value";
    let mut project = Project::new();
    project.env.push(("SHOP_API_KEY".into(), secret.into()));
    let script = format!(
        "echo {secret} > draft.txt; seq 200000 > long; printf 'a\\0b' | tee data > picture.PNG"
    );
    let files = json!({"contract": {"artifacts": ["draft.txt", "long", "data", "picture.PNG"]}});
    project.task_with("draft", &[], &script, files).run(&[]).exits(0);
    let gui = Gui::start(&project, &[]);
    let file = |name| gui.get(&format!("{DRAFT}/file?file={name}"));
    assert_eq!(file("draft.txt").is(200)["type"], "text");
    for answer in [file("draft.txt"), gui.get("/api/runs/one/nodes/draft")] {
        assert!(answer.status == 200 && !answer.body.contains(secret), "{}", answer.body);
    }
    let long = file("long").is(200);
    assert!(long["isCut"] == true && long["text"].as_str().unwrap().len() == 512 << 10);
    assert_eq!(file("data").is(200), json!({"type": "note", "text": "it is not text"}));
    assert_eq!(file("picture.PNG").is(200)["url"], "data:image/png;base64,YQBi");
}

#[test]
fn the_findings_are_those_of_telemetry_without_the_failures() {
    let mut project = Project::new();
    project.stub_agent(r#"for n in 1 2 3; do tool read '{"path": "a"}'; done; say Done"#);
    project.agent_task("plan", &[], json!({})).run(&[]).exits(1);
    let printed = project.piflowctl(&["telemetry", "one", "--json"]).stdout;
    let digest: Value = serde_json::from_str(&printed).unwrap();
    let findings = Gui::start(&project, &[]).get("/api/runs/one/findings").is(200);
    assert_eq!(digest["anomalies"][1]["kind"], "tool-loop");
    assert_eq!(findings["anomalies"], json!([digest["anomalies"][1]]));
    assert_eq!(findings["criticalPath"], digest["criticalPath"]);
    assert_eq!(findings["rootCauses"], json!([{"failed": "plan", "earliestUpstream": "plan"}]));
}

#[test]
fn a_large_run_is_followed_as_it_grows_and_read_afresh_when_it_is_replaced() {
    let project = Project::new();
    project.node("a", json!({"op": [crate::project::sh("true")]}));
    let padding = "x".repeat(70_000);
    let run = |word: &str| {
        let args = [format!("word={word}"), format!("a={padding}"), format!("b={padding}")];
        project.run(&args.iter().flat_map(|arg| ["--arg", arg]).collect::<Vec<_>>()).exits(0);
    };
    run("first");
    let gui = Gui::start(&project, &[]);
    let word = || gui.get("/api/runs/demo:one/graph").is(200)["inputs"]["word"].take();
    assert_eq!(word(), "first");
    project.shell(&format!("rm -r {RUN}"));
    run("other");
    assert_eq!(word(), "other");
    run("again");
    assert_eq!(word(), "again");
}
