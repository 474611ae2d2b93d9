//! Nodes on the built-in executor, against a scripted model.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use piflow_testkit::{ModelServer, Reply};
use serde_json::json;

use super::Bench;
use crate::Result;
use crate::measure::{measure, medians};
use crate::project::{Project, TEMPLATE};
use crate::report::Row;

const CROWD: usize = 200;
/// Long enough for the whole crowd to be waiting for its first response together.
const THINKING_TIME: Duration = Duration::from_secs(3);

/// One write and one answer, from a server that answers at once. Needs pi on `PATH`.
pub fn one(bench: &Bench) -> Result<Vec<Row>> {
    let (project, _model) = set_up(bench, 1, Duration::ZERO)?;
    let on = |executor: &str, round: u16| {
        let id = format!("{executor}{round}");
        let sample = measure(project.run(&id).args(["--executor", executor]))?;
        project.expect_nodes(&id, 1, "ok").map(|()| sample)
    };
    let [ours, pi] = medians(bench.repeats, [&|it| on("builtin", it), &|it| on("pi", it)])?;
    let what = "1 built-in agent node";
    let speed = Row::ratio(what, ours.seconds, ("the same on pi", pi.seconds), 0.05);
    Ok(vec![speed, Row::memory(what, ours.megabytes, 25.0)])
}

pub fn crowd(bench: &Bench) -> Result<Vec<Row>> {
    let (project, model) = set_up(bench, CROWD, THINKING_TIME)?;
    let mut run = project.run("crowd");
    run.args(["--executor", "builtin", "--max-concurrent", &CROWD.to_string()]);
    let is_over = AtomicBool::new(false);
    let (sample, helpers) = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut most = 0.0_f64;
            while !is_over.load(Ordering::Relaxed) {
                most = helper_megabytes()?.max(most);
                thread::sleep(Duration::from_millis(200));
            }
            std::io::Result::Ok(most)
        });
        let sample = measure(&mut run);
        is_over.store(true, Ordering::Relaxed);
        (sample, watcher.join().expect("a bug in the benchmark"))
    });
    let megabytes = sample?.megabytes + helpers?;
    project.expect_nodes("crowd", CROWD, "ok")?;
    if model.requests("")[..CROWD].iter().any(|request| request.turn() > 0) {
        return Err("the nodes did not all run at once".into());
    }
    Ok(vec![Row::memory("200 built-in nodes and their helpers", megabytes, 300.0)])
}

fn set_up(bench: &Bench, nodes: usize, delay: Duration) -> Result<(Project, ModelServer)> {
    let (project, model) = (bench.project("builtin")?, ModelServer::start());
    model.configure_pi(&project.base.join("home"));
    let mut all = Vec::new();
    for id in (0..nodes).map(|number| format!("n{number}")) {
        let (file, task) = (format!("{id}.txt"), format!("Write {id}.txt now."));
        model.on_each(&task, [Reply::write(&file, "done").after(delay), Reply::text("Done.")]);
        project.write(format!("{TEMPLATE}/nodes/{id}/prompt.md"), task)?;
        all.push(json!({
            "id": id, "phase": "work", "deps": [], "prompt": {"file": "prompt.md"},
            "contract": {"artifacts": [file], "owns": [file], "readScope": []},
        }));
    }
    project.template("eager", all)?;
    Ok((project, model))
}

/// The resident memory of the processes that our children have started.
fn helper_megabytes() -> std::io::Result<f64> {
    let listing =
        Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="]).output()?;
    let row = |line: &str| {
        let numbers = line.split_whitespace().filter_map(|word| word.parse().ok());
        <[u32; 3]>::try_from(numbers.collect::<Vec<_>>()).ok()
    };
    let rows: Vec<_> = String::from_utf8_lossy(&listing.stdout).lines().filter_map(row).collect();
    let is_child =
        |id| rows.iter().any(|[it, parent, _]| *it == id && *parent == std::process::id());
    let helpers = rows.iter().filter(|[_, parent, _]| is_child(*parent));
    Ok(helpers.map(|[.., kibibytes]| f64::from(*kibibytes) * 1024.0 / 1e6).sum())
}
