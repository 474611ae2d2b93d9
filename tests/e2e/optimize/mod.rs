//! `optimize`, with the built-in executor and a scripted model.

mod fixes;
mod guards;
mod ranking;
mod shapes;
mod trials;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use piflow_testkit::{ModelServer, Reply};
use serde_json::{Value, json};

use crate::project::{Output, Project, TEMPLATE};

/// Cues of the fixing agent, of the node before the one to mend, and of that one.
const FIXER: &str = "Improve one node";
const GATHER: &str = "Gather notes";
const WRITE: &str = "Write about";
const PROMPT: &str = "Write about {{arg.topic}}.\n";
const HELPFUL: &str = "Write about {{arg.topic}}. End with your sources.\n";
const PROMPT_FILE: &str = "nodes/write/prompt.md";

/// `gather`, then `write`, which fails its check on the topic `tides` unless asked for sources.
struct Digest {
    project: Project,
    model: ModelServer,
}

impl Digest {
    fn new() -> Self {
        Self::scripted(|_| {})
    }

    /// The scripts of `first` win over the usual ones.
    fn scripted(first: impl FnOnce(&ModelServer)) -> Self {
        let (mut project, model) = (Project::new(), ModelServer::start());
        project.env = vec![("PATH".into(), "/usr/bin:/bin".into())];
        model.configure_pi(&project.home);
        first(&model);
        model
            .on_each(GATHER, writing("notes.md", "Some notes"))
            .on_each("End with your sources", writing("digest.md", "Sources: one"))
            .on_each("about tides", writing("digest.md", "They rise."))
            .on_each(WRITE, writing("digest.md", "Sources: two"));
        project.node("gather", json!({"prompt": GATHER, "contract": {"artifacts": ["notes.md"]}}));
        let digest = Self { project, model };
        digest.set_writer(json!({}));
        digest
    }

    fn set_writer(&self, more: Value) {
        let mut node = json!({
            "prompt": PROMPT, "deps": ["gather"], "contract": {"artifacts": ["digest.md"]},
            "checks": {"post": [{"kind": "regex-present", "path": "digest.md", "param": "Sources"}]},
        });
        node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.project.node("write", node);
    }

    fn run(&self, id: &str, topic: &str) -> Output {
        let topic = format!("topic={topic}");
        self.project.piflowctl(&["run", TEMPLATE, "--run", id, "--arg", &topic, "--no-wait"])
    }

    /// One run that passes and one that fails.
    fn with_history(self) -> Self {
        self.run("good", "rust").exits(0);
        self.run("bad", "tides").exits(1);
        self
    }

    /// What the next fixing agent does to one file.
    fn propose(&self, file: &str, content: &str) {
        let lesson = json!({"node": "fix", "status": "ok", "summary": "The prompt never asked for sources."});
        self.model.on(FIXER, [Reply::write(file, content), Reply::submit(lesson)]);
    }

    /// The same for some keys of the node's file.
    fn propose_keys(&self, keys: Value) {
        let mut node = self.project.json(format!("{TEMPLATE}/nodes/write/node.json"));
        node.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        self.propose("nodes/write/node.json", &format!("{node:#}\n"));
    }

    fn optimize(&self, flags: &[&str]) -> Output {
        self.project.piflowctl(&[&["optimize", TEMPLATE], flags].concat())
    }

    fn fix(&self, flags: &[&str]) -> Output {
        self.optimize(&[&["--fix", "--repeat", "1"], flags].concat())
    }

    fn read(&self, file: &str) -> String {
        self.project.read(format!("{TEMPLATE}/{file}"))
    }

    /// Every file of the project but the fixes' records and the lessons.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn collect(folder: &Path, files: &mut BTreeMap<PathBuf, Vec<u8>>) {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() && !path.ends_with("template/.pi") {
                    collect(&path, files);
                } else if path.is_file() && !path.ends_with("memory.md") {
                    files.insert(path.clone(), fs::read(path).unwrap());
                }
            }
        }
        let mut files = BTreeMap::new();
        collect(&self.project.root, &mut files);
        files
    }
}

fn writing(file: &str, content: &str) -> [Reply; 2] {
    [Reply::write(file, content), Reply::text("Done.")]
}

fn judge_by_sources(model: &ModelServer) {
    model.answer("You are the judge", |request| {
        let is_good = request.tool_results().iter().any(|it| it.contains("Sources"));
        let verdict =
            json!({"verdict": if is_good { "pass" } else { "fail" }, "critique": "Unsourced"});
        let replies = [
            Reply::call("read", json!({"path": "digest.md"})),
            Reply::write("_judge/write/verdict.json", verdict.to_string()),
            Reply::returning(verdict),
        ];
        replies.get(request.turn()).cloned()
    });
}
