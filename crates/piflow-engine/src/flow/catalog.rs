//! Answers the flow compiler's questions about tools.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant};

use piflow_core::flow::{Catalog, Listing, Signature};

use super::Runner;
use crate::mcp::Tool;
use crate::process::StopSignal;
use crate::tools::call::Limit;
use crate::tools::script::Script;

/// A server's own `startupTimeoutMs` ends the wait sooner.
const LONGEST_START: Duration = Duration::from_secs(600);

struct Servers<'a> {
    runner: &'a Runner,
    connect: bool,
    /// So that a server which does not answer is waited for once.
    asked: RefCell<HashMap<String, Listing>>,
}

impl Runner {
    /// With `connect`, it starts the servers that it is asked about, and runs then use them.
    pub fn catalog(&self, connect: bool) -> impl Catalog {
        Servers { runner: self, connect, asked: RefCell::default() }
    }
}

impl Servers<'_> {
    fn ask(&self, name: &str) -> Listing {
        let definition = match self.runner.registry().find(name) {
            Ok(definition) if self.connect => definition,
            Ok(_) => return Listing::NotAsked,
            Err(cause) => return Listing::Undefined(cause),
        };
        let limit =
            Limit { deadline: Instant::now() + LONGEST_START, stop: &StopSignal::default() };
        let signature = |tool: &Tool| Signature {
            name: tool.name.clone(),
            description: tool.description.clone(),
            input: Some(tool.input_schema.clone().into()),
            output: tool.output_schema.clone().map(Into::into),
        };
        match self.runner.server(definition).and_then(|server| server.tools(limit)) {
            Ok(tools) => Listing::Tools(tools.iter().map(signature).collect()),
            Err(cause) => Listing::Unreachable(cause),
        }
    }
}

impl Catalog for Servers<'_> {
    fn mcp_tools(&self, server: &str) -> Listing {
        self.asked.borrow_mut().entry(server.into()).or_insert_with(|| self.ask(server)).clone()
    }

    fn check_script(&self, folder: &Path, name: &str) -> Result<(), String> {
        Script::load(folder, name).map(drop)
    }
}
