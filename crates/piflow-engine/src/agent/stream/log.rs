//! `events.jsonl`: an attempt's events, masked, stamped and cut down.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use piflow_core::token::each_string_mut;
use serde_json::{Value, json};

use crate::agent::{AgentError, failed_to};

const MAX_RESULT_BYTES: usize = 2048;
const MAX_STRING_BYTES: usize = 64 << 10;

pub struct Log {
    path: PathBuf,
    file: BufWriter<File>,
    pub began: Instant,
    failure: Option<io::Error>,
}

impl Log {
    pub fn create(folder: &Path) -> Result<Self, AgentError> {
        let path = folder.join(crate::agent::transcript::EVENTS_FILE);
        let file = BufWriter::new(File::create(&path).map_err(failed_to("create", &path))?);
        Ok(Self { path, file, began: Instant::now(), failure: None })
    }

    /// Takes an object whose secrets are masked: cutting it could leave half of one.
    pub fn append(&mut self, mut event: Value) {
        clip_strings(&mut event);
        event["_t"] = json!(self.began.elapsed().as_millis());
        event["_rt"] = json!(format!("{:.3}", jiff::Timestamp::now()));
        let written = self.file.write_all(format!("{event}\n").as_bytes());
        self.failure = self.failure.take().or(written.err());
    }

    /// Lets readers see what was appended. False once any write has failed.
    pub fn flush(&mut self) -> bool {
        self.failure = self.failure.take().or(self.file.flush().err());
        self.failure.is_none()
    }

    pub fn close(&mut self) -> Result<(), AgentError> {
        self.flush();
        self.failure.take().map(failed_to("write", &self.path)).map_or(Ok(()), Err)
    }
}

/// Replaces a long tool result, whose text is given, with the start of that text.
pub fn abridge_result(result: &mut Value, text: &str) {
    if result.to_string().len() > MAX_RESULT_BYTES {
        *result = json!({"truncated": true, "preview": clip(text, MAX_RESULT_BYTES)});
    }
}

pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn clip_strings(value: &mut Value) {
    each_string_mut(value, &mut |text| {
        if text.len() > MAX_STRING_BYTES {
            *text = format!("{}… ({} bytes in all)", clip(text, MAX_STRING_BYTES), text.len());
        }
    });
}
