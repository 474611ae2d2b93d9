//! What spans runs, in SQLite. One thread owns the database and commits whatever has come in
//! meanwhile as one transaction, so that many callers share a flush.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, Sender};

use piflow_core::record::Millis;
use rusqlite::Connection;

use crate::{Error, Kind, Result};

/// Each brings the database from the version that is its position to the next.
const MIGRATIONS: [&str; 1] = [include_str!("schema.sql")];
const LARGEST_BATCH: usize = 256;
/// How long a delivery id and a posted question are remembered.
const MEMORY_MS: Millis = 90 * 24 * 3_600_000;

#[derive(Clone)]
pub struct Store(Sender<Job>);

/// Does its work, and returns what tells the caller once the commit's outcome is known.
type Job = Box<dyn FnOnce(&mut Connection) -> Receipt + Send>;
type Receipt = Box<dyn FnOnce(Result<()>)>;

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let cannot = |cause: &dyn std::fmt::Display| {
            Kind::Internal.because(format!("cannot open {}: {cause}", path.display()))
        };
        // SQLite gives its other files the mode of this one.
        File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)
            .map_err(|it| cannot(&it))?;
        let mut db = Connection::open(path).map_err(|it| cannot(&it))?;
        migrate(&mut db).map_err(|it| cannot(&it))?;
        let (jobs, incoming) = mpsc::channel();
        std::thread::spawn(move || serve(db, &incoming));
        Ok(Self(jobs))
    }

    /// Does `work` wholly or not at all, and returns once it would survive a power cut.
    pub fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.send(work).recv().map_err(|_| Kind::Internal.because("the database is closed"))?
    }

    /// For work that is noticed and done again if it gets lost.
    pub fn post(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<usize> + Send + 'static) {
        self.send(work);
    }

    pub fn forget_old(&self, now: Millis) {
        let before = now.saturating_sub(MEMORY_MS).cast_signed();
        for table in ["deliveries", "prompts", "pasted"] {
            self.post(move |db| db.execute(&format!("DELETE FROM {table} WHERE at < ?"), [before]));
        }
    }

    fn send<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Receiver<Result<T>> {
        let (answer, answered) = mpsc::sync_channel(1);
        let job = move |db: &mut Connection| -> Receipt {
            let done = db.savepoint().and_then(|part| {
                let value = work(&part)?;
                part.commit().map(|()| value)
            });
            Box::new(move |committed| drop(answer.send(committed.and(done.map_err(Error::from)))))
        };
        let _ = self.0.send(Box::new(job));
        answered
    }
}

fn migrate(db: &mut Connection) -> Result<()> {
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")?;
    let found: u32 = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if found as usize > MIGRATIONS.len() {
        let message = format!("it has version {found}, which only a newer piflowctl can use");
        return Err(Kind::Internal.because(message));
    }
    for (version, migration) in (1..).zip(MIGRATIONS).skip(found as usize) {
        let step = db.transaction()?;
        step.execute_batch(migration)?;
        step.pragma_update(None, "user_version", version)?;
        step.commit()?;
    }
    Ok(())
}

fn serve(mut db: Connection, incoming: &Receiver<Job>) {
    while let Ok(first) = incoming.recv() {
        let begun = db.execute_batch("BEGIN");
        let mut receipts = Vec::new();
        for job in [first].into_iter().chain(incoming.try_iter().take(LARGEST_BATCH)) {
            receipts.push(job(&mut db));
            // A full disk rolls back the whole transaction, and the rest must not run outside one.
            if db.is_autocommit() {
                break;
            }
        }
        let committed = begun.and_then(|()| db.execute_batch("COMMIT")).map_err(Error::from);
        if !db.is_autocommit() {
            let _ = db.execute_batch("ROLLBACK");
        }
        receipts.into_iter().for_each(|receipt| receipt(committed.clone()));
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Kind::Internal.because(format!("the server's database failed: {error}"))
    }
}

/// A value that was stored as JSON.
pub fn decode<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        Kind::Internal.because(format!("the server's database is damaged: {error}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_fails_leaves_nothing_behind() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("db")).unwrap();
        let insert = |db: &Connection| db.execute("INSERT INTO deliveries VALUES ('a', '', 0)", []);
        assert!(store.call(move |db| insert(db).and_then(|_| insert(db))).is_err());
        assert_eq!(store.call(insert).unwrap(), 1);
    }

    #[test]
    fn a_newer_database_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        Connection::open(&path).unwrap().pragma_update(None, "user_version", 99).unwrap();
        assert!(Store::open(&path).err().unwrap().message.contains("newer piflowctl"));
    }
}
