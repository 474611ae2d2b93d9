//! Reads and decodes the files of a template folder.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::authoring::{MetaFile, NodeFile};
use super::compiler::Compiler;
use super::graph::Damage;
use crate::diagnostic::{Code, Diagnostics};
use crate::source::{Content, Document, Source, Tree};

pub struct Template {
    pub folder: PathBuf,
    pub meta: MetaFile,
    pub meta_file: Document,
    /// In the order of their folders' names.
    pub nodes: Vec<NodeFolder>,
}

pub struct NodeFolder {
    pub folder: PathBuf,
    pub spec: NodeFile,
    pub file: Rc<Document>,
    /// Whether `spec` holds all that the file says.
    pub intact: bool,
    pub damage: Damage,
}

pub fn template(folder: &Path, compiler: &mut Compiler<'_>) -> Option<Template> {
    if compiler.is_full() {
        return None;
    }
    let meta_path = folder.join("meta.json");
    let node_folders = node_folders(folder);
    if node_folders.is_empty() && !meta_path.exists() {
        let help = if folder.join("template/meta.json").exists() {
            "name the `template` folder inside it"
        } else {
            "name a folder that holds `meta.json` and `nodes/`; `piflowctl new` makes one"
        };
        let problem = if folder.exists() { "this is not a template" } else { "no such folder" };
        compiler.diagnostics.report(Code::UnreadableFile, folder, problem).help(help);
        return None;
    }
    if node_folders.is_empty() {
        compiler
            .diagnostics
            .report(Code::UnreadableFile, &*folder.join("nodes"), "the template has no nodes")
            .help("add one with `piflowctl add-node`");
    }
    if !compiler.has_room(node_folders.len(), folder) {
        return None;
    }
    let stand_ins = || json!({"id": "?", "name": "?", "description": ""});
    let help = "create it with `id`, `name` and `description`";
    let (meta, meta_file) = read(&meta_path, help, stand_ins, &mut compiler.diagnostics);
    let load = |folder| {
        let node = node(folder, compiler);
        compiler.may_grow(node.file.source.text.len(), &*node.folder).then_some(node)
    };
    let nodes = node_folders.into_iter().map(load).collect::<Option<_>>()?;
    Some(Template { folder: folder.into(), meta: meta.unwrap_or_default(), meta_file, nodes })
}

fn node_folders(template: &Path) -> Vec<PathBuf> {
    // The listing gives the type for free; only a link costs a look.
    let is_folder = |entry: &DirEntry| {
        entry.file_type().is_ok_and(|it| it.is_dir() || it.is_symlink() && entry.path().is_dir())
    };
    let nodes = template.join("nodes");
    let entries = nodes.read_dir().into_iter().flatten().flatten().filter(is_folder);
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    names.into_iter().map(|name| nodes.join(name)).collect()
}

fn node(folder: PathBuf, compiler: &mut Compiler<'_>) -> NodeFolder {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let contract = || json!({"artifacts": [], "owns": [], "readScope": []});
    let stand_ins = || json!({"id": name, "phase": name, "contract": contract()});
    let help = "every folder under `nodes/` is a node: write the file, or move the folder away";
    let diagnostics = &mut compiler.diagnostics;
    let errors = diagnostics.errors();
    let (spec, file) = read(&folder.join("node.json"), help, stand_ins, diagnostics);
    let intact = diagnostics.errors() == errors;
    let damage = if intact { Damage::None } else { damage(&file) };
    // A node that cannot be read still has a place in the graph, so that others may name it.
    let spec = spec.unwrap_or_else(|| NodeFile { id: name.into(), ..NodeFile::default() });
    NodeFolder { folder, spec, file: Rc::new(file), intact, damage }
}

/// Compares what was written with what decoding has left of it.
fn damage(file: &Document) -> Damage {
    let Ok(written) = serde_json::from_str::<Value>(&file.source.text) else { return Damage::Deps };
    let kept = file.tree.to_value();
    let differs = |key: &str| written.get(key) != kept.get(key);
    if differs("deps") || !written.is_object() {
        Damage::Deps
    } else if ["contract", "op", "hooks", "gates", "checkpoint", "subworkflow"]
        .map(differs)
        .contains(&true)
    {
        Damage::Body
    } else {
        Damage::None
    }
}

fn read<T: DeserializeOwned + JsonSchema + 'static>(
    path: &Path,
    if_missing: &str,
    stand_ins: impl FnOnce() -> Value,
    diagnostics: &mut Diagnostics,
) -> (Option<T>, Document) {
    let source = Source::read(path)
        .map_err(|error| error.report(path, "the file", if_missing, diagnostics))
        .ok();
    match source.and_then(|source| Document::parse_json(source, diagnostics)) {
        Some(mut document) => (document.decode_or(stand_ins, diagnostics), document),
        None => {
            let source = Rc::new(Source { path: path.into(), text: String::new() });
            (None, Document { source, tree: Tree { span: 0..0, content: Content::Null } })
        }
    }
}
