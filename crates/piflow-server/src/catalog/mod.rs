//! What the server can run: the files as last loaded well, and every version of each flow.

pub mod sources;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, TryLockError};
use std::time::{Duration, Instant};

use piflow_core::plan::{Flow, Plan};
use piflow_engine::clock;
use piflow_engine::flow::Runner;
use piflow_engine::sync::lock;
use rusqlite::{OptionalExtension, params};

pub use self::sources::Source;
use crate::store::{self, Store};
use crate::{Kind, Log, Result};

/// Looking for changes takes at most one part in this many of a core.
const REST_PER_LOOK: u32 = 30;
/// A load that waits for an MCP server must not hold up every trigger.
const LOAD_PATIENCE: Duration = Duration::from_secs(2);

pub struct Catalog {
    runner: Arc<Runner>,
    store: Store,
    log: Log,
    loaded: Mutex<Arc<Loaded>>,
    look: Mutex<Look>,
}

/// A source's plan is the active one, and its diagnostics are those of its files.
#[derive(Default)]
pub struct Loaded {
    pub flows: Vec<Source>,
    pub workflows: Vec<Source>,
    /// Ascending, by the flow's name.
    pub versions: BTreeMap<String, Vec<u32>>,
}

struct Look {
    stamp: Option<u64>,
    next: Instant,
}

impl Catalog {
    pub fn load(runner: Arc<Runner>, store: Store, log: Log) -> Result<Self> {
        let look = Mutex::new(Look { stamp: None, next: Instant::now() });
        let catalog = Self { runner, store, log, loaded: Mutex::default(), look };
        catalog.refreshed()?;
        Ok(catalog)
    }

    pub fn current(&self) -> Arc<Loaded> {
        lock(&self.loaded).clone()
    }

    /// Loads the files again first, if they have changed.
    pub fn refreshed(&self) -> Result<Arc<Loaded>> {
        let asked = Instant::now();
        let mut look = loop {
            match self.look.try_lock() {
                Ok(look) => break look,
                Err(TryLockError::WouldBlock) if asked.elapsed() < LOAD_PATIENCE => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                Err(_) => return Ok(self.current()),
            }
        };
        let start = Instant::now();
        if start >= look.next {
            let stamp = Some(sources::stamp(self.runner.workspace()));
            look.next = start + start.elapsed().min(Duration::from_millis(100)) * REST_PER_LOOK;
            if stamp != look.stamp {
                let loaded = Arc::new(self.reload()?);
                (*lock(&self.loaded), look.stamp) = (loaded, stamp);
            }
        }
        Ok(self.current())
    }

    pub fn version(&self, name: &str, version: u32) -> Result<Arc<Plan>> {
        let key = name.to_owned();
        let text: Option<String> = self.store.call(move |db| {
            let query = "SELECT plan FROM versions WHERE name = ? AND version = ?";
            db.query_one(query, params![key, version], |row| row.get(0)).optional()
        })?;
        let missing = || Kind::NotFound.because(format!("`{name}` has no version {version}"));
        store::decode(&text.ok_or_else(missing)?)
    }

    fn reload(&self) -> Result<Loaded> {
        let before = self.current();
        let mut flows = sources::flows(&self.runner, true);
        let mut workflows = sources::workflows(self.runner.workspace());
        let known = |it: &Source| {
            let mut earlier = before.flows.iter().chain(&before.workflows);
            earlier.any(|old| old.path == it.path && old.diagnostics == it.diagnostics)
        };
        for error in flows.iter().chain(&workflows).filter(|it| !known(it)).flat_map(Source::errors)
        {
            (self.log)(&format!("error: {error}"));
        }
        for broken in workflows.iter_mut().filter(|it| it.plan.is_none()) {
            broken.plan = before.workflow(&broken.name).ok().and_then(|it| it.plan.clone());
        }
        let stored = self.keep(&flows)?;
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        stored.iter().for_each(|it| versions.entry(it.name.clone()).or_default().push(it.version));
        versions.values_mut().for_each(|numbers| numbers.sort_unstable());

        let good = flows.iter().filter(|it| it.plan.is_some());
        let good: Vec<_> = good.map(|it| it.name.clone()).collect();
        for flow in &mut flows {
            let own = flow.plan.as_ref().and_then(|plan| Some(plan.flow.as_ref()?.version));
            if own.is_none() {
                // A file that does not parse has lost its name too.
                let last_good = stored.iter().rfind(|it| flow.path.to_string_lossy() == it.file);
                let Some(last_good) = last_good.filter(|it| !good.contains(&it.name)) else {
                    continue;
                };
                flow.name = last_good.name.clone();
            }
            let live = stored.iter().filter(|it| it.name == flow.name && !it.is_withdrawn());
            let highest = live.map(|it| it.version).max();
            if let Some(highest) = highest.filter(|_| highest != own) {
                flow.plan = Some(self.version(&flow.name, highest)?);
                let file = flow.path.display();
                (self.log)(&format!(
                    "`{}`: the stored version {highest} is active, not {file}",
                    flow.name
                ));
            }
        }
        let has_file = |name: &str| flows.iter().any(|it| it.name == name && it.plan.is_some());
        for gone in stored.iter().filter(|it| !it.is_withdrawn() && !has_file(&it.name)) {
            self.withdraw(gone.name.clone())?;
        }
        Ok(Loaded { flows, workflows, versions })
    }

    /// Its versions stay stored, but a later file of that name does not make one active again.
    fn withdraw(&self, name: String) -> Result<()> {
        let update = "UPDATE versions SET file = '' WHERE name = ?";
        self.store.call(move |db| db.execute(update, [name]).map(drop))
    }

    /// Stores the flows that loaded, and returns all that are stored, the latest loaded last.
    fn keep(&self, flows: &[Source]) -> Result<Vec<Stored>> {
        let row = |source: &Source| {
            let plan = source.plan.as_ref()?;
            let (name, file) = (source.name.clone(), source.path.to_string_lossy().into());
            let stored = Stored { name, version: plan.flow.as_ref()?.version, file };
            Some((stored, serde_json::to_string(plan).ok()?))
        };
        let (rows, now): (Vec<_>, _) = (flows.iter().filter_map(row).collect(), clock::now());
        self.store.call(move |db| {
            let mut insert =
                db.prepare("INSERT OR REPLACE INTO versions VALUES (?, ?, ?, ?, ?)")?;
            for (it, plan) in rows {
                insert.execute(params![it.name, it.version, it.file, plan, now.cast_signed()])?;
            }
            let mut all =
                db.prepare("SELECT name, version, file FROM versions ORDER BY loaded_at")?;
            all.query_map([], |row| {
                Ok(Stored { name: row.get(0)?, version: row.get(1)?, file: row.get(2)? })
            })?
            .collect()
        })
    }
}

struct Stored {
    name: String,
    version: u32,
    file: String,
}

impl Stored {
    fn is_withdrawn(&self) -> bool {
        self.file.is_empty()
    }
}

impl Loaded {
    pub fn flow(&self, name: &str) -> Result<&Source> {
        sources::named(&self.flows, name).ok_or_else(|| unknown("flow", name))
    }

    pub fn workflow(&self, name: &str) -> Result<&Source> {
        sources::named(&self.workflows, name).ok_or_else(|| unknown("workflow", name))
    }

    /// The flows that triggers may start. Those whose files load come first, so that they win a
    /// command or a path which an older version of a broken one still claims.
    pub fn active(&self) -> impl Iterator<Item = (&Arc<Plan>, &Flow)> {
        let (sound, broken): (Vec<_>, Vec<_>) =
            self.flows.iter().partition(|it| it.errors().next().is_none());
        let plans = sound.into_iter().chain(broken).filter_map(|it| it.plan.as_ref());
        plans.filter_map(|plan| Some((plan, &**plan.flow.as_ref()?)))
    }
}

fn unknown(kind: &str, name: &str) -> crate::Error {
    Kind::NotFound.because(format!("there is no {kind} `{name}`; GET /api/{kind}s lists them"))
}
