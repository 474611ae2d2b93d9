//! `bash`.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Deserialize;
use tempfile::NamedTempFile;

use super::{Answer, MAX_OUTPUT_BYTES};
use crate::agent::builtin::Halt;
use crate::agent::programs::find_on_path;
use crate::agent::{Call, Ending};
use crate::process::{Cell, Exit, Flow, Launch};
use crate::secrets::Secrets;
use crate::tools::call::Limit;

const MAX_SPILLED_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
pub struct Command {
    command: String,
    timeout: Option<f64>,
}

/// The end of a command's output. Once that is not all of it, its start goes to a file.
#[derive(Default)]
struct Output {
    tail: Vec<u8>,
    bytes: usize,
    spill: Option<NamedTempFile>,
}

pub fn bash(
    cell: &mut Cell,
    call: &Call,
    credentials: &Secrets,
    Command { command, timeout }: Command,
) -> Result<Answer, Halt> {
    let timeout = timeout.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let timeout = timeout.filter(|time| !time.is_zero()).unwrap_or(Duration::MAX);
    let launch = Launch {
        program: if find_on_path("bash").is_some() { "bash" } else { "sh" }.into(),
        args: vec!["-c".into(), command.into()],
        cwd: call.cwd.into(),
        withheld: credentials.variables(),
        deadline: Some(
            Limit { deadline: call.deadline, stop: call.stop }.at_most(timeout).deadline,
        ),
        stall: call.stall,
        ..Launch::default()
    };
    let (mut output, tmp) = (Output::default(), cell.tmp().to_owned());
    let exit = cell.run(launch, call.stop, &mut |_, bytes| {
        output.push(bytes, &tmp);
        Flow::Continue
    })?;
    let problem = match exit {
        Exit::Code(0) => return Ok(Ok(output.into_text())),
        Exit::Code(code) => format!("The command exited with status {code}."),
        Exit::Signal(signal) => format!("The command was killed by signal {signal}."),
        Exit::NotStarted(why) => format!("The command did not start: {why}."),
        Exit::TimedOut if Instant::now() < call.deadline => {
            format!("The command was stopped after {} s.", timeout.as_secs_f64())
        }
        Exit::TimedOut => return Err(Halt::Ended(Ending::TimedOut)),
        Exit::Stalled => return Err(Halt::Ended(Ending::Stalled)),
        Exit::Stopped | Exit::Cancelled => return Err(Halt::Ended(Ending::Cancelled)),
    };
    Ok(Err(format!("{}\n{problem}", output.into_text()).trim_start().into()))
}

impl Output {
    fn push(&mut self, bytes: &[u8], folder: &Path) {
        let before = self.bytes;
        self.bytes += bytes.len();
        self.tail.extend_from_slice(bytes);
        let mut unspilled = bytes;
        if before <= MAX_OUTPUT_BYTES && self.bytes > MAX_OUTPUT_BYTES {
            self.spill = tempfile::Builder::new().prefix("output-").tempfile_in(folder).ok();
            unspilled = &self.tail;
        }
        // The file is a convenience, so a full disk only loses it.
        self.spill.take_if(|file| before < MAX_SPILLED_BYTES && file.write_all(unspilled).is_err());
        if self.tail.len() > 2 * MAX_OUTPUT_BYTES {
            self.tail.drain(..self.tail.len() - MAX_OUTPUT_BYTES);
        }
    }

    fn into_text(self) -> String {
        let tail = String::from_utf8_lossy(&self.tail);
        let tail = &tail[tail.ceil_char_boundary(tail.len().saturating_sub(MAX_OUTPUT_BYTES))..];
        if self.bytes <= MAX_OUTPUT_BYTES {
            return tail.into();
        }
        let part = if self.bytes > MAX_SPILLED_BYTES { "Their start is" } else { "All are" };
        let kept = self.spill.and_then(|file| file.keep().ok());
        let kept = kept.map(|(_, path)| format!(" {part} in {}", path.display()));
        format!("[This is the end of {} bytes.{}]\n{tail}", self.bytes, kept.unwrap_or_default())
    }
}
