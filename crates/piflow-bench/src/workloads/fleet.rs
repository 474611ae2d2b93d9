//! Runs on Temporal, with its development server, SeaweedFS and the workers all on this machine.

use piflow_testkit::fleet::{Daemon, S3Server, TemporalServer};

use super::Bench;
use crate::Result;
use crate::graph::{self, Task};
use crate::measure::{Sample, measure, medians};
use crate::project::{Project, TEMPLATE};
use crate::report::Row;

const SLEEPERS: usize = 64;
const SLEEP_SECONDS: u32 = 10;
const SLOTS: &str = "4";
const CHAIN: usize = 100;

struct Servers {
    temporal: TemporalServer,
    s3: S3Server,
}

/// The times are nearly all sleep, so each side is measured once.
pub fn speed_up(bench: &Bench) -> Result<Vec<Row>> {
    let servers = Servers::start(bench)?;
    let sleepy =
        |task: Task| Task { script: format!("sleep {SLEEP_SECONDS}; {}", task.script), ..task };
    let project = bench.project("sleepers")?;
    project.template(
        "stages",
        graph::layers(SLEEPERS, SLEEPERS).into_iter().map(|it| sleepy(it).node()),
    )?;
    let _workers = [servers.workers(&project, "four", 4)?, servers.workers(&project, "one", 1)?];
    // The first run on new servers waits for them, whichever side it is.
    let first = bench.project("first")?;
    first.template("stages", graph::chain(1).iter().map(Task::node))?;
    servers.run(&first, "one", 0, 1)?;
    let four = servers.run(&project, "four", 0, SLEEPERS)?;
    let one = servers.run(&project, "one", 0, SLEEPERS)?;
    let what = "64 nodes that sleep 10 s, 4 workers of 4 slots";
    Ok(vec![Row::speed_up(what, four.seconds, ("1 worker", one.seconds), 3.5)])
}

pub fn overhead(bench: &Bench) -> Result<Vec<Row>> {
    let servers = Servers::start(bench)?;
    let project = bench.project("chain")?;
    project.template("stages", graph::chain(CHAIN).iter().map(Task::node))?;
    let _workers = servers.workers(&project, "two", 2)?;
    let [chain] = medians(bench.repeats, [&|round| servers.run(&project, "two", round, CHAIN)])?;
    Ok(vec![Row::time("A node of a chain on Temporal", chain.seconds / CHAIN as f64, 250.0)])
}

impl Servers {
    fn start(bench: &Bench) -> Result<Self> {
        Ok(Self {
            temporal: TemporalServer::start(&bench.folder.join("temporal"), &[])?,
            s3: S3Server::start(&bench.folder.join("s3"))?,
        })
    }

    fn command(&self, project: &Project, args: &[&str], queue: &str) -> std::process::Command {
        let mut command = project.piflowctl(args);
        command.args(["--temporal", &self.temporal.address, "--store", &self.s3.url()]);
        command.args(["--queue", queue]).envs(self.s3.variables());
        command
    }

    fn workers(&self, project: &Project, queue: &str, count: usize) -> Result<Vec<Daemon>> {
        let start = |number| {
            let folder = project.base.join(format!("{queue}-{number}"));
            let mut command = self.command(project, &["worker", "--slots", SLOTS], queue);
            Ok(Daemon::worker(command.arg("--dir").arg(&folder), &folder.with_extension("log"))?)
        };
        (0..count).map(start).collect()
    }

    fn run(&self, project: &Project, queue: &str, round: u16, nodes: usize) -> Result<Sample> {
        let id = format!("{queue}-{round}");
        let args = ["run", TEMPLATE, "--run", &id, "--max-concurrent", &nodes.to_string()];
        let sample = measure(&mut self.command(project, &args, queue))?;
        project.expect_nodes(&id, nodes, "ok").map(|()| sample)
    }
}
