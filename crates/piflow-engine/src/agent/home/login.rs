//! Lends the user's login to an agent and takes it back renewed.
//!
//! A provider may void the old tokens when an agent renews them, so the user needs the new ones.
//! Only those values come back: anything else in the file could be a command for the user's own
//! agent to run.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use rustix::fs::{Mode, OFlags};
use serde_json::Value;

use super::{pick, read_json, replace};
use crate::agent::{Call, Setback, failed_to};
use crate::secrets::Secrets;

/// The programs renew a login within five minutes of its end.
const RENEWAL_WINDOW: SignedDuration = SignedDuration::from_mins(6);
/// The age at which pi takes over the lock on its credentials.
const STALE_LOCK: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(25);

/// Held by the agent that is about to renew a login, since a second renewal with the same token
/// would be refused.
static RENEWING: Mutex<()> = Mutex::new(());

pub struct LoginFormat<'a> {
    pub file: &'static str,
    /// The top-level keys that the agent gets.
    pub keys: &'a [&'a str],
    /// JSON pointers to the values that a renewal changes.
    pub renewed: Vec<String>,
    pub expiry: &'a dyn Fn(&Value) -> Option<Timestamp>,
}

pub struct Login {
    user_file: PathBuf,
    /// Opened before the agent runs, so that it cannot lead us elsewhere with a link.
    private_folder: File,
    file: &'static str,
    renewed: Vec<String>,
    /// The login that the user and the agent last had in common.
    shared: Value,
    renewing: Option<MutexGuard<'static, ()>>,
}

impl Login {
    /// Copies the login from the user's folder to the private one. `None` if there is none.
    pub fn lend(
        format: LoginFormat,
        user_folder: &Path,
        private_folder: &Path,
        call: &Call,
    ) -> Result<Option<Self>, Setback> {
        let user_file = user_folder.join(format.file);
        let (shared, renewing) = loop {
            let turn = RENEWING.try_lock().ok();
            let login = pick(&read_json(&user_file)?, format.keys);
            let soon = Timestamp::now() + RENEWAL_WINDOW;
            if (format.expiry)(&login).is_none_or(|expiry| expiry > soon) {
                break (login, None);
            }
            if turn.is_some() || call.stop.sleep(PAUSE) || Instant::now() > call.deadline {
                break (login, turn);
            }
        };
        if shared.as_object().is_none_or(|login| login.is_empty()) {
            return Ok(None);
        }
        let (file, renewed) = (format.file, format.renewed);
        let copy = private_folder.join(file);
        fs::write(&copy, shared.to_string()).map_err(failed_to("write", &copy))?;
        let private_folder = File::open(private_folder).map_err(failed_to("open", &copy))?;
        let login = Self { user_file, private_folder, file, renewed, shared, renewing };
        login.hide(call.secrets);
        Ok(Some(login))
    }

    /// Writes back a renewal, if there has been one, and lets the next agent have its turn.
    pub fn keep(&mut self, secrets: &Secrets) -> Result<(), String> {
        let _turn = self.renewing.take();
        let Some(renewed) = self.read_private() else { return Ok(()) };
        let mut login = self.shared.clone();
        self.renew(&mut login, &renewed);
        if login == self.shared {
            return Ok(());
        }
        let written = self.write_back(&login);
        let lent = std::mem::replace(&mut self.shared, login);
        self.hide(secrets);
        written.map_err(|error| {
            self.shared = lent;
            format!("a renewed login could not be saved to {}: {error}", self.user_file.display())
        })
    }

    fn read_private(&self) -> Option<Value> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file =
            rustix::fs::openat(&self.private_folder, self.file, flags, Mode::empty()).ok()?;
        serde_json::from_reader(io::BufReader::new(File::from(file).take(1 << 20))).ok()
    }

    fn renew(&self, login: &mut Value, from: &Value) {
        for pointer in &self.renewed {
            match (login.pointer_mut(pointer), from.pointer(pointer)) {
                (Some(old @ Value::Number(_)), Some(new @ Value::Number(_))) => *old = new.clone(),
                (Some(Value::String(old)), Some(Value::String(new))) if !new.is_empty() => {
                    old.clone_from(new);
                }
                _ => {}
            }
        }
    }

    fn write_back(&self, login: &Value) -> io::Result<()> {
        let lock = PathBuf::from(format!("{}.lock", self.user_file.display()));
        take_lock(&lock)?;
        let written = read_json(&self.user_file).map_err(io::Error::other).and_then(|mut file| {
            // If the user has logged in or out since, that stands.
            if self.renewed.iter().any(|it| file.pointer(it) != self.shared.pointer(it)) {
                return Ok(());
            }
            self.renew(&mut file, login);
            replace(&self.user_file, |to| to.write_all(format!("{file:#}").as_bytes()))
        });
        fs::remove_dir(&lock).and(written)
    }

    fn hide(&self, secrets: &Secrets) {
        let values = self.renewed.iter().filter_map(|it| self.shared.pointer(it)?.as_str());
        values.filter(|it| it.parse::<Timestamp>().is_err()).for_each(|token| secrets.add(token));
    }
}

/// Takes the lock that pi takes on its credentials: a folder beside the file.
fn take_lock(lock: &Path) -> io::Result<()> {
    let began = Instant::now();
    loop {
        match fs::create_dir(lock) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                let age = lock.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
                if began.elapsed() > 2 * STALE_LOCK {
                    return Err(error);
                } else if matches!(age, Ok(Ok(age)) if age > STALE_LOCK) {
                    fs::remove_dir(lock).ok();
                }
                std::thread::sleep(PAUSE);
            }
            taken => return taken,
        }
    }
}
