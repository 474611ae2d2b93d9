//! Making a [`Request`], in the same way for the command line and the server.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use piflow_core::plan::Plan;
use piflow_core::record::{Roots, Settings};
use piflow_core::scope;
use piflow_core::token::Token;

use super::Request;
use crate::error::{At, EngineError, Result};
use crate::folder::RunFolder;
use crate::folder::places::{parse_id, piflow_home, real_path};

pub const DEFAULT_MAX_CONCURRENT: NonZeroUsize = NonZeroUsize::new(8).expect("it is not 0");

/// The settings of a run for which nobody chose anything. It has no id or folder yet.
pub fn default_settings(plan: &Plan, workspace: &Path) -> Result<Settings> {
    let roots = Roots { run: String::new(), workspace: real_path(workspace)? };
    Ok(settings_at(plan, real_path(&plan.folder)?, roots))
}

pub(crate) fn settings_at(plan: &Plan, source: String, roots: Roots) -> Settings {
    Settings {
        name: plan.name.clone(),
        description: plan.description.clone(),
        source,
        roots,
        profile: plan.profile.clone(),
        schedule: plan.schedule,
        max_concurrent: DEFAULT_MAX_CONCURRENT.get(),
        ..Settings::default()
    }
}

pub(crate) fn own_program() -> Result<std::path::PathBuf> {
    // The link goes on working when an upgrade replaces the binary during a run.
    if cfg!(target_os = "linux") {
        return Ok("/proc/self/exe".into());
    }
    std::env::current_exe().at("find", "piflowctl")
}

/// Fails if a selected node uses an argument that was not given.
pub fn check_args(plan: &Plan, settings: &Settings) -> Result<()> {
    let mut missing = BTreeMap::new();
    for node in
        plan.nodes.iter().filter(|it| settings.last_stage.is_none_or(|last| it.stage <= last))
    {
        node.each_token(&mut |token| match token {
            Token::Arg(name) if !settings.args.contains_key(name) => {
                missing.entry(name.to_owned()).or_insert_with(|| node.id.clone());
            }
            Token::Arg(_) | Token::Run | Token::Workspace | Token::State(_) => {}
        });
    }
    if missing.is_empty() { Ok(()) } else { Err(EngineError::MissingArgs(missing)) }
}

impl Request {
    /// A request to be driven by this process, which waits for answers.
    pub fn new(plan: impl Into<Arc<Plan>>, settings: Settings) -> Result<Self> {
        Ok(Self {
            plan: plan.into(),
            settings: Settings { pid: std::process::id(), ..settings },
            home: real_path(&piflow_home())?.into(),
            program: own_program()?,
            runner: None,
            purse: None,
            fleet: None,
            baseline: None,
            park: false,
            unattended: false,
        })
    }

    /// Gives the run its folder, which also names it if it has no id.
    pub fn place(&mut self, folder: &RunFolder) -> Result<()> {
        let settings = &mut self.settings;
        settings.roots.run = real_path(folder.root())?;
        let holds = |path: &str| scope::contains(&settings.roots.run, path);
        if holds(&settings.source) || holds(&settings.roots.workspace) {
            return Err(EngineError::HoldsItsSource(settings.roots.run.clone()));
        }
        if settings.run.is_empty() {
            let name = settings.roots.run.rsplit('/').next();
            settings.run = name.and_then(|it| parse_id(it).ok()).unwrap_or("run".into());
        }
        Ok(())
    }
}
