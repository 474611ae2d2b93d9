//! What every command that takes a template does first.

use std::path::{Path, PathBuf};
use std::{fs, io, process};

use piflow_core::plan::Plan;
use piflow_core::record::WORKSPACE_KEY;
pub use piflow_engine::folder::places::piflow_home;
use piflow_engine::read_at_most;
use piflow_spec::diagnostic::{Code, Diagnostic, Level};
use piflow_spec::flow::is_flow_file;
use piflow_spec::template::{self, Compiled, OUTLINE_FILE, Options};

use crate::error::{CommandError, CommandResult};
use crate::project::{self, TEMPLATES_FOLDER};
use crate::render::diagnostics;
use crate::terminal::{Style, complain, plain};
use crate::workflows;

/// The arguments that say which plan a command is about.
#[derive(clap::Args, Clone)]
pub struct TemplateArgs {
    /// A template's folder or a flow's file, or the name of either in this project
    #[arg(value_name = "WORKFLOW")]
    pub folder: PathBuf,
    /// The folder that {{WORKSPACE}} stands for [default: the one that holds the template's
    /// .piflow, else the current one]
    #[arg(long, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    /// Apply one of the template's profiles; a run remembers it
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
}

pub struct Loaded {
    pub plan: Plan,
    /// Canonical.
    pub workspace: PathBuf,
}

/// Where the nodes are going to work.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Checkout,
    Worktree,
    Test,
}

impl Place {
    pub fn of(has_worktree: bool) -> Self {
        if has_worktree { Self::Worktree } else { Self::Checkout }
    }

    fn is_concerned_by(self, diagnostic: &Diagnostic) -> bool {
        match self {
            Self::Checkout => true,
            // Nothing in a worktree narrows a scope.
            Self::Worktree => {
                diagnostic.code != Code::NarrowedScope
                    || !diagnostic.message.contains(WORKSPACE_KEY)
            }
            // Warnings are for `check`; here they would come again with every case.
            Self::Test => diagnostic.level == Level::Error,
        }
    }
}

impl TemplateArgs {
    /// In its usual workspace, without a profile.
    pub fn of(folder: &Path) -> Self {
        Self { folder: folder.into(), workspace: None, profile: None }
    }

    /// With the path of the template or flow in place of what was typed.
    pub fn located(self) -> CommandResult<Self> {
        Ok(Self { folder: workflows::find(&self.folder, self.workspace.as_deref())?, ..self })
    }

    pub fn flow_file(&self) -> Option<&Path> {
        is_flow_file(&self.folder).then_some(&self.folder)
    }

    pub fn load(&self) -> CommandResult<Loaded> {
        self.load_for(Place::Checkout)
    }

    /// Compiles the template, prints its diagnostics, and refreshes its `workflow.json` unless
    /// that is for a test.
    pub fn load_for(&self, place: Place) -> CommandResult<Loaded> {
        let options = options(&self.folder, self.workspace.as_deref(), self.profile.as_deref())?;
        let mut compiled = template::compile(&self.folder, &options);
        compiled.diagnostics.retain(|diagnostic| place.is_concerned_by(diagnostic));
        diagnostics::print(&compiled.diagnostics, compiled.omitted);
        let (plan, outline) =
            compiled.plan.zip(compiled.outline).ok_or(CommandError::already_shown())?;
        let path = plan.folder.join(OUTLINE_FILE);
        if place != Place::Test
            && let Err(error) = refresh(&path, &outline.text())
        {
            let problem = format!("cannot update {}: {error}", path.display());
            complain!("{}: {}", Style::Notice.on_stderr("warning"), plain(&problem));
        }
        Ok(Loaded { plan, workspace: options.workspace })
    }

    /// After a change to the template, so that `check` does not find the outline stale. While the
    /// template does not compile there is none, until the next load writes it again.
    pub fn renew_outline(&self) -> CommandResult<()> {
        let path = self.folder.join(OUTLINE_FILE);
        if !path.is_file() {
            return Ok(());
        }
        match self.compile()?.outline {
            Some(outline) => Ok(refresh(&path, &outline.text())?),
            None => Ok(fs::remove_file(&path)?),
        }
    }

    /// Compiles without printing or writing anything.
    pub fn compile(&self) -> CommandResult<Compiled> {
        let options = options(&self.folder, self.workspace.as_deref(), self.profile.as_deref())?;
        Ok(template::compile(&self.folder, &options))
    }
}

fn options(
    folder: &Path,
    workspace: Option<&Path>,
    profile: Option<&str>,
) -> CommandResult<Options> {
    let workspace = workspace_of(folder, workspace)?;
    Ok(Options { home: piflow_home(), workspace, profile: profile.map(String::from) })
}

/// That of a template's folder or a flow's file, unless one was named.
pub fn workspace_of(source: &Path, named: Option<&Path>) -> CommandResult<PathBuf> {
    if is_flow_file(source) {
        return project::of_flows(source, named);
    }
    let folder = source.canonicalize().unwrap_or_default();
    let holder =
        folder.ancestors().find(|it| it.ends_with(TEMPLATES_FOLDER)).and_then(Path::parent);
    project::workspace(named.or(holder).or(Some(".".as_ref())))
}

/// Replaces the file if it differs. Nothing reads it, so a read-only template does without.
fn refresh(path: &Path, text: &str) -> io::Result<()> {
    if read_at_most(path, text.len() as u64).is_ok_and(|bytes| bytes == text.as_bytes()) {
        return Ok(());
    }
    let draft = path.with_extension(format!("{}.tmp", process::id()));
    fs::write(&draft, text).and_then(|()| fs::rename(&draft, path)).or_else(|error| {
        let _ = fs::remove_file(&draft);
        match error.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Ok(()),
            _ => Err(error),
        }
    })
}
