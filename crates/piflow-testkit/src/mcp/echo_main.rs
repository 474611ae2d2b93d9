//! The echo server over stdio.

use std::io::{self, Write};

fn main() -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lines() {
        if let Some(response) = piflow_testkit::mcp::echo::answer(&serde_json::from_str(&line?)?) {
            stdout.write_all(format!("{response}\n").as_bytes())?;
        }
    }
    Ok(())
}
