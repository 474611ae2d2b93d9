//! Programs that the engine runs.

use std::path::{Path, PathBuf};

use piflow_core::plan::{Command, Program};
use piflow_core::token::Text;

use super::Lowering;
use crate::diagnostic::Code;
use crate::source::Cursor;
use crate::template::authoring::Run;

impl Lowering<'_, '_> {
    pub(super) fn command(&mut self, run: &Run, at: Cursor<'_>) -> Option<Command> {
        self.exactly_one("`run`", &[("cmd", run.cmd.is_some()), ("fn", run.script.is_some())], at);
        let in_run_folder = |text: &str| Text(text.replace("{project}", "{{RUN}}"));
        if let Some(cmd) = run.cmd.as_ref().filter(|cmd| holds_arguments(cmd)) {
            let message =
                format!("no shell splits `cmd`, so `{cmd}` is taken as one program's name");
            self.report(Code::AlwaysFails, at.key("cmd"), message)
                .help("name only the program here, and list the rest in `args`");
        }
        let program = match &run.cmd {
            Some(cmd) => Program::Named(in_run_folder(cmd)),
            None => Program::Script(self.script(run.script.as_ref()?, at.key("fn"))?),
        };
        Some(Command {
            program,
            args: run.args.iter().map(|arg| in_run_folder(arg)).collect(),
            cwd: run.cwd.as_deref().map(in_run_folder),
            result_file: None,
            is_gate: false,
            is_declared_gate: false,
        })
    }

    /// The path of `scripts/<name>`, with any extension, relative to the template.
    fn script(&mut self, name: &str, at: Cursor<'_>) -> Option<PathBuf> {
        let origin = self.draft.node.origin.clone();
        let mut seen = Vec::new();
        for folder in [&origin.folder, &origin.template] {
            let scripts = files(&folder.join("scripts"));
            let exact = scripts.iter().find(|path| path.file_name() == Some(name.as_ref()));
            let by_stem = scripts.iter().filter(|path| path.file_stem() == Some(name.as_ref()));
            match exact.map_or_else(|| by_stem.collect(), |exact| vec![exact]).as_slice() {
                [] => seen.extend(scripts.iter().filter_map(|path| path.file_stem()).map(text)),
                [script] => return script.strip_prefix(&origin.template).ok().map(PathBuf::from),
                several => {
                    let names = several.iter().filter_map(|path| path.file_name()).map(text);
                    let names: Vec<String> = names.collect();
                    let names = crate::diagnostic::alternatives(names.iter().map(String::as_str));
                    self.report(Code::UnknownScript, at, format!("`{name}` could mean {names}"))
                        .help("add the extension");
                    return None;
                }
            }
        }
        self.report(Code::UnknownScript, at, format!("there is no script named `{name}`"))
            .suggest(name, seen)
            .help(format!("add `scripts/{name}.sh` to the node's folder or the template's"));
        None
    }
}

/// A path may have a space in it, so only a flag after one counts.
fn holds_arguments(cmd: &str) -> bool {
    let Some((first, _)) = cmd.trim().split_once(char::is_whitespace) else { return false };
    !first.contains(['/', '{']) || cmd.contains(" -")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<PathBuf> = paths.filter(|path| path.is_file()).collect();
    files.sort();
    files
}

fn text(name: &std::ffi::OsStr) -> String {
    name.to_string_lossy().into()
}
