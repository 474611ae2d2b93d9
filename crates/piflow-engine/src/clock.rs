//! The wall clock, as the journal and the views write it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use piflow_core::record::Millis;

pub fn now() -> Millis {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// ISO 8601 in UTC, with milliseconds.
pub fn iso(at: Millis) -> String {
    let time = i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    format!("{:.3}", time.unwrap_or(jiff::Timestamp::MAX))
}

pub(crate) fn booted_at() -> Millis {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    // Elsewhere this is the clock that goes on counting during sleep.
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Monotonic;
    now().saturating_sub(rustix::time::clock_gettime(clock).tv_sec.unsigned_abs() * 1000)
}
