//! The workloads. To add one, write a function that returns its rows, and list it here.

mod agents;
mod builtin;
mod bulk;
mod fleet;
mod history;
mod page;
mod peers;
mod server;
mod templates;

use std::path::{Path, PathBuf};

use crate::Result;
use crate::project::Project;
use crate::report::Row;

pub const WORKLOADS: &[Workload] = &[
    Workload { name: "one", about: "1 node", measure: templates::one },
    Workload { name: "chain", about: "A chain of 200 nodes", measure: templates::chain },
    Workload { name: "layers", about: "1,000 nodes in layers of 20", measure: templates::layers },
    Workload { name: "dense", about: "500 nodes with 124,750 edges", measure: templates::dense },
    Workload { name: "fan", about: "2,000 nodes between two", measure: templates::fan },
    Workload { name: "extract", about: "Compiling those 1,000", measure: templates::extract },
    Workload { name: "rerun", about: "Those 1,000 again, unchanged", measure: templates::rerun },
    Workload { name: "reports", about: "Reading a run of 1,000", measure: templates::reports },
    Workload { name: "scale", about: "10,000 nodes against 1,000", measure: templates::scale },
    Workload {
        name: "page",
        about: "The monitor's first view of 1,000",
        measure: page::first_view,
    },
    Workload { name: "uneven", about: "8 chains of uneven sleeps", measure: templates::uneven },
    Workload {
        name: "workspace",
        about: "50,000 files in readScope",
        measure: templates::workspace,
    },
    Workload {
        name: "flow",
        about: "500 chained MCP calls, against LangGraph and DBOS",
        measure: peers::flow,
    },
    Workload {
        name: "peers",
        about: "one, chain and layers against those two",
        measure: peers::graphs,
    },
    Workload { name: "flood", about: "An agent that prints 200 MB", measure: agents::flood },
    Workload { name: "artifacts", about: "300 MB, and 10,000 files", measure: bulk::artifacts },
    Workload { name: "state", about: "A million promoted records", measure: bulk::state },
    Workload { name: "transcript", about: "20,000 tool calls", measure: bulk::transcript },
    Workload { name: "history", about: "Listing 3,000 runs", measure: history::many_runs },
    Workload { name: "agent", about: "A built-in node against a pi node", measure: builtin::one },
    Workload { name: "crowd", about: "200 built-in nodes at once", measure: builtin::crowd },
    Workload { name: "serve", about: "Three-step runs over HTTP", measure: server::throughput },
    Workload { name: "parked", about: "A server with 10,000 parked runs", measure: server::parked },
];

/// These need the `temporal` feature, `temporal` and `weed`, so they run only when named.
pub const ON_TEMPORAL: &[Workload] = &[
    Workload { name: "fleet", about: "4 workers against 1", measure: fleet::speed_up },
    Workload { name: "remote", about: "A chain of 100 on Temporal", measure: fleet::overhead },
];

pub struct Workload {
    pub name: &'static str,
    pub about: &'static str,
    pub measure: fn(&Bench) -> Result<Vec<Row>>,
}

/// What a workload is given.
pub struct Bench<'a> {
    pub binary: &'a Path,
    pub folder: PathBuf,
    pub repeats: u16,
}

impl Bench<'_> {
    pub fn project(&self, name: &str) -> Result<Project> {
        Project::new(self.binary, &self.folder.join(name))
    }
}

/// Fails unless a workload's result has the right size, so that no shortcut gets timed.
fn expect(what: &str, found: usize, wanted: usize) -> Result {
    if found == wanted { Ok(()) } else { Err(format!("{found} {what}, not {wanted}").into()) }
}
