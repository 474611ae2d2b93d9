//! Looks at what runs depend on, and says how to mend what is wrong.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::jail::{Confinement, Sandbox};
use crate::mcp::{Pool, Registry};
use crate::process::{Exit, Flow, Launch, Launcher, StopSignal};
use crate::secrets::Secrets;
use crate::tools::Host;
use crate::tools::call::Limit;

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Finding {
    pub subject: String,
    pub health: Health,
    /// Unless all is well, this includes the remedy.
    pub words: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Good,
    /// Not set up, which matters only to a workflow that asks for it.
    Absent,
    Broken,
}

impl Finding {
    pub(crate) fn new(subject: &str, health: Health, words: impl Into<String>) -> Self {
        Self { subject: subject.into(), health, words: words.into() }
    }

    pub(crate) fn of(subject: &str, result: Result<String, String>) -> Self {
        match result {
            Ok(words) => Self::new(subject, Health::Good, words),
            Err(words) => Self::new(subject, Health::Broken, words),
        }
    }
}

/// `program` is this binary, and `home` is Piflow's home folder. Starts the user's MCP servers,
/// and contacts no model.
pub fn examine(program: PathBuf, workspace: &Path, home: &Path) -> Vec<Finding> {
    let secrets = Secrets::from_environment();
    let mut findings = vec![Finding::of("jail", try_jail(program.clone()))];
    findings.extend(crate::agent::checkup(home));
    let servers = try_servers(program, workspace, home, &secrets);
    findings.extend(servers.unwrap_or_else(|why| vec![Finding::of("mcp", Err(why))]));
    findings.iter_mut().for_each(|it| it.words = secrets.mask(&it.words).into_owned());
    findings
}

fn try_jail(program: PathBuf) -> Result<String, String> {
    let probe = || -> Result<_, Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let inside = folder.path().canonicalize()?.join("inside");
        fs::create_dir(&inside)?;
        let confinement = Confinement { write: vec![inside.clone()], ..Confinement::default() };
        let launch = Launch {
            program: "sh".into(),
            args: vec!["-c".into(), "echo > ../outside; echo > file".into()],
            cwd: inside,
            deadline: Some(Instant::now() + PATIENCE),
            ..Launch::default()
        };
        let mut cell = Launcher::new(program, Sandbox::Local, None)?.cell(confinement)?;
        let exit = cell.run(launch, &StopSignal::default(), &mut |_, _| Flow::Continue)?;
        Ok((exit, folder.path().join("outside").exists()))
    };
    let remedy = "until that is mended, runs need `--sandbox danger-full-access`";
    match probe().map_err(|error| error.to_string())? {
        (Exit::Code(0), false) => {
            Ok("a command wrote inside its scope, and could not outside".into())
        }
        (_, true) => {
            Err("a command wrote outside its scope; run no workflow that you do not trust".into())
        }
        (Exit::NotStarted(why), false) => Err(format!("{why}; {remedy}")),
        (_, false) => Err(format!("a command could not write inside its scope; {remedy}")),
    }
}

fn try_servers(
    program: PathBuf,
    workspace: &Path,
    home: &Path,
    secrets: &Secrets,
) -> Result<Vec<Finding>, String> {
    let registry = Registry::new(workspace, home);
    let names = registry.names()?;
    if names.is_empty() {
        let words = "no servers; define them under `mcpServers` in .mcp.json";
        return Ok(vec![Finding::new("mcp", Health::Absent, words)]);
    }
    let logs =
        tempfile::tempdir().map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    // The user's own servers run outside the jail in a run too.
    let launcher = Launcher::new(program, Sandbox::DangerFullAccess, None);
    let pool = Pool::new(Arc::new(Host {
        launcher: launcher.map_err(|error| error.to_string())?,
        confinement: Confinement::default(),
        cwd: workspace.into(),
        secrets: secrets.clone(),
        log_folder: logs.path().into(),
    }));
    let limit = Limit { deadline: Instant::now() + PATIENCE, stop: &StopSignal::default() };
    let try_server = |name: &str| {
        let tools = registry.find(name).and_then(|definition| pool.server(definition).tools(limit));
        Finding::of(
            &format!("mcp {name}"),
            tools.map(|tools| format!("answers; tools: {}", tools.len())),
        )
    };
    Ok(thread::scope(|scope| {
        let trying: Vec<_> = names.iter().map(|name| scope.spawn(|| try_server(name))).collect();
        trying.into_iter().map(|it| it.join().expect("a bug in the MCP client")).collect()
    }))
}
