//! Kills the real binary at random moments, and runs the same command again each time.

use std::collections::BTreeMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{fs, thread};

use piflow_testkit::processes_in;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::{Value, json};

use crate::Result;
use crate::graph::{self, Task};
use crate::measure::measure;
use crate::project::Project;

/// Only ends the wait for what will never go.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(20);
const PRIVATE_LITTER: &str = "litter";

struct Soak {
    project: Project,
    tasks: Vec<Task>,
    random: fastrand::Rng,
}

/// The files of a finished run by name.
type Results = BTreeMap<String, String>;

pub fn run(binary: &Path, scratch: &Path, kills: u32, seed: u64) -> Result {
    let project = Project::new(binary, &scratch.join("soak"))?;
    let tasks = graph::layers(24, 4);
    project.template("eager", tasks.iter().map(node))?;
    let mut soak = Soak { project, tasks, random: fastrand::Rng::with_seed(seed) };

    let clean = measure(&mut soak.project.run("clean"))?;
    let expected = soak.results("clean")?;
    let (mut kills_left, mut runs) = (kills, 0);
    while kills_left > 0 {
        runs += 1;
        let id = format!("run-{runs}");
        soak.one_run(&id, Duration::from_secs_f64(clean.seconds), &mut kills_left, &expected)
            .map_err(|error| format!("seed {seed}, kill {}: {error}", kills - kills_left))?;
    }
    println!(
        "{kills} kills in {runs} runs of {} nodes: no process survived, no finished node ran \
         again, and every run's results equal the clean run's",
        soak.tasks.len()
    );
    Ok(())
}

/// A node that makes every fault show. It counts its starts, leaves a stubborn process and a
/// private file behind, and builds its output by appending, from the outputs that it depends on.
fn node(task: &Task) -> Value {
    let (id, output) = (&task.id, task.output());
    let inputs: String = task.deps.iter().map(|dep| format!(" {dep}.json")).collect();
    let tally = format!("{{{{WORKSPACE}}}}/starts/{id}");
    let script = format!(
        r#"set -e; echo >> '{tally}'; touch ~/{PRIVATE_LITTER}
        (trap '' TERM; setsid sleep 60 &)
        printf '{{"seen": ["{id} ' >> {output}; sleep 0.01
        printf '%s"]}}' "$(cat /dev/null{inputs} | cksum)" >> {output}"#
    );
    let mut node = task.node();
    node["contract"]["scratch"] = json!([tally]);
    let promote = json!({"kind": "promote", "from": format!("{output}:seen"), "to": "seen", "reducer": "append"});
    node["op"] = json!([{"run": {"cmd": "sh", "args": ["-c", script]}}, {"transform": promote}]);
    node
}

impl Soak {
    fn one_run(
        &mut self,
        id: &str,
        length: Duration,
        kills_left: &mut u32,
        expected: &Results,
    ) -> Result {
        // How often each node had started when the run folder first showed it as finished.
        let mut finished = BTreeMap::new();
        while *kills_left > 0 && self.kill_within(id, length)? {
            *kills_left -= 1;
            for node in self.finished_nodes(id)? {
                let starts = self.starts(&node)?;
                finished.entry(node).or_insert(starts);
            }
            // Otherwise the next driver has to wait for the clean-up by itself.
            if self.random.bool() {
                self.expect_no_survivors()?;
            }
        }
        measure(&mut self.project.run(id))?;
        self.expect_no_survivors()?;
        for (node, starts) in finished {
            if self.starts(&node)? != starts {
                return Err(format!("{node} ran again after it had finished").into());
            }
        }
        let results = self.results(id)?;
        match expected.iter().find(|(name, content)| results[*name] != **content) {
            Some((name, clean)) => {
                Err(format!("{name} is {:?}, not {clean:?}", results[name]).into())
            }
            None => Ok(()),
        }
    }

    /// Whether the driver was still at work when its moment came.
    fn kill_within(&mut self, id: &str, length: Duration) -> Result<bool> {
        let mut command = self.project.run(id);
        let mut driver =
            command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        // Squared, so that start-up and recovery, which are short, get their share of the kills.
        thread::sleep(length.mul_f64(self.random.f64().powi(2)));
        let kill = if self.random.bool() { kill_process } else { kill_process_group };
        if driver.try_wait()?.is_none() {
            kill(Pid::from_child(&driver), Signal::KILL)?;
        }
        let output = driver.wait_with_output()?;
        let was_killed = output.status.signal() == Some(Signal::KILL.as_raw());
        if !was_killed && !output.status.success() {
            return Err(
                format!("the run failed:\n{}", String::from_utf8_lossy(&output.stderr)).into()
            );
        }
        Ok(was_killed)
    }

    /// By `status`, which reads the journal, and by `run.json`, which must never be ahead of it.
    fn finished_nodes(&self, id: &str) -> Result<Vec<String>> {
        let folder = self.project.run_folder(id);
        let status = self.project.piflowctl(&["status", "--json"]).arg(&folder).output()?;
        let view = folder.join(".pi/run.json");
        let mut reports = Vec::new();
        // Before the view exists, the journal may be too young to make a run.
        if view.exists() {
            reports.push(fs::read(view)?);
        }
        if status.status.success() || !reports.is_empty() {
            reports.push(status.stdout);
        }
        let mut finished = Vec::new();
        for report in reports {
            let report: Value = serde_json::from_slice(&report)?;
            let ids = self.tasks.iter().map(|task| task.id.clone());
            let status = |id: &String| report["nodes"][id]["status"].as_str();
            finished.extend(ids.filter(|id| matches!(status(id), Some("ok" | "reused"))));
        }
        Ok(finished)
    }

    fn starts(&self, node: &str) -> Result<u64> {
        Ok(self.project.root.join("starts").join(node).metadata()?.len())
    }

    fn expect_no_survivors(&self) -> Result {
        let start = Instant::now();
        while let Some(survivor) = processes_in(&self.project.root).first() {
            if start.elapsed() > CLEAN_UP_LIMIT {
                return Err(format!("process {survivor} survived").into());
            }
            thread::sleep(Duration::from_millis(5));
        }
        let found = self.project.command("find", &["../tmp", "-name", PRIVATE_LITTER]).output()?;
        if !found.status.success() || !found.stdout.is_empty() {
            let said = [found.stdout, found.stderr].concat();
            return Err(
                format!("private files survived: {}", String::from_utf8_lossy(&said)).into()
            );
        }
        Ok(())
    }

    fn results(&self, id: &str) -> Result<Results> {
        let names = self.tasks.iter().map(Task::output).chain([".pi/state.json".to_owned()]);
        let read = |name: String| {
            let content = fs::read_to_string(self.project.run_folder(id).join(&name));
            let content = content.map_err(|error| format!("{name} of {id}: {error}"))?;
            Ok((name, content))
        };
        names.map(read).collect()
    }
}
