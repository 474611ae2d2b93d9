//! A folder of flows, where no two may claim one name, command or path.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use piflow_core::flow::Catalog;
use piflow_core::plan::Trigger;

use super::{Compiled, Compiler};
use crate::diagnostic::{Code, Diagnostics};
use crate::source::{Document, Place, Source};
use crate::template::Options;

pub fn is_flow_file(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|it| extension.eq_ignore_ascii_case(it)) && !path.is_dir()
}

/// Sorted. Hidden files, such as an editor's, are left out.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let shown = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut files: Vec<_> = shown.map(|entry| entry.path()).filter(|it| is_flow_file(it)).collect();
    files.sort();
    files
}

/// Of two flows that clash, the one whose file comes later is refused.
pub fn compile_folder(folder: &Path, options: &Options, catalog: &dyn Catalog) -> Vec<Compiled> {
    let mut claims: HashMap<String, Place> = HashMap::new();
    let flows = Rc::default();
    let compile_one = |file: PathBuf| {
        let mut compiler = Compiler { flows: Rc::clone(&flows), ..Compiler::new(options, catalog) };
        let document = compiler.read(&file);
        let places = document.as_ref().map(|document| {
            let (flow, config) =
                (document.root().key("flow"), document.root().key("flow").key("trigger_config"));
            [flow.key("name"), config.key("command"), config.key("webhook_path")].map(Place::from)
        });
        let mut compiled = compiler.finish(&file, document);
        let Some((flow, [name, command, path])) =
            compiled.plan.as_ref().and_then(|it| it.flow.as_ref()).zip(places)
        else {
            return compiled;
        };
        let mut own = vec![(format!("the name `{}`", compiled.name.to_lowercase()), name)];
        own.extend(match &flow.trigger {
            Trigger::Telegram { command: word } => Some((format!("the command `{word}`"), command)),
            Trigger::Webhook { path: end, .. } => Some((format!("the webhook path `{end}`"), path)),
            Trigger::Manual | Trigger::Cron { .. } | Trigger::Event { .. } => None,
        });
        let mut clashes = Diagnostics::default();
        for ((claim, place), first) in own.iter().filter_map(|it| Some((it, claims.get(&it.0)?))) {
            clashes
                .report(Code::DuplicateId, place, format!("two flows claim {claim}"))
                .also(first, "first claimed here")
                .help("change one of them");
        }
        if clashes.errors() == 0 {
            claims.extend(own);
        } else {
            compiled.plan = None;
            compiled.diagnostics.extend(clashes.finish().0);
        }
        compiled
    };
    files_in(folder).into_iter().map(compile_one).collect()
}

/// The first file for each name.
pub fn by_name(folder: &Path) -> HashMap<String, PathBuf> {
    let named = |file: PathBuf| {
        let source = Source::read(&file).ok();
        let document =
            source.and_then(|source| Document::parse(source, &mut Diagnostics::default()));
        (super::name_of(&file, document.as_ref()), file)
    };
    files_in(folder).into_iter().rev().map(named).collect()
}
