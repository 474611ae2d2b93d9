//! The time and the memory of whole processes.

use std::io::{self, Read, Seek};
use std::process::Command;
use std::time::Instant;

use crate::Result;

/// The unit of `ru_maxrss`.
const RSS_BYTES: f64 = if cfg!(target_os = "macos") { 1.0 } else { 1024.0 };

#[derive(Clone, Copy)]
pub struct Sample {
    pub seconds: f64,
    /// The peak of the largest process: the command's own, or one that it has waited for.
    pub megabytes: f64,
}

/// Runs a command to its end. Its output goes to a file, and is shown if it fails.
pub fn measure(command: &mut Command) -> Result<Sample> {
    let mut log = tempfile::tempfile()?;
    command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    let program = command.get_program().display().to_string();
    let start = Instant::now();
    let id = command.spawn().map_err(|error| format!("cannot start {program}: {error}"))?.id();
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, and both pointers outlive the call.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(id.cast_signed(), &mut status, 0, &mut usage), usage)
    };
    let seconds = start.elapsed().as_secs_f64();
    if waited < 0 {
        return Err(io::Error::last_os_error().into());
    }
    if status != 0 {
        let mut output = Vec::new();
        log.rewind()?;
        log.take(1 << 16).read_to_end(&mut output)?;
        return Err(format!("{program} failed:\n{}", String::from_utf8_lossy(&output)).into());
    }
    Ok(Sample { seconds, megabytes: usage.ru_maxrss as f64 * RSS_BYTES / 1e6 })
}

/// Measures the sides in turn, so that a busy moment hits all of them, and returns the median of
/// each. A side is given the number of the round. Round 0 only warms the caches.
pub fn medians<const N: usize>(
    repeats: u16,
    sides: [&dyn Fn(u16) -> Result<Sample>; N],
) -> Result<[Sample; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=repeats {
        for (side, samples) in sides.iter().zip(&mut samples) {
            samples.push(side(round)?);
        }
    }
    Ok(samples.map(|samples| Sample {
        seconds: median(samples[1..].iter().map(|sample| sample.seconds).collect()),
        megabytes: median(samples[1..].iter().map(|sample| sample.megabytes).collect()),
    }))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
