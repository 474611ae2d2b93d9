//! What the runs of one project share within a process, and the way to make one.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use piflow_core::flow::{CHAT_KEY, INTENT_KEY};
use piflow_core::json;
use piflow_core::plan::Plan;
use piflow_core::record::{Event, Graph, Pinned, Roots, Settings};
use piflow_core::scheduler::State;
use serde_json::{Map, Value};

use super::audit::Audit;
use super::state_view::StateView;
use super::{Emission, Listeners, harness};
use crate::driver::remote::Fleet;
use crate::driver::{Claim, Request, own_program, settings_at};
use crate::error::{EngineError, Result};
use crate::files::names::to_text;
use crate::folder::RunFolder;
use crate::folder::places::{piflow_home, real_path};
use crate::jail::{Confinement, Sandbox};
use crate::mcp::{Definition, Pool, Registry, Server};
use crate::process::Launcher;
use crate::secrets::Secrets;
use crate::sync::lock;
use crate::tools::Host;

pub struct Setup {
    /// Absolute and canonical, like `home`.
    pub workspace: PathBuf,
    pub home: PathBuf,
    /// This binary.
    pub program: PathBuf,
    /// Without it, an event starts nothing.
    pub listeners: Option<Arc<dyn Listeners>>,
    /// The machines that do the work, if not this one.
    pub fleet: Option<Arc<dyn Fleet>>,
}

/// Dropping the last handle stops the MCP servers and brings the state view up to date.
pub struct Runner {
    pub(super) setup: Setup,
    pub(super) audit: Audit,
    pub(super) view: StateView,
    secrets: Secrets,
    /// Made when a server is first needed.
    pool: Mutex<Option<Arc<Pool>>>,
    is_winding_down: AtomicBool,
}

/// A run that is yet to be made.
pub struct Start {
    pub plan: Arc<Plan>,
    pub settings: Settings,
    /// As [`piflow_core::plan::Flow::admit`] gave it.
    pub context: Map<String, Value>,
    pub is_dry: bool,
    pub depth: u32,
    /// The id of the run whose step this is.
    pub parent: Option<String>,
}

impl Start {
    /// What `source` hands over may hold its variables, so the new run has to mask those too,
    /// whichever process drives or shows it.
    pub(super) fn fed_by(mut self, source: &Plan) -> Self {
        if let Some(source) = source.flow.as_ref().filter(|it| !it.env.is_empty())
            && self.plan.flow.is_some()
            && let Some(own) = &mut Arc::make_mut(&mut self.plan).flow
        {
            Arc::make_mut(own).env.extend(source.env.iter().cloned());
        }
        self
    }
}

impl Setup {
    /// For this process, without listeners.
    pub fn of(workspace: &Path) -> Result<Self> {
        Ok(Self {
            workspace: real_path(workspace)?.into(),
            home: real_path(&piflow_home())?.into(),
            program: own_program()?,
            listeners: None,
            fleet: None,
        })
    }
}

impl Runner {
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new(Self {
            audit: Audit::of(&setup.workspace),
            view: StateView::of(&setup.workspace),
            secrets: Secrets::from_environment(),
            pool: Mutex::default(),
            is_winding_down: AtomicBool::new(false),
            setup,
        })
    }

    pub fn workspace(&self) -> &Path {
        &self.setup.workspace
    }

    pub fn fleet(&self) -> Option<Arc<dyn Fleet>> {
        self.setup.fleet.clone()
    }

    /// It grows by the variables that flows and servers use.
    pub fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    pub fn registry(&self) -> Registry {
        Registry::new(&self.setup.workspace, &self.setup.home)
    }

    /// The folder that holds the project's flow runs.
    pub fn runs(&self) -> PathBuf {
        harness(&self.setup.workspace).join("runs")
    }

    pub fn folder(&self, run: &str) -> RunFolder {
        RunFolder::at(self.runs().join(run))
    }

    pub fn start(&self, plan: Arc<Plan>, run: &str) -> Start {
        let settings = Settings {
            run: run.into(),
            pid: std::process::id(),
            ..settings_at(&plan, to_text(&plan.folder), self.roots(run))
        };
        Start { plan, settings, context: Map::new(), is_dry: false, depth: 0, parent: None }
    }

    /// Returns once the run would survive a power cut. One that exists is claimed as it is.
    pub fn create(&self, start: Start) -> Result<Claim> {
        let Start { plan, settings, mut context, is_dry, depth, parent } = start;
        if context.values().any(json::is_too_deep) {
            return Err(EngineError::NotReady(vec![format!("the context {}", json::TOO_DEEP)]));
        }
        let mut claim = Claim::take(&RunFolder::at(&settings.roots.run))?;
        if claim.state().pass.is_some() {
            return Ok(claim);
        }
        if plan.flow.is_some() {
            context.entry(INTENT_KEY).or_insert(settings.run.as_str().into());
            if let Some(chat) = crate::telegram::review_chat() {
                context.entry(CHAT_KEY).or_insert(chat.into());
            }
        }
        let graph = Some(Arc::new(Graph::of(&plan)));
        claim.found([
            Event::Pinned(Arc::new(Pinned { plan, context, is_dry, depth, parent })),
            Event::Opened { settings: Arc::new(settings), graph },
        ])?;
        Ok(claim)
    }

    /// What drives a run as it was pinned, until it ends or parks. Absent if nothing was pinned.
    pub fn request(self: &Arc<Self>, state: &State) -> Option<Request> {
        let pinned = state.history.pinned.as_ref()?;
        let mut settings = Settings::clone(&state.pass.as_ref()?.settings);
        settings.pid = std::process::id();
        if pinned.plan.flow.is_some() && pinned.parent.is_none() {
            // The project may have moved since.
            settings.roots = self.roots(&settings.run);
        }
        Some(Request {
            plan: pinned.plan.clone(),
            settings,
            home: self.setup.home.clone(),
            program: self.setup.program.clone(),
            baseline: None,
            park: true,
            unattended: false,
            runner: Some(self.clone()),
            purse: None,
            fleet: self.fleet(),
        })
    }

    /// Lets the work under way finish, after which every run closes as interrupted.
    pub fn wind_down(&self) {
        self.is_winding_down.store(true, Ordering::Relaxed);
    }

    /// Brings the state view up to date now, which otherwise happens within moments.
    pub fn write_state_view(&self) -> Result<()> {
        self.view.write()
    }

    /// Adds a line to the audit log. `details` is an object.
    pub fn audit(&self, kind: &str, flow_id: &str, mut details: Value) -> Result<()> {
        self.secrets.mask_value(&mut details);
        self.audit.append(kind, Some(flow_id), details)
    }

    /// Adds a line of a worker's audit log to this one's chain.
    pub(crate) fn take_over_audit(&self, line: &Value) -> Result<()> {
        let mut details = line.as_object().cloned().unwrap_or_default();
        details.retain(|key, _| key != "prev" && key != "hash");
        let text = |key| line[key].as_str().unwrap_or_default();
        self.audit(text("type"), text("flow_id"), details.into())
    }

    pub(crate) fn emit(&self, emission: &Emission<'_>) -> Result<(), String> {
        self.setup.listeners.as_ref().map_or(Ok(()), |listeners| listeners.emit(emission))
    }

    pub(crate) fn is_winding_down(&self) -> bool {
        self.is_winding_down.load(Ordering::Relaxed)
    }

    pub(super) fn server(&self, definition: Definition) -> Result<Arc<Server>, String> {
        let mut shared = lock(&self.pool);
        let pool = shared.clone().map_or_else(|| self.new_pool().map(Arc::new), Ok)?;
        *shared = Some(pool.clone());
        drop(shared);
        Ok(pool.server(definition))
    }

    /// The user's own servers run unjailed, so this launcher needs no jail.
    fn new_pool(&self) -> Result<Pool, String> {
        let launcher = Launcher::new(self.setup.program.clone(), Sandbox::DangerFullAccess, None);
        Ok(Pool::new(Arc::new(Host {
            launcher: launcher.map_err(|error| error.to_string())?,
            confinement: Confinement::default(),
            cwd: self.setup.workspace.clone(),
            secrets: self.secrets.clone(),
            log_folder: harness(&self.setup.workspace).join("logs"),
        })))
    }

    fn roots(&self, run: &str) -> Roots {
        Roots { run: to_text(self.folder(run).root()), workspace: to_text(&self.setup.workspace) }
    }
}
