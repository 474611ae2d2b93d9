//! Taking runs on. A run's row is flushed, then its folder, and only then is it acknowledged. A row
//! without a folder is therefore of a run that nobody was promised.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use piflow_core::record::Millis;
use piflow_engine::clock;
use piflow_engine::error::EngineError;
use piflow_engine::flow::Start;
use piflow_engine::folder::{RunFolder, RunStatus};
use piflow_engine::sync::lock;
use rusqlite::{OptionalExtension, params};

use super::{Charge, Origin, Queue};
use crate::{Kind, Result};

pub struct Accepted {
    pub folder: RunFolder,
    /// The delivery had started this run before.
    pub is_repeat: bool,
}

impl Queue {
    /// Starts one run for each `delivery`, however often it comes. `order` is not called for a
    /// repeat, whose flow may have changed since.
    pub fn accept(
        &self,
        origin: Origin,
        delivery: Option<&str>,
        order: impl FnOnce() -> Result<Start>,
    ) -> Result<Accepted> {
        // A repeat that overtakes the first delivery waits until the run is on disk.
        let _turn = delivery.map(|key| {
            let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(key);
            lock(&self.turns[hash as usize % self.turns.len()])
        });
        if let Some(folder) = delivery.map(|key| self.delivered(key)).transpose()?.flatten() {
            return Ok(Accepted { folder, is_repeat: true });
        }
        // An event is the work of a run that was let in, and would fail it.
        if origin != Origin::Event {
            self.check_room()?;
        }
        let start = order()?;
        let folder = RunFolder::at(&start.settings.roots.run);
        let (key, delivery) = (self.key(&folder), delivery.map(str::to_owned));
        let (source, now) = (start.plan.name.clone(), clock::now().cast_signed());
        self.store.call(move |db| {
            db.prepare_cached("INSERT INTO runs VALUES (?, ?, ?, ?, NULL)")?.execute(params![
                key,
                source,
                origin.name(),
                origin.chat()
            ])?;
            let mut remember = db.prepare_cached("INSERT INTO deliveries VALUES (?, ?, ?)")?;
            delivery.map(|delivery| remember.execute(params![delivery, key, now])).transpose()
        })?;
        // Entered first, so that no reader takes the new run for a crashed one.
        self.board.expect(&folder, Charge { chat: origin.chat(), resume_past: None });
        if let Err(error) = self.runner.create(start) {
            self.board.remove(&folder);
            self.disown(&folder)?;
            return Err(error.into());
        }
        self.board.enqueue(&folder);
        Ok(Accepted { folder, is_repeat: false })
    }

    /// Lets a run go on that has stopped, whoever started it. From now on it is this server's.
    pub fn resume(&self, folder: &RunFolder) -> Result<()> {
        self.check_room()?;
        let run = folder.read()?;
        if run.is_driven || self.board.in_hand(folder).is_some() {
            return Err(Kind::Conflict.because("the run has not stopped"));
        }
        if matches!(run.status(), RunStatus::Completed | RunStatus::Dry) {
            return Err(Kind::Conflict.because("the run has completed"));
        }
        self.request(&run.state, folder)?;
        let (key, source) = (self.key(folder), run.pass().settings.name.clone());
        let past = run.pass().updated_at;
        let chat = self.store.call(move |db| {
            let upsert = "INSERT INTO runs VALUES (?1, ?2, 'api', NULL, ?3)
                ON CONFLICT (folder) DO UPDATE SET resume_past = ?3 RETURNING chat";
            db.query_one(upsert, params![key, source, past.cast_signed()], |row| row.get(0))
        })?;
        self.board.expect(folder, Charge { chat, resume_past: Some(past) });
        self.board.enqueue(folder);
        Ok(())
    }

    /// The runs that this trigger started of this flow, and that have yet to end.
    pub fn unfinished(&self, origin: Origin, source: &str) -> Result<Vec<RunFolder>> {
        let source = source.to_owned();
        let keys: Vec<String> = self.store.call(move |db| {
            db.prepare_cached("SELECT folder FROM runs WHERE trigger = ? AND source = ?")?
                .query_map(params![origin.name(), source], |row| row.get(0))?
                .collect()
        })?;
        Ok(keys.iter().map(|key| self.folder(key)).collect())
    }

    /// Takes up the runs of an earlier server, before anything new is accepted.
    pub(super) fn recover(&self) -> Result<()> {
        let rows: Vec<(String, Charge)> = self.store.call(|db| {
            let mut rows =
                db.prepare("SELECT folder, chat, resume_past FROM runs ORDER BY rowid")?;
            rows.query_map([], |row| {
                let resume_past: Option<Millis> =
                    row.get::<_, Option<i64>>(2)?.map(i64::cast_unsigned);
                Ok((row.get(0)?, Charge { chat: row.get(1)?, resume_past }))
            })?
            .collect()
        })?;
        for (key, charge) in rows {
            let folder = self.folder(&key);
            self.board.expect(&folder, charge);
            match super::standing::examine(&folder, charge) {
                Err(EngineError::NotARun(_)) => {
                    self.board.remove(&folder);
                    self.disown(&folder)?;
                }
                standing => self.act_on(&folder, standing),
            }
        }
        Ok(())
    }

    pub(super) fn release(&self, folder: &RunFolder) {
        let key = self.key(folder);
        self.store
            .post(move |db| db.prepare_cached("DELETE FROM runs WHERE folder = ?")?.execute([key]));
    }

    /// A path within the project, so that the project can be moved.
    pub fn key(&self, folder: &RunFolder) -> String {
        let root = folder.root();
        root.strip_prefix(self.runner.workspace()).unwrap_or(root).to_string_lossy().into()
    }

    pub fn folder(&self, key: &str) -> RunFolder {
        RunFolder::at(self.runner.workspace().join(key))
    }

    pub fn delivered(&self, delivery: &str) -> Result<Option<RunFolder>> {
        let delivery = delivery.to_owned();
        let key: Option<String> = self.store.call(move |db| {
            db.prepare_cached("SELECT folder FROM deliveries WHERE key = ?")?
                .query_one([delivery], |row| row.get(0))
                .optional()
        })?;
        Ok(key.map(|key| self.folder(&key)))
    }

    /// Forgets a run that never reached the disk, so that its delivery can be made again.
    fn disown(&self, folder: &RunFolder) -> Result<()> {
        let key = self.key(folder);
        self.store.call(move |db| {
            db.execute("DELETE FROM runs WHERE folder = ?", [&key])?;
            db.execute("DELETE FROM deliveries WHERE folder = ?", [&key]).map(drop)
        })
    }

    fn check_room(&self) -> Result<()> {
        match self.board.queued() {
            None => Err(Kind::Stopping.because("the server is stopping")),
            Some(queued) if queued >= self.capacity.queued => {
                Err(Kind::QueueFull.because(format!("{queued} runs are waiting already")))
            }
            Some(_) => Ok(()),
        }
    }
}
