//! A scratch workspace with a template in it, and an empty home folder.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use piflow_core::plan::{Node, Plan};
use piflow_core::token::Text;
use piflow_spec::diagnostic::{Code, Diagnostic};
use piflow_spec::source::Location;
use piflow_spec::template::{Compiled, Options, compile};
use piflow_testkit::template::{write_meta, write_node};
use serde_json::{Value, json};

pub struct Fixture {
    _scratch: tempfile::TempDir,
    pub folder: PathBuf,
    pub options: Options,
}

impl Fixture {
    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let workspace = scratch.path().canonicalize().unwrap();
        let options = Options { home: workspace.join("home"), workspace, profile: None };
        Self { _scratch: scratch, folder: options.workspace.join("template"), options }
    }

    /// `path` is relative to the template.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(&self.folder).unwrap();
        let path = self.folder.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn json(&self, path: &str, value: Value) -> &Self {
        self.write(path, format!("{value:#}\n"))
    }

    pub fn meta(&self, fields: Value) -> &Self {
        write_meta(&self.folder, fields);
        self
    }

    pub fn node(&self, id: &str, fields: Value) -> &Self {
        self.node_in(".", id, fields)
    }

    /// Writes a node of the template in `folder`, with whatever `fields` leaves out.
    pub fn node_in(&self, folder: &str, id: &str, fields: Value) -> &Self {
        fs::create_dir_all(&self.folder).unwrap();
        write_node(&self.folder.join(folder), id, fields);
        self
    }

    pub fn compile(&self) -> Compiled {
        compile(&self.folder, &self.options)
    }

    #[track_caller]
    pub fn plan(&self) -> Plan {
        let compiled = self.compile();
        compiled.plan.unwrap_or_else(|| panic!("refused:\n{}", self.show(&compiled.diagnostics)))
    }

    pub fn codes(&self) -> Vec<Code> {
        self.compile().diagnostics.iter().map(|diagnostic| diagnostic.code).collect()
    }

    /// Each with its place and the text marked there.
    pub fn show(&self, diagnostics: &[Diagnostic]) -> String {
        let place = |Location { file, line, column, excerpt }: &Location| {
            let position = line.zip(*column).map(|(line, column)| format!(":{line}:{column}"));
            let marked = excerpt.as_ref().map(|it| format!(" {}", &it.line[it.marked.clone()]));
            format!(
                "{}{}{}",
                file.display(),
                position.unwrap_or_default(),
                marked.unwrap_or_default()
            )
        };
        let mut text = String::new();
        for Diagnostic { level, code, message, location, help, related } in diagnostics {
            writeln!(text, "{level:?} {}: {message}\n  at {}", code.name(), place(location))
                .unwrap();
            for related in related {
                writeln!(text, "  {}: {}", related.message, place(&related.location)).unwrap();
            }
            writeln!(text, "  help: {}", help.as_deref().unwrap_or("none")).unwrap();
        }
        text.replace(&format!("{}/", self.options.workspace.display()), "")
    }
}

/// The stages, as in `a | b c`.
pub fn stages(plan: &Plan) -> String {
    let ids = |stage: &[Node]| stage.iter().map(|node| &*node.id).collect::<Vec<_>>().join(" ");
    plan.stages().map(ids).collect::<Vec<_>>().join(" | ")
}

#[track_caller]
pub fn node<'a>(plan: &'a Plan, id: &str) -> &'a Node {
    plan.node(id).unwrap_or_else(|| panic!("no `{id}` in {}", stages(plan)))
}

/// Sorted.
#[track_caller]
pub fn needs<'a>(plan: &'a Plan, id: &str) -> Vec<&'a str> {
    let mut needs: Vec<&str> = node(plan, id).needs.iter().map(|edge| &*edge.from).collect();
    needs.sort();
    needs
}

pub fn texts(texts: &[Text]) -> Vec<&str> {
    texts.iter().map(|text| &**text).collect()
}

pub fn promote(from: &str, to: &str) -> Value {
    json!({"transform": {"kind": "promote", "from": from, "to": to}})
}

pub fn judge(policy: Value) -> Value {
    json!({"type": "agentic", "judgeTier": "deep", "rubric": "Is it true?", "policy": policy})
}
