//! Test cases: what a workflow is given, what stands in for its agents and tools, and what has to
//! come of it.

mod file;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use piflow_core::plan::{Node, Plan, Tool};
use piflow_core::record::WORKSPACE_KEY;
use piflow_core::{json, scope};
use serde_json::Value;

pub use self::file::*;
use crate::diagnostic::{Code, Diagnostics};
use crate::source::{Cursor, Document, Source};

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];

pub struct Case {
    pub path: PathBuf,
    pub file: CaseFile,
    document: Document,
}

/// The folder for the cases of a template or a flow file.
pub fn folder_of(workflow: &Path) -> PathBuf {
    match (workflow.is_file(), workflow.ends_with("template")) {
        (true, _) => workflow.with_extension("tests"),
        (false, true) => workflow.with_file_name("tests"),
        (false, false) => workflow.join("tests"),
    }
}

/// The files of a workflow's cases, in order.
pub fn all_of(workflow: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder_of(workflow)).into_iter().flatten().flatten();
    let is_case = |path: &PathBuf| {
        let has = |name: &&str| path.extension().is_some_and(|it| it.eq_ignore_ascii_case(name));
        let is_hidden = path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        EXTENSIONS.iter().any(has) && !is_hidden && path.is_file()
    };
    let mut files: Vec<_> = entries.map(|entry| entry.path()).filter(is_case).collect();
    files.sort();
    files
}

/// The text of a file that a case gives; absent for one that it deletes.
pub fn text_of(content: &Value) -> Option<String> {
    match content {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        value => Some(json::pretty(value)),
    }
}

impl Case {
    /// `Some` does not mean that all was well: look at `diagnostics`.
    pub fn read(path: &Path, diagnostics: &mut Diagnostics) -> Option<Self> {
        let source = Source::read(path)
            .map_err(|error| error.report(path, "the case", "name a case's file", diagnostics));
        let mut document = Document::parse(source.ok()?, diagnostics)?;
        let errors = diagnostics.errors();
        let mut file: CaseFile = document.decode(diagnostics)?;
        // They are typed as for `--arg`, where `1.10` is not `1.1`.
        for (name, at) in document.root().key("args").children() {
            let number = name.and_then(|it| file.args.get_mut(it)).filter(|it| it.is_number());
            if let Some((number, written)) = number.zip(at.as_written()) {
                *number = written.into();
            }
        }
        let case = Self { path: path.into(), file, document };
        case.check_paths(diagnostics);
        // An expectation that was refused has been cut out, and is not missing as well.
        if diagnostics.errors() == errors {
            case.check_expectations(diagnostics);
        }
        Some(case)
    }

    /// A path that the case gives relative to its own file.
    pub fn locate(&self, relative: &str) -> PathBuf {
        self.path.with_file_name("").join(relative)
    }

    /// Reports each name that the workflow does not have.
    pub fn check_against(&self, plan: &Plan, diagnostics: &mut Diagnostics) {
        let root = self.document.root();
        let ids = |wanted: fn(&Node) -> bool| -> BTreeSet<&str> {
            plan.nodes.iter().filter(|node| wanted(node)).map(|node| node.id.as_str()).collect()
        };
        let graph = piflow_core::record::Graph::of(plan);
        let questions = graph.0.iter().filter_map(|vertex| vertex.question.as_ref());
        let mut askers: BTreeSet<_> =
            questions.map(|question| question.asked_as.as_str()).collect();
        askers.extend(ids(|node| node.call().is_some_and(|call| call.tool == Tool::Review)));
        let loops = ids(|node| node.call().is_some_and(|call| call.for_each.is_some()));
        let mut check = |at: Cursor, names: Vec<&String>, known: BTreeSet<&str>, what: &str| {
            let is_item = |name: &str| {
                name.rsplit_once('.').is_some_and(|(step, item)| {
                    item.parse::<u32>().is_ok() && loops.contains(step) && known.contains(step)
                })
            };
            for name in names.into_iter().filter(|it| !known.contains(it.as_str()) && !is_item(it))
            {
                let message = format!("`{name}` is not {what}");
                diagnostics.report(Code::UnknownNode, at.name(name), message).suggest(name, &known);
            }
        };
        let CaseFile { results, answers, expect, .. } = &self.file;
        let workers =
            ids(|node| node.agent().is_some() || node.call().is_some() || node.has_effects());
        let what = "a node that runs an agent, calls a tool or has an effect";
        check(root.key("results"), results.keys().collect(), workers, what);
        check(root.key("answers"), answers.keys().collect(), askers, "a node that asks a question");
        let nodes = root.key("expect").key("nodes");
        let known = ids(|_| true);
        for name in expect.nodes.keys().filter(|name| !known.contains(name.as_str())) {
            diagnostics
                .report(Code::UnknownNode, nodes.name(name), format!("`{name}` is not a node"))
                .suggest(name, &known);
        }
    }

    fn check_paths(&self, diagnostics: &mut Diagnostics) {
        let (root, file) = (self.document.root(), &self.file);
        let stubs = root.key("results").children().filter(|_| !file.results.is_empty());
        let stubs = stubs.flat_map(|(_, node)| {
            let attempts = node.children().filter(|(key, _)| key.is_none()).map(|it| it.1);
            attempts.chain([node])
        });
        for holder in stubs.chain([root, root.key("expect")]) {
            let lists = holder.children().filter(|(key, _)| *key == Some("files"));
            for (_, files) in lists {
                for name in files.children().filter_map(|(name, _)| name) {
                    let key = scope::normalize(name);
                    let rest = scope::below(WORKSPACE_KEY, &key).unwrap_or(&key);
                    let leaves = rest.starts_with('/') || scope::contains("..", rest);
                    if rest.is_empty() || leaves || rest.contains("{{") {
                        let message = format!("`{name}` is no file of the run or the workspace");
                        diagnostics
                            .report(Code::BadValue, files.name(name), message)
                            .help("write a path such as `out/a.md` or `{{WORKSPACE}}/src/a.rs`");
                    }
                }
            }
        }
        for (key, given) in [("workspace", &file.workspace), ("recording", &file.recording)] {
            if let Some(name) = given.as_ref().filter(|name| !self.locate(name).is_dir()) {
                diagnostics
                    .report(
                        Code::UnreadableFile,
                        root.key(key),
                        format!("`{}` is no folder", name.0),
                    )
                    .help("give its path from the folder that this file is in");
            }
        }
    }

    fn check_expectations(&self, diagnostics: &mut Diagnostics) {
        let (at, expected) = (self.document.root().key("expect"), &self.file.expect);
        let Expected { status, nodes, files, state } = expected;
        let mut refuse = |at: Cursor, what: &str, keys: &str| {
            let message = format!("{what} expects nothing");
            diagnostics.report(Code::MissingKey, at, message).help(format!("add {keys}"));
        };
        if status.is_none() && nodes.is_empty() && files.is_empty() && state.is_empty() {
            refuse(at, "the case", "`status`, `nodes`, `files` or `state`");
        }
        for (id, node) in nodes {
            if let NodeDetails { status: None, attempts: None, issue: None, args: None } =
                node.details()
            {
                refuse(at.key("nodes").key(id), "this", "`status`, `attempts`, `issue` or `args`");
            }
        }
        for (name, file) in files {
            if let ExpectedFile::Content(Content { contains: None, json: None }) = file {
                refuse(at.key("files").key(name), "this", "`contains` or `json`");
            }
        }
    }
}
