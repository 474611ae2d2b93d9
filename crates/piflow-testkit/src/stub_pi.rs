//! A stand-in for pi that needs only a shell.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// Writes `folder/pi` and returns a `PATH` that finds it first. The program runs `script` with `sh`
/// in the node's working folder, then reports that it has settled and exits with 0.
///
/// | In the script | Meaning |
/// |---|---|
/// | `$PROMPT`, `prompt_has TEXT` | the prompt, and a test for a part of it |
/// | `$MODEL`, `$TOOLS`, `$SKILL`, `$SESSION`, `$ARGS` | what the command line said |
/// | `say TEXT` | a final reply |
/// | `returns JSON` | a final reply that is a fenced return |
/// | `submit JSON` | an accepted call of `submit_result` |
/// | `tool NAME JSON [ERROR]` | a response that calls a tool, and its result; nothing is run |
/// | `fail TEXT` | a response that is the provider's error |
/// | `emit LINE`, `settle` | any event; the closing events |
/// | `COST=0.4` | US dollars for each later response: 0.001 at first, and 0 means unknown |
///
/// `case $PROMPT in *Plan*) echo 1 > plan.md; say Done;; *) fail '401: bad key';; esac`
pub fn install_stub_pi(folder: &Path, script: &str) -> String {
    std::fs::create_dir_all(folder).unwrap();
    // A child writes the file: a descriptor open for writing here would leak into the processes
    // that other tests start meanwhile, and running the file would then fail as "text file busy".
    let mut writer = Command::new("sh");
    writer.args(["-c", "cat > pi && chmod +x pi"]).current_dir(folder).stdin(Stdio::piped());
    let mut writer = writer.spawn().unwrap();
    let program = format!("{}\n{script}\nsettle\n", include_str!("stub_pi.sh"));
    writer.stdin.take().unwrap().write_all(program.as_bytes()).unwrap();
    assert!(writer.wait().unwrap().success());
    format!("{}:/usr/local/bin:/usr/bin:/bin", folder.display())
}
