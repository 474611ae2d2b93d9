//! The flow format: one YAML or JSON file whose steps call tools.
//!
//! Like the compiler of templates, it goes on after an error so that one call finds every mistake.

pub mod authoring;
mod context;
mod folder;
mod order;
mod schemas;
pub mod skills;
mod steps;
mod tools;
mod trigger;

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use piflow_core::flow::Catalog;
use piflow_core::plan::{Flow, Plan, Schedule};

use self::authoring::FlowFile;
pub use self::folder::{by_name, compile_folder, files_in, is_flow_file};
use self::tools::Resolved;
pub use self::tools::{flow_signature, workflow_signature, workflows};
pub use self::trigger::Timetable;
use crate::diagnostic::{Code, Diagnostic, Diagnostics};
use crate::source::{Content, Cursor, Document, Source, Tree};
use crate::template::Options;

/// A project keeps its flows in the folder of this name.
pub const FLOWS_FOLDER: &str = "flows";
/// For a step's id and the names of flows and events, which end up in the names of files.
const LONGEST_NAME: usize = 64;

#[derive(Debug)]
pub struct Compiled {
    pub file: PathBuf,
    /// The flow's `name`, else the stem of its file.
    pub name: String,
    /// The event that it listens for, known even if it has mistakes.
    pub event: Option<String>,
    /// Absent exactly when there is an error.
    pub plan: Option<Plan>,
    pub diagnostics: Vec<Diagnostic>,
    /// Findings past [`crate::limits::DIAGNOSTICS`].
    pub omitted: usize,
}

/// One flow and all that it calls.
struct Compiler<'a> {
    options: &'a Options,
    catalog: &'a dyn Catalog,
    diagnostics: Diagnostics,
    /// The names of the flows being compiled, outermost first.
    callers: Vec<String>,
    /// By address; `None` once it has been reported as unusable.
    tools: HashMap<String, Option<Rc<Resolved>>>,
    /// The files of the project's flows by name, read for the first sub-flow.
    flows: Rc<OnceCell<HashMap<String, PathBuf>>>,
}

/// Reads the flow in `file` and runs every check. It writes nothing.
pub fn compile(file: &Path, options: &Options, catalog: &dyn Catalog) -> Compiled {
    let mut compiler = Compiler::new(options, catalog);
    let document = compiler.read(file);
    compiler.finish(file, document)
}

/// The same for a flow that is not on disk. `file` is what messages call it.
pub fn compile_text(file: &Path, text: &str, options: &Options, catalog: &dyn Catalog) -> Compiled {
    let mut compiler = Compiler::new(options, catalog);
    let source = Source::from_bytes(file, text.as_bytes());
    let document = compiler.parse(file, source);
    compiler.finish(file, document)
}

impl<'a> Compiler<'a> {
    fn new(options: &'a Options, catalog: &'a dyn Catalog) -> Self {
        let diagnostics = Diagnostics::default();
        Self {
            options,
            catalog,
            diagnostics,
            callers: Vec::new(),
            tools: HashMap::new(),
            flows: Rc::default(),
        }
    }

    fn read(&mut self, file: &Path) -> Option<Document> {
        self.parse(file, Source::read(file))
    }

    fn parse(
        &mut self,
        file: &Path,
        source: Result<Rc<Source>, crate::source::ReadError>,
    ) -> Option<Document> {
        let help = "name a flow file; `piflowctl flows` lists the project's";
        let source =
            source.map_err(|error| error.report(file, "the flow", help, &mut self.diagnostics));
        let mut document = Document::parse(source.ok()?, &mut self.diagnostics)?;
        lower_case(&mut document.tree, &["flow", "trigger"]);
        lower_case(&mut document.tree, &["flow", "steps", "on_error"]);
        Some(document)
    }

    fn finish(mut self, file: &Path, document: Option<Document>) -> Compiled {
        let name = name_of(file, document.as_ref());
        let flow = document.as_ref().map(|document| document.root().key("flow"));
        let listener = flow.filter(|flow| flow.key("trigger").text() == Some("event"));
        let event = listener
            .and_then(|it| Some(it.key("trigger_config").key("event").text()?.trim().into()));
        let plan = document.and_then(|document| self.build(document));
        let plan = plan.filter(|_| self.diagnostics.errors() == 0);
        let (diagnostics, omitted) = self.diagnostics.finish();
        Compiled { file: file.into(), name, event, plan, diagnostics, omitted }
    }

    fn build(&mut self, mut document: Document) -> Option<Plan> {
        let file = document.source.path.clone();
        let name = name_of(&file, Some(&document));
        let written_steps = document.root().key("flow").key("steps").children().count();
        let spec = document.decode::<FlowFile>(&mut self.diagnostics)?.flow;
        let at = document.root().key("flow");
        self.check_name(&name, "a flow's name", at.key("name"));
        let limit = at.key("max_runtime_minutes");
        let mut flow = Flow {
            version: spec.version.unwrap_or(1),
            file: file.canonicalize().unwrap_or(file),
            source: document.source.text.clone(),
            digest: Some(piflow_core::digest::Digest::of(&document.source.text)),
            context: context::fields(&spec, at, &mut self.diagnostics),
            max_runtime_ms: spec.max_runtime_minutes.map(|it| self.millis(it * 60.0, limit)),
            ..Flow::default()
        };
        trigger::lower(&spec, at, &mut flow, self);
        self.callers.push(name.clone());
        let nodes = steps::lower(&spec, at, written_steps == spec.steps.len(), &mut flow, self);
        self.callers.pop();
        let plan = Plan {
            id: name.clone(),
            name,
            description: spec.description.unwrap_or_default().trim().into(),
            schedule: if spec.parallel { Schedule::Eager } else { Schedule::Stages },
            folder: flow.file.clone(),
            nodes,
            flow: Some(Arc::new(flow)),
            ..Plan::default()
        };
        self.fits(&plan, at.key("steps")).then_some(plan)
    }

    fn check_name(&mut self, name: &str, what: &str, at: Cursor<'_>) {
        if !is_name(name) {
            self.diagnostics.report(Code::BadValue, at, format!("`{name}` cannot be {what}")).help(format!(
                "use up to {LONGEST_NAME} letters, digits, `-` and `_`, starting with a letter or digit"
            ));
        }
    }

    fn millis(&mut self, seconds: f64, at: Cursor<'_>) -> u64 {
        const LONGEST_SECONDS: f64 = 365.0 * 24.0 * 3600.0;
        if seconds <= 0.0 || seconds > LONGEST_SECONDS {
            self.diagnostics
                .report(Code::BadValue, at, "a time limit must be above 0 and at most a year")
                .help("change it, or leave the key out");
        }
        (seconds * 1e3).ceil() as u64
    }
}

/// For the format's fixed words. A list on the way stands for each of its items.
fn lower_case(tree: &mut Tree, path: &[&str]) {
    match (&mut tree.content, path) {
        (Content::Text(word), []) => *word = word.trim().to_ascii_lowercase(),
        (Content::List(items), [_, ..]) => items.iter_mut().for_each(|it| lower_case(it, path)),
        (Content::Map(entries), [key, rest @ ..]) => {
            let found = entries.iter_mut().filter(|entry| entry.key == *key);
            found.for_each(|entry| lower_case(&mut entry.value, rest));
        }
        _ => {}
    }
}

fn is_name(name: &str) -> bool {
    name.len() <= LONGEST_NAME
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn name_of(file: &Path, document: Option<&Document>) -> String {
    let written = document.and_then(|it| it.tree.entry("flow")?.value.entry("name")?.value.text());
    written
        .map_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into(), Into::into)
}
