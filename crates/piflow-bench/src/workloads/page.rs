//! The web monitor's first view of a run. `docs/monitor.md` says what each row times.

use std::process::Stdio;
use std::time::Instant;

use piflow_testkit::served::{Client, Served};

use super::Bench;
use crate::Result;
use crate::graph::{self, Task};
use crate::measure::{Sample, measure, medians};
use crate::project::{Project, TEMPLATE};
use crate::report::Row;

const NODES: usize = 1000;
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../web/tests/first-view.ts");
const REQUESTS: [&str; 5] =
    ["/", "/monitor/app.js", "/monitor/app.css", "/api/inbox", "/api/runs/bench:one/graph"];

pub fn first_view(bench: &Bench) -> Result<Vec<Row>> {
    let project = bench.project("page")?;
    project.template("eager", graph::layers(NODES, 20).iter().map(Task::node))?;
    measure(&mut project.run("one"))?;
    project.expect_nodes("one", NODES, "ok")?;
    let extract = |_| measure(&mut project.piflowctl(&["extract", TEMPLATE]));
    let [extract, drawn, served] =
        medians(bench.repeats, [&extract, &|_| draw(&project), &|_| fetch(&project)])?;
    let row =
        |what, ours: Sample| Row::ratio(what, ours.seconds, ("`extract`", extract.seconds), 5.0);
    Ok(vec![
        row("First view of 1,000 nodes, in Chromium", drawn),
        row("First view of 1,000 nodes, the server's part", served),
    ])
}

fn draw(project: &Project) -> Result<Sample> {
    let (gui, token) = Served::gui(&mut project.piflowctl(&["gui"]))?;
    let link = format!("http://{}/#token={token}&run=bench:one", gui.address);
    let mut node = project.command("node", &[SCRIPT, &link]);
    let printed = node.stderr(Stdio::inherit()).output();
    let printed = printed.map_err(|error| format!("cannot start node: {error}"))?.stdout;
    let seconds =
        str::from_utf8(&printed)?.trim().parse().map_err(|_| "the page showed no graph")?;
    Ok(Sample { seconds, megabytes: 0.0 })
}

fn fetch(project: &Project) -> Result<Sample> {
    let (gui, token) = Served::gui(&mut project.piflowctl(&["gui"]))?;
    let (began, bearer) = (Instant::now(), format!("Bearer {token}"));
    let mut client = Client::connect(&gui.address)?;
    for path in REQUESTS {
        let response = client.send(&format!("GET {path}"), &[("Authorization", &bearer)], "")?;
        if response.status != 200 {
            return Err(format!("{path} failed: {}", response.body).into());
        }
    }
    Ok(Sample { seconds: began.elapsed().as_secs_f64(), megabytes: 0.0 })
}
