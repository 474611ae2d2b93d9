//! The wall clock, as the journal and the views write it.

use std::ffi::OsString;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use piflow_core::record::Millis;

/// Names a file with a number of milliseconds to add to the time. With it, a schedule or a deadline
/// can be rehearsed without waiting for it.
static SHIFT_FILE: LazyLock<Option<OsString>> =
    LazyLock::new(|| std::env::var_os("PIFLOW_CLOCK_SHIFT_FILE"));

pub fn now() -> Millis {
    let shift =
        SHIFT_FILE.as_ref().and_then(|it| std::fs::read_to_string(it).ok()?.trim().parse().ok());
    let real = millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
    real.saturating_add_signed(shift.unwrap_or(0))
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// ISO 8601 in UTC, with milliseconds.
pub fn iso(at: Millis) -> String {
    format!("{:.3}", timestamp(at))
}

pub fn timestamp(at: Millis) -> jiff::Timestamp {
    let time = i64::try_from(at).ok().and_then(|at| jiff::Timestamp::from_millisecond(at).ok());
    time.unwrap_or(jiff::Timestamp::MAX)
}

pub(crate) fn booted_at() -> Millis {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    // Elsewhere this is the clock that goes on counting during sleep.
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Monotonic;
    now().saturating_sub(rustix::time::clock_gettime(clock).tv_sec.unsigned_abs() * 1000)
}
