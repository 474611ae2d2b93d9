//! `piflowctl serve`, over HTTP on loopback. Linux only, for the reading of its memory.

use std::fs::{self, File};
use std::io;
use std::thread;
use std::time::Instant;

use piflow_testkit::served::{Client, SERVER_TOKEN, Served};
use serde_json::{Value, json};

use super::Bench;
use crate::Result;
use crate::measure::{Sample, medians};
use crate::project::Project;
use crate::report::Row;

const CLIENTS: usize = 20;
const RUNS_PER_ROUND: usize = 1_000;
const PARKED: usize = 10_000;

const THREE_CALLS: &str = "flow:
  context_schema: [{name: text, type: string, required: true}]
  tool_allowlist: [mcp.echo.echo]
  steps:
    - {id: a, tool: mcp.echo.echo, args: {text: '{{ctx.text}}'}}
    - {id: b, tool: mcp.echo.echo, args: {text: '{{a.output.text}}'}}
    - {id: c, tool: mcp.echo.echo, args: {text: '{{b.output.text}}'}}
";
const DRAFT: &str = "flow:
  context_schema: [{name: text, type: string, required: true}]
  tool_allowlist: [skill.telegram-draft-for-review]
  steps:
    - {id: a, tool: skill.telegram-draft-for-review, args: {draft_text: '{{ctx.text}}'}}
";

/// Each client waits for its run to end, which is on disk by then, before it starts the next.
pub fn throughput(bench: &Bench) -> Result<Vec<Row>> {
    let project = bench.project("runs")?;
    let echo = std::env::current_exe()?.with_file_name("mcp-echo");
    project.write(".mcp.json", json!({"mcpServers": {"echo": {"command": echo}}}).to_string())?;
    project.write("flows/main.yaml", THREE_CALLS)?;
    let server = serve(&project)?;
    let round = |_| {
        let start = Instant::now();
        start_runs(&server, RUNS_PER_ROUND, |run| {
            run["status"] == "completed" && run["steps"]["c"]["output"]["text"] == "hello"
        })?;
        Ok(Sample { seconds: start.elapsed().as_secs_f64(), megabytes: 0.0 })
    };
    let [sample] = medians(bench.repeats, [&round])?;
    Ok(vec![Row::rate("Three-step runs over HTTP", RUNS_PER_ROUND as f64 / sample.seconds, 300.0)])
}

pub fn parked(bench: &Bench) -> Result<Vec<Row>> {
    let project = bench.project("parked")?;
    project.write("flows/main.yaml", DRAFT)?;
    let server = serve(&project)?;
    start_runs(&server, PARKED, |run| run["status"] == "awaiting-input")?;
    let first = peak_megabytes(server)?;
    let restarted = peak_megabytes(serve(&project)?)?;
    Ok(vec![
        Row::memory("10,000 parked runs", first, 150.0),
        Row::memory("The same after a restart", restarted, 150.0),
    ])
}

pub fn serve(project: &Project) -> Result<Served> {
    let mut command = project.piflowctl(&["serve", "--rate-limit", "1000000"]);
    command.env("PIFLOW_TOKEN", SERVER_TOKEN).stderr(File::create(project.base.join("log"))?);
    Ok(Served::start(&mut command)?)
}

fn start_runs(server: &Served, runs: usize, is_right: impl Fn(&Value) -> bool + Sync) -> Result {
    let client = || {
        let mut client = Client::connect(&server.address)?;
        for _ in 0..runs / CLIENTS {
            let run =
                client.call("POST /api/flows/main/run?wait=true", &[], r#"{"text":"hello"}"#)?;
            if !is_right(&serde_json::from_str(&run.body)?) {
                return Err(io::Error::other(format!("a run went wrong: {}", run.body)));
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(client));
        clients.into_iter().try_for_each(|it| Ok(it.join().expect("a bug in the benchmark")?))
    })
}

/// It includes listing every parked run, as the web page and the bot do.
fn peak_megabytes(server: Served) -> Result<f64> {
    let (mut client, mut cursor, mut listed) =
        (Client::connect(&server.address)?, String::new(), 0);
    loop {
        let route = format!("GET /api/runs?status=awaiting-input&limit=1000{cursor}");
        let page = client.call(&route, &[], "")?.is(200);
        listed += page["runs"].as_array().map_or(0, Vec::len);
        let Some(next) = page["next"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    if listed != PARKED {
        return Err(format!("{listed} runs are parked, not {PARKED}").into());
    }
    let status = fs::read_to_string(format!("/proc/{}/status", server.child.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.ok_or("the kernel tells no peak memory")?.trim().parse::<f64>()? * 1024.0 / 1e6)
}
