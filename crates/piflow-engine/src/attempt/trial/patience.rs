//! A time limit for patterns and schemas, whose cost can explode on some texts.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Trial;

const LONGEST: Duration = Duration::from_secs(30);
/// What a check gets when the work has used up the node's time.
const SHORTEST: Duration = Duration::from_secs(5);

impl Trial<'_> {
    /// The libraries cannot be interrupted, so work that overruns is left to end by itself.
    pub(super) fn with_patience<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        let limit =
            self.deadline.saturating_duration_since(Instant::now()).clamp(SHORTEST, LONGEST);
        let (sender, receiver) = mpsc::channel();
        let started = std::thread::Builder::new().spawn(move || drop(sender.send(work())));
        started.map_err(|error| format!("it could not be started: {error}"))?;
        receiver.recv_timeout(limit).map_err(|error| match error {
            RecvTimeoutError::Disconnected => "it crashed".into(),
            RecvTimeoutError::Timeout => {
                format!("it took over {} s; simplify the pattern or schema", limit.as_secs())
            }
        })?
    }
}
