//! Templates of programmatic nodes, against ninja and git.

use std::fs;
use std::time::Duration;

use serde_json::json;

use super::Bench;
use crate::Result;
use crate::graph::{self, Task};
use crate::measure::{Sample, measure, medians};
use crate::project::{JOBS, Project, TEMPLATE};
use crate::report::Row;

const WIDTH: usize = 20;
const WORKSPACE_FILES: usize = 50_000;
/// Git and Piflow both read a file again as long as it is too young for its time to be trusted.
const SETTLING_TIME: Duration = Duration::from_secs(3);

/// The same graph for both sides.
struct Pair {
    project: Project,
    nodes: usize,
}

pub fn one(bench: &Bench) -> Result<Vec<Row>> {
    // A few milliseconds are easily disturbed, and cheap to repeat.
    let repeats = bench.repeats.saturating_mul(10);
    let [ours, ninja] = Pair::new(bench, &graph::chain(1), "stages")?.race(repeats)?;
    Ok(vec![Row::ratio("1 node", ours.seconds, ("ninja", ninja.seconds), 3.0)])
}

pub fn chain(bench: &Bench) -> Result<Vec<Row>> {
    let [ours, ninja] = Pair::new(bench, &graph::chain(200), "stages")?.race(bench.repeats)?;
    Ok(vec![Row::ratio("Chain of 200", ours.seconds, ("ninja", ninja.seconds), 2.5)])
}

pub fn layers(bench: &Bench) -> Result<Vec<Row>> {
    let [ours, ninja] = Pair::layers(bench, 1000)?.race(bench.repeats)?;
    let what = "1,000 nodes in layers of 20";
    let time = Row::ratio(what, ours.seconds, ("ninja", ninja.seconds), 2.5);
    Ok(vec![time, Row::memory(what, ours.megabytes, 40.0)])
}

pub fn dense(bench: &Bench) -> Result<Vec<Row>> {
    shape(bench, "500 nodes that each need all before", &graph::dense(500))
}

pub fn fan(bench: &Bench) -> Result<Vec<Row>> {
    shape(bench, "A fan of 2,000 between two nodes", &graph::fan(2000))
}

fn shape(bench: &Bench, what: &str, tasks: &[Task]) -> Result<Vec<Row>> {
    let [ours, ninja] = Pair::new(bench, tasks, "eager")?.race(bench.repeats.min(3))?;
    let time = Row::ratio(what, ours.seconds, ("ninja", ninja.seconds), 2.5);
    Ok(vec![time, Row::memory(what, ours.megabytes, 100.0)])
}

pub fn extract(bench: &Bench) -> Result<Vec<Row>> {
    let pair = Pair::layers(bench, 1000)?;
    let extract = |_| measure(&mut pair.project.piflowctl(&["extract", TEMPLATE]));
    let [ours, ninja] = medians(bench.repeats, [&extract, &|round| pair.ninja(round)])?;
    let peer = ("ninja's full run", ninja.seconds);
    Ok(vec![Row::ratio("`extract` of 1,000 nodes", ours.seconds, peer, 0.25)])
}

pub fn rerun(bench: &Bench) -> Result<Vec<Row>> {
    let pair = Pair::layers(bench, 1000)?;
    let again = |round| {
        pair.run(round, "ok")?;
        pair.run(round, "reused")
    };
    let [ours, ninja] = medians(bench.repeats, [&again, &|round| pair.ninja(round)])?;
    let peer = ("ninja's full run", ninja.seconds);
    Ok(vec![Row::ratio("1,000 nodes again, unchanged", ours.seconds, peer, 0.4)])
}

/// On the last of several runs, since `telemetry` compares it with earlier ones.
pub fn reports(bench: &Bench) -> Result<Vec<Row>> {
    let pair = Pair::layers(bench, 1000)?;
    (0..4).try_for_each(|round| pair.run(round, "ok").map(drop))?;
    let time = |verb, subject| measure(&mut pair.project.piflowctl(&[verb, subject]));
    let [extract, status, telemetry] = medians(
        bench.repeats,
        [&|_| time("extract", TEMPLATE), &|_| time("status", "round-3"), &|_| {
            time("telemetry", "round-3")
        }],
    )?;
    let row =
        |what, ours: Sample| Row::ratio(what, ours.seconds, ("`extract`", extract.seconds), 5.0);
    Ok(vec![row("`status` of 1,000 nodes", status), row("`telemetry` of 1,000 nodes", telemetry)])
}

pub fn scale(bench: &Bench) -> Result<Vec<Row>> {
    let (small, large) = (Pair::layers(bench, 1000)?, Pair::layers(bench, 10_000)?);
    let [small, large] = medians(
        bench.repeats.min(3),
        [&|round| small.run(round, "ok"), &|round| large.run(round, "ok")],
    )?;
    Ok(vec![Row::ratio("10,000 nodes", large.seconds, ("1,000 nodes", small.seconds), 12.0)])
}

pub fn uneven(bench: &Bench) -> Result<Vec<Row>> {
    let pair = Pair::new(bench, &graph::uneven(8, 5, 2.0), "eager")?;
    let [ours, ninja] = pair.race(bench.repeats.min(3))?;
    let what = "8 chains of 5 uneven sleeps, `eager`";
    Ok(vec![Row::ratio(what, ours.seconds, ("ninja", ninja.seconds), 1.05)])
}

/// The time that a large repository in `readScope` adds to a node, in a new run and when the run
/// is repeated.
pub fn workspace(bench: &Bench) -> Result<Vec<Row>> {
    let tasks = graph::chain(1);
    let plain = Pair::new(bench, &tasks, "stages")?;
    let large = Pair { project: bench.project("repository")?, nodes: 1 };
    let project = &large.project;
    let mut node = tasks[0].node();
    node["contract"]["readScope"] = json!(["{{RUN}}", "{{WORKSPACE}}"]);
    project.template("stages", [node])?;
    for number in 0..WORKSPACE_FILES {
        let path = format!("src/{}/{}/{number}.txt", number / 1000, number / 50 % 20);
        project.write(path, format!("line of file {number}\n").repeat(50))?;
    }
    project.write(".gitignore", ".piflow/\n")?;
    std::thread::sleep(SETTLING_TIME);
    let git = |args: &[&str]| measure(&mut project.command("git", args));
    let settings = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"];
    git(&["init"])?;
    git(&["add", "."])?;
    git(&[&settings[..], &["commit", "--quiet", "--message", "Add files"]].concat())?;

    let [new, again, plain_new, plain_again, status] = medians(
        bench.repeats,
        [
            &|round| large.run(round, "ok"),
            &|round| large.run(round, "reused"),
            &|round| plain.run(round, "ok"),
            &|round| plain.run(round, "reused"),
            &|_| git(&["status"]),
        ],
    )?;
    let row = |what, with: Sample, without: Sample| {
        Row::ratio(what, with.seconds - without.seconds, ("git status", status.seconds), 2.0)
    };
    Ok(vec![
        row("50,000 files in `readScope`, added to a new run", new, plain_new),
        row("50,000 files in `readScope`, added to a rerun", again, plain_again),
    ])
}

impl Pair {
    fn new(bench: &Bench, tasks: &[Task], schedule: &str) -> Result<Self> {
        let project = bench.project(&tasks.len().to_string())?;
        project.template(schedule, tasks.iter().map(Task::node))?;
        project.write("build.ninja", graph::ninja_file(tasks))?;
        Ok(Self { project, nodes: tasks.len() })
    }

    fn layers(bench: &Bench, nodes: usize) -> Result<Self> {
        Self::new(bench, &graph::layers(nodes, WIDTH), "eager")
    }

    fn race(&self, repeats: u16) -> Result<[Sample; 2]> {
        medians(repeats, [&|round| self.run(round, "ok"), &|round| self.ninja(round)])
    }

    /// Each round has a run of its own, in which every node has to end with `status`.
    fn run(&self, round: u16, status: &str) -> Result<Sample> {
        let id = format!("round-{round}");
        let sample = measure(&mut self.project.run(&id))?;
        self.project.expect_nodes(&id, self.nodes, status)?;
        Ok(sample)
    }

    fn ninja(&self, round: u16) -> Result<Sample> {
        let folder = self.project.root.join(format!("ninja-{round}"));
        fs::create_dir(&folder)?;
        let mut ninja = self.project.command("ninja", &["-f", "../build.ninja", "-j", JOBS]);
        measure(ninja.current_dir(folder))
    }
}
