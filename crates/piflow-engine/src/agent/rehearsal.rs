//! The readers of agents' and models' streams, without a process or a server, for fuzzing.

use super::builtin::Fragments;
use super::programs::{self, Facts};
use super::stream::Lines;
use super::{failure, transcript};

/// Reads `output` as every program's events, as a model's frames and as errors, in pieces of the
/// given size. Returns the lines that would be logged.
pub fn rehearse(output: &[u8], piece: usize) -> Vec<String> {
    let (mut lines, mut fragments, mut logged) = (Lines::default(), Fragments::default(), vec![]);
    let mut facts = programs::ALL.map(|_| Facts::default());
    for bytes in output.chunks(piece) {
        lines.push(bytes, |line| {
            let text = String::from_utf8_lossy(line.start);
            fragments.take(&text);
            failure::cause(&text, jiff::Timestamp::UNIX_EPOCH, &jiff::tz::TimeZone::UTC);
            let Some(event) = line.event() else { return };
            for (program, facts) in programs::ALL.iter().zip(&mut facts) {
                let mut event = event.clone();
                program.observe(&event, facts);
                program.abridge(&mut event);
                transcript::entries(&event.to_string());
                logged.push(event.to_string());
            }
        });
    }
    fragments.into_parts().for_each(drop);
    logged
}
