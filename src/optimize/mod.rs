//! Improving a template from its runs. An agent proposes an edit, trials measure it, and a person
//! adopts it; nothing here is part of a run.

mod edit;
mod lineage;
mod search;
mod survey;
mod trial;

use std::path::{Path, PathBuf};

use piflow_core::plan::Plan;
use piflow_engine::folder::{RunFolder, RunStatus, Snapshot, places};

pub use self::edit::fix::Fix;
pub use self::search::{Search, SearchArgs};
pub use self::survey::{Finding, Spending, Survey};
pub use self::trial::launch::Launcher;
use crate::load::TemplateArgs;
use crate::terminal::{Style, complain, plain};

/// A template as it is now.
pub struct Subject {
    pub plan: Plan,
    pub workspace: PathBuf,
}

/// A finished run of the template, in which real agents worked.
pub struct Past {
    pub folder: RunFolder,
    pub run: Snapshot,
}

impl Subject {
    /// Absent if the template does not compile with that profile any more.
    fn under(&self, profile: &str) -> Option<Plan> {
        let (folder, workspace) = (self.plan.folder.clone(), Some(self.workspace.clone()));
        TemplateArgs { folder, workspace, profile: Some(profile.into()) }.compile().ok()?.plan
    }

    /// The latest `most` runs, latest first. `named` is one that may lie anywhere.
    pub fn runs(&self, named: Option<&RunFolder>, most: usize) -> Vec<Past> {
        let (template, beside) = (&self.plan.folder, places::beside(&self.plan.folder));
        let siblings = named.and_then(|run| run.root().parent());
        let places = [template, &self.workspace, Path::new(".")].into_iter().chain(siblings);
        let found = places.flat_map(places::all_in).chain(named.cloned());
        let dated = |run: RunFolder| {
            Some((run.journal().metadata().ok()?.modified().ok()?, run.root().canonicalize().ok()?))
        };
        let mut roots: Vec<_> = found.filter_map(dated).collect();
        roots.sort_by(|a, b| b.cmp(a));
        roots.dedup();
        let read = |(_, root): (_, PathBuf)| {
            // A project that has moved still has its runs beside the template.
            let is_beside = root.parent() == beside.as_deref();
            let folder = RunFolder::at(root);
            let warn = |error: &_| {
                let problem = format!("a run is left out: {error}");
                complain!("{}: {}", Style::Notice.on_stderr("warning"), plain(&problem));
            };
            let run = folder.read().inspect_err(warn).ok()?;
            let settings = &run.pass().settings;
            let counts = (is_beside || Path::new(&settings.source) == template)
                && settings.replay.is_none()
                && run.status().is_finished()
                && run.status() != RunStatus::Dry;
            counts.then_some(Past { folder, run })
        };
        roots.into_iter().filter_map(read).take(most).collect()
    }
}

impl Past {
    pub fn id(&self) -> &str {
        &self.run.pass().settings.run
    }

    fn profile(&self) -> Option<&str> {
        self.run.pass().settings.profile.as_deref()
    }
}
