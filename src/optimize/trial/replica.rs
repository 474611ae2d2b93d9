//! A throwaway copy of the workspace with the template in it, which is all that an edit or a trial
//! can change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use piflow_core::plan::Plan;
use piflow_engine::folder::places::real_path;
use piflow_engine::replay::Stage;
use piflow_spec::diagnostic::Level;

use crate::error::CommandResult;
use crate::load::TemplateArgs;
use crate::optimize::Subject;
use crate::optimize::edit::guard::Edit;

pub struct Replica {
    pub stage: Stage,
    pub template: PathBuf,
}

impl Replica {
    /// `workspace` is the folder whose files the nodes are to find.
    pub fn new(subject: &Subject, workspace: &Path) -> CommandResult<Self> {
        let (stage, project) = (Stage::new()?, &subject.workspace);
        stage.copy(workspace, Path::new(""))?;
        // Templates name their subworkflows, their shared files and each other by relative paths.
        if project.join(".piflow").is_dir() {
            stage.copy(&project.join(".piflow"), Path::new(".piflow"))?;
        }
        let place = |folder: &Path| match folder.strip_prefix(project) {
            Ok(below) => below.to_owned(),
            Err(_) => Path::new(".piflow/outside").join(folder.strip_prefix("/").unwrap_or(folder)),
        };
        let origins = subject.plan.nodes.iter().map(|node| &node.origin.template);
        for folder in origins.chain([&subject.plan.folder]).collect::<BTreeSet<_>>() {
            stage.copy(folder, &place(real_path(folder)?.as_ref()))?;
        }
        let template = Path::new(&stage.roots.workspace).join(place(&subject.plan.folder));
        Ok(Self { template: template.canonicalize()?, stage })
    }

    pub fn apply(&self, edit: &Edit) -> CommandResult<()> {
        for (name, change) in edit {
            self.stage.write(&self.template.join(name).to_string_lossy(), Some(&change.after))?;
        }
        Ok(())
    }

    /// The inner error is the first thing that is wrong with the template.
    pub fn compile(&self, profile: Option<&str>) -> CommandResult<Result<Plan, String>> {
        let compiled = TemplateArgs {
            folder: self.template.clone(),
            workspace: Some(self.stage.roots.workspace.clone().into()),
            profile: profile.map(String::from),
        }
        .compile()?;
        let error = compiled.diagnostics.into_iter().find(|it| it.level == Level::Error);
        Ok(compiled.plan.ok_or_else(|| error.map(|it| it.message).unwrap_or_default()))
    }
}
