//! Stub MCP servers, well-behaved and otherwise.

mod current;
pub mod echo;
mod http;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub use self::current::CurrentStub;
pub use self::http::{HttpStub, Post};

/// A stdio server that needs only a shell. `stdio.sh` describes its tools and modes.
pub struct StdioStub {
    script: PathBuf,
}

impl StdioStub {
    /// `folder` must be readable by the server, and writable too for [`Self::log`].
    pub fn install(folder: &Path) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        let script = folder.join("mcp-stub.sh");
        std::fs::write(&script, include_str!("stdio.sh")).unwrap();
        Self { script }
    }

    /// An entry for `mcpServers` or `mcp.servers`.
    pub fn definition(&self, mode: &str) -> Value {
        json!({"command": "sh", "args": [self.script, mode]})
    }

    /// A line `start PID` for each start, and a tool's name for each call.
    pub fn log(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.script.with_extension("log")).unwrap_or_default();
        log.lines().map(Into::into).collect()
    }
}
