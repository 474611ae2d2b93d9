//! The web monitor: its routes, and its page in Chromium.

mod browser;
mod routes;

use piflow_testkit::served::Served;
use serde_json::json;

use crate::project::Project;

struct Gui {
    served: Served,
    token: String,
}

impl Gui {
    fn start(project: &Project, args: &[&str]) -> Self {
        let (served, token) = Served::gui(project.command(&["gui"]).args(args)).unwrap();
        Self { served, token }
    }
}

/// `ask` has to approve `draft.txt` before `post` runs.
fn reviewed() -> Project {
    let project = Project::new();
    let question = json!({"kind": "confirm", "prompt": "Ship it?"});
    project.task("draft", &[], "echo the text under review > draft.txt");
    project.node("ask", json!({"deps": ["draft"], "checkpoint": question}));
    project.task("post", &["ask"], "cat draft.txt > post.txt");
    project
}
