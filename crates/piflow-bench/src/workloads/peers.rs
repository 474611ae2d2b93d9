//! Against LangGraph and DBOS, each on SQLite. Their programs are in `peers/`, and need the
//! packages of `peers/requirements.txt` in the `python3` on `PATH`.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Bench;
use crate::Result;
use crate::graph::{self, Task};
use crate::measure::{Sample, measure, medians};
use crate::project::{JOBS, Project};
use crate::report::Row;

const CALLS: usize = 500;
const SHARED: &str = include_str!("../../peers/work.py");
const LANGGRAPH: Peer = Peer {
    name: "LangGraph",
    file: "on_langgraph.py",
    program: include_str!("../../peers/on_langgraph.py"),
};
const DBOS: Peer =
    Peer { name: "DBOS", file: "on_dbos.py", program: include_str!("../../peers/on_dbos.py") };

struct Peer {
    name: &'static str,
    file: &'static str,
    program: &'static str,
}

/// Each call is given what the one before it returned, and is on disk before the next is made.
pub fn flow(bench: &Bench) -> Result<Vec<Row>> {
    let project = bench.project("calls")?;
    let server = std::env::current_exe()?.with_file_name("mcp-echo");
    project.write(".mcp.json", json!({"mcpServers": {"echo": {"command": server}}}).to_string())?;
    let mut flow = "flow:\n  tool_allowlist: [mcp.echo.echo]\n  steps:\n".to_owned();
    let mut text = "hello".to_owned();
    for number in 0..CALLS {
        flow +=
            &format!("    - {{id: s{number}, tool: mcp.echo.echo, args: {{text: '{text}'}}}}\n");
        text = format!("{{{{s{number}.output.text}}}}");
    }
    project.write("flows/calls.yaml", flow)?;
    let ours = |round| {
        let id = format!("round-{round}");
        // The state view would otherwise grow with every round, while the peers start afresh.
        fs::remove_dir_all(project.root.join(".harness")).or_else(|error| match round {
            0 => Ok(()),
            _ => Err(error),
        })?;
        let sample = measure(&mut project.piflowctl(&["run", "flows/calls.yaml", "--run", &id]))?;
        let view = fs::read(project.root.join(".harness/dispatcher_state.json"))?;
        let steps = serde_json::from_slice::<Value>(&view)?[&id]["step_state"].take();
        if steps[format!("s{}", CALLS - 1)]["output"] != json!({"text": "hello"}) {
            return Err("the text did not reach the end of the chain".into());
        }
        Ok(sample)
    };
    let work = json!({"calls": CALLS, "server": server});
    race(bench, "500 chained MCP calls", &project, &work, &ours, 0.25)
}

pub fn graphs(bench: &Bench) -> Result<Vec<Row>> {
    let mut rows = graph(bench, "1 node", &graph::chain(1), "stages")?;
    rows.extend(graph(bench, "Chain of 200", &graph::chain(200), "stages")?);
    rows.extend(graph(bench, "1,000 nodes in layers of 20", &graph::layers(1000, 20), "eager")?);
    Ok(rows)
}

fn graph(bench: &Bench, what: &str, tasks: &[Task], schedule: &str) -> Result<Vec<Row>> {
    let project = bench.project(&tasks.len().to_string())?;
    project.template(schedule, tasks.iter().map(Task::node))?;
    let ours = |round| {
        let id = format!("round-{round}");
        let sample = measure(&mut project.run(&id))?;
        project.expect_nodes(&id, tasks.len(), "ok").map(|()| sample)
    };
    let describe = |it: &Task| json!({"id": it.id, "deps": it.deps, "script": it.script, "output": it.output()});
    let tasks: Vec<_> = tasks.iter().map(describe).collect();
    race(bench, what, &project, &json!({"jobs": JOBS.parse::<u32>()?, "tasks": tasks}), &ours, 1.0)
}

/// Our time is that of the whole process in every row. `limit` is for a peer's whole process.
fn race(
    bench: &Bench,
    what: &str,
    project: &Project,
    work: &Value,
    ours: &dyn Fn(u16) -> Result<Sample>,
    limit: f64,
) -> Result<Vec<Row>> {
    project.write("peers/work.json", work.to_string())?;
    project.write("peers/work.py", SHARED)?;
    for peer in [LANGGRAPH, DBOS] {
        project.write(format!("peers/{}", peer.file), peer.program)?;
    }
    let [ours, langgraph, langgraph_warm, dbos, dbos_warm] = medians(
        bench.repeats,
        [
            ours,
            &|round| LANGGRAPH.run(project, round),
            &|round| LANGGRAPH.after_start_up(project, round),
            &|round| DBOS.run(project, round),
            &|round| DBOS.after_start_up(project, round),
        ],
    )?;
    let rows = |(peer, whole, warm): (Peer, Sample, Sample)| {
        let started = format!("{}, started", peer.name);
        [
            Row::ratio(what, ours.seconds, (peer.name, whole.seconds), limit),
            Row::ratio(what, ours.seconds, (&started, warm.seconds), 1.0),
        ]
    };
    let peers = [(LANGGRAPH, langgraph, langgraph_warm), (DBOS, dbos, dbos_warm)];
    Ok(peers.into_iter().flat_map(rows).collect())
}

impl Peer {
    fn folder(&self, project: &Project, round: u16) -> PathBuf {
        project.root.join(format!("peers/{}-{round}", self.name))
    }

    fn run(&self, project: &Project, round: u16) -> Result<Sample> {
        let folder = self.folder(project, round);
        fs::create_dir(&folder)?;
        let mut python =
            project.command("python3", &[&format!("../{}", self.file), "../work.json"]);
        measure(python.current_dir(folder)).map_err(|error| {
            format!("{error}\nIs crates/piflow-bench/peers/requirements.txt installed?").into()
        })
    }

    /// What that round's run took by its own clock, once imports, graph and database were ready.
    fn after_start_up(&self, project: &Project, round: u16) -> Result<Sample> {
        let seconds = fs::read_to_string(self.folder(project, round).join("seconds"))?;
        Ok(Sample { seconds: seconds.parse()?, megabytes: 0.0 })
    }
}
