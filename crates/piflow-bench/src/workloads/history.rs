//! A project with thousands of finished runs, through each interface.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::time::Instant;

use piflow_testkit::served::Client;
use serde_json::{Value, json};

use super::{Bench, expect, server};
use crate::Result;
use crate::graph::{self, Task};
use crate::measure::{Sample, measure, medians};
use crate::project::{Project, TEMPLATE};
use crate::report::Row;

const RUNS: usize = 3000;
const NODES: usize = 20;
const PAGE: usize = 50;

/// The runs are copies of one journal, which is all that a list reads.
pub fn many_runs(bench: &Bench) -> Result<Vec<Row>> {
    let project = bench.project("history")?;
    project.template("stages", graph::chain(NODES).iter().map(Task::node))?;
    measure(&mut project.run("0"))?;
    let journal = |number: usize| project.run_folder(&number.to_string()).join(".pi/journal");
    let content = fs::read(journal(0))?;
    (1..RUNS).try_for_each(|number| project.write(journal(number), &content))?;
    let listed = project.piflowctl(&["runs"]).output()?.stdout;
    expect("completed runs", str::from_utf8(&listed)?.matches("completed").count(), RUNS)?;

    let time = |args: &[&str]| measure(&mut project.piflowctl(args));
    let [runs, status, optimize] = medians(
        bench.repeats.min(3),
        [&|_| time(&["runs"]), &|_| time(&["status"]), &|_| time(&["optimize", TEMPLATE])],
    )?;
    let [first, later] = over_http(&project, bench.repeats)?;
    Ok(vec![
        Row::time("`runs` with 3,000 runs of 20 nodes", runs.seconds, 1000.0),
        Row::time("`status` of the latest of them", status.seconds, 50.0),
        Row::time("`optimize` over them", optimize.seconds, 200.0),
        Row::time("A server's first list of them", first, 1000.0),
        Row::time("Each later list", later, 50.0),
        Row::time("The first `list_runs` over MCP", over_mcp(&project)?, 1000.0),
    ])
}

fn over_http(project: &Project, repeats: u16) -> Result<[f64; 2]> {
    let server = server::serve(project)?;
    let list = |_| {
        let start = Instant::now();
        let page = Client::connect(&server.address)?.call("GET /api/runs", &[], "")?.is(200);
        expect_page(&page)?;
        Ok(Sample { seconds: start.elapsed().as_secs_f64(), megabytes: 0.0 })
    };
    Ok([list(0)?.seconds, medians(repeats, [&list])?[0].seconds])
}

fn over_mcp(project: &Project) -> Result<f64> {
    let start = Instant::now();
    let mut server =
        project.piflowctl(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).ok_or("no pipes")?;
    let client = json!({"name": "bench", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    for mut message in [
        json!({"id": 1, "method": "initialize", "params": hello}),
        json!({"method": "notifications/initialized"}),
        json!({"id": 2, "method": "tools/call", "params": {"name": "list_runs", "arguments": {}}}),
    ] {
        message["jsonrpc"] = "2.0".into();
        writeln!(input, "{message}")?;
    }
    let reply = BufReader::new(output).lines().nth(1).ok_or("the server did not answer")??;
    let seconds = start.elapsed().as_secs_f64();
    drop(input);
    server.wait()?;
    expect_page(&serde_json::from_str::<Value>(&reply)?["result"]["structuredContent"])?;
    Ok(seconds)
}

fn expect_page(page: &Value) -> Result {
    let runs = page["runs"].as_array().into_iter().flatten();
    expect("completed runs on a page", runs.filter(|run| run["finished"] == NODES).count(), PAGE)
}
