//! Starting `piflowctl run` as a process of its own. The run then outlives the agent's session, and
//! goes on by itself when a person replies.

use std::io::{ErrorKind, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use piflow_core::record::Budget;
use piflow_core::token::render;
use piflow_core::usage::to_usd;
use piflow_engine::flow::Setup;
use piflow_engine::folder::RunFolder;
use serde_json::{Map, Value, json};

use crate::{Kind, Result};

const LONGEST_COMPLAINT: u64 = 16 << 10;
const TOO_LONG: &str =
    "`input` is too long for a command line: keep each value under 128 KiB, or use the HTTP API";

/// Returns once the run in `folder` has been taken up.
pub fn launch(
    workspace: &Path,
    source: &Path,
    folder: &RunFolder,
    input: &Map<String, Value>,
    budget: Budget,
) -> Result<()> {
    let failed =
        |error: std::io::Error| Kind::Internal.because(format!("cannot start the run: {error}"));
    let passes = || folder.read().ok().map(|run| run.pass().opened_at);
    let (before, mut complaints) = (passes(), tempfile::tempfile().map_err(failed)?);
    let mut command = Command::new(Setup::of(workspace)?.program);
    command.arg0("piflowctl").arg("run").arg(source).arg("--workspace").arg(workspace);
    command.arg("--run").arg(folder.root().file_name().unwrap_or_default());
    // `run` takes these from its flags alone, and under another model finished agents run again.
    let earlier = folder.read().map(|run| json!(run.pass().settings)).unwrap_or_default();
    for flag in ["provider", "model", "thinking", "executor"] {
        command.args(earlier[flag].as_str().map(|value| format!("--{flag}={value}")));
    }
    // A run remembers its budget, which a person may have raised.
    let own = folder.read().map(|run| run.pass().settings.budget).unwrap_or_default();
    let (nano_usd, tokens) = (budget.nano_usd.max(own.nano_usd), budget.tokens.max(own.tokens));
    command.args(nano_usd.map(|cap| format!("--budget-usd={}", to_usd(cap))));
    command.args(tokens.map(|cap| format!("--budget-tokens={cap}")));
    for (key, value) in input.iter().filter(|(_, value)| !value.is_null()) {
        if !piflow_core::token::is_key(key) {
            return Err(
                Kind::Invalid.because(format!("{key:?} is no key: use letters, digits and `_`"))
            );
        }
        command.arg(format!("--arg={key}={}", render(value)));
    }
    command.current_dir(workspace).process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
    let spawned = command.stderr(complaints.try_clone().map_err(failed)?).spawn();
    let mut child = spawned.map_err(|error| match error.kind() {
        ErrorKind::ArgumentListTooLong => Kind::Invalid.because(TOO_LONG),
        _ => failed(error),
    })?;
    loop {
        let has_exited = child.try_wait().map_err(failed)?.is_some();
        if passes() != before {
            std::thread::spawn(move || child.wait());
            return Ok(());
        }
        if has_exited {
            let mut text = Vec::new();
            complaints
                .rewind()
                .and_then(|()| complaints.take(LONGEST_COMPLAINT).read_to_end(&mut text))
                .map_err(failed)?;
            return Err(Kind::Invalid.because(String::from_utf8_lossy(&text).trim()));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
